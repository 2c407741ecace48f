/* Sequences of integers, from which a block's columns, transactions and order are all made. */
#ifndef CODEC_SEQUENCE_H
#define CODEC_SEQUENCE_H

#include "base/arena.h"
#include "base/bytes.h"

/* Loops over 64-bit integers vectorize only from AVX2 on, so they are built twice and one is picked at load time. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif

/* A block's two streams as they are written. */
typedef struct streams {
    buffer numbers; /* of int64_t */
    buffer data;
    buffer cuts;         /* of size_t: where the statistics of `data` change */
    size_t text_bytes;   /* of the data */
    size_t record_bytes; /* of the text: short JSON documents */
    arena scratch;
} streams;

static inline void streams_number(streams *s, int64_t number)
{
    BUFFER_PUSH(&s->numbers, number);
}

/* Notes that the last `size` bytes of data are of one kind. */
void streams_cut(streams *s, size_t size);
bool streams_failed(const streams *s);
void streams_reset(streams *s);
void streams_free(streams *s);

/* Overwrites `values`. */
void sequence_encode(streams *s, int64_t *values, size_t count);

/* For two or more bytes that are not all alike. */
void sequence_encode_bytes(streams *s, const uint8_t *values, size_t count);

/* The same streams as they are read. Each function returns false if they are malformed, or memory runs out. */
typedef struct cursor {
    const int64_t *numbers;
    const int64_t *numbers_end;
    const char *data;
    const char *data_end;
    arena *scratch;
} cursor;

static inline bool cursor_number(cursor *c, int64_t *number)
{
    if (c->numbers == c->numbers_end)
        return false;
    *number = *c->numbers++;
    return true;
}

/* The next `size` bytes of data, or NULL. */
static inline const char *cursor_take(cursor *c, uint64_t size)
{
    if (size > (uint64_t)(c->data_end - c->data))
        return NULL;
    c->data += size;
    return c->data - size;
}

bool sequence_decode_many(cursor *c, int64_t *values, size_t count);

static inline bool sequence_decode(cursor *c, int64_t *values, size_t count)
{
    return count == 1 ? cursor_number(c, values) : count == 0 || sequence_decode_many(c, values, count);
}

/* Reads `count` indexes, and puts in place of each its entry. */
bool sequence_decode_indexes(cursor *c, const int64_t *entries, size_t entry_count, int64_t *values, size_t count);

#endif
