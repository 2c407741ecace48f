/*
 * Apply begins a stale stretch only once it knows that the input has its end. So it reads ahead, with nothing open on
 * the target, and then reads the input again from the target's position.
 */
#ifndef APPLY_LOOKAHEAD_H
#define APPLY_LOOKAHEAD_H

#include "apply/feed.h"
#include "base/buffer.h"

/* Zeros have seen nothing. */
typedef struct lookahead {
    buffer beginnings; /* of epoch_lsn: those of the stretches that end, in order */
    size_t next;
    bool has_looked;
} lookahead;

/*
 * Reads on from where the feed is. It waits for the open stretch's end if the options follow, and fails if that does not
 * come. CF_MORE if the input is to be read again, and CF_DONE after a stop.
 */
cf_step lookahead_run(lookahead *l, feed *f, cf_error *error);

/* Whether the stretch that begins there is known to end. Ask in the order of the input. */
bool lookahead_clears(lookahead *l, epoch_lsn beginning);
void lookahead_free(lookahead *l);

#endif
