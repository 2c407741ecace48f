/* The tables that are stale at a point of the input. A stretch lasts while there are any, and is one transaction. */
#ifndef REPLAY_STALE_H
#define REPLAY_STALE_H

#include "base/map.h"
#include "codec/change.h"

#include <changefile/reader.h>

typedef struct stale_table {
    const cf_table *table; /* as it was last described */
    cf_op op;              /* of the change that made it so; CF_SCHEMA if it entered */
    cf_transaction since;
    bool has_entered; /* the spool's writer may not know, so only a snapshot that has its rows ends this */
    bool is_marked;   /* by CF_STALE, which only a snapshot ends */
    char reason[1024];
} stale_table;

/* Zeros are none. */
typedef struct stale_tables {
    map by_oid;
} stale_tables;

/* A rewrite also ends what is not marked, and so does a TRUNCATE for a table that the target has. */
bool stale_take(stale_tables *s, const cf_change *change, cf_error *error);
/* As if the change's table had entered the selection. */
bool stale_enter(stale_tables *s, const cf_change *change, const char *reason, cf_error *error);
void stale_free(stale_tables *s);

static inline bool stale_has_any(const stale_tables *s)
{
    return s->by_oid.count > 0;
}

static inline bool stale_has(const stale_tables *s, const cf_table *table)
{
    return map_get(&s->by_oid, table->oid) != NULL;
}

/* Once it has been taken: whether the change must not be replayed. */
static inline bool stale_hides(const stale_tables *s, const cf_change *change)
{
    return change->op == CF_STALE ||
           ((op_is_row(change->op) || change->op == CF_TRUNCATE) && stale_has(s, change->table));
}

/* Whether a stale table becomes a partition, whose bounds its old rows may break. They will be replaced anyway. */
bool stale_rows_may_not_fit(const stale_tables *s, const cf_table *before, const cf_table *now);

/* The one that has been stale the longest, and its change without the rows. */
const stale_table *stale_oldest(const stale_tables *s);
cf_change stale_cause(const stale_table *stale);

/* Whether a snapshot may yet be added to what the reader reads. */
bool input_can_heal(const cf_reader *reader);

/* For a change that makes its table stale, where nothing can end that. */
bool fail_incomplete(const cf_change *change, cf_error *error);
/* For an input that ends inside a stretch, and can heal. */
bool fail_until_healed(const stale_tables *s, const cf_reader *reader, cf_error *error);

#endif
