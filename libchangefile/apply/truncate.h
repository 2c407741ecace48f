/* Truncates, snapshots and rewrites: the changes that empty a table. The target's transaction is open and idle. */
#ifndef APPLY_TRUNCATE_H
#define APPLY_TRUNCATE_H

#include "apply/keeper.h"

/* Zeros, with the pointers set. */
typedef struct truncator {
    target_catalog *catalog;
    batcher *batcher;
    column_keeper keeper;
    map checked;   /* target OIDs that this snapshot has been checked against */
    buffer partly; /* the parents of scattered rows, some of whose partitions have been truncated */
    map copied;    /* in a later snapshot: source OID to copied_table */
} truncator;

/* For CF_TRUNCATE and CF_REPLACE. */
bool truncate_table(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error);
/* For each table of a later snapshot, before it is tracked. */
bool truncate_expect_copy(truncator *tr, const cf_table *table, cf_error *error);
/* The same as truncate_table, ahead of the DDL that goes with a rewrite or a later snapshot. */
bool truncate_early(truncator *tr, const cf_change *change, cf_error *error);
bool truncate_require_empty(truncator *tr, const cf_table *actual, const cf_change *change, cf_error *error);

/* Where rows are scattered, one partition cannot leave, and all are truncated together or none. */
bool truncate_check_departure(truncator *tr, const tracked_table *tracked, const cf_change *change, cf_error *error);
bool truncate_scattered(truncator *tr, const cf_change *next, cf_error *error);

static inline bool truncate_end_command(truncator *tr, const cf_change *next, cf_error *error)
{
    return tr->partly.size == 0 || truncate_scattered(tr, next, error);
}

bool truncate_end_transaction(truncator *tr, cf_error *error);
/* In place of truncate_table, where the rows are those of a load that broke off. */
bool truncate_leftovers(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error);
void truncator_free(truncator *tr);

#endif
