/* Statements on all the rows of a target table, on behalf of a change. The target's transaction is open and idle. */
#ifndef APPLY_ALL_ROWS_H
#define APPLY_ALL_ROWS_H

#include "apply/target.h"

/* Appends the verb and the table to the session's buffer, and gives that. */
buffer *all_rows_append(target *t, const char *verb, const cf_table *actual);
/* Ends the query that is in the session's buffer, and runs it. */
bool all_rows_find_one(target *t, const cf_table *actual, const cf_change *change, bool *found, cf_error *error);
bool all_rows_delete(target *t, const cf_table *actual, bool may_truncate, const cf_change *change, cf_error *error);
/* Adds the change to the error, and the GRANT if one is missing. Returns false. */
bool all_rows_blame(target *t, const cf_table *actual, const cf_change *change, cf_error *error);

#endif
