/* Makes the library's rows from the server's tuples. */
#ifndef PLUGIN_ROW_MAKER_H
#define PLUGIN_ROW_MAKER_H

#include "compat.h"

#include <changefile/change.h>

/* How to make a column's values from the tuples of one layout. */
typedef struct column_plan column_plan;

/* One for each of the table's columns, in the current memory context. */
const column_plan *plan_columns(const cf_table *table, TupleDesc layout);

typedef struct row_maker row_maker;

/* It lives as long as the current memory context. */
row_maker *row_maker_create(void);

/*
 * Gives the change, which has its table, rows that last until the next call. Either tuple may be NULL.
 * `fetches_toast` is for tuples from the table itself, and not from WAL.
 */
void row_maker_fill(row_maker *maker, const column_plan *plans, TupleDesc layout, HeapTuple old_tuple,
                    HeapTuple new_tuple, bool fetches_toast, cf_change *change);

/* The value of a datum that is not NULL, with all its bytes in the datum or the current memory context. */
cf_value lone_value(Datum datum, Oid type, const cf_column *column);

#endif
