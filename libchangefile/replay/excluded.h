/* A column that a spool begins to leave out. Rows then come without it, well before any object says so. */
#ifndef REPLAY_EXCLUDED_H
#define REPLAY_EXCLUDED_H

#include "schema/tracked.h"

/* Whether `now` leaves out the column of `before` that has this index. */
bool column_is_newly_excluded(const cf_table *before, int column, const cf_table *now);

/* Takes those columns out of the table as it was last seen. The target keeps them, as it does dropped ones. */
bool excluded_forget(schema_sync *sync, tracked_table *tracked, const cf_table *now, cf_error *error);

/* A query for the statements after which the target's table takes rows without the column, one in each row. */
void excluded_append_query(buffer *sql, table_place place, const char *column, follow_level level);

#endif
