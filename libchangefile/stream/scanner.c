/* Goes from frame to frame, past those that a kill tore. */
#include "stream/scanner.h"

enum { FIRST_READ = 4096, USUAL_READ = 128 * 1024, LARGEST_READ = 4 * 1024 * 1024, TORN_MARKERS = 8 };

/* The bytes from the present offset: at least `needed`, unless the input ends first. */
static bool view(scanner *s, size_t needed, span *bytes, cf_error *error)
{
    buffer *w = &s->window;

    if (s->at.offset < s->window_offset || s->at.offset > s->window_offset + w->size) {
        s->window_offset = s->at.offset;
        w->size = 0;
    }

    size_t start = (size_t)(s->at.offset - s->window_offset);
    while (w->size - start < needed) {
        if (start > 0) {
            memmove(w->data, w->data + start, w->size -= start);
            s->window_offset += start;
            start = 0;
        }

        /* Memory follows the bytes that are really there. The first read is small, since the file may be skipped. */
        size_t wanted = needed - w->size + (s->at.offset == 0 ? FIRST_READ : USUAL_READ);
        wanted = wanted < LARGEST_READ ? wanted : LARGEST_READ;

        char *room = buffer_reserve(w, wanted);
        if (!room)
            return fail_memory(error);

        ssize_t got = input_read(scanner_input(s), s->window_offset + w->size, room, wanted, s->looks_ahead, error);
        if (got < 0)
            return false;
        if (got == 0)
            break;
        w->size += (size_t)got;
    }
    *bytes = (span){w->data + start, w->size - start};
    return true;
}

static bool read_frame(scanner *s, frame *f, frame_state *state, span *bytes, cf_error *error)
{
    for (size_t needed = 1;; needed = f->size) {
        if (!view(s, needed, bytes, error))
            return false;
        if (s->at.newline_may_follow && bytes->size > 0) {
            s->at.newline_may_follow = false;
            s->at.offset += bytes->data[0] == '\n';
            f->size = 1;
            continue;
        }
        *state = frame_parse(*bytes, f);
        if (*state != FRAME_SHORT || bytes->size < needed)
            return true;
    }
}

/* Whether a marker starts here, perhaps after the beginnings of some that were cut short themselves. */
static bool leads_to_marker(span bytes, size_t at)
{
    for (size_t matched = 1; matched > 0; at += matched) {
        for (matched = 0; at + matched < bytes.size && bytes.data[at + matched] == frame_marker[matched];)
            if (++matched == MARKER_SIZE)
                return true;
    }
    return false;
}

/* Sets `*length` to that of a frame that a new connection cut short, or to 0 if this is none. */
static bool measure_torn_frame(scanner *s, const frame *bad, size_t *length, cf_error *error)
{
    span bytes;
    frame before;

    *length = 0;
    if (!view(s, bad->size + (size_t)TORN_MARKERS * MARKER_SIZE, &bytes, error))
        return false;
    for (size_t at = 1; at < bad->size && at < bytes.size; at++) {
        if (bytes.data[at] == frame_marker[0] && leads_to_marker(bytes, at)) {
            *length = frame_parse((span){bytes.data, at}, &before) == FRAME_SHORT ? at : 0;
            break;
        }
    }
    return true;
}

static cf_step fail_here(const scanner *s, cf_error *error)
{
    input_fail_at(scanner_input(s), s->at.offset, error);
    return CF_FAILED;
}

static cf_step check_sequence(scanner *s, const frame *f, cf_error *error)
{
    if (f->kind == FRAME_START ? !s->at.sealed : !s->at.numbered || f->sequence == s->at.sequence)
        return CF_MORE;
    if (f->kind == FRAME_START) {
        fail_damaged(error, "sealed file is cut short, and another follows it");
    } else {
        fail_damaged(error, "found frame %u where frame %u should be", f->sequence, s->at.sequence);
        if (s->at.offset == 0)
            with_hint(error, "Give all the files of a rotated stream, oldest first.");
    }
    return fail_here(s, error);
}

