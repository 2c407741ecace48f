/* Decoding the WAL into a worker's spool. */
#ifndef PLUGIN_WORKER_STREAM_H
#define PLUGIN_WORKER_STREAM_H

#include "worker/worker.h"

/*
 * Decodes up to the end of the record at `until`, or with none until a later snapshot is due. All is then on disk and
 * confirmed, and the slot is released.
 */
void worker_stream(worker *w, XLogRecPtr until);

/* The handler of the signal by which a session asks for a cut. */
void worker_request_cut(SIGNAL_ARGS);

#endif
