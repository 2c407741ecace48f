/*
 * Tells a snapshot's schema as a change of the one that the spool had, so that targets follow what happened unseen.
 * The earlier states are given in the snapshot's identities.
 */
#ifndef SPOOL_SUCCESSION_H
#define SPOOL_SUCCESSION_H

#include "base/arena.h"
#include "codec/change.h"
#include "spool/last_schema.h"
#include "stream/selector.h"

/* Zeros, with the first four set. */
typedef struct succession {
    last_schema old;
    cf_selector *selector; /* the snapshot's */
    bool trusts_oids;      /* otherwise an object is known by its name */
    const char *encoding;

    buffer run;     /* the snapshot's tables and objects, in order */
    map present;    /* object_key to the snapshot's object */
    map heirs;      /* an old object's key to its key in the snapshot */
    map forebears;  /* the other way round, to the old object */
    map vacated;    /* the names of the old objects that are dropped */
    uint32_t spare; /* the last OID that was given to a dropped object whose own is taken */
    arena memory;
    arena scratch;
} succession;

/* Gives the old description in exchange, if that is the same. */
const cf_table *succession_share(const succession *s, const cf_table *table);

/* Takes each CF_SCHEMA and CF_OBJECT of the snapshot's run. */
bool succession_take(succession *s, const cf_change *change, cf_error *error);

/* Gives the run, with previous states and drops. */
bool succession_give(succession *s, change_sink sink, void *context, cf_error *error);
void succession_free(succession *s);

#endif
