/* A row that comes back with the values that it left with, as by an earlier undo, is the same row. */
#include "history/reused_keys.h"

#include <xxhash.h>

enum { MOST_HOLDERS = 1 << 20, MOST_COMPARED = 64 };

typedef struct key_holder {
    uint64_t digest;
    uint64_t logged; /* the columns of the digest, a bit for each number */
    const key_reuse *absence;
} key_holder;

static uint64_t key_hash(reused_keys *k, const cf_table *table, const cf_value *row, const cf_value *other)
{
    uint64_t hash = recall_key_hash(k->recall, table, row, other);

    /* A later key may have the same values in other columns. */
    for (int i = 0; i < table->key_count; i++)
        hash = hash * CF_MAX_COLUMNS + (uint64_t)table->columns[table->key[i]].number;
    return hash;
}

static key_holder holder_of(reused_keys *k, const cf_change *change, uint64_t wanted)
{
    key_holder holder = {0};

    for (int i = 0; i < change->table->column_count && change->table->columns[i].number <= MOST_COMPARED; i++) {
        const cf_value *value = &change->new_row[i];
        uint64_t bit = (uint64_t)1 << (change->table->columns[i].number - 1);

        if (value->cell == CF_UNCHANGED || !(wanted & bit))
            continue;

        span text = value_present(value) ? value_text(&k->text, value) : span_of("");

        holder.digest = XXH3_64bits_withSeed(text.data, text.size, holder.digest + value_present(value));
        holder.logged |= bit;
    }
    return holder;
}

static bool take_departure(reused_keys *k, change_mark last, const cf_change *change, cf_error *error)
{
    key_holder *holder = map_get(&k->holders, key_hash(k, change->table, change->old_row, change->new_row));
    key_reuse absence = {{last, change->transaction->xid, change->transaction->commit_lsn},
                         change->op == CF_UPDATE ? key_hash(k, change->table, change->new_row, change->old_row) : 0};

    return !holder || (holder->absence = arena_copy(&k->memory, &absence, sizeof absence)) || fail_memory(error);
}

static bool has_returned(reused_keys *k, const key_holder *holder, const cf_change *change)
{
    if (change->op == CF_UPDATE)
        return holder->absence->moved_to == key_hash(k, change->table, change->old_row, change->new_row);

    key_holder now = holder_of(k, change, holder->logged);

    /* Past a dropped column, there is no telling. */
    return !holder->absence->moved_to && (now.logged != holder->logged || now.digest == holder->digest);
}

static bool take_written(reused_keys *k, const cf_change *change, bool is_selected, cf_error *error)
{
    uint64_t key = key_hash(k, change->table, change->new_row, change->old_row);
    key_holder *holder = map_get(&k->holders, key);

    if (!holder && (!is_selected || k->holders.count >= MOST_HOLDERS))
        return true;
    if (!holder) {
        if (!(holder = arena_zeroed(&k->memory, 1, sizeof *holder)))
            return fail_memory(error);
        if (!map_put(&k->holders, key, holder, error))
            return false;
        bloom_add(&k->recall->blooms[BLOOM_FOLLOWED], change->table, change->new_row, change->old_row);
    }
    if (holder->absence && !is_selected && !has_returned(k, holder, change) &&
        !map_put(&k->reuses, key, (void *)holder->absence, error))
        return false;
    *holder = holder_of(k, change, UINT64_MAX);
    return buffer_check(&k->text, error);
}

bool reused_keys_take(reused_keys *k, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    if (change->table->key_count == 0 || change->op == CF_ROW || (!is_selected && k->holders.count == 0))
        return true;

    bool departs = !is_selected && change->old_row && (change->op == CF_DELETE || change_moves_key(change));

    return (!departs || take_departure(k, last, change, error)) &&
           (change->op == CF_DELETE || take_written(k, change, is_selected, error));
}

const key_reuse *reused_keys_find(reused_keys *k, change_mark mark, const cf_change *change)
{
    if (k->reuses.count == 0 || change->op == CF_DELETE || change->table->key_count == 0)
        return NULL;

    const key_reuse *reuse = map_get(&k->reuses, key_hash(k, change->table, change->new_row, change->old_row));

    return reuse && came_after(&reuse->left, mark) ? reuse : NULL;
}

void reused_keys_clear(reused_keys *k)
{
    map_free(&k->holders, NULL);
    map_free(&k->reuses, NULL);
    arena_free(&k->memory);
    buffer_free(&k->text);
    *k = (reused_keys){.recall = k->recall};
}
