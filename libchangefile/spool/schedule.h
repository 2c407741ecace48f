/* When a spool is flushed, synced and sealed: the one policy, for capture and the worker. */
#ifndef SPOOL_SCHEDULE_H
#define SPOOL_SCHEDULE_H

#include "spool/writer.h"

/* What the writer's user knows, and the writer does not. */
typedef struct spool_demand {
    bool seal;
    bool sync;
    bool catching_up; /* older transactions are still to come */
    int64_t heard_at; /* when the source last gave anything, by clock_milliseconds */
} spool_demand;

/* By the open file's size or age. The user then demands the seal, since it samples sequences first. */
bool spool_seal_is_due(const spool_writer *w);

/* Call it often, between transactions. `*synced` says that there may be a new position to confirm. */
bool spool_run_schedule(spool_writer *w, spool_demand demand, bool *synced, cf_error *error);

/* How long a user may wait for its source before it runs the schedule again. */
int spool_wait_milliseconds(const spool_writer *w);

#endif
