/* A run of decoding, from the plugin's messages into the spool, however those arrive. */
#ifndef CAPTURE_INTAKE_H
#define CAPTURE_INTAKE_H

#include "capture/streamer.h"

typedef struct intake {
    streamer *streamer;
    void *source_state;
    bool lagging;
    bool seal_wanted;
    bool unproven_timeline;
    int64_t heard_at; /* by clock_milliseconds, or -1 for just now */
    cf_lsn held_lsn;  /* a position that waits for a look, or 0 */
    cf_time held_time;
    bool looks_again; /* at the same position, since DDL can be in the WAL before it is visible */
    cf_time sent_at;  /* of the last message */
} intake;

/* Decoding starts where the slot was confirmed. */
bool intake_open(intake *in, cf_lsn confirmed, cf_error *error);
void intake_close(intake *in);

/* At a transaction that ends after the streamer's end, that has finished. */
bool intake_take(intake *in, span message, cf_time sent_at, cf_error *error);

/* All up to `lsn` has come, and `time` is as for spool_advance. */
bool intake_reach(intake *in, cf_lsn lsn, cf_time time, cf_error *error);

bool intake_is_in_transaction(const intake *in);

/* Whether something waits for intake_release, which is then to be called again soon. */
bool intake_holds(const intake *in);
bool intake_release(intake *in, cf_error *error);

/* Call it often. `*synced` says that there may be a new position to confirm. */
bool intake_run_schedule(intake *in, bool wants_sync, bool *synced, cf_error *error);

#endif
