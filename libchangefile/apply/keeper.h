/* Keeps the values of the columns that only the target has, while a table's rows are replaced. */
#ifndef APPLY_KEEPER_H
#define APPLY_KEEPER_H

#include "apply/batcher.h"
#include "apply/catalog.h"

/* Zeros, with the pointers set. */
typedef struct column_keeper {
    target_catalog *catalog;
    batcher *batcher;
    buffer kept; /* the tables whose kept columns wait in a temporary table */
    map former;  /* in a reseed: target OID to the bindings that its columns had before */
} column_keeper;

/* Before the tracked tables are forgotten. */
bool keeper_remember_bindings(column_keeper *k, cf_error *error);
/* Before the rows are deleted. Values that cannot be kept are a conflict. */
bool keeper_set_aside(column_keeper *k, tracked_table *tracked, const cf_table *actual, const cf_change *change,
                      cf_error *error);
/* Puts the values back, once the table's new rows are there. With NULL, those of all tables. */
bool keeper_restore(column_keeper *k, const tracked_table *only, cf_error *error);

static inline bool keeper_has_any(const column_keeper *k)
{
    return k->kept.size > 0;
}

bool keeper_end_transaction(column_keeper *k, cf_error *error);
void keeper_free(column_keeper *k);

#endif
