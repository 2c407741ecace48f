/* The start of workers. */
#ifndef PLUGIN_WORKER_LAUNCHER_H
#define PLUGIN_WORKER_LAUNCHER_H

#include "worker/worker_spool.h"

#include "postmaster/bgworker.h"

extern bool launcher_is_registered;

/* NULL if max_worker_processes allows no more. */
BackgroundWorkerHandle *worker_launch(const worker_spool *spool, bool notify, bool reseeds);
void launcher_register(void);

#endif
