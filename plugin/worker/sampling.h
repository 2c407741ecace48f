/* Reading sequences inside the server. */
#ifndef PLUGIN_WORKER_SAMPLING_H
#define PLUGIN_WORKER_SAMPLING_H

#include "worker/worker.h"

/* Sets up the worker's sampler. */
void sampling_begin(worker *w);

/* Fills in its readings. It needs a transaction, and keeps no lock. */
void sampling_read(sampler *s);

#endif
