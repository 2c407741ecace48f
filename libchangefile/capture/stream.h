/* Streaming from the source's slot into the spool. */
#ifndef CAPTURE_STREAM_H
#define CAPTURE_STREAM_H

#include "capture/streamer.h"

typedef struct stream_start {
    cf_lsn confirmed;       /* where the slot is */
    bool unproven_timeline; /* see timeline_follow */
    bool is_quiet;          /* capture left the last connection of its own accord, so this one is no news */
} stream_start;

/* Until the end, a stop, a failure, or the need for a new connection. */
bool stream_run(streamer *s, stream_start start, cf_error *error);

#endif
