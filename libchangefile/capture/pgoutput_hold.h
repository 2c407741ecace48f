/* Gathers pgoutput's messages into whole committed transactions, and holds those in commit order. */
#ifndef CAPTURE_PGOUTPUT_HOLD_H
#define CAPTURE_PGOUTPUT_HOLD_H

#include "base/map.h"
#include "capture/message_queue.h"
#include "capture/pgoutput_message.h"

/* Of a transaction that was sent in blocks while it was open. */
typedef struct streamed_blocks {
    message_queue queue;
    map rolled_back; /* the subtransactions whose abort was sent, by xid */
} streamed_blocks;

typedef struct held_transaction {
    cf_transaction transaction;
    uint64_t message_count;
    bool has_origin;           /* in its first message */
    streamed_blocks *streamed; /* NULL if it came whole */
} held_transaction;

/* Zeros are none. */
typedef struct transaction_hold {
    message_queue queue;
    held_transaction whole;
    held_transaction *arriving; /* NULL between transactions and blocks */
    map open;                   /* xid to held_transaction */
    buffer committed;           /* of held_transaction */
    size_t first;
} transaction_hold;

bool hold_load(transaction_hold *h, span message, cf_error *error);
void hold_free(transaction_hold *h);

/* NULL if there is none. */
static inline const held_transaction *hold_first(const transaction_hold *h)
{
    return h->committed.size ? &BUFFER_ITEMS(&h->committed, held_transaction)[h->first] : NULL;
}

/* The caller releases it. */
void hold_take_first(transaction_hold *h, held_transaction *t);
/* The next message of one that was taken. It lives until the next call. */
bool hold_pop(transaction_hold *h, held_transaction *t, message_cursor *c, cf_error *error);
void held_transaction_free(held_transaction *t);

#endif
