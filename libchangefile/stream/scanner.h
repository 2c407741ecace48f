/* Finds the frames in a list of inputs, and tells what a kill leaves behind from damage. */
#ifndef STREAM_SCANNER_H
#define STREAM_SCANNER_H

#include "codec/frame.h"
#include "stream/input.h"

typedef struct scan_place {
    size_t index; /* of the input */
    uint64_t offset;
    bool newline_may_follow;
    bool numbered; /* the next frame must have `sequence`, unless it is a start frame */
    bool sealed;   /* inside a sealed file */
    uint32_t sequence;
    uint64_t torn_frames;
} scan_place;

typedef struct scanner {
    const buffer *inputs; /* of input * */
    bool looks_ahead;     /* another scanner will read the same bytes */
    scan_place at;
    bool torn_at_end;
    buffer window;
    uint64_t window_offset;
} scanner;

static inline input *scanner_input(const scanner *s)
{
    return BUFFER_ITEMS(s->inputs, input *)[s->at.index];
}

/* The next frame, which lives until the next call. After CF_DONE, a later call finds what has been added since. */
cf_step scanner_peek(scanner *s, frame *f, cf_error *error);
void scanner_pass(scanner *s, const frame *f);

/* Goes to where `other` stands. */
bool scanner_join(scanner *s, const scanner *other, cf_error *error);

/* Goes to an offset in the present input, which must be seekable, and expects nothing of what is there. */
void scanner_seek(scanner *s, uint64_t offset);

/* After damage: goes to the next frame that is whole, or to the end of the present input. */
bool scanner_resume(scanner *s, cf_error *error);

#endif
