/* Rows of one table, held column by column. Each cell is a tag and a word of 64 bits. */
#ifndef CODEC_COLUMNAR_H
#define CODEC_COLUMNAR_H

#include "codec/dictionary.h"
#include "codec/sequence.h"
#include "codec/table.h"
#include "codec/value.h"

enum tag {
    TAG_NULL,
    TAG_UNCHANGED,
    TAG_SAME, /* in an old row: as in the new one */

    /* The word is a bytes_ref. */
    TAG_BYTES,
    TAG_PGLZ,
    TAG_LZ4,
    TAG_PADDED, /* char(n) without its blanks */

    /* The word is an integer: for the first three, the number of a large value. */
    TAG_LARGE_BYTES,
    TAG_LARGE_PGLZ,
    TAG_LARGE_LZ4,
    TAG_INTEGER, /* plus the scale */
    TAG_LIMIT = TAG_INTEGER + LARGEST_SCALE + 1,
};

/* A cell that the encoder has replaced by the number of a large value has its tag as its `cell`. */
_Static_assert((int)CF_BYTES == TAG_BYTES && (int)CELL_PGLZ == TAG_PGLZ && (int)CELL_LZ4 == TAG_LZ4,
               "cells and tags agree");

static inline bool tag_has_bytes(unsigned tag)
{
    return tag >= TAG_BYTES && tag <= TAG_PADDED;
}

static inline bool tag_has_integer(unsigned tag)
{
    return tag >= TAG_LARGE_BYTES;
}

typedef struct columnar_rows {
    size_t rows;
    size_t capacity; /* the distance from one column to the next */
    uint8_t *tags;
    int64_t *words;
} columnar_rows;

/* What `heap` must have beyond its end, so that short values can be read as whole words. */
enum { HEAP_SLACK = 32 };

bool columnar_grow(columnar_rows *m, const cf_table *table, size_t capacity, arena *memory);

/* There must be room for the row, and in `heap` for its bytes. Cells identical to those of `like` become TAG_SAME. */
void columnar_append(columnar_rows *m, const cf_table *table, const cf_value *row, const cf_value *like, buffer *heap);

/* What the words of a decoded rows refer to. */
typedef struct columnar_context {
    const char *data;
    const buffer *large;
    size_t large_count;
    arena *expanded; /* takes values that need expanding */
} columnar_context;

bool columnar_row(const columnar_rows *m, const cf_table *table, size_t index, const cf_value *like,
                  const columnar_context *context, cf_value *row, cf_error *error);

/* In column.c. Encoding overwrites the words. */
void columnar_encode(columnar_rows *m, const cf_table *table, const char *heap, streams *s);
bool columnar_decode(columnar_rows *m, const cf_table *table, size_t rows, const char *data, cursor *c, arena *memory);

#endif
