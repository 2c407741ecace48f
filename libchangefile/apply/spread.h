/*
 * A job on several connections. Each runs one part, and none commits unless all have gone through. The last part is the
 * job's own plan, and commits last, with the position.
 */
#ifndef APPLY_SPREAD_H
#define APPLY_SPREAD_H

#include "apply/store.h"

/* The connections beside apply's own, which are opened when first needed. Zeros are none yet. */
typedef struct lanes {
    target targets[CF_MAX_JOBS - 1];
    int setbacks; /* in a row */
    int pause;    /* so many jobs go on one connection */
    bool was_refused;
} lanes;

typedef struct spread_part {
    target *target;
    pipeline plan;
    task task;
    bool succeeded;
    outcome outcome;
} spread_part;

/* Zeros, and it can be used again. */
typedef struct spread {
    window_split split;
    spread_part parts[CF_MAX_JOBS - 1];
} spread;

/* Each part may wait for another, by way of a third party, and the server would see no deadlock. */
#define SET_PARTS_PATIENCE "SET LOCAL lock_timeout = '1s'"

/* Whether the next job should be tried so. */
bool lanes_are_worth_trying(lanes *l);
/* Like apply's own connection. One that is open and sound stays. */
bool lane_open(target *lane, const target *own, cf_error *error);
void lanes_close(lanes *l);

/* Fills `shares`, one buffer of groups for each part. A failure shows in the arena. */
void spread_share_out(spread *s, const window *w, const buffer *groups, buffer *shares, arena *memory);

/* False, with nothing started, if the target refuses a connection. */
bool spread_start(spread *s, lanes *l, const target *own);
/* Waits for the parts. Unless they and the job's own have gone through, they are rolled back. */
bool spread_await(spread *s, lanes *l, bool own_succeeded);
/* Each records that it is done. After a failure, the window may be unfinished. */
bool spread_commit(spread *s, position_store *store, cf_lsn end, cf_error *error);
void spread_free(spread *s);

#endif
