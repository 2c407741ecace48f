/* A removal cancels an earlier addition of the same row, and never a later one, since the row must be there. */
#include "merge/bag.h"

#include "merge/row.h"

#include <xxhash.h>

typedef struct added_row {
    const cf_value *row; /* NULL once it is removed */
    struct added_row *earlier;
} added_row;

static uint64_t hash_of(bag *b, const cf_value *row)
{
    b->packed.size = 0;
    row_pack(&b->packed, b->table, row);
    return XXH3_64bits(b->packed.data, b->packed.size);
}

static bool is_same_row(const bag *b, const cf_value *one, const cf_value *other)
{
    for (int i = 0; i < b->table->column_count; i++)
        if (!value_identical(&one[i], &other[i]))
            return false;
    return true;
}

static bool remove_row(bag *b, const cf_value *row, cf_error *error)
{
    uint64_t hash = hash_of(b, row);
    added_row *added = map_get(&b->latest, hash);

    if (!added || !is_same_row(b, added->row, row)) {
        buffer_append(&b->removed, &row, sizeof(cf_value *));
        return buffer_check(&b->removed, error);
    }
    added->row = NULL;
    map_remove(&b->latest, hash);
    return !added->earlier || map_put(&b->latest, hash, added->earlier, error);
}

static bool add_row(bag *b, const cf_value *row, cf_error *error)
{
    added_row *added = arena_alloc(&b->memory, sizeof *added);

    if (b->memory.failed)
        return fail_memory(error);

    uint64_t hash = hash_of(b, row);

    *added = (added_row){row, map_get(&b->latest, hash)};
    buffer_append(&b->added, &added, sizeof(added_row *));
    return buffer_check(&b->added, error) && map_put(&b->latest, hash, added, error);
}

bool bag_add(bag *b, const cf_change *change, cf_error *error)
{
    return (!change->old_row || remove_row(b, change->old_row, error)) &&
           (!change->new_row ||
            add_row(b, row_overlay(&b->memory, b->table, change->old_row, change->new_row), error)) &&
           buffer_check(&b->packed, error);
}

bool bag_drain(bag *b, const merge_output *out, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&b->removed, cf_value *); i++) {
        net_change net = {.op = NET_DELETE, .old_row = BUFFER_ITEMS(&b->removed, const cf_value *)[i]};

        if (!out->net(out->context, &net, error))
            return false;
    }
    for (size_t i = 0; i < BUFFER_COUNT(&b->added, added_row *); i++) {
        net_change net = {.op = NET_INSERT, .new_row = BUFFER_ITEMS(&b->added, added_row *)[i]->row};

        if (net.new_row && !out->net(out->context, &net, error))
            return false;
    }
    return true;
}

void bag_free(bag *b)
{
    buffer_free(&b->removed);
    buffer_free(&b->added);
    buffer_free(&b->packed);
    map_free(&b->latest, NULL);
    arena_free(&b->memory);
}
