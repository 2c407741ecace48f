/* The reader's inputs, and which changes it hands out. */
#include "stream/reader_state.h"

#include "base/clock.h"

#include <stdlib.h>

enum { POLL_MILLISECONDS = 4 };

static bool wants_table(void *reader, const cf_table *table)
{
    cf_reader *r = reader;

    return selector_takes_table(r->selector, table) && (!r->filter || r->filter(r->filter_context, table));
}

static void wire_up(cf_reader *r)
{
    r->main.inputs = r->scout.inputs = &r->inputs;
    r->scout.looks_ahead = true;
    r->decoder.wants_table = wants_table;
    r->decoder.context = r;
    r->past_start = !r->selector->start.given;
}

cf_reader *cf_reader_create(cf_selector *selector, cf_error *error)
{
    cf_reader *r = allocate(sizeof *r, error);

    if (!r)
        return NULL;
    r->selector = selector ? selector : (r->own_selector = cf_selector_create(error));
    if (!r->selector) {
        free(r);
        return NULL;
    }
    wire_up(r);
    return r;
}

void cf_reader_set_filter(cf_reader *r, cf_filter_fn filter, void *context)
{
    r->filter = filter;
    r->filter_context = context;
}

void cf_reader_follow(cf_reader *r)
{
    r->follows = true;
}

cf_selector *reader_selector(const cf_reader *r)
{
    return r->selector;
}

bool reader_resume(cf_reader *r, const cf_source *source, position last, cf_error *error)
{
    return continuity_resume(&r->continuity, source, last, error);
}

void reader_keep_empty_transactions(cf_reader *r)
{
    r->verbatim = true;
}

void reader_set_impatient(cf_reader *r, bool impatient)
{
    for (size_t i = r->first_input; i < BUFFER_COUNT(&r->inputs, input *); i++)
        BUFFER_ITEMS(&r->inputs, input *)[i]->impatient = impatient;
}

position reader_position(const cf_reader *r)
{
    return r->continuity.last;
}

bool reader_is_past_start(const cf_reader *r)
{
    return r->past_start;
}

uint64_t reader_start_count(const cf_reader *r)
{
    return r->decoder.start_count;
}

const cf_source *reader_source(const cf_reader *r)
{
    return &r->decoder.source;
}

const batch *reader_place(const cf_reader *r)
{
    return &r->decoder.place;
}

bool reader_can_rewind(const cf_reader *r)
{
    return !r->has_other_inputs;
}

void reader_set_follower(cf_reader *r, follower *next)
{
    if (r->follower)
        r->follower->close(r->follower);
    r->follower = next;
}

static void free_state(cf_reader *r)
{
    reader_set_follower(r, NULL);
    for (size_t i = r->first_input; i < BUFFER_COUNT(&r->inputs, input *); i++)
        input_free(BUFFER_ITEMS(&r->inputs, input *)[i]);
    buffer_free(&r->inputs);
    buffer_free(&r->main.window);
    buffer_free(&r->scout.window);
    sealed_ends_free(&r->ends);
    decoder_free(&r->decoder);
    continuity_free(&r->continuity);
}

void reader_reset(cf_reader *r)
{
    free_state(r);
    memset(&r->has_spool, 0, sizeof *r - offsetof(cf_reader, has_spool));
    wire_up(r);
}

void cf_reader_close(cf_reader *r)
{
    if (!r)
        return;
    free_state(r);
    buffer_free(&r->paths);
    cf_selector_free(r->own_selector);
    free(r);
}

bool reader_add_input(cf_reader *r, input *in, cf_error *error)
{
    if (in->number == 0)
        reader_set_follower(r, NULL);
    r->has_other_inputs |= !in->by_path || !in->seekable;
    buffer_append(&r->inputs, &in, sizeof(input *));
    if (!buffer_check(&r->inputs, error)) {
        input_free(in);
        return false;
    }
    r->counts.files++;
    r->counts.total_bytes += in->size;
    return true;
}

void reader_replace_input(cf_reader *r, input *in)
{
    input **last = &BUFFER_ITEMS(&r->inputs, input *)[r->main.at.index];

    r->counts.total_bytes += in->size - (*last)->size;
    input_free(*last);
    *last = in;
    r->scouting = r->cleared = false;
    scanner_seek(&r->main, 0);
}

bool cf_reader_add_fd(cf_reader *r, int fd, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (in && !input_use_fd(in, fd, error)) {
        input_free(in);
        return false;
    }
    return in && reader_add_input(r, in, error);
}

bool cf_reader_add_memory(cf_reader *r, const void *bytes, size_t size, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (!in)
        return false;
    in->memory = (span){bytes ? bytes : "", size};
    in->seekable = true;
    in->size = size;
    return reader_add_input(r, in, error);
}

bool reader_add_copy(cf_reader *r, span bytes, const char *name, cf_error *error)
{
    void *copy = allocate(bytes.size, error);

    if (!copy || !cf_reader_add_memory(r, memcpy(copy, bytes.data, bytes.size), bytes.size, name, error)) {
        free(copy);
        return false;
    }
    BUFFER_ITEMS(&r->inputs, input *)[BUFFER_COUNT(&r->inputs, input *) - 1]->owned = copy;
    return true;
}

