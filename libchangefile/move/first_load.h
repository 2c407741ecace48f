/* Loading a spool's first snapshot into the target, while capture may still be writing it. */
#ifndef MOVE_FIRST_LOAD_H
#define MOVE_FIRST_LOAD_H

#include "apply/apply_load.h"

#include <stdatomic.h>

/* The loading thread writes these, for another to show. */
typedef struct load_progress {
    _Atomic load_stage stage;
    _Atomic uint64_t rows;
    _Atomic uint64_t indexes_done;
    _Atomic uint64_t index_count;
    _Atomic uint64_t bytes_read;
    _Atomic uint64_t byte_count; /* of the snapshot's file; 0 until that is whole */
} load_progress;

/*
 * It begins anew whenever capture does. `abandoned_id` is that of a spool that an earlier run left unfinished there, or
 * 0. After a stop it returns true, with the target unfinished.
 */
bool first_load(const char *directory, uint64_t abandoned_id, const cf_apply_options *options, load_progress *progress,
                cf_error *error);

#endif
