/* Lists a column's distinct values, as long as that pays. */
#include "codec/dictionary.h"

#include "base/bytes.h"

#include <math.h>
#include <xxhash.h>

enum {
    FEWEST_VALUES = 16,
    LEAST_REPEATS = 3, /* on average, of each entry */
    LONGEST_PROBE = 64,
    SHORT_TEXT = 16,
};

/* What is known of a value without looking at it again. Up to SHORT_TEXT bytes, that is all of it. */
typedef struct fingerprint {
    uint64_t head;
    uint64_t tail;
    uint64_t length;
} fingerprint;

static inline fingerprint fingerprint_of(int64_t value, const char *heap)
{
    if (!heap)
        return (fingerprint){(uint64_t)value, 0, 0};

    const char *bytes = heap + ref_offset(value);
    size_t n = ref_length(value);
    if (n > SHORT_TEXT)
        return (fingerprint){XXH3_64bits(bytes, n), 0, n};

    /* The heap has slack at its end. Masks spare a branch on the length, which would be mispredicted. */
    static const uint8_t masks[2 * SHORT_TEXT] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                  255, 255, 255, 255, 255, 255, 255, 255};
    const uint8_t *mask = masks + SHORT_TEXT - n;
    return (fingerprint){load_le64(bytes) & load_le64(mask), load_le64(bytes + 8) & load_le64(mask + 8), n};
}

static inline size_t home_of(fingerprint f, int bits)
{
    uint64_t mixed = (f.head + f.length) * 0x9E3779B97F4A7C15u + f.tail * 0xC2B2AE3D27D4EB4Fu;

    return (size_t)(((mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93u) >> (64 - bits));
}

static inline bool same_value(fingerprint a, fingerprint b, int64_t value_a, int64_t value_b, const char *heap)
{
    return ((a.head ^ b.head) | (a.tail ^ b.tail) | (a.length ^ b.length)) == 0 &&
           (a.length <= SHORT_TEXT || memcmp(heap + ref_offset(value_a), heap + ref_offset(value_b), a.length) == 0);
}

/* Indexes every `stride`th value, and gives up past `most` entries. */
static inline bool index_values(dictionary *d, const int64_t *values, size_t count, size_t stride, size_t most,
                                const char *heap, arena *memory)
{
    int bits = 65 - __builtin_clzll(most);
    size_t mask = ((size_t)1 << bits) - 1;
    uint32_t *table = arena_zeroed(memory, mask + 1, sizeof *table);
    fingerprint *prints = arena_alloc(memory, most * sizeof *prints);
    int64_t *entries = d->entries = arena_alloc(memory, most * sizeof *entries);
    int64_t *indexes = d->indexes = arena_alloc(memory, count * sizeof *indexes);
    size_t entry_count = 0;

    if (!table || !prints || !entries || !indexes)
        return false;
    for (size_t i = 0; i < count; i++) {
        int64_t value = values[i * stride];
        fingerprint print = fingerprint_of(value, heap);
        size_t at = home_of(print, bits);

        for (int probes = 0;
             table[at] && !same_value(print, prints[table[at] - 1], value, entries[table[at] - 1], heap);
             at = (at + 1) & mask)
            if (++probes == LONGEST_PROBE)
                return false;
        if (!table[at]) {
            if (entry_count == most)
                return false;
            prints[entry_count] = print;
            entries[entry_count++] = value;
            table[at] = (uint32_t)entry_count;
        }
        indexes[i] = table[at] - 1;
    }
    d->count = entry_count;
    return true;
}

bool dictionary_build(dictionary *d, const int64_t *values, size_t count, const char *heap, arena *memory)
{
    if (count < FEWEST_VALUES)
        return false;

    /* By the birthday bound, 4 * sqrt(count) values hold about 24 repeats when a dictionary only just pays. */
    size_t sample = 4 * (size_t)sqrt((double)count);
    if (sample * 2 < count && !index_values(d, values, sample, count / sample, sample - 16, heap, memory))
        return false;
    return heap ? index_values(d, values, count, 1, count / LEAST_REPEATS, heap, memory)
                : index_values(d, values, count, 1, count / LEAST_REPEATS, NULL, memory);
}
