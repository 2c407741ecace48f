/* What the SQL functions on spools share. */
#ifndef PLUGIN_WORKER_COMMANDS_H
#define PLUGIN_WORKER_COMMANDS_H

#include "worker/worker_spool.h"

/* Whether its worker runs. One that the launcher is about to start is given a moment. */
bool worker_spool_is_alive(worker_spool *spool);

/* Says whether the worker starts with the server, and forgets its last error. */
void worker_spool_set_wanted(worker_spool *spool, bool wanted);

/* With no worker running: drops the spool's slot. False if a slot of that name is left, since it is not the spool's. */
bool drop_own_slot(const char *name, const control *c);

#endif
