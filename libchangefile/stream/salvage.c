/* Reads on after damage, and works out which transactions were lost with it. */
#include "stream/salvage.h"

#include "stream/reader_state.h"

typedef struct salvage {
    const salvage_sink *sink;
    cf_reader *reader;
    scanner *scanner;
    decoder *decoder;
    sealed_ends *ends;
    size_t ends_input; /* the input whose footer is in `ends`, from 1 */
    const cf_table *found_table;

    bool has_changes; /* the open transaction gave some to the sink */
    bool has_source;  /* the sink was given one */
    uint32_t source_epoch;
    bool has_output;  /* the sink was given a commit or a gap */
    cf_lsn saved_to;  /* the end of the last transaction that was intact, or where the spool starts */
    cf_lsn known_end; /* of the last transaction that is known to have been there */
    bool losing;
    bool start_is_assumed;
    uint64_t last_batch; /* of the last frame that was taken */
    bool lost_at_start;  /* the present loss began with the first byte of the batch after that */
} salvage;

static const Chg__Footer *footer_of_input(salvage *s)
{
    input *in = scanner_input(s->scanner);
    cf_error ignored;

    if (s->ends_input != s->scanner->at.index + 1) {
        s->ends_input = s->scanner->at.index + 1;
        s->ends->footer = NULL;
        arena_reset(&s->ends->memory);
        if (in->seekable)
            sealed_read_footer(s->ends, in, &ignored);
    }
    return s->ends->footer;
}

static const cf_table *find_lost_table(void *context, uint32_t oid, uint32_t version)
{
    salvage *s = context;
    const Chg__Footer *footer = footer_of_input(s);
    cf_error ignored;

    for (size_t i = 0; footer && i < footer->n_tables; i++) {
        if (footer->tables[i]->version != version)
            continue;
        cf_table_release(s->found_table);
        s->found_table = table_unpack(field_span(footer->tables[i]->definition), s->decoder->source.encoding, &ignored);
        if (s->found_table && s->found_table->oid == oid)
            return s->found_table;
    }
    return NULL;
}

/* False if the error is not about the input's contents. */
static bool note_damage(salvage *s, const frame *f, const cf_error *error)
{
    const Chg__Footer *footer = footer_of_input(s);

    if (error->code != CF_ERROR_DAMAGED)
        return false;
    observer_log(s->sink->observer, "%s", error->message);
    decoder_abandon(s->decoder);
    s->lost_at_start =
        !s->losing && s->scanner->at.offset == 0 && scanner_input(s->scanner)->number == s->last_batch + 1;
    s->losing |= f->kind != FRAME_FOOTER && f->kind != FRAME_END;
    s->known_end = !footer ? 0 : footer->transactions ? footer->last_end_lsn : footer->sampled_lsn;
    return true;
}

static bool take_source(salvage *s, const cf_source *source, cf_error *error)
{
    s->has_source = true;
    s->source_epoch = source->epoch;
    return s->sink->source(s->sink->context, source, error);
}

static bool give_gap(salvage *s, const cf_source *source, cf_lsn end, cf_error *error)
{
    const bounds *b = &s->reader->bounds;
    cf_transaction gap = {.commit_lsn = s->saved_to, .end_lsn = end ? end : s->saved_to + 1};

    s->losing = false;
    if (gap.end_lsn <= s->saved_to || (!b->past_start && !b->start.is_time &&
                                       !bound_is_passed(&b->start, (epoch_lsn){source->epoch, gap.end_lsn}, 0)))
        return true;
    if (!take_source(s, source, error))
        return false;
    if (end)
        observer_log(s->sink->observer, "lost: the transactions between %s and %s",
                     cf_position_label(source->epoch, s->saved_to).text, cf_position_label(source->epoch, end).text);
    else
        observer_log(s->sink->observer, "lost: any transactions after %s",
                     cf_position_label(source->epoch, s->saved_to).text);
    s->has_output = true;
    return s->sink->gap(s->sink->context, &gap, error);
}

/* A sample tells which transaction came before it, and so whether any was lost. */
static bool commit_sample(salvage *s, const cf_transaction *t, cf_error *error)
{
    if (s->decoder->broken || t->end_lsn < s->saved_to)
        return true;

    bool selected = bounds_admit_sample(&s->reader->bounds, t);

    if (!selected && t->end_lsn > s->saved_to)
        return true;
    if ((selected && !(s->has_source && s->source_epoch == s->decoder->source.epoch) &&
         !take_source(s, &s->decoder->source, error)) ||
        (s->losing && !give_gap(s, &s->decoder->source, t->end_lsn, error)))
        return false;
    s->saved_to = t->end_lsn;
    return !selected || !s->has_changes || s->sink->change(s->sink->context, &s->decoder->change, error);
}

