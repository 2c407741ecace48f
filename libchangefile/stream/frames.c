/* The reader's frames: which of them reach the decoder, and when. */
#include "stream/epochs.h"
#include "stream/reader_inputs.h"
#include "stream/reader_state.h"

static cf_step fail_at_frame(const cf_reader *r, cf_error *error)
{
    input_fail_at(scanner_input(&r->main), r->frame_offset, error);
    return CF_FAILED;
}

/* A prune may take the files before a resumed reader's position at any time. The bounds judge whether it took more. */
static bool take_stand_in(cf_reader *r)
{
    input **inputs = BUFFER_ITEMS(&r->inputs, input *);
    size_t at = r->main.at.index;
    bool is_unopened = r->watcher && inputs[at]->number > 0 && inputs[at]->fd < 0;
    bool may_pass = r->continuity.resumed || r->counts.frames == 0;
    input *base = is_unopened && may_pass ? r->watcher->find_stand_in(r->watcher, inputs[at]) : NULL;

    if (!base)
        return false;
    while (at + 1 < BUFFER_COUNT(&r->inputs, input *) && inputs[at + 1]->number <= base->number)
        at++;
    input_free(inputs[at]);
    inputs[at] = base;
    r->main.at.index = at;
    r->scouting = r->cleared = false;
    scanner_seek(&r->main, 0);
    return true;
}

cf_step frames_peek(cf_reader *r, frame *f, cf_error *error)
{
    cf_step step = scanner_peek(&r->main, f, error);

    while (step == CF_FAILED && take_stand_in(r))
        step = scanner_peek(&r->main, f, error);
    for (; r->first_input < r->main.at.index; r->first_input++) {
        input **in = &BUFFER_ITEMS(&r->inputs, input *)[r->first_input];

        r->counts.bytes += (*in)->seekable ? (*in)->size : (*in)->consumed;
        input_free(*in);
        *in = NULL;
    }
    r->frame_offset = r->main.at.offset;
    return step;
}

static cf_step peek_refusing_empty(cf_reader *r, frame *f, cf_error *error)
{
    cf_step step = frames_peek(r, f, error);

    if (step == CF_DONE && r->counts.frames == 0 && r->inputs.size > 0 && !r->follows && !r->has_spool &&
        !r->main.torn_at_end && r->main.at.torn_frames == 0 && !pipe_is_silent(r)) {
        fail_damaged(error, "file is empty");
        with_hint(error, "pg_recvlogical writes nothing until a transaction commits.");
        return fail_at_frame(r, error);
    }
    return step;
}

static cf_step fail_without_start(cf_reader *r, const frame *f, cf_error *error)
{
    uint32_t oid = decoder_first_table(&r->decoder, f);

    fail(error, CF_ERROR_REFUSED, "file begins at frame %u of a connection, with no start frame", f->sequence);
    if (oid)
        with_detail(error, "The schema of the table with OID %u is in an earlier file.", oid);
    with_hint(error, "Give all the files of a rotated stream, oldest first.");
    return fail_at_frame(r, error);
}

cf_step frames_peek_start(cf_reader *r, cf_error *error)
{
    frame f;
    cf_step step = peek_refusing_empty(r, &f, error);

    if (step != CF_MORE)
        return step;
    if (f.kind != FRAME_START)
        return fail_without_start(r, &f, error);
    return sealed_parse_start(&r->ends, &f, error) ? CF_MORE : fail_at_frame(r, error);
}

/*
 * Looks past `first`, which ends inside a transaction, for a frame that does not. Sets `cleared` if there is one. If a
 * new connection comes first, the transaction never commits here, and the main scanner goes on from there.
 */
static cf_step look_ahead(cf_reader *r, const frame *first, cf_error *error)
{
    frame f = *first;

    if (!r->scouting) {
        scanner after = r->main;

        scanner_pass(&after, first);
        if (!scanner_join(&r->scout, &after, error))
            return CF_FAILED;
    }
    for (r->scouting = true;; scanner_pass(&r->scout, &f)) {
        cf_step step = scanner_peek(&r->scout, &f, error);

        if (step != CF_MORE)
            return step;
        if (f.kind == FRAME_START || (f.kind == FRAME_BLOCK && !(f.flags & FRAME_OPEN)))
            break;
    }
    r->scouting = false;
    r->cleared = f.kind == FRAME_BLOCK;
    r->counts.unfinished_transactions += !r->cleared;
    return r->cleared || scanner_join(&r->main, &r->scout, error) ? CF_MORE : CF_FAILED;
}

