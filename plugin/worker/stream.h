/* Decoding the WAL into a worker's spool. */
#ifndef PLUGIN_WORKER_STREAM_H
#define PLUGIN_WORKER_STREAM_H

#include "worker/worker.h"

/* It never returns. */
void worker_stream(worker *w);

/* The handler of the signal by which a session asks for a cut. */
void worker_request_cut(SIGNAL_ARGS);

#endif
