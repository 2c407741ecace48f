/* The tables and columns that capture takes. */
#ifndef CAPTURE_SELECTION_H
#define CAPTURE_SELECTION_H

#include "client/session.h"
#include "spool/exclusion_check.h"

/* Of `pg_class c`: its updates and deletes will say nothing of their row. */
#define IS_KEYLESS_SQL                                                                                                 \
    "relkind = 'r' AND relpersistence = 'p' AND c.oid >= 16384"                                                        \
    " AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate"            \
    "  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"

/* Zeros are none yet. */
typedef struct table_selection {
    option_list options;   /* for the plugin */
    cf_selector *selector; /* made of those */
    arena memory;
} table_selection;

/* As the spool has it now. It holds until the spool's selection changes. */
bool selection_load(table_selection *selection, const spool_writer *spool, int format, cf_error *error);
void selection_free(table_selection *selection);

/* Gives NULL, with no error, for a table that is not selected. */
bool selection_describe(cf_selector *selector, session *sql, uint32_t oid, arena *scratch, const cf_table **table,
                        cf_error *error);

/* Runs a check that has not begun over the source's tables. */
bool selection_check_exclusions(exclusion_check check, option_list options, session *sql, cf_error *error);

#endif
