/* A hash map from numbers to pointers, which are never NULL. Zeros are an empty map. */
#ifndef BASE_MAP_H
#define BASE_MAP_H

#include "base/error.h"

typedef struct map_bucket {
    uint64_t key;
    void *value;
} map_bucket;

typedef struct map {
    map_bucket *buckets;
    size_t capacity;
    size_t count;
} map;

static inline size_t map_first_bucket(const map *m, uint64_t key)
{
    return (size_t)((key * 0x9E3779B97F4A7C15u) >> 32) & (m->capacity - 1);
}

static inline map_bucket *map_locate(const map *m, uint64_t key)
{
    size_t i = map_first_bucket(m, key);

    while (m->buckets[i].value && m->buckets[i].key != key)
        i = (i + 1) & (m->capacity - 1);
    return &m->buckets[i];
}

static inline void *map_get(const map *m, uint64_t key)
{
    return m->count ? map_locate(m, key)->value : NULL;
}

bool map_put(map *m, uint64_t key, void *value, cf_error *error);

/* The value of `key`; if there is none, a new one of `size` zeroed bytes, which the caller frees in the end. */
void *map_ensure(map *m, uint64_t key, size_t size, cf_error *error);
void *map_remove(map *m, uint64_t key);

/* Each value in turn, then NULL. Start `position` at 0. */
void *map_next(const map *m, size_t *position);

/* Calls `release`, unless it is NULL, on each value. */
void map_free(map *m, void (*release)(void *));

#endif
