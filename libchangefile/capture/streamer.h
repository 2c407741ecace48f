/* What reading the source's slot keeps from one connection to the next. */
#ifndef CAPTURE_STREAMER_H
#define CAPTURE_STREAMER_H

#include "capture/command.h"
#include "capture/confirming.h"
#include "spool/healer.h"

typedef struct streamer {
    capture_source *source;
    spool_writer *spool;
    seal_command *command;
    bool (*should_seal)(void *context); /* as in cf_capture_options */
    healer *healer;                     /* the stream ends when that is due; or NULL */
    cf_lsn end_lsn;                     /* 0 for none */

    /* These are stream_run's to change. */
    bool has_streamed;
    bool finished; /* it has reached end_lsn */
    bool needs_healing;
    bool only_streams; /* the source has refused the last attempt to catch up otherwise */
    slot_feedback feedback;
} streamer;

#endif
