/* The tables and columns that capture takes. */
#ifndef CAPTURE_SELECTION_H
#define CAPTURE_SELECTION_H

#include "base/arena.h"
#include "client/session.h"
#include "stream/selector.h"

#include <changefile/spool.h>

typedef struct table_selection {
    const cf_plugin_option *options;
    size_t option_count;
    cf_selector *selector; /* made of those */
} table_selection;

/* Makes the selector, which the caller frees. `*text` is the selection as files name it. */
bool selection_parse(table_selection *selection, const char **text, cf_error *error);

/* Gives NULL, with no error, for a table that is not selected. */
bool selection_describe(const table_selection *selection, session *sql, uint32_t oid, arena *scratch,
                        const cf_table **table, cf_error *error);

/* Once all tables are described: warns of a name that matched none, and refuses such an excluded column. */
bool selection_check_names(const table_selection *selection, const cf_observer *observer, cf_error *error);

#endif
