/* Refuses an undo whose tables have changed since it was written. Only the database that it came from can tell. */
#ifndef APPLY_FRESHNESS_H
#define APPLY_FRESHNESS_H

#include "apply/catalog.h"
#include "history/thinning.h"

/* Zeros, with `catalog` set. */
typedef struct freshness {
    target_catalog *catalog;
    bool has_looked;
    bool is_source;
    thinning thinning;
    buffer described; /* of const cf_object *, which wait to be checked */
    buffer created;   /* the same */
    buffer tables;    /* of const cf_table *, the same */
    map checked;      /* the OIDs of the tables whose objects were checked */
} freshness;

/* Takes each CF_SCHEMA and CF_OBJECT of an undo. */
bool freshness_take(freshness *f, const cf_change *change, cf_error *error);

static inline bool freshness_is_due(const freshness *f)
{
    return f->described.size + f->created.size + f->tables.size > 0;
}

/* Locks the tables, in the patch's transaction. */
bool freshness_check(freshness *f, cf_error *error);
void freshness_free(freshness *f);

#endif
