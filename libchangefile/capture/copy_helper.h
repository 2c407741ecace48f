/* A thread with a connection of its own, which copies and encodes pieces under the leader's snapshot. */
#ifndef CAPTURE_COPY_HELPER_H
#define CAPTURE_COPY_HELPER_H

#include "capture/copy_queue.h"

/* What all helpers share. It must not change while they run. */
typedef struct helper_brief {
    const source_server *server;
    copy_guard *guard;
    copy_queue *queue;
    PGresult *exported; /* of HELPER_EXPORT_SQL */
    cf_transaction transaction;
    copy_budget budget;
} helper_brief;

/* For the leader, outside any subtransaction. Another server might have a snapshot of the same name. */
#define HELPER_EXPORT_SQL "SELECT pg_export_snapshot(), pg_postmaster_start_time()"

typedef struct copy_helper copy_helper;

/* NULL if it could not be started, which the queue is told. */
copy_helper *helper_start(const helper_brief *brief, int number);
/* Once the queue is stopped. `h` may be NULL. */
void helper_end(copy_helper *h);

#endif
