/* A worker's snapshots, the first and the later ones: a slot's view of the database, and the copy. */
#ifndef PLUGIN_WORKER_SNAPSHOT_H
#define PLUGIN_WORKER_SNAPSHOT_H

#include "worker/worker.h"

/*
 * Makes the slot and keeps it acquired, in a transaction that has taken no snapshot. With `for_snapshot`, that then
 * sees the database as it stands where the slot starts. It waits for the transactions that are open.
 */
void snapshot_create_slot(const char *name, ReplicationSlotPersistency persistency, bool for_snapshot);

/* The rest is under that snapshot, as the active one. `tables` is of descriptions. False if DDL has changed one. */
bool snapshot_lock_tables(const worker *w, List *tables);

/* These give CF_DONE, or CF_MORE if DDL has spoiled the snapshot. The server's own errors are thrown. */
cf_step snapshot_write_first(worker *w, List *locked_tables, cf_error *error);
cf_step snapshot_write_later(worker *w, cf_error *error); /* after healer_begin; it locks what it copies */

#endif
