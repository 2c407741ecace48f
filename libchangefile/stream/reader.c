/* The reader's life, and which changes it hands out. */
#include "stream/reader.h"

#include "base/clock.h"
#include "codec/change.h"
#include "stream/reader_inputs.h"
#include "stream/reader_state.h"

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
    r->decoder.wants_objects = r->wants_objects;
    r->bounds = (bounds){r->selector, &r->continuity, r->selector->start, r->selector->end,
                         .past_start = !r->selector->start.given};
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

void cf_reader_want_objects(cf_reader *r)
{
    r->wants_objects = r->decoder.wants_objects = true;
}

void reader_want_all_objects(cf_reader *r)
{
    cf_reader_want_objects(r);
    r->decoder.wants_left_out = true;
}

void cf_reader_set_filter(cf_reader *r, cf_filter_fn filter, void *context)
{
    r->filter = filter;
    r->filter_context = context;
}

cf_selector *reader_selector(const cf_reader *r)
{
    return r->selector;
}

void reader_set_bloom_filters(cf_reader *r, bloom_finder find, void *context)
{
    r->decoder.find_bloom = find;
    r->decoder.bloom_context = context;
}

cf_step reader_peek_start(cf_reader *r, cf_source *source, batch *place, cf_error *error)
{
    cf_step step = frames_peek_start(r, error);

    if (step == CF_MORE) {
        *source = r->ends.source;
        *place = r->ends.place;
    }
    return step;
}

bool reader_resume(cf_reader *r, const cf_source *source, position last, cf_error *error)
{
    return continuity_resume(&r->continuity, source, last, error);
}

bool reader_resume_consumer(cf_reader *r, sample_mark earlier, bound start, cf_error *error)
{
    r->continuity.is_consumer = true;
    r->continuity.earlier = earlier;
    r->kept_start = start;
    r->bounds.past_start &= !start.given;
    return frames_settle_bounds(r, error);
}

sample_mark reader_sample_mark(const cf_reader *r)
{
    const continuity *c = &r->continuity;
    bool in_sample = r->decoder.in_transaction && (r->decoder.transaction.flags & CF_SAMPLE) && !r->decoder.skipping;
    sample_mark read = {c->batch.number, c->samples_read - in_sample};

    return sample_comes_before(read, c->earlier) ? c->earlier : read;
}

bound reader_start(const cf_reader *r)
{
    return r->bounds.start;
}

const char *reader_sole_spool(const cf_reader *r)
{
    return r->watcher && !r->has_other_inputs && strlen(r->paths.data) + 1 == r->paths.size ? r->paths.data : NULL;
}

