/* Values as TOAST stores them: the expanded size in the low 30 bits of four little-endian bytes, then pglz or lz4. */
#ifndef CODEC_STORED_H
#define CODEC_STORED_H

#include "base/arena.h"
#include "codec/value.h"

/* Turns a CELL_PGLZ or CELL_LZ4 into CF_BYTES in `memory`. */
bool stored_expand(cf_value *value, arena *memory, cf_error *error);

#endif
