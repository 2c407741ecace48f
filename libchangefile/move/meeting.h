/* Finding a target that follows a spool at one position of the source. */
#ifndef MOVE_MEETING_H
#define MOVE_MEETING_H

#include "base/error.h"

#include <changefile/spool.h>

/* Zeros, with the first four set. */
typedef struct meeting {
    const char *directory;
    const char *target;
    const char *name; /* of its position; NULL for the default */
    const cf_observer *observer;

    cf_spool_status spool; /* as of the last look */
    int hold;              /* a descriptor plus one, or 0 */
    int64_t said_at;
} meeting;

/* Waits until the spool is ready, and the target has a position in its present epoch. */
bool meeting_open(meeting *m, cf_error *error);

/*
 * Keeps the spool's followers from applying a transaction that ends after `lsn`, until the next call or the release. To
 * be sure of that, hold at 0 before the source has got there.
 */
bool meeting_hold(meeting *m, cf_lsn lsn, cf_error *error);
void meeting_release(meeting *m);

/* These fail with CF_REASON_NO_FOLLOWER if it would take for ever. The spool is prompt only where there is a hold. */
bool meeting_await_spool(meeting *m, cf_lsn lsn, cf_error *error);
/* Until the target has all up to there, with no unfinished window. It may have more, as after a stale stretch. */
bool meeting_await_target(meeting *m, cf_lsn lsn, bool *has_more, cf_error *error);

/* Of the transactions that end after `from` and up to `to`, the first that changed a table or an object; or zeros. */
bool meeting_find_write(const meeting *m, cf_lsn from, cf_lsn to, cf_transaction *write, char *what, size_t what_size,
                        cf_error *error);

#endif
