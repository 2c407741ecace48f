/* Every transaction that is intact, out of damaged input. Each is held back until its commit is read. */
#include "history/rewrite.h"

#include "history/backlog.h"
#include "stream/reader_state.h"

typedef struct recovery {
    rewrite rewrite;
    cf_reader *reader;
    scanner *scanner;
    decoder *decoder;
    backlog held;
    sealed_ends ends;
    size_t ends_input; /* the input whose footer is in `ends`, from 1 */
    const cf_table *found_table;

    cf_lsn saved_to;  /* the end of the last transaction that was written, or where the spool starts */
    cf_lsn known_end; /* of the last transaction that is known to have been there */
    bool losing;
    uint64_t last_batch; /* of the last frame that was taken */
    bool lost_at_start;  /* the present loss began with the first byte of the batch after that */

} recovery;

static const cf_observer *observer_of(const recovery *r)
{
    return &r->rewrite.options->observer;
}

static const Chg__Footer *footer_of_input(recovery *r)
{
    input *in = scanner_input(r->scanner);
    cf_error ignored;

    if (r->ends_input != r->scanner->at.index + 1) {
        r->ends_input = r->scanner->at.index + 1;
        r->ends.footer = NULL;
        arena_reset(&r->ends.memory);
        if (in->seekable)
            sealed_read_footer(&r->ends, in, &ignored);
    }
    return r->ends.footer;
}

static const cf_table *find_lost_table(void *context, uint32_t oid, uint32_t version)
{
    recovery *r = context;
    const Chg__Footer *footer = footer_of_input(r);
    cf_error ignored;

    for (size_t i = 0; footer && i < footer->n_tables; i++) {
        if (footer->tables[i]->version != version)
            continue;
        cf_table_release(r->found_table);
        r->found_table = table_unpack(field_span(footer->tables[i]->definition), r->decoder->source.encoding, &ignored);
        if (r->found_table && r->found_table->oid == oid)
            return r->found_table;
    }
    return NULL;
}

static bool wants_table(void *context, const cf_table *table)
{
    return selector_takes_table(((recovery *)context)->reader->selector, table);
}

/* False if the error is not about the input's contents. */
static bool note_damage(recovery *r, const frame *f, const cf_error *error)
{
    const Chg__Footer *footer = footer_of_input(r);

    if (error->code != CF_ERROR_DAMAGED)
        return false;
    observer_log(observer_of(r), "%s", error->message);
    decoder_abandon(r->decoder);
    r->lost_at_start =
        !r->losing && r->scanner->at.offset == 0 && scanner_input(r->scanner)->number == r->last_batch + 1;
    r->losing |= f->kind != FRAME_FOOTER && f->kind != FRAME_END;
    r->known_end = footer ? footer->last_end_lsn : 0;
    return true;
}

static bool write_gap(recovery *r, cf_lsn end, cf_error *error)
{
    cf_transaction gap = {.commit_lsn = r->saved_to, .end_lsn = end ? end : r->saved_to + 1};

    r->losing = false;
    if (gap.end_lsn <= r->saved_to)
        return true;
    if (end)
        observer_log(observer_of(r), "lost: the transactions between %s and %s", cf_lsn_label(r->saved_to).text,
                     cf_lsn_label(end).text);
    else
        observer_log(observer_of(r), "lost: any transactions after %s", cf_lsn_label(r->saved_to).text);
    r->rewrite.transaction = &gap;
    return rewrite_write(&r->rewrite, &(cf_change){.op = CF_BEGIN}, error) &&
           rewrite_write(&r->rewrite, &(cf_change){.op = CF_GAP}, error) &&
           rewrite_write(&r->rewrite, &(cf_change){.op = CF_COMMIT}, error);
}

