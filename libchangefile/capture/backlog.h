/* Catching up through the SQL functions, which spare the server a system call for each WAL record. */
#ifndef CAPTURE_BACKLOG_H
#define CAPTURE_BACKLOG_H

#include "capture/streamer.h"

/*
 * Reads for as long as that pays, and moves `*confirmed` with the slot. Streaming takes over from there, unless the
 * streamer has finished, needs healing or is to stop. So what the server refuses here is no failure.
 */
bool backlog_read(streamer *s, cf_lsn *confirmed, cf_error *error);

/* While streaming: whether it would pay to leave the stream for that. */
bool backlog_has_grown(streamer *s);

#endif