static cf_step fail_bad_frame(const scanner *s, frame_state state, const frame *f, cf_error *error)
{
    if (state == FRAME_FOREIGN && s->at.offset == 0) {
        fail_damaged(error, "this is not a change file, or its first bytes are damaged");
        with_hint(error, "Change files come from a slot of the plugin pgrepack_fmt. Expand a compressed one first.");
    } else {
        frame_fail(state, f, error);
    }
    return fail_here(s, error);
}

static bool may_grow(const input *in)
{
    return !in->seekable && !in->closed;
}

cf_step scanner_peek(scanner *s, frame *f, cf_error *error)
{
    s->torn_at_end = false;
    while (s->inputs->size > 0) {
        const input *in = scanner_input(s);
        frame_state state;
        size_t torn = 0;
        span bytes;

        if (!read_frame(s, f, &state, &bytes, error))
            return CF_FAILED;

        /* Of a spool's open file, take only blocks. Its sealed form, which may differ, is read in its place later. */
        bool open_end = in->live && s->at.offset >= in->durable_size &&
                        (state == FRAME_WHOLE ? f->kind == FRAME_FOOTER : state != FRAME_UNSUPPORTED);
        if (state == FRAME_WHOLE && !open_end)
            return check_sequence(s, f, error);

        bool sealed = s->at.sealed || in->number > 0 || (f->flags & FRAME_SEALED);
        bool empty = bytes.size == 0;
        if (!sealed && !empty && state != FRAME_UNSUPPORTED && !measure_torn_frame(s, f, &torn, error))
            return CF_FAILED;
        if (torn > 0) {
            s->at.offset += torn;
            s->at.torn_frames++;
            continue;
        }
        if (state == FRAME_SHORT && may_grow(in))
            break;

        bool whole_file = empty && !s->at.sealed && (s->at.offset > 0 || in->number == 0);
        if (!open_end && !whole_file && (state != FRAME_SHORT || sealed))
            return fail_bad_frame(s, state, f, error);
        if (in->live)
            s->window.size = 0;
        if (s->at.index + 1 == BUFFER_COUNT(s->inputs, input *)) {
            s->torn_at_end = !empty && !in->live;
            break;
        }
        s->at = (scan_place){.index = s->at.index + 1,
                             .numbered = s->at.numbered,
                             .sequence = s->at.sequence,
                             .torn_frames = s->at.torn_frames + (!empty && !in->live)};
        s->window.size = 0;
    }
    return CF_DONE;
}

void scanner_pass(scanner *s, const frame *f)
{
    s->at.offset += f->size;
    s->at.sealed = (f->flags & FRAME_SEALED) && f->kind != FRAME_END;
    s->at.newline_may_follow = !(f->flags & FRAME_SEALED);
    s->at.numbered = true;
    s->at.sequence = f->sequence + 1;
}

bool scanner_join(scanner *s, const scanner *other, cf_error *error)
{
    size_t passed = (size_t)(other->at.offset - other->window_offset);

    s->at = other->at;
    s->window_offset = s->at.offset;
    s->window.size = 0;
    if (other->at.offset >= other->window_offset && passed < other->window.size)
        buffer_append(&s->window, other->window.data + passed, other->window.size - passed);
    return buffer_check(&s->window, error);
}

void scanner_seek(scanner *s, uint64_t offset)
{
    s->at = (scan_place){.index = s->at.index, .offset = offset, .torn_frames = s->at.torn_frames};
    s->window_offset = offset;
    s->window.size = 0;
}

bool scanner_resume(scanner *s, cf_error *error)
{
    s->at.numbered = s->at.sealed = s->at.newline_may_follow = false;
    for (;;) {
        frame_state state;
        span bytes;
        frame f;

        if (!read_frame(s, &f, &state, &bytes, error))
            return false;
        if (state == FRAME_WHOLE)
            return true;
        if (bytes.size == 0) {
            /* An empty file has no more to say either. */
            scanner_input(s)->number = 0;
            return true;
        }
        s->at.offset++;
    }
}