static bool is_selected(cf_reader *reader, const cf_transaction *t)
{
    const cf_selector *s = reader->selector;

    bounds_advance(reader, t);
    reader->continuity.last = (position){.end_lsn = t->end_lsn, .xid = t->xid, .time = t->time};
    return reader->past_start && !reader->past_end && selector_takes_xid(s, t->xid, t->xid) &&
           selector_takes_origin(s, t->origin);
}

static bool commit(recovery *r, cf_error *error)
{
    const cf_transaction *t = &r->decoder->transaction;

    /* A repeat shows that nothing new was lost before it. */
    if (t->end_lsn <= r->saved_to || r->decoder->broken) {
        r->losing = t->end_lsn > r->saved_to;
        r->known_end = t->end_lsn > r->known_end && r->known_end ? t->end_lsn : r->known_end;
        return true;
    }
    if (!bounds_check(r->reader, t, error) ||
        !rewrite_from(&r->rewrite, &r->decoder->source, r->reader->selector, error))
        return false;

    bool selected = is_selected(r->reader, t);
    if (r->losing && (selected || r->rewrite.writer) &&
        !write_gap(r, t->commit_lsn - (t->commit_lsn == t->end_lsn), error))
        return false;
    r->losing = false;
    r->saved_to = t->end_lsn;
    r->rewrite.transaction = t;
    return !selected || r->held.items.count == 0 ||
           (rewrite_write(&r->rewrite, &(cf_change){.op = CF_BEGIN}, error) &&
            backlog_replay(&r->held, rewrite_write, &r->rewrite, error) &&
            rewrite_write(&r->rewrite, &(cf_change){.op = CF_COMMIT}, error));
}

static bool take_changes(recovery *r, const frame *f, cf_error *error)
{
    const cf_change *change = &r->decoder->change;
    cf_step step = decoder_load(r->decoder, f, error) ? CF_MORE : CF_FAILED;

    while (step == CF_MORE && (step = decoder_next(r->decoder, error)) == CF_MORE) {
        if (change->op == CF_BEGIN)
            backlog_clear(&r->held);
        else if (!(change->op == CF_COMMIT ? commit(r, error)
                                           : !selector_takes_change(r->reader->selector, change) ||
                                                 backlog_add(&r->held, 0, change, error)))
            return false;
    }
    return step == CF_DONE ||
           (!input_fail_at(scanner_input(r->scanner), r->scanner->at.offset, error) && note_damage(r, f, error));
}

/* A start frame was lost. The source is taken from another file, or else left unknown. */
static bool assume_start(recovery *r, const frame *next, cf_error *error)
{
    decoder *d = r->decoder;
    cf_error ignored;

    d->start_count++;
    d->started = true;
    r->losing = !(r->lost_at_start && next->sequence == 1 && scanner_input(r->scanner)->number == r->last_batch + 1);
    if (d->source.selection)
        return true;
    d->source = (cf_source){.encoding = "SQL_ASCII", .selection = ""};
    r->ends_input = 0;
    for (size_t i = r->scanner->at.index + 1; i < BUFFER_COUNT(&r->reader->inputs, input *); i++) {
        input *in = BUFFER_ITEMS(&r->reader->inputs, input *)[i];

        if (in->seekable && input_open(in, &ignored) && sealed_read_start(&r->ends, in, &ignored)) {
            d->source = r->ends.source;
            d->source.selection = arena_string(&d->start_memory, r->ends.source.selection);
            return !d->start_memory.failed || fail_memory(error);
        }
    }
    observer_log(observer_of(r), "warning: the start frame is lost, so the source and its encoding are unknown");
    return true;
}

