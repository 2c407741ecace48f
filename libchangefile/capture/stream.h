/* Streaming from the source's slot into the spool. */
#ifndef CAPTURE_STREAM_H
#define CAPTURE_STREAM_H

#include "capture/command.h"
#include "capture/confirming.h"
#include "spool/healer.h"

/* What lasts from one connection to the next. */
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
    slot_feedback feedback;
} streamer;

typedef struct stream_start {
    cf_lsn confirmed;       /* where the slot is */
    bool unproven_timeline; /* see timeline_follow */
    bool is_quiet;          /* capture left the last connection of its own accord, so this one is no news */
} stream_start;

/* Until the end, a stop, a failure, or the need for a new connection. */
bool stream_run(streamer *s, stream_start start, cf_error *error);

#endif
