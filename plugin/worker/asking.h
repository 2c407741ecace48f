/* What a session asks of a running worker, and waits for. */
#ifndef PLUGIN_WORKER_ASKING_H
#define PLUGIN_WORKER_ASKING_H

#include "worker/worker_spool.h"

/* Whether its worker runs. One that the launcher is about to start is given a moment. */
bool worker_spool_is_alive(worker_spool *spool);

/* False if the worker has ended. */
bool ask_for_cut(worker_spool *spool, XLogRecPtr upto, bool at_present);
void cut_at_present(worker_spool *spool); /* it raises the worker's error */

/* Refuses a transaction that has written, since a new slot would wait for it. */
void require_no_writes(const char *action);

/* `tables` is a list of names in UTF-8, or NULL for those that are due. It raises the error of a worker that ends. */
bool ask_for_snapshot(worker_spool *spool, const char *tables, cf_error *error);

/* The same for what is due, if anything is. */
bool ask_for_healing(worker_spool *spool, cf_error *error);

void end_worker(worker_spool *spool);

#endif
