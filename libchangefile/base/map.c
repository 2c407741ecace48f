#include "base/map.h"

#include <stdlib.h>

static bool grow(map *m, cf_error *error)
{
    map grown = {.capacity = m->capacity ? m->capacity * 2 : 16, .count = m->count};

    grown.slots = allocate(grown.capacity * sizeof(map_slot), error);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < m->capacity; i++)
        if (m->slots[i].value)
            *map_locate(&grown, m->slots[i].key) = m->slots[i];
    free(m->slots);
    *m = grown;
    return true;
}

bool map_put(map *m, uint64_t key, void *value, cf_error *error)
{
    if (m->count * 2 >= m->capacity && !grow(m, error))
        return false;

    map_slot *slot = map_locate(m, key);
    m->count += slot->value == NULL;
    *slot = (map_slot){key, value};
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
    size_t hole = (size_t)(map_locate(m, key) - m->slots);
    for (size_t i = (hole + 1) & mask; m->slots[i].value; i = (i + 1) & mask) {
        if (((i - map_home(m, m->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            m->slots[hole] = m->slots[i];
            hole = i;
        }
    }
    m->slots[hole].value = NULL;
    m->count--;
    return value;
}

void *map_next(const map *m, size_t *position)
{
    while (*position < m->capacity) {
        void *value = m->slots[(*position)++].value;
        if (value)
            return value;
    }
    return NULL;
}

void map_free(map *m, void (*release)(void *))
{
    for (size_t i = 0; release && i < m->capacity; i++)
        if (m->slots[i].value)
            release(m->slots[i].value);
    free(m->slots);
    *m = (map){0};
}