bool frames_settle_bounds(cf_reader *r, cf_error *error)
{
    size_t count = BUFFER_COUNT(&r->inputs, input *) - r->first_input;

    r->bounds.start = r->selector->start.given ? r->selector->start : r->kept_start;
    r->bounds.end = r->selector->end;
    return count <= 1 ||
           epochs_settle(&r->bounds, BUFFER_ITEMS(&r->inputs, input *) + r->first_input, count, r->complete, error);
}

static bool note_start(cf_reader *r, cf_error *error)
{
    const decoder *d = &r->decoder;

    if (d->start_count == 1 && !frames_settle_bounds(r, error))
        return false;
    if (d->place.is_base)
        r->counts.pruned_batches = d->place.number;
    if (!input_check_batch(scanner_input(&r->main), &d->place, error) ||
        !continuity_start(&r->continuity, &d->source, &d->place, r->main.at.index, error))
        return false;
    bounds_enter_file(&r->bounds, &d->place, r->takes_damaged);
    return true;
}

static bool note_end(cf_reader *r, const frame *f, cf_error *error)
{
    uint64_t stated;

    if (!end_frame_checksum(f, &stated, error))
        return false;
    if (stated != r->file_checksum || r->decoder.in_transaction)
        return fail_damaged(error, "the file's frames are not those that it was sealed with");
    continuity_end(&r->continuity, stated);
    r->decoder.started = false;
    return true;
}

cf_step frames_load(cf_reader *r, cf_error *error)
{
    frame f;
    cf_step step = peek_refusing_empty(r, &f, error);

    if (step != CF_MORE)
        return step;
    if (f.kind != FRAME_START && !r->decoder.started)
        return fail_without_start(r, &f, error);

    const input *in = scanner_input(&r->main);
    bool sure_to_commit = (f.flags & FRAME_SEALED) && !in->live;
    if ((f.flags & FRAME_OPEN) && !r->cleared && !sure_to_commit) {
        step = look_ahead(r, &f, error);
        if (step != CF_MORE || !r->cleared)
            return step;
    }
    if (f.kind == FRAME_BLOCK && !(f.flags & FRAME_OPEN))
        r->cleared = false;
    if (f.kind == FRAME_START && r->decoder.in_transaction) {
        fail_damaged(error, "transaction %u breaks off", r->decoder.transaction.xid);
        return fail_at_frame(r, error);
    }
    if (!decoder_load(&r->decoder, &f, error) || (f.kind == FRAME_START && !note_start(r, error)) ||
        (f.kind == FRAME_END && !note_end(r, &f, error)))
        return fail_at_frame(r, error);
    r->in_sealed_file = f.flags & FRAME_SEALED;
    if (r->in_sealed_file)
        r->file_checksum = frame_chain(f.kind == FRAME_START ? 0 : r->file_checksum, f.checksum);
    r->counts.frames++;
    scanner_pass(&r->main, &f);

    bool may_skip = f.kind == FRAME_START && sure_to_commit && in->seekable && r->frame_offset == 0;
    return !may_skip || skip_sealed_file(r, error) ? CF_MORE : CF_FAILED;
}

static void name_flags(uint16_t flags, char *text)
{
    static const struct {
        uint16_t flag;
        const char *name;
    } names[] = {{FRAME_ZSTD, "zstd"},           {FRAME_MASKED, "masked"}, {FRAME_SEALED, "sealed"},
                 {FRAME_CONTINUES, "continues"}, {FRAME_OPEN, "open"},     {FRAME_SKIPPABLE, "skippable"}};
    char *end = text;

    *end = '\0';
    for (size_t i = 0; i < LENGTH(names); i++)
        if (flags & names[i].flag)
            end = stpcpy(stpcpy(end, end == text ? "" : ","), names[i].name);
}

cf_step cf_reader_next_frame(cf_reader *r, cf_frame *result, cf_error *error)
{
    frame f;
    span payload;
    cf_step step = peek_refusing_empty(r, &f, error);

    if (step != CF_MORE)
        return step;
    if (!frame_open(&r->decoder.opener, &f, &payload, error))
        return fail_at_frame(r, error);
    *result = (cf_frame){
        .file = scanner_input(&r->main)->name,
        .offset = r->frame_offset,
        .sequence = f.sequence,
        .kind = frame_kind_name(f.kind),
        .stored_size = (uint32_t)f.size,
        .payload_size = payload.size,
        .checksum = f.checksum,
    };
    name_flags(f.flags, result->flags);
    r->counts.frames++;
    scanner_pass(&r->main, &f);
    return CF_MORE;
}
