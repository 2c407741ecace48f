/* A target that cannot be asked, as for a script. It is taken to have what the statements so far have given it. */
#ifndef SCHEMA_ASSUMED_H
#define SCHEMA_ASSUMED_H

#include "schema/follow.h"

/* Zeros, with `emit` and `context` set. */
typedef struct assumed_target {
    void (*emit)(void *context, const char *sql, bool apart);
    void *context;

    map tables;  /* OID to cf_table */
    map by_name; /* hash of a place to the OID that last had it */
    map enums;   /* hash of a name to its labels, each terminated, in a buffer */
    map schemas; /* hashes */
} assumed_target;

schema_target assumed_interface(assumed_target *target);
void assumed_free(assumed_target *target);

#endif
