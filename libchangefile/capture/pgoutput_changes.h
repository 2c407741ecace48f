/* Turns pgoutput's messages into changes. A transaction waits for its commit, and for a look that has seen that. */
#ifndef CAPTURE_PGOUTPUT_CHANGES_H
#define CAPTURE_PGOUTPUT_CHANGES_H

#include "capture/message_queue.h"
#include "capture/pgoutput_message.h"
#include "capture/watch.h"

typedef struct held_transaction {
    cf_transaction transaction;
    uint64_t message_count;
    bool has_origin; /* in its first message */
} held_transaction;

/* Zeros, with the first four set. */
typedef struct pgoutput_changes {
    const catalog_watch *watch;
    cf_selector *selector;
    const cf_source *source;
    cf_lsn last_lsn; /* of the spool: what ends there or before is only named */

    message_queue queue;
    held_transaction arriving;
    bool is_arriving;
    buffer held; /* of held_transaction */
    size_t first_held;

    held_transaction giving;
    bool is_giving;
    bool takes_changes;
    bool has_begun;
    size_t doubtful_marked;
    map marked; /* the tables that are stale in this transaction */
    buffer origin;
    map layouts; /* OID to relation_layout */
    buffer out;  /* of cf_change */
    size_t out_at;
    row_room room;
} pgoutput_changes;

bool changes_load(pgoutput_changes *p, span message, cf_error *error);
cf_step changes_next(pgoutput_changes *p, const cf_change **change, cf_error *error);
void changes_free(pgoutput_changes *p);

static inline bool changes_await_look(const pgoutput_changes *p)
{
    return p->held.size > 0;
}

#endif
