/* The server logs a move as a delete and, right after it, an insert into another partition of the same table. */
#include "apply/moves.h"

#include "apply/violations.h"
#include "codec/change.h"
#include "codec/value.h"

#include <xxhash.h>

typedef struct partition_move {
    uint32_t deleted_at;
    uint32_t inserted_at;
} partition_move;

/* Partitions may order their columns differently. */
static uint64_t cell_hash(partition_moves *m, const cf_column *column, const cf_value *value)
{
    span text = value_text(&m->text, value);

    return XXH3_64bits_withSeed(text.data, text.size, XXH3_64bits(column->name, strlen(column->name)));
}

static void note_cells(partition_moves *m, const cf_table *table, const cf_value *row)
{
    m->cells.size = 0;
    for (int i = 0; row && i < table->column_count; i++)
        if (value_present(&row[i]))
            buffer_append(&m->cells, &(uint64_t){cell_hash(m, &table->columns[i], &row[i])}, sizeof(uint64_t));
}

/* Otherwise two statements have only happened to meet. */
static bool shares_a_cell(partition_moves *m, const cf_table *table, const cf_value *row)
{
    for (int i = 0; i < table->column_count; i++) {
        if (!value_present(&row[i]))
            continue;

        uint64_t hash = cell_hash(m, &table->columns[i], &row[i]);

        for (size_t at = 0; at < BUFFER_COUNT(&m->cells, uint64_t); at++)
            if (BUFFER_ITEMS(&m->cells, uint64_t)[at] == hash)
                return true;
    }
    return false;
}

bool moves_take(partition_moves *m, const cf_change *change, uint32_t ordinal, cf_error *error)
{
    if (!op_is_row(change->op))
        return true;

    const cf_table *table = change->table;
    uint32_t root = table->ancestor_count > 0 ? table->ancestors[table->ancestor_count - 1].oid : 0;
    partition_move move = {m->deleted_at, ordinal};

    if (change->op == CF_INSERT && m->deleted_at && root == m->root && table->oid != m->partition &&
        shares_a_cell(m, table, change->new_row))
        BUFFER_PUSH(&m->pairs, move);
    m->deleted_at = change->op == CF_DELETE && root ? ordinal : 0;
    m->partition = table->oid;
    m->root = root;
    if (m->deleted_at)
        note_cells(m, table, change->old_row);
    return buffer_check(&m->pairs, error) && buffer_check(&m->cells, error) && buffer_check(&m->text, error);
}

static bool is_skipped(const buffer *verdicts, uint32_t ordinal)
{
    return verdict_of(verdicts, ordinal).decided == 1 + CF_SKIP;
}

bool moves_find_halves(const partition_moves *m, buffer *verdicts, sorter *violations, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&m->pairs, partition_move); i++) {
        partition_move move = BUFFER_ITEMS(&m->pairs, partition_move)[i];
        bool stays = is_skipped(verdicts, move.deleted_at);

        if (stays == is_skipped(verdicts, move.inserted_at))
            continue;

        uint32_t skipped = stays ? move.deleted_at : move.inserted_at;
        verdict earlier = verdict_of(verdicts, skipped);
        violation other = {stays ? move.inserted_at : move.deleted_at, CF_DEPENDS_ON_SKIPPED,
                           "the other half of the row's move between partitions"};

        earlier.left_out = true;
        if (!verdict_set(verdicts, skipped, earlier, error) || !violations_add(violations, &other, error))
            return false;
    }
    return true;
}

void moves_free(partition_moves *m)
{
    buffer_free(&m->pairs);
    buffer_free(&m->cells);
    buffer_free(&m->text);
}
