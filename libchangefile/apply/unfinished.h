/* A window of which only the first parts are committed. The position on the target lies before it, and records it. */
#ifndef APPLY_UNFINISHED_H
#define APPLY_UNFINISHED_H

#include "apply/split.h"

/* Zeros are none. */
typedef struct unfinished_window {
    uint32_t epoch;
    cf_lsn start;
    cf_lsn end;
    int parts_done;
    window_split split;
    cf_lsn read_up_to;
} unfinished_window;

/* Refuses a net effect that mixes the window's changes with later ones. */
bool unfinished_begin(unfinished_window *u, const cf_change *begin, cf_error *error);
bool unfinished_holds(const unfinished_window *u, const cf_change *change);
/* Refuses to skip a transaction of which a part may be there. */
bool unfinished_check_skip(const unfinished_window *u, const cf_change *begin, cf_error *error);
/* A backfill would take a table back to before the parts that count as done. */
bool unfinished_check_backfill(const unfinished_window *u, cf_error *error);
bool unfinished_has_done(unfinished_window *u, const cf_change *change, bool *is_done, cf_error *error);

/* For a run that has come to the end of its input. */
bool unfinished_check_gone(const unfinished_window *u, cf_error *error);
void unfinished_free(unfinished_window *u);

#endif
