/* Those that come whole share a queue. One that comes in blocks has its own, since others commit in between. */
#include "capture/pgoutput_hold.h"

#include <stdlib.h>

void held_transaction_free(held_transaction *t)
{
    if (!t->streamed)
        return;
    message_queue_free(&t->streamed->queue);
    map_free(&t->streamed->rolled_back, NULL);
    free(t->streamed);
    t->streamed = NULL;
}

static void free_open(void *t)
{
    held_transaction_free(t);
    free(t);
}

static bool hold(transaction_hold *h, held_transaction *t, cf_error *error)
{
    h->arriving = NULL;
    BUFFER_PUSH(&h->committed, *t);
    if (!buffer_check(&h->committed, error))
        return false;
    t->streamed = NULL;
    return true;
}

static bool load_begin(transaction_hold *h, message_cursor *c, cf_error *error)
{
    h->whole = (held_transaction){.transaction.commit_lsn = message_64(c)};
    message_64(c);
    h->whole.transaction.xid = message_32(c);
    h->arriving = &h->whole;
    return message_end(c, error);
}

static bool load_commit(transaction_hold *h, held_transaction *held, message_cursor *c, cf_error *error)
{
    cf_transaction *t = &held->transaction;
    cf_lsn announced = t->commit_lsn;

    message_byte(c);
    t->commit_lsn = message_64(c);
    t->end_lsn = message_64(c);
    t->time = (cf_time)message_64(c);
    c->is_bad |= t->end_lsn <= t->commit_lsn || t->xid == 0 || (!held->streamed && announced != t->commit_lsn);
    return message_end(c, error) && hold(h, held, error);
}

static bool load_block_start(transaction_hold *h, message_cursor *c, cf_error *error)
{
    uint32_t xid = message_32(c);
    bool is_first = message_byte(c);

    c->is_bad |= is_first == (map_get(&h->open, xid) != NULL);
    if (!message_end(c, error) || !(h->arriving = map_ensure(&h->open, xid, sizeof *h->arriving, error)))
        return false;
    h->arriving->transaction.xid = xid;
    return !is_first || (h->arriving->streamed = allocate(sizeof(streamed_blocks), error));
}

static bool load_block_stop(transaction_hold *h, message_cursor *c, cf_error *error)
{
    message_queue *queue = &h->arriving->streamed->queue;

    h->arriving = NULL;
    return message_end(c, error) && message_queue_rest(queue, error);
}

static bool load_streamed_commit(transaction_hold *h, message_cursor *c, cf_error *error)
{
    held_transaction *t = map_remove(&h->open, message_32(c));

    if (!t)
        return message_fail(c->kind, error);

    bool done = load_commit(h, t, c, error);

    free_open(t);
    return done;
}

/* Some releases send one for a transaction of which they have sent nothing. */
static bool load_abort(transaction_hold *h, message_cursor *c, cf_error *error)
{
    uint32_t xid = message_32(c);
    uint32_t aborted = message_32(c);
    held_transaction *t = map_get(&h->open, xid);

    if (!message_end(c, error))
        return false;
    if (t && aborted == xid)
        free_open(map_remove(&h->open, xid));
    return !t || aborted == xid || map_put(&t->streamed->rolled_back, aborted, h, error);
}

static bool enqueue(transaction_hold *h, held_transaction *t, span message, cf_error *error)
{
    t->has_origin |= t->message_count++ == 0 && message.size > 0 && message.data[0] == MESSAGE_ORIGIN;
    return message_queue_push(t->streamed ? &t->streamed->queue : &h->queue, message, error);
}

static bool load_lone_message(transaction_hold *h, message_cursor *c, span message, cf_error *error)
{
    bool is_transactional = message_byte(c) & 1;
    cf_lsn lsn = message_64(c);
    held_transaction lone = {.transaction = {.flags = CF_NONTRANSACTIONAL, .commit_lsn = lsn, .end_lsn = lsn}};

    if (is_transactional || c->is_bad)
        return message_fail(c->kind, error);
    return enqueue(h, &lone, message, error) && hold(h, &lone, error);
}

bool hold_load(transaction_hold *h, span message, cf_error *error)
{
    message_cursor c = message_open(message);
    held_transaction *t = h->arriving;

    if (t && c.kind == (t->streamed ? MESSAGE_BLOCK_STOP : MESSAGE_COMMIT))
        return t->streamed ? load_block_stop(h, &c, error) : load_commit(h, t, &c, error);
    if (t)
        return enqueue(h, t, message, error);
    switch (c.kind) {
    case MESSAGE_BEGIN:
        return load_begin(h, &c, error);
    case MESSAGE_BLOCK_START:
        return load_block_start(h, &c, error);
    case MESSAGE_STREAMED_COMMIT:
        return load_streamed_commit(h, &c, error);
    case MESSAGE_STREAMED_ABORT:
        return load_abort(h, &c, error);
    case MESSAGE_LOGICAL:
        return load_lone_message(h, &c, message, error);
    default:
        return message_fail(c.kind, error);
    }
}

/* Under load some are always held, so the room of those that are gone is taken back now and then. */
void hold_take_first(transaction_hold *h, held_transaction *t)
{
    held_transaction *all = BUFFER_ITEMS(&h->committed, held_transaction);

    *t = all[h->first++];
    if (h->first * 2 < BUFFER_COUNT(&h->committed, held_transaction))
        return;
    h->committed.size -= h->first * sizeof *all;
    memmove(all, all + h->first, h->committed.size);
    h->first = 0;
}

bool hold_pop(transaction_hold *h, held_transaction *t, message_cursor *c, cf_error *error)
{
    span message;

    if (!message_queue_pop(t->streamed ? &t->streamed->queue : &h->queue, &message, error))
        return false;
    t->message_count--;
    *c = message_open(message);
    return true;
}

void hold_free(transaction_hold *h)
{
    for (size_t i = h->first; i < BUFFER_COUNT(&h->committed, held_transaction); i++)
        held_transaction_free(&BUFFER_ITEMS(&h->committed, held_transaction)[i]);
    buffer_free(&h->committed);
    map_free(&h->open, free_open);
    message_queue_free(&h->queue);
}