static bool commit(salvage *s, cf_error *error)
{
    const cf_transaction *t = &s->decoder->transaction;

    if (t->flags & CF_SAMPLE)
        return commit_sample(s, t, error);

    /* Without its start frame, a reseed has no epoch. */
    if (transaction_is_reseed(t) && s->start_is_assumed) {
        s->losing = true;
        s->known_end = 0;
        return true;
    }

    /* A repeat shows that nothing new was lost before it. */
    if (t->end_lsn <= s->saved_to || s->decoder->broken) {
        s->losing = t->end_lsn > s->saved_to;
        s->known_end = t->end_lsn > s->known_end && s->known_end ? t->end_lsn : s->known_end;
        return true;
    }
    if (!bounds_check(&s->reader->bounds, t, error))
        return false;

    bool selected = bounds_admit(&s->reader->bounds, t);
    if (selected && !take_source(s, &s->decoder->source, error))
        return false;
    if (s->losing && (selected || (s->has_output && !transaction_is_reseed(t))) &&
        !give_gap(s, &s->decoder->source, t->commit_lsn - (t->commit_lsn == t->end_lsn), error))
        return false;
    s->losing = false;
    s->saved_to = t->end_lsn;
    s->has_output |= selected && s->has_changes;
    return continuity_commit(&s->reader->continuity, t, error) &&
           (!selected || !s->has_changes || s->sink->change(s->sink->context, &s->decoder->change, error));
}

static bool take_change(salvage *s, const cf_change *change, cf_error *error)
{
    if (change->op == CF_COMMIT)
        return commit(s, error);
    if (change->op != CF_BEGIN && !selector_takes_change(s->reader->selector, change)) {
        s->decoder->in_run &= !change->starts_run;
        return true;
    }
    s->has_changes = change->op != CF_BEGIN;
    return s->sink->change(s->sink->context, change, error);
}

static bool take_changes(salvage *s, const frame *f, cf_error *error)
{
    cf_step step = decoder_load(s->decoder, f, error) ? CF_MORE : CF_FAILED;

    while (step == CF_MORE && (step = decoder_next(s->decoder, error)) == CF_MORE)
        if (!take_change(s, &s->decoder->change, error))
            return false;
    return step == CF_DONE ||
           (!input_fail_at(scanner_input(s->scanner), s->scanner->at.offset, error) && note_damage(s, f, error));
}

/* A start frame was lost. The source is taken from another file, or else left unknown. */
static bool assume_start(salvage *s, const frame *next, cf_error *error)
{
    decoder *d = s->decoder;
    cf_error ignored;

    d->start_count++;
    d->started = s->start_is_assumed = true;
    s->losing = !(s->lost_at_start && next->sequence == 1 && scanner_input(s->scanner)->number == s->last_batch + 1);
    if (d->source.selection)
        return true;
    d->source = (cf_source){.encoding = "SQL_ASCII", .selection = "", .format = next->version};
    s->ends_input = 0;
    for (size_t i = s->scanner->at.index + 1; i < BUFFER_COUNT(&s->reader->inputs, input *); i++) {
        input *in = BUFFER_ITEMS(&s->reader->inputs, input *)[i];

        if (in->seekable && input_open(in, &ignored) && sealed_read_start(s->ends, in, &ignored)) {
            d->source = s->ends->source;
            d->source.epoch -= d->source.epoch > 0 && s->ends->place.number > 0 && s->ends->place.start_lsn == 0;
            s->reader->continuity.source.epoch = d->source.epoch;
            d->source.format = next->version;
            d->source.selection = arena_string(&d->start_memory, s->ends->source.selection);
            return !d->start_memory.failed || fail_memory(error);
        }
    }
    observer_log(s->sink->observer, "warning: the start frame is lost, so the source and its encoding are unknown");
    return true;
}

/* LSNs begin anew. What was lost at the end of the epoch before is a gap in that one. */
static bool enter_epoch(salvage *s, cf_error *error)
{
    const cf_source *before = &s->decoder->source;

    s->start_is_assumed = false;
    s->reader->continuity.source.epoch = s->ends->source.epoch;
    if (!before->selection || before->epoch >= s->ends->source.epoch)
        return true;
    if (s->losing && !give_gap(s, before, s->known_end > s->saved_to ? s->known_end : 0, error))
        return false;
    s->losing = s->ends->place.start_lsn > 0;
    s->saved_to = s->known_end = 0;
    return true;
}

