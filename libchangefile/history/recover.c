/* Writes what a reader salvages. Each transaction waits until it is known to be whole. */
#include "history/change_queue.h"
#include "history/rewrite.h"
#include "stream/salvage.h"

typedef struct recovery {
    rewrite rewrite;
    cf_reader *reader;
    change_queue waiting;
} recovery;

static bool take_source(void *context, const cf_source *source, cf_error *error)
{
    recovery *r = context;

    return rewrite_from(&r->rewrite, source, r->reader, error);
}

static bool write_mark(recovery *r, cf_op op, const cf_transaction *t, cf_error *error)
{
    r->rewrite.transaction = t;
    return rewrite_write(&r->rewrite, &(cf_change){.op = op}, error);
}

static bool take_change(void *context, const cf_change *change, cf_error *error)
{
    recovery *r = context;

    if (change->op == CF_BEGIN) {
        change_queue_clear(&r->waiting);
        return true;
    }
    if (change->op != CF_COMMIT)
        return change_queue_add(&r->waiting, 0, change, error);
    return write_mark(r, CF_BEGIN, change->transaction, error) &&
           change_queue_replay(&r->waiting, rewrite_write, &r->rewrite, error) &&
           write_mark(r, CF_COMMIT, change->transaction, error);
}

static bool take_gap(void *r, const cf_transaction *gap, cf_error *error)
{
    return write_mark(r, CF_BEGIN, gap, error) && write_mark(r, CF_GAP, gap, error) &&
           write_mark(r, CF_COMMIT, gap, error);
}

bool cf_recover(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    recovery r = {.reader = reader, .waiting.items.space = &r.rewrite.space};
    salvage_sink sink = {&r, &options->observer, take_source, take_change, take_gap};

    cf_reader_want_objects(reader);

    bool done = rewrite_open(&r.rewrite, options, written, error) && reader_salvage(reader, &sink, error);

    change_queue_clear(&r.waiting);
    return rewrite_close(&r.rewrite, done, error);
}
