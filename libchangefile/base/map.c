/* Open addressing with linear probing. */
#include "base/map.h"

#include <stdlib.h>

static bool grow(map *m, cf_error *error)
{
    map grown = {.capacity = m->capacity ? m->capacity * 2 : 16, .count = m->count};

    grown.buckets = allocate(grown.capacity * sizeof(map_bucket), error);
    if (!grown.buckets)
        return false;
    for (size_t i = 0; i < m->capacity; i++)
        if (m->buckets[i].value)
            *map_locate(&grown, m->buckets[i].key) = m->buckets[i];
    free(m->buckets);
    *m = grown;
    return true;
}

bool map_put(map *m, uint64_t key, void *value, cf_error *error)
{
    if (m->count * 2 >= m->capacity && !grow(m, error))
        return false;

    map_bucket *bucket = map_locate(m, key);
    m->count += bucket->value == NULL;
    *bucket = (map_bucket){key, value};
    return true;
}

void *map_ensure(map *m, uint64_t key, size_t size, cf_error *error)
{
    void *value = map_get(m, key);

    if (!value && (value = allocate(size, error)) && !map_put(m, key, value, error)) {
        free(value);
        return NULL;
    }
    return value;
}

void *map_remove(map *m, uint64_t key)
{
    void *value = map_get(m, key);

    if (!value)
        return NULL;

    /* Move back each later entry that could not be found across the hole. */
    size_t mask = m->capacity - 1;
    size_t hole = (size_t)(map_locate(m, key) - m->buckets);
    for (size_t i = (hole + 1) & mask; m->buckets[i].value; i = (i + 1) & mask) {
        if (((i - map_first_bucket(m, m->buckets[i].key)) & mask) >= ((i - hole) & mask)) {
            m->buckets[hole] = m->buckets[i];
            hole = i;
        }
    }
    m->buckets[hole].value = NULL;
    m->count--;
    return value;
}

void *map_next(const map *m, size_t *position)
{
    while (*position < m->capacity) {
        void *value = m->buckets[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_free(map *m, void (*release)(void *))
{
    for (size_t i = 0; release && i < m->capacity; i++)
        if (m->buckets[i].value)
            release(m->buckets[i].value);
    free(m->buckets);
    *m = (map){0};
}
