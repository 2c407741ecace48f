/* What a position's row says of a window that is committed in parts. */
#ifndef APPLY_STORED_PARTS_H
#define APPLY_STORED_PARTS_H

#include "apply/state.h"
#include "apply/unfinished.h"
#include "stream/position.h"

#define STORED_PARTS_COLUMNS "window_end, window_split, window_parts_done"

/* From those columns, which are the row's last. The window begins at `start`. */
bool stored_parts_read(unfinished_window *u, const PGresult *row, position start, cf_error *error);
/* In the open transaction of the connection that has run that part. */
bool stored_parts_record(target_state *s, session *lane, cf_lsn start, cf_lsn end, const window_split *split,
                         int parts_done, cf_error *error);

#endif
