/* Whether the source has stopped being written, and making it stop. */
#ifndef MOVE_QUIET_SOURCE_H
#define MOVE_QUIET_SOURCE_H

#include "capture/server.h"

/* Its new sessions then begin read-only. */
bool source_make_read_only(source_server *source, cf_error *error);
/* Those of clients, but for our own. */
bool source_end_sessions(source_server *source, cf_error *error);

/* Waits a moment for transactions that have written and are open or prepared, and fails if one stays. */
bool source_check_no_writers(source_server *source, uint64_t *other_sessions, cf_error *error);

/* Adds the hint to a message that says how it is being written. Returns false. */
bool fail_still_written(cf_error *error);

#endif
