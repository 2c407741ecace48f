/* A Bloom filter of keys, by which rows are passed over before they are put together. */
#ifndef CODEC_BLOOM_H
#define CODEC_BLOOM_H

#include "codec/change.h"

struct columnar_rows;

enum { BLOOM_BITS = 20 };

/* Zeros are an empty one, which spares the rows' decoding too. */
typedef struct bloom_filter {
    bool has_keys;
    uint8_t bits[(1 << BLOOM_BITS) / 8];
} bloom_filter;

/* The keys that are wanted of the table in this transaction, or NULL for all. */
typedef const bloom_filter *(*bloom_finder)(void *context, const cf_transaction *transaction, const cf_table *table);

/* Each cell of the key is taken from `row`, or else from `other`. */
void bloom_add(bloom_filter *filter, const cf_table *table, const cf_value *row, const cf_value *other);

/* How many rows from `first` on, up to `limit` of them, surely have none of the keys. `data` is the block's. */
size_t bloom_count_misses(const bloom_filter *filter, const cf_table *table, const struct columnar_rows *m,
                          const char *data, size_t first, size_t limit);

#endif
