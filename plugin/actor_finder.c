/* Holds the actors of the transactions whose commit has not been read yet. */
#include "actor_finder.h"

#include "actor_message.h"
#include "report.h"

#include "base/map.h"

enum { FEWEST_TO_SWEEP = 256 };

struct actor_finder {
    LogicalDecodingContext *decoding;
    bool keeps_statements;
    buffer packed;
    map waiting; /* xid to waiting_actor */
    size_t sweep_at;
    held_actor taken;
};

typedef struct waiting_actor {
    TransactionId xid;
    size_t size;
    char packed[FLEXIBLE_ARRAY_MEMBER];
} waiting_actor;

static void release(void *argument)
{
    actor_finder *f = argument;

    buffer_free(&f->packed);
    map_free(&f->waiting, NULL);
    actor_free(&f->taken);
}

actor_finder *actor_finder_create(LogicalDecodingContext *decoding, bool keeps_statements)
{
    actor_finder *f = palloc(sizeof *f);

    *f = (actor_finder){.decoding = decoding, .keeps_statements = keeps_statements, .sweep_at = FEWEST_TO_SWEEP};
    release_with_context(CurrentMemoryContext, release, f);
    return f;
}

static void forget(actor_finder *f, TransactionId xid)
{
    waiting_actor *w = map_remove(&f->waiting, xid);

    if (w)
        pfree(w);
}

/* No callback tells of a transaction that aborts, is empty or was confirmed before. The server just forgets it. */
static void sweep(actor_finder *f)
{
    TransactionId *ended = palloc(f->waiting.count * sizeof *ended);
    size_t count = 0;
    size_t at = 0;

    for (const waiting_actor *w; (w = map_next(&f->waiting, &at));)
        if (!open_transaction(f->decoding, w->xid))
            ended[count++] = w->xid;
    while (count > 0)
        forget(f, ended[--count]);
    pfree(ended);
    f->sweep_at = f->waiting.count * 2 + FEWEST_TO_SWEEP;
}

static void hold(actor_finder *f, TransactionId xid, span packed)
{
    waiting_actor *w = MemoryContextAlloc(f->decoding->context, sizeof *w + packed.size);
    cf_error error;

    if (f->waiting.count >= f->sweep_at)
        sweep(f);
    forget(f, xid);
    w->xid = xid;
    w->size = packed.size;
    memcpy(w->packed, packed.data, packed.size);
    report_unless(map_put(&f->waiting, xid, w, &error), &error);
}

bool actor_finder_intercept(actor_finder *f)
{
    XLogReaderState *record = f->decoding->reader;

    if (XLogRecGetRmid(record) != RM_LOGICALMSG_ID)
        return false;

    const xl_logical_message *message = (const xl_logical_message *)XLogRecGetData(record);
    if (!message->transactional || strcmp(message->message, ACTOR_MESSAGE_PREFIX) != 0)
        return false;
    f->packed.size = 0;

    span content = {message->message + message->prefix_size, message->message_size};
    actor_verdict verdict = actor_message_open(content, XLogRecGetXid(record), &f->packed);
    if (f->packed.failed)
        report_out_of_memory();
    if (verdict == ACTOR_GENUINE)
        hold(f, XLogRecGetXid(record), buffer_span(&f->packed));
    return verdict != ACTOR_FORGED;
}

const cf_actor *actor_finder_take(actor_finder *f, TransactionId xid)
{
    waiting_actor *w = map_remove(&f->waiting, xid);
    cf_error error;

    if (!w)
        return NULL;
    report_unless(actor_unpack(&f->taken, (span){w->packed, w->size}, &error) != NULL, &error);
    pfree(w);
    if (!f->keeps_statements)
        f->taken.actor.statement_count = 0;
    return &f->taken.actor;
}
