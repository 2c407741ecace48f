/* Finds out, cheaply, whether a column repeats its values enough to be stored as indexes into a list of them. */
#ifndef CODEC_DICTIONARY_H
#define CODEC_DICTIONARY_H

#include "base/arena.h"

typedef struct dictionary {
    int64_t *entries; /* in order of first appearance */
    size_t count;
    int64_t *indexes; /* one for each value */
} dictionary;

/*
 * If `heap` is NULL the values are integers. Otherwise each is a bytes_ref into it.
 * False if a dictionary would not pay.
 */
bool dictionary_build(dictionary *d, const int64_t *values, size_t count, const char *heap, arena *memory);

static inline int64_t bytes_ref(size_t offset, size_t length)
{
    return (int64_t)(offset << 32 | length);
}

static inline size_t ref_offset(int64_t ref)
{
    return (size_t)((uint64_t)ref >> 32);
}

static inline size_t ref_length(int64_t ref)
{
    return (uint32_t)ref;
}

#endif
