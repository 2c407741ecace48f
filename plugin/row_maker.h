/* Makes the library's rows from the server's tuples. */
#ifndef PLUGIN_ROW_MAKER_H
#define PLUGIN_ROW_MAKER_H

#include "compat.h"

#include <changefile/change.h>

/* How to make a table's rows from the tuples of one layout. */
typedef struct row_plan {
    bool prints;          /* some value's text may be too long, or fail */
    bool calls_functions; /* output functions, which may take locks and pins */
    struct column_plan *columns;
} row_plan;

typedef struct row_maker row_maker;

/* It lives as long as the current memory context. */
row_maker *row_maker_create(void);

/* In the current memory context. */
const row_plan *row_maker_plan(row_maker *maker, const cf_table *table, TupleDesc layout);

/*
 * Gives the change, which has its table, rows that last until the next call. Either tuple may be NULL.
 * `fetches_toast` is for tuples from the table itself, and not from WAL.
 */
void row_maker_fill(row_maker *maker, const row_plan *plan, TupleDesc layout, HeapTuple old_tuple, HeapTuple new_tuple,
                    bool fetches_toast, cf_change *change);

/* After either has thrown: the column that was in hand and its error, in UTF-8; or NULL if none was. */
const char *row_maker_explain(row_maker *maker, const cf_table *table, const ErrorData *thrown);

/* The value of a datum that is not NULL, with all its bytes in the datum or the current memory context. */
cf_value lone_value(Datum datum, Oid type, const cf_column *column);

#endif