bool cf_reader_add_callback(cf_reader *r, cf_read_fn read, void *context, const char *name, cf_error *error)
{
    input *in = input_create(name, error);

    if (!in)
        return false;
    in->read = read;
    in->context = context;
    return reader_add_input(r, in, error);
}

static bool open_transaction(cf_reader *r, cf_error *error)
{
    const cf_transaction *t = &r->decoder.transaction;
    const cf_selector *s = r->selector;
    cf_step news = bounds_check(r, t, error) ? continuity_check(&r->continuity, t, error) : CF_FAILED;

    r->is_new = news == CF_MORE;
    r->counts.repeated_transactions += news == CF_DONE;
    if (r->is_new)
        bounds_advance(r, t);
    r->decoder.skipping =
        !r->is_new || !r->past_start || !selector_takes_xid(s, t->xid, t->xid) || !selector_takes_origin(s, t->origin);
    return news != CF_FAILED;
}

/* CF_DONE if the decoder's change is not handed out. */
static cf_step sift(cf_reader *r, const cf_change **change, cf_error *error)
{
    const cf_change *next = &r->decoder.change;

    *change = next;
    if (next->op == CF_BEGIN) {
        if (!open_transaction(r, error))
            return CF_FAILED;
        r->begun = r->verbatim && !r->decoder.skipping && !r->past_end;
        return r->begun ? CF_MORE : CF_DONE;
    }
    if (next->op == CF_COMMIT) {
        if (r->is_new && !continuity_commit(&r->continuity, next->transaction, error))
            return CF_FAILED;
        return r->begun ? CF_MORE : CF_DONE;
    }
    if (!selector_takes_change(r->selector, next))
        return CF_DONE;
    if (!r->begun) {
        r->begun = r->pending = true;
        r->begin = (cf_change){.op = CF_BEGIN, .source = next->source, .transaction = next->transaction};
        *change = &r->begin;
    }
    return CF_MORE;
}

static cf_step finish(const cf_reader *r, cf_error *error)
{
    return selector_finish(r->selector, error) ? CF_DONE : CF_FAILED;
}

static cf_step run_out(cf_reader *r, cf_error *error)
{
    if (!bounds_finish(r, error) || !continuity_finish(&r->continuity, error) || !selector_check(r->selector, error))
        return CF_FAILED;
    return r->follows || reader_is_stalled(r) ? CF_DONE : finish(r, error);
}

cf_step cf_reader_next(cf_reader *r, const cf_change **change, cf_error *error)
{
    if (r->pending) {
        r->pending = false;
        *change = &r->decoder.change;
        return CF_MORE;
    }
    while (!r->past_end) {
        cf_step step = decoder_next(&r->decoder, error);

        if (!selector_check(r->selector, error))
            return CF_FAILED;
        if (step == CF_DONE) {
            step = reader_load_frame(r, error);
            if (step == CF_MORE)
                continue;
            return step == CF_DONE ? run_out(r, error) : CF_FAILED;
        }
        if (step == CF_MORE)
            step = sift(r, change, error);
        if (step == CF_FAILED)
            input_fail_at(scanner_input(&r->main), r->frame_offset, error);
        if (step != CF_DONE)
            return step;
    }
    return finish(r, error);
}

bool reader_is_stalled(const cf_reader *r)
{
    const input *in = r->inputs.size > 0 ? scanner_input(r->scouting ? &r->scout : &r->main) : NULL;

    return in && !r->past_end && !in->seekable && !in->closed;
}

cf_step cf_reader_wait(cf_reader *r, cf_error *error)
{
    const bound *end = &r->selector->end;
    cf_lsn complete = r->complete_lsn > r->continuity.last.end_lsn ? r->complete_lsn : r->continuity.last.end_lsn;

    if (r->past_end || (end->given && bound_is_passed(end, complete + 1, r->complete_time)))
        return finish(r, error);
    if (reader_is_stalled(r))
        return CF_MORE;
    if (!r->follower && (r->inputs.size == 0 || scanner_input(&r->main)->fd < 0 || !scanner_input(&r->main)->seekable))
        return finish(r, error);
    clock_sleep(POLL_MILLISECONDS);
    return !r->follower || r->follower->refresh(r->follower, r, error) ? CF_MORE : CF_FAILED;
}

cf_reader_counts cf_reader_count(const cf_reader *r)
{
    const scanner *furthest = r->scouting ? &r->scout : &r->main;
    cf_reader_counts counts = r->counts;

    counts.bytes += r->main.at.offset;
    counts.torn_frames = furthest->at.torn_frames + furthest->torn_at_end;
    counts.unfinished_transactions += r->scouting && !scanner_input(&r->main)->live;
    return counts;
}

static bool add_up(cf_reader *r, cf_summary *summary, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    while ((step = cf_reader_next(r, &change, error)) == CF_MORE)
        if (!cf_summary_add(summary, change, error))
            return false;
    return step == CF_DONE;
}

bool cf_summarize(cf_reader *r, cf_summary *summary, cf_error *error)
{
    r->summary = summary;
    bool done = add_up(r, summary, error);
    r->summary = NULL;
    return done;
}

bool cf_verify(cf_reader *r, cf_summary *summary, cf_error *error)
{
    r->thorough = true;
    return add_up(r, summary, error);
}