/* Sets `*foreign` if the file is not the batch that its name says. */
static bool check_batch(recovery *r, const frame *start, bool *foreign, cf_error *error)
{
    const input *in = scanner_input(r->scanner);
    const batch *place = &r->ends.place;

    r->ends_input = 0;
    if (!sealed_parse_start(&r->ends, start, error))
        return error->code != CF_ERROR_TEMPORARY; /* the decoder meets the same damage */
    if (place->number == 0 && in->number == 0)
        return true;
    *foreign = in->number > 0 && (place->number != in->number || (in->spool_id && place->spool_id != in->spool_id));
    if (*foreign) {
        observer_log(observer_of(r), "\"%s\" is not this spool's batch %llu", in->name, (unsigned long long)in->number);
        r->losing = true;
        r->known_end = 0;
    } else if (r->saved_to == 0 && !r->losing && (place->number == 1 || place->is_base || in->number == 0)) {
        r->saved_to = place->start_lsn;
    } else {
        r->losing = place->start_lsn > r->saved_to || (r->losing && place->start_lsn == 0);
        r->known_end = place->start_lsn;
        if (r->losing && place->start_lsn > 0)
            return rewrite_from(&r->rewrite, &r->ends.source, r->reader->selector, error) &&
                   write_gap(r, place->start_lsn, error) && (r->saved_to = place->start_lsn);
    }
    return true;
}

static bool take_frame(recovery *r, const frame *f, bool renumbered, cf_error *error)
{
    bool foreign = false;

    if (f->kind == FRAME_START && !check_batch(r, f, &foreign, error))
        return false;
    if (foreign) {
        scanner_seek(r->scanner, scanner_input(r->scanner)->size);
        return true;
    }
    if (f->kind == FRAME_START)
        bounds_enter_file(r->reader, &r->ends.place);
    if (f->kind != FRAME_START && (!r->decoder->started || renumbered) && !assume_start(r, f, error))
        return false;
    r->last_batch = scanner_input(r->scanner)->number;
    if (!take_changes(r, f, error) || !selector_check(r->reader->selector, error))
        return false;
    scanner_pass(r->scanner, f);
    return true;
}

static bool read_all(recovery *r, cf_error *error)
{
    scanner *s = r->scanner;

    for (size_t last_input = 0; !r->reader->past_end; last_input = s->at.index) {
        uint32_t expected = s->at.sequence;
        frame f = {0};
        cf_step step = scanner_peek(s, &f, error);

        reader_free_passed_inputs(r->reader);
        if (step == CF_DONE)
            break;
        if (step == CF_FAILED) {
            if (!note_damage(r, &f, error) || !scanner_resume(s, error))
                return false;
            r->decoder->started &= s->at.index == last_input || !(scanner_input(s)->number > 0);
            continue;
        }
        if (observer_stops(observer_of(r)))
            return fail(error, CF_ERROR_TEMPORARY, "stopped before the end; nothing was written");
        if (!take_frame(r, &f, f.sequence < expected, error))
            return false;
    }
    if (r->reader->newest_missing) {
        r->losing = true;
        r->known_end = r->reader->complete_lsn;
    }
    if (!r->decoder->source.selection)
        return fail_damaged(error, "the input holds no frame that is intact");
    return (r->reader->past_end || bounds_finish(r->reader, error)) && selector_finish(r->reader->selector, error) &&
           rewrite_from(&r->rewrite, &r->decoder->source, r->reader->selector, error) &&
           (!r->losing || r->reader->past_end || write_gap(r, r->known_end, error));
}

void cf_reader_take_damaged(cf_reader *reader)
{
    reader->takes_damaged = true;
}

bool cf_recover(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    recovery r = {.reader = reader, .scanner = &reader->main, .decoder = &reader->decoder};
    bool done = rewrite_open(&r.rewrite, options, written, error);

    cf_reader_take_damaged(reader);
    r.held.items.space = &r.rewrite.space;
    r.decoder->wants_table = wants_table;
    r.decoder->find_lost_table = find_lost_table;
    r.decoder->context = &r;
    done = done && read_all(&r, error);
    backlog_clear(&r.held);
    sealed_ends_free(&r.ends);
    cf_table_release(r.found_table);
    reader->past_end = true;
    return rewrite_close(&r.rewrite, done, error);
}