void reader_keep_empty_transactions(cf_reader *r)
{
    r->keeps_empty = true;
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

cf_label reader_label(const cf_reader *r, uint32_t epoch, cf_lsn lsn)
{
    return bounds_label(&r->bounds, (epoch_lsn){epoch, lsn});
}

bool reader_is_past_start(const cf_reader *r)
{
    return r->bounds.past_start;
}

bool reader_is_past_end(const cf_reader *r)
{
    return r->bounds.past_end;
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

const buffer *reader_paths(const cf_reader *r)
{
    return &r->paths;
}

bool reader_is_in_sealed_file(const cf_reader *r)
{
    return r->in_sealed_file;
}

static void free_state(cf_reader *r)
{
    reader_set_watcher(r, NULL);
    for (size_t i = r->first_input; i < BUFFER_COUNT(&r->inputs, input *); i++)
        input_free(BUFFER_ITEMS(&r->inputs, input *)[i]);
    buffer_free(&r->inputs);
    buffer_free(&r->main.window);
    buffer_free(&r->scout.window);
    sealed_ends_free(&r->ends);
    decoder_free(&r->decoder);
    continuity_free(&r->continuity);
    lost_xids_free(&r->lost_xids);
    unhealed_free(&r->unhealed);
}

bool reader_restart(cf_reader *r, bool (*add_path)(cf_reader *, const char *, cf_error *), cf_error *error)
{
    free_state(r);
    memset(&r->has_spool, 0, sizeof *r - offsetof(cf_reader, has_spool));
    wire_up(r);
    for (size_t at = 0; at < r->paths.size; at += strlen(r->paths.data + at) + 1)
        if (!add_path(r, r->paths.data + at, error))
            return false;
    return true;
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

/* After a transaction that lacks its actor, the rest is read only to find the last that does. */
static bool admit_actor(cf_reader *r, const cf_transaction *t)
{
    if (!selector_chooses_actors(r->selector))
        return true;
    if (!t->actor) {
        r->lacks_actor = transaction_has_author(t);
        return r->lacks_actor || (t->flags == 0 && r->unrecorded.count == 0); /* a gap may hide anyone's changes */
    }
    r->unrecorded.recording_follows = true;
    return r->unrecorded.count == 0 && selector_takes_actor(r->selector, t->actor, r->decoder.source.encoding);
}

/* A pipe may never end, so it is not read on. */
static cf_step pass_unrecorded(cf_reader *r, cf_error *error)
{
    unrecorded_add(&r->unrecorded, &r->decoder.transaction,
                   reader_label(r, r->decoder.source.epoch, r->decoder.transaction.end_lsn));
    r->decoder.skipping = true;
    return scanner_input(&r->main)->seekable || unrecorded_check(&r->unrecorded, error) ? CF_DONE : CF_FAILED;
}

/* For whoever does not take a reseed's rows, it is no reseed, and its gap is one like any other. */
static void admit_reseed(cf_reader *r)
{
    const cf_selector *s = r->selector;
    cf_transaction *t = &r->decoder.transaction;

    if (r->decoder.skipping || s->conditions.size > 0 || !selector_takes_op(s, CF_REPLACE))
        t->flags &= ~(uint32_t)CF_RESNAPSHOT;
    if (!r->decoder.skipping || !r->is_new || !r->bounds.past_start || r->bounds.past_end)
        return;
    if (s->xids.size > 0) {
        r->lost_xids.reseed = continuity_here(&r->continuity, t->end_lsn);
        return;
    }
    r->gives_only_gap = true;
    r->decoder.skipping = false;
}

static bool open_transaction(cf_reader *r, cf_error *error)
{
    const cf_transaction *t = &r->decoder.transaction;

    r->lacks_actor = r->gives_only_gap = false;
    if (t->flags & CF_SAMPLE) {
        r->is_new = false;
        r->decoder.skipping =
            !r->wants_objects || !continuity_take_sample(&r->continuity, t) || !bounds_admit_sample(&r->bounds, t);
        return true;
    }

    cf_step news = bounds_check(&r->bounds, t, error) ? continuity_check(&r->continuity, t, error) : CF_FAILED;

    r->is_new = news == CF_MORE;
    r->counts.repeated_transactions += news == CF_DONE;
    r->decoder.skipping = !r->is_new || !bounds_admit(&r->bounds, t) || !admit_actor(r, t);
    if (transaction_is_reseed(t))
        admit_reseed(r);
    return news != CF_FAILED && lost_xids_meet(&r->lost_xids, r->selector, t->xid, t->xid, error);
}

/* The decoder's change, unless that is a commit before which a table must be marked stale. */
static const cf_change *next_in_turn(cf_reader *r)
{
    const cf_change *next = &r->decoder.change;
    const cf_change *mark = next->op == CF_COMMIT ? unhealed_next(&r->unhealed, next) : NULL;

    r->pending = mark != NULL;
    return mark ? mark : next;
}

/* CF_DONE if the decoder's change is not handed out. */
static cf_step sift(cf_reader *r, const cf_change **change, cf_error *error)
{
    const cf_change *next = &r->decoder.change;

    *change = next;
    if (!op_is_row(next->op) && !unhealed_take(&r->unhealed, next, error))
        return CF_FAILED;
    if (next->op == CF_BEGIN) {
        if (!open_transaction(r, error))
            return CF_FAILED;
        r->begun = r->keeps_empty && !r->decoder.skipping && !r->lacks_actor;
        return r->begun ? CF_MORE : CF_DONE;
    }
    if (next->op == CF_COMMIT) {
        if (r->is_new && !continuity_commit(&r->continuity, next->transaction, error))
            return CF_FAILED;
        *change = r->begun ? next_in_turn(r) : next;
        return r->begun ? CF_MORE : CF_DONE;
    }
    r->decoder.skipping |= r->gives_only_gap;
    if (r->gives_only_gap && next->op != CF_GAP)
        return CF_DONE;
    if (!selector_takes_change(r->selector, next)) {
        if (next->op != CF_OBJECT || !r->decoder.wants_left_out) {
            r->decoder.in_run &= !next->starts_run;
            return CF_DONE;
        }
        r->decoder.change.flags |= CHANGE_LEFT_OUT;
    }
    if (r->lacks_actor)
        return pass_unrecorded(r, error);
    if (!r->begun) {
        r->begun = r->pending = true;
        r->begin = (cf_change){.op = CF_BEGIN, .source = next->source, .transaction = next->transaction};
        *change = &r->begin;
    }
    return CF_MORE;
}

static cf_step finish(const cf_reader *r, cf_error *error)
{
    return unrecorded_check(&r->unrecorded, error) && lost_xids_check(&r->lost_xids, r->selector, error) &&
                   selector_finish(r->selector, error)
               ? CF_DONE
               : CF_FAILED;
}

static cf_step run_out(cf_reader *r, cf_error *error)
{
    bool silent = pipe_is_silent(r);

    if ((!silent && !bounds_check_hole(&r->bounds, NULL, error)) || !continuity_finish(&r->continuity, error) ||
        !selector_check(r->selector, error) || !unrecorded_check(&r->unrecorded, error))
        return CF_FAILED;
    return r->follows || silent ? CF_DONE : finish(r, error);
}

cf_step cf_reader_next(cf_reader *r, const cf_change **change, cf_error *error)
{
    if (r->pending) {
        *change = next_in_turn(r);
        return CF_MORE;
    }
    while (!r->bounds.past_end) {
        cf_step step = decoder_next(&r->decoder, error);

        if (!selector_check(r->selector, error))
            return CF_FAILED;
        if (step == CF_DONE) {
            step = frames_load(r, error);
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
    return pipe_is_silent(r);
}

cf_step cf_reader_wait(cf_reader *r, cf_error *error)
{
    const bound *end = &r->bounds.end;
    epoch_lsn complete = position_end(r->continuity.last);

    /* The control file may tell of a reseed that has not been read. */
    if (r->complete.epoch == r->bounds.newest_epoch && comes_before(complete, position_end(r->complete)))
        complete = position_end(r->complete);
    complete.lsn++;
    if (r->bounds.past_end || (end->given && bound_is_passed(end, complete, r->complete.time)))
        return finish(r, error);
    if (reader_is_stalled(r))
        return CF_MORE;
    if (!r->watcher && (r->inputs.size == 0 || scanner_input(&r->main)->fd < 0 || !scanner_input(&r->main)->seekable))
        return finish(r, error);
    clock_sleep(POLL_MILLISECONDS);

    /* Looking for files that are not there yet fills this in too. */
    cf_error cause;

    if (!r->watcher || r->watcher->refresh(r->watcher, r, &cause))
        return CF_MORE;
    *error = cause;
    return CF_FAILED;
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
    cf_reader_want_objects(r);
    return add_up(r, summary, error);
}