/* Whether the end is in an epoch before that of the file which is entered. */
static bool lies_past_end(salvage *s)
{
    bounds *b = &s->reader->bounds;

    b->past_end |= b->end.has_epoch && b->end.epoch < s->ends->source.epoch;
    return b->past_end;
}

/* Sets `*foreign` if the file is not the batch that its name says. */
static bool check_batch(salvage *s, const frame *start, bool *foreign, cf_error *error)
{
    const input *in = scanner_input(s->scanner);
    const batch *place = &s->ends->place;

    s->ends_input = 0;
    if (!sealed_parse_start(s->ends, start, error))
        return error->code != CF_ERROR_TEMPORARY; /* the decoder meets the same damage */
    *foreign = !input_check_batch(in, place, &(cf_error){0});
    if (!*foreign && !enter_epoch(s, error))
        return false;
    if (place->number == 0 && in->number == 0)
        return true;
    if (*foreign) {
        observer_log(s->sink->observer, "\"%s\" is not this spool's batch %llu", in->name,
                     (unsigned long long)in->number);
        s->losing = true;
        s->known_end = 0;
    } else if (s->saved_to == 0 && !s->losing && (place->number == 1 || place->is_base || in->number == 0)) {
        s->saved_to = place->start_lsn;
    } else {
        s->losing = place->start_lsn > s->saved_to || (s->losing && place->start_lsn == 0);
        s->known_end = place->start_lsn;
        if (s->losing && place->start_lsn > 0)
            return (lies_past_end(s) || give_gap(s, &s->ends->source, place->start_lsn, error)) &&
                   (s->saved_to = place->start_lsn);
    }
    return true;
}

static bool take_frame(salvage *s, const frame *f, bool renumbered, cf_error *error)
{
    bool foreign = false;

    if (f->kind == FRAME_START && !check_batch(s, f, &foreign, error))
        return false;
    if (foreign) {
        scanner_seek(s->scanner, scanner_input(s->scanner)->size);
        return true;
    }
    if (f->kind == FRAME_START)
        bounds_enter_file(&s->reader->bounds, &s->ends->place, true);
    if (f->kind != FRAME_START && (!s->decoder->started || renumbered) && !assume_start(s, f, error))
        return false;
    s->last_batch = scanner_input(s->scanner)->number;
    if (!take_changes(s, f, error) || !selector_check(s->reader->selector, error))
        return false;
    scanner_pass(s->scanner, f);
    return true;
}

static bool read_all(salvage *s, cf_error *error)
{
    scanner *scan = s->scanner;

    for (size_t last_input = 0; !s->reader->bounds.past_end; last_input = scan->at.index) {
        uint32_t expected = scan->at.sequence;
        frame f = {0};
        cf_step step = frames_peek(s->reader, &f, error);

        if (step == CF_DONE)
            break;
        if (step == CF_FAILED) {
            if (!note_damage(s, &f, error) || !scanner_resume(scan, error))
                return false;
            s->decoder->started &= scan->at.index == last_input || !(scanner_input(scan)->number > 0);
            continue;
        }
        if (observer_stops(s->sink->observer))
            return fail(error, CF_ERROR_TEMPORARY, "stopped before the end; nothing was written");
        if (!take_frame(s, &f, f.sequence < expected, error))
            return false;
    }
    if (s->reader->newest_missing) {
        s->losing = true;
        s->known_end = s->reader->complete.epoch == s->decoder->source.epoch ? s->reader->complete.end_lsn : 0;
    }
    if (!s->decoder->source.selection)
        return fail_damaged(error, "the input holds no frame that is intact");
    return (s->reader->bounds.past_end || pipe_is_silent(s->reader) ||
            bounds_check_hole(&s->reader->bounds, NULL, error)) &&
           selector_finish(s->reader->selector, error) &&
           (s->has_source || take_source(s, &s->decoder->source, error)) &&
           (!s->losing || s->reader->bounds.past_end || give_gap(s, &s->decoder->source, s->known_end, error));
}

bool reader_salvage(cf_reader *r, const salvage_sink *sink, cf_error *error)
{
    salvage s = {.sink = sink, .reader = r, .scanner = &r->main, .decoder = &r->decoder, .ends = &r->ends};

    r->decoder.find_lost_table = find_lost_table;
    r->decoder.lost_context = &s;

    bool done = frames_settle_bounds(r, error) && read_all(&s, error);
    r->decoder.lost_context = NULL;
    r->bounds.past_end = true;
    cf_table_release(s.found_table);
    return done;
}
