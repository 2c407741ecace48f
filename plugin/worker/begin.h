/* Making a worker's new spool ready, with its slot and snapshot. */
#ifndef PLUGIN_WORKER_BEGIN_H
#define PLUGIN_WORKER_BEGIN_H

#include "worker/worker.h"

void worker_begin(worker *w);

#endif
