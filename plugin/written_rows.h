/* The catalog rows that the transaction being decoded inserted or deleted. An update is one of each. */
#ifndef PLUGIN_WRITTEN_ROWS_H
#define PLUGIN_WRITTEN_ROWS_H

#include "serial_view.h"

typedef struct written_row {
    Oid catalog;
    HeapTuple tuple;
    TupleDesc layout;
    CommandId command;
    bool inserted;
} written_row;

typedef void (*row_visitor)(void *context, const written_row *row);

/* `catalogs` ends with 0. The rows come in no order, and some more than once. */
void visit_written_rows(serial_view *view, const Oid *catalogs, row_visitor visit, void *context);

#endif
