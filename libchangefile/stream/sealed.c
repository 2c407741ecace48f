/* Writes sealed files, and reads their two ends. */
#include "stream/sealed.h"

void sealer_init_encoder(encoder *e, frame_sink sink, void *context)
{
    e->packed = true;
    e->frames = (frame_writer){.sink = sink, .context = context, .level = SEALED_COMPRESSION_LEVEL, .sealed = true};
}

void sealer_init(sealer *s, frame_sink sink, void *context)
{
    sealer_init_encoder(&s->encoder, sink, context);
}

bool sealer_start(sealer *s, const cf_source *source, const batch *place, cf_error *error)
{
    s->source = *source;
    s->samples = s->sampled_lsn = 0;
    s->drops_sample = false;
    cf_summary_clear(&s->summary);
    encoder_discard(&s->encoder);
    return encoder_start(&s->encoder, source, place, error);
}

bool sealer_write(sealer *s, const cf_change *change, cf_error *error)
{
    bool begins_sample = change->op == CF_BEGIN && (change->transaction->flags & CF_SAMPLE);

    if (s->drops_sample || (begins_sample && s->source.format < 2)) {
        s->drops_sample = change->op != CF_COMMIT;
        return true;
    }
    if (!encoder_write(&s->encoder, change, error))
        return false;
    if (begins_sample) {
        s->samples++;
        s->sampled_lsn = change->transaction->end_lsn;
    }
    if (s->summary.index)
        return summary_add_encoded(&s->summary, change, &s->encoder, error);

    cf_change first = *change;
    first.source = &s->source;
    return summary_add_encoded(&s->summary, &first, &s->encoder, error);
}

bool sealer_splice(sealer *s, const spliced_rows *rows, cf_error *error)
{
    return (rows->frame.size == 0 || encoder_splice(&s->encoder, rows->frame, error)) &&
           summary_add_rows(&s->summary, rows->table, rows->tally, &s->encoder, error);
}

bool sealer_finish(sealer *s, cf_error *error)
{
    frame_writer *frames = &s->encoder.frames;
    buffer *footer = &s->encoder.payload;
    char end[END_PAYLOAD_SIZE];

    if (s->encoder.in_transaction)
        return fail(error, CF_ERROR_USAGE, "cannot finish a file inside a transaction");
    if (!encoder_flush(&s->encoder, error))
        return false;
    store_le64(end, frames->offset);
    buffer_reset(footer);
    if (!summary_pack_footer(&s->summary, s->sampled_lsn, footer, error) ||
        !frame_write(frames, &(frame_draft){.kind = FRAME_FOOTER, .flags = FRAME_ZSTD, .payload = buffer_span(footer)},
                     error))
        return false;
    s->checksum = frames->checksum;
    store_le64(end + 8, s->checksum);
    return frame_write(frames, &(frame_draft){.kind = FRAME_END, .payload = {end, sizeof end}}, error);
}

void sealer_free(sealer *s)
{
    encoder_free(&s->encoder);
    cf_summary_clear(&s->summary);
}

static bool read_frame_at(sealed_ends *ends, input *in, uint64_t offset, frame_kind kind, frame *f, cf_error *error)
{
    frame_state state = FRAME_SHORT;

    for (size_t needed = END_FRAME_SIZE; state == FRAME_SHORT; needed = f->size) {
        buffer_reset(&ends->bytes);

        char *room = buffer_reserve(&ends->bytes, needed);
        if (!room)
            return fail_memory(error);

        ssize_t got = input_read(in, offset, room, needed, false, error);
        if (got < 0)
            return false;
        state = frame_parse((span){room, (size_t)got}, f);
        if ((size_t)got < needed || offset + f->size > in->size)
            break;
    }
    if (state == FRAME_WHOLE && f->kind == kind)
        return true;
    if (state == FRAME_WHOLE || state == FRAME_FOREIGN)
        fail_damaged(error, "the file's %s frame is missing", frame_kind_name(kind));
    else
        frame_fail(state, f, error);
    return input_fail_at(in, offset, error);
}

bool sealed_parse_start(sealed_ends *ends, const frame *start, cf_error *error)
{
    span payload;

    arena_reset(&ends->memory);
    ends->footer = NULL;
    if (!frame_open(&ends->opener, start, &payload, error))
        return false;

    const Chg__Start *message = message_unpack(&chg__start__descriptor, &ends->memory, payload, error);
    return message && start_from_message(message, &ends->memory, &ends->source, &ends->place, error);
}

bool sealed_read_start(sealed_ends *ends, input *in, cf_error *error)
{
    frame f;

    return read_frame_at(ends, in, 0, FRAME_START, &f, error) &&
           (sealed_parse_start(ends, &f, error) || input_fail_at(in, 0, error));
}

bool end_frame_checksum(const frame *f, uint64_t *checksum, cf_error *error)
{
    if (f->stored.size != END_PAYLOAD_SIZE)
        return fail_damaged(error, "end frame is malformed");
    *checksum = load_le64(f->stored.data + 8);
    return true;
}

bool sealed_read_footer(sealed_ends *ends, input *in, cf_error *error)
{
    span payload;
    frame f;

    ends->footer = NULL;
    if (!input_open(in, error))
        return false;

    uint64_t end_offset = in->size > END_FRAME_SIZE ? in->size - END_FRAME_SIZE : 0;
    if (!read_frame_at(ends, in, end_offset, FRAME_END, &f, error))
        return false;
    if (!end_frame_checksum(&f, &ends->checksum, error))
        return input_fail_at(in, end_offset, error);

    uint64_t offset = load_le64(f.stored.data);
    offset = offset < end_offset ? offset : end_offset;
    if (!read_frame_at(ends, in, offset, FRAME_FOOTER, &f, error))
        return false;
    if (offset + f.size != end_offset)
        fail_damaged(error, "the file goes on after its footer");
    else if (frame_open(&ends->opener, &f, &payload, error))
        ends->footer = message_unpack(&chg__footer__descriptor, &ends->memory, payload, error);
    return ends->footer || input_fail_at(in, offset, error);
}

void sealed_ends_free(sealed_ends *ends)
{
    arena_free(&ends->memory);
    buffer_free(&ends->bytes);
    frame_opener_free(&ends->opener);
}
