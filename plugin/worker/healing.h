/* A worker's later snapshots: of some tables at their place in the stream, and of all after a lost slot. */
#ifndef PLUGIN_WORKER_HEALING_H
#define PLUGIN_WORKER_HEALING_H

#include "worker/worker.h"

/* These are called outside a transaction, with no slot acquired. A round's own failure is recorded, and not thrown. */
void worker_heal(worker *w);
void worker_reseed(worker *w);

#endif
