/* Frames: header, payload, checksum. docs/format.md has the layout. */
#ifndef CODEC_FRAME_H
#define CODEC_FRAME_H

#include "base/bytes.h"

#include <zstd.h>

enum {
    MARKER_SIZE = 16,
    FRAME_HEADER_SIZE = 20,
    FRAME_TRAILER_SIZE = 9,
    FRAME_PAYLOAD_LIMIT = 64 * 1024 * 1024,
    DEFINITION_SIZE_LIMIT = 24 * 1024 * 1024, /* of a table or an object; a full block has room for two */
    END_PAYLOAD_SIZE = 16,
    END_FRAME_SIZE = FRAME_HEADER_SIZE + END_PAYLOAD_SIZE + FRAME_TRAILER_SIZE,
};

/* Goes before each start frame, and occurs nowhere else. */
extern const char frame_marker[MARKER_SIZE];

typedef enum frame_kind {
    FRAME_START = 1,
    FRAME_BLOCK,
    FRAME_VALUE,      /* the first piece of a large value */
    FRAME_MORE_VALUE, /* a further piece */
    FRAME_FOOTER,
    FRAME_END,
} frame_kind;

enum frame_flag {
    FRAME_ZSTD = 0x01,
    FRAME_MASKED = 0x02,
    FRAME_SEALED = 0x04,     /* part of a file that ends in a footer, and has no newlines or torn frames */
    FRAME_CONTINUES = 0x08,  /* it begins inside a transaction */
    FRAME_OPEN = 0x10,       /* it ends inside a transaction */
    FRAME_SKIPPABLE = 0x100, /* a reader that does not know the kind may pass over it */
};

typedef struct frame {
    uint8_t version;
    uint8_t kind;
    uint16_t flags;
    uint32_t sequence;
    uint64_t checksum;
    span stored; /* the payload as it is stored */
    size_t size; /* of the whole frame, with its marker */
} frame;

typedef enum frame_state {
    FRAME_WHOLE,
    FRAME_SHORT, /* what is there looks right, and `size` bytes are needed */
    FRAME_FOREIGN,
    FRAME_BAD_HEADER,
    FRAME_BAD_CHECKSUM,
    FRAME_UNSUPPORTED,
} frame_state;

/* Checks the frame at the start of `bytes`. Whatever the result, `size` says how far it is thought to reach. */
frame_state frame_parse(span bytes, frame *f);
bool frame_fail(frame_state state, const frame *f, cf_error *error);
const char *frame_kind_name(uint8_t kind);

/* The checksum of a file is the fold of those of its frames. */
uint64_t frame_chain(uint64_t so_far, uint64_t checksum);

/* Unmasks and decompresses payloads. Zeros are one that is ready for use. */
typedef struct frame_opener {
    ZSTD_DCtx *zstd;
    buffer unmasked;
    buffer expanded;
} frame_opener;

/* The payload lives as long as the frame's bytes, and until the next call. */
bool frame_open(frame_opener *opener, const frame *f, span *payload, cf_error *error);
void frame_opener_free(frame_opener *opener);

/* Takes one frame; `closing` says that it ends between transactions. It may leave by longjmp. */
typedef bool (*frame_sink)(void *context, span bytes, bool closing, cf_error *error);

typedef struct frame_draft {
    frame_kind kind;
    uint16_t flags; /* FRAME_ZSTD asks for compression, where it helps */
    span payload;
    int level;          /* in place of the writer's, unless it is 0 */
    const size_t *cuts; /* rising offsets at which the payload's statistics change */
    size_t cut_count;
    bool is_stored; /* the payload is another frame's, compressed and masked as the flags say */
} frame_draft;

/* Does work on another thread, one piece at a time. The server has none. */
typedef struct frame_helper {
    void (*start)(void *context, void *(*work)(void *), void *argument);
    void (*join)(void *context);
    void *context;
} frame_helper;

typedef struct frame_writer {
    frame_sink sink;
    void *context;
    int level; /* of zstd; 0 for no compression */
    bool sealed;
    bool has_objects;    /* and so is format 2 */
    frame_helper helper; /* or zeros */

    uint32_t sequence;
    uint64_t offset;   /* bytes since the marker */
    uint64_t checksum; /* of the frames since then */
    ZSTD_CCtx *zstd;
    buffer bytes;
    frame_draft draft; /* of the frame in `bytes` */

    bool is_deferred; /* the helper has that frame, and these two */
    buffer payload;
    buffer cuts;
} frame_writer;

bool frame_write(frame_writer *writer, const frame_draft *draft, cf_error *error);

/*
 * The same, but with a helper a large frame is compressed meanwhile, and is written by the next call of any of these
 * three. `payload` holds the draft's, and may be swapped for another buffer.
 */
bool frame_write_soon(frame_writer *writer, const frame_draft *draft, buffer *payload, cf_error *error);
bool frame_write_deferred(frame_writer *writer, cf_error *error);
void frame_drop_deferred(frame_writer *writer);

void frame_writer_free(frame_writer *writer);

#endif
