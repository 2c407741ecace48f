/* The tables of a worker's spool, and the right to read them. */
#ifndef PLUGIN_WORKER_SELECTION_H
#define PLUGIN_WORKER_SELECTION_H

#include "catalog.h"

#include "stream/selector.h"

#include "utils/array.h"

/* One "tables" option for each element, in UTF-8. A plain name is looked up, and must be that of a logged table. */
List *tables_as_options(ArrayType *tables);

/* Their descriptions under the active snapshot, parents first. */
List *selected_tables(cf_selector *selector);

/* With `whole`, row security must not hide any row. */
void check_readable(Oid table, bool whole);

#endif
