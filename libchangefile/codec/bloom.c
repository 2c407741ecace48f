/* Hashes keys alike, from whole rows and from columns. */
#include "codec/bloom.h"

#include "codec/columnar.h"

#include <xxhash.h>

static inline uint64_t mix(uint64_t hash, uint64_t part)
{
    return (hash + part) * UINT64_C(0x9E3779B97F4A7C15);
}

static inline size_t place_of(uint64_t hash)
{
    return hash >> (64 - BLOOM_BITS);
}

void bloom_add(bloom_filter *filter, const cf_table *table, const cf_value *row, const cf_value *other)
{
    uint64_t hash = 0;

    filter->has_keys = true;
    for (int i = 0; i < table->key_count; i++) {
        const cf_value *value = row && value_present(&row[table->key[i]]) ? &row[table->key[i]]
                                : other                                   ? &other[table->key[i]]
                                                                          : NULL;

        if (!value || !value_present(value))
            return;
        hash = mix(hash, value->cell == CF_BYTES ? XXH3_64bits(value->bytes, value->size) : (uint64_t)value->integer);
    }
    filter->bits[place_of(hash) / 8] |= (uint8_t)(1 << place_of(hash) % 8);
}

size_t bloom_count_misses(const bloom_filter *filter, const cf_table *table, const columnar_rows *m, const char *data,
                          size_t first, size_t limit)
{
    for (size_t count = 0; count < limit; count++) {
        uint64_t hash = 0;

        for (int i = 0; i < table->key_count; i++) {
            size_t cell = (size_t)table->key[i] * m->capacity + first + count;
            int64_t word = m->words[cell];

            if (m->tags[cell] >= TAG_INTEGER)
                hash = mix(hash, (uint64_t)word);
            else if (m->tags[cell] == TAG_BYTES)
                hash = mix(hash, XXH3_64bits(data + ref_offset(word), ref_length(word)));
            else
                return count;
        }
        if (filter->bits[place_of(hash) / 8] >> place_of(hash) % 8 & 1)
            return count;
    }
    return limit;
}
