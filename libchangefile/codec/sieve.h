/* A set of keys that may answer yes wrongly, but never no. It passes over rows before they are put together. */
#ifndef CODEC_SIEVE_H
#define CODEC_SIEVE_H

#include "codec/change.h"

struct matrix;

enum { SIEVE_BITS = 20 };

typedef struct sieve {
    uint8_t bits[(1 << SIEVE_BITS) / 8];
} sieve;

/* The keys that are wanted of the table in this transaction, or NULL for all. */
typedef const sieve *(*bloom_finder)(void *context, const cf_transaction *transaction, const cf_table *table);

/* Each cell of the key is taken from `row`, or else from `other`. */
void sieve_add(sieve *s, const cf_table *table, const cf_value *row, const cf_value *other);

/* How many rows from `first` on, up to `limit` of them, surely have none of the keys. `data` is the block's. */
size_t sieve_count_misses(const sieve *s, const cf_table *table, const struct matrix *m, const char *data, size_t first,
                          size_t limit);

#endif
