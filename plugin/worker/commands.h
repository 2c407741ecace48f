/* What the SQL functions on spools share. */
#ifndef PLUGIN_WORKER_COMMANDS_H
#define PLUGIN_WORKER_COMMANDS_H

#include "worker/home.h"

#include "base/file.h"
#include "spool/writer.h"

/* Whether its worker runs. One that the launcher is about to start is given a moment. */
bool home_is_alive(home *h);

/* With no worker running: opens the spool as its writer, which finishes what a kill left. */
spool_writer *home_open_writer(home *h);
void home_close_writer(home *h);

/* Says whether the worker starts with the server, and forgets its last error. */
void home_set_wanted(home *h, bool wanted);

/* With no worker running: drops the spool's slot. False if a slot of that name is left, since it is not the spool's. */
bool drop_own_slot(const char *name, const control *c);

#endif
