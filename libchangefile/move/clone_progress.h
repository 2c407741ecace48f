/* Tells the observer how far a clone's load is, and how long it may take. */
#ifndef MOVE_CLONE_PROGRESS_H
#define MOVE_CLONE_PROGRESS_H

#include "move/first_load.h"

/* Zeros, with the observer set. */
typedef struct progress_teller {
    const cf_observer *observer;
    load_stage stage;
    int64_t stage_began_at;
    int64_t said_at;
} progress_teller;

/* Call it often. `expected_rows` is the source's estimate, or 0. */
void progress_tell(progress_teller *t, const load_progress *progress, uint64_t expected_rows);

#endif
