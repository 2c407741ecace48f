/* SipHash-2-4, a message authentication code that is fast for short texts. */
#ifndef BASE_SIPHASH_H
#define BASE_SIPHASH_H

#include "base/bytes.h"

typedef struct siphash_key {
    char bytes[16];
} siphash_key;

/* Of `first`, as eight little-endian bytes, and then `rest`. */
uint64_t siphash(const siphash_key *key, uint64_t first, span rest);

#endif
