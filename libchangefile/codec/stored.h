/* Values as TOAST stores them: the expanded size in the low 30 bits of four little-endian bytes, then pglz or lz4. */
#ifndef CODEC_STORED_H
#define CODEC_STORED_H

#include "base/arena.h"
#include "codec/value.h"

enum { STORED_HEADER_SIZE = 4 };

static inline size_t stored_expanded_size(span stored)
{
    return stored.size < STORED_HEADER_SIZE ? 0 : load_le32(stored.data) & (VALUE_SIZE_LIMIT - 1);
}

/* Turns a CELL_PGLZ or CELL_LZ4 into CF_BYTES in `memory`. */
bool stored_expand(cf_value *value, arena *memory, cf_error *error);

#endif
