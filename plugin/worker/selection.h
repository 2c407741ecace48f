/* The tables of a worker's spool, and the right to read them. */
#ifndef PLUGIN_WORKER_SELECTION_H
#define PLUGIN_WORKER_SELECTION_H

#include "catalog.h"

#include "spool/selection.h"

#include "utils/array.h"

/* Adds a cf_plugin_option for each element. A plain name among "tables" must be that of a logged table. */
List *add_options(List *options, const char *name, ArrayType *values);

/* The same tables with commas between them, in UTF-8. */
const char *tables_as_list(ArrayType *tables);

/* It lives as long as the current memory context. */
cf_selector *selector_in_context(cf_selector *made, cf_error *error);

/* Their descriptions under the active snapshot, parents first. With no selector, of all logged tables. */
List *selected_tables(cf_selector *selector);

/* With `whole`, row security must not hide any row. */
void check_readable(Oid table, bool whole);

#endif
