/* The first reading: which transactions are selected, whether whole, and which rows' history they need. */
#include "history/undo_survey.h"

#include <xxhash.h>

enum { MOST_KEYS = 1 << 20 };

undo_table *undo_table_of(undo *u, const cf_table *table, cf_error *error)
{
    undo_table *t = map_ensure(&u->tables, table->oid, sizeof *t, error);

    if (t && t->judged != table) {
        table_assign(&t->judged, table);
        t->undo = u;
        t->selected = selector_takes_table(u->options->selector, table);
        t->all_keys = t->keyed && (t->needs_all || !table_same_key(t->keyed, table));
    }
    return t;
}

static bool is_reversible(cf_op op)
{
    return op_is_row(op) || op == CF_TRUNCATE || op == CF_REPLACE;
}

bool undo_selects(undo *u, const undo_table *t, const cf_change *change)
{
    return t->selected && is_reversible(change->op) && selector_takes_change(u->options->selector, change);
}

uint64_t undo_key_hash(undo *u, const cf_table *table, const cf_value *row, const cf_value *other)
{
    u->key.size = 0;
    row_append_key(&u->key, table, row, other);
    return XXH3_64bits_withSeed(u->key.data, u->key.size, table->oid);
}

bool undo_needs_history(const cf_change *change)
{
    return change->op != CF_INSERT && change->op != CF_ROW &&
           !row_is_whole(change->old_row, change->table->column_count);
}

cf_reader *undo_open_input(const undo *u, cf_selector *selector, cf_error *error)
{
    cf_reader *reader = cf_reader_create(selector, error);

    for (size_t i = 0; reader && i < u->options->path_count; i++) {
        if (!cf_reader_add_path(reader, u->options->paths[i], error)) {
            cf_reader_close(reader);
            return NULL;
        }
    }
    return reader;
}

/* Such a key may have been printed otherwise before a type was changed. */
static bool key_has_parts(const cf_table *table)
{
    for (int i = 0; i < table->key_count; i++) {
        const cf_column *column = &table->columns[table->key[i]];

        if (column->label_count == 0 && column->base_type.kind != 'b' && !type_is_builtin(&column->base_type))
            return true;
    }
    return false;
}

static bool note_need(undo *u, undo_table *t, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;

    if (op_is_row(change->op) && table->key_count == 0)
        return fail_no_identity(change, error);
    u->needs_history = true;
    t->needs_all |= !op_is_row(change->op) || u->keys.count >= MOST_KEYS || key_has_parts(table) ||
                    (t->keyed && !table_same_key(t->keyed, table));
    table_assign(&t->keyed, table);
    if (!t->needs_all)
        bloom_add(u->bloom, table, change->old_row, change->new_row);
    return t->needs_all || map_put(&u->keys, undo_key_hash(u, table, change->old_row, change->new_row), u, error);
}

typedef struct tally {
    uint64_t taken;
    uint64_t left;
    const cf_table *left_table;
    const cf_table *altered;
} tally;

static bool judge_transaction(undo *u, const cf_transaction *t, const tally *counts, cf_error *error)
{
    if (counts->taken == 0)
        return true;
    if (t->flags & CF_SNAPSHOT) {
        fail(error, CF_ERROR_REFUSED, "cannot undo the snapshot that the input begins with");
        return with_reason(error, CF_REASON_SNAPSHOT_SELECTED);
    }
    if (counts->left > 0 && !u->options->partial) {
        fail(error, CF_ERROR_REFUSED, "the selection takes only part of transaction %u", t->xid);
        with_detail(error, "It leaves out %llu of its changes, such as one to table %s.",
                    (unsigned long long)counts->left, counts->left_table->label);
        return with_facts(error, CF_REASON_PARTLY_SELECTED, number_label(t->xid).text, "");
    }
    if (counts->altered)
        observer_log(&u->options->rewrite.observer,
                     "warning: transaction %u also ran DDL on table %s, which is not undone", t->xid,
                     counts->altered->label);

    cf_transaction kept = *t;
    kept.origin = NULL;
    BUFFER_PUSH(&u->transactions, kept);
    return buffer_check(&u->transactions, error);
}

static bool survey_change(undo *u, const cf_change *change, tally *counts, cf_error *error)
{
    undo_table *t = undo_table_of(u, change->table, error);

    if (!t || !selector_check(u->options->selector, error))
        return false;
    if (change->op == CF_DROP && t->selected && selector_takes_change(u->options->selector, change)) {
        fail(error, CF_ERROR_REFUSED, "cannot undo the drop of table %s", change->table->label);
        return with_facts(error, CF_REASON_TABLE_DROPPED, change->table->label,
                          cf_lsn_label(change->transaction->commit_lsn).text);
    }
    if (change->op == CF_SCHEMA && change->flags && t->selected)
        table_assign(&counts->altered, change->table);
    if (!undo_selects(u, t, change)) {
        if (is_reversible(change->op) && counts->left++ == 0)
            table_assign(&counts->left_table, change->table);
        return true;
    }
    counts->taken++;
    return !undo_needs_history(change) || note_need(u, t, change, error);
}

bool undo_survey(undo *u, cf_selector *by_transaction, cf_error *error)
{
    cf_reader *reader = undo_open_input(u, by_transaction, error);
    const cf_change *change;
    tally counts = {0};
    cf_step step = reader ? CF_MORE : CF_FAILED;

    while (step == CF_MORE && (step = rewrite_read(&u->rewrite, reader, &change, error)) == CF_MORE) {
        if (change->op == CF_BEGIN) {
            counts.taken = counts.left = 0;
            table_assign(&counts.altered, NULL);
        }
        if (change->table ? !survey_change(u, change, &counts, error)
                          : change->op == CF_COMMIT && !judge_transaction(u, change->transaction, &counts, error))
            step = CF_FAILED;
    }
    cf_table_release(counts.left_table);
    cf_table_release(counts.altered);
    cf_reader_close(reader);
    return step == CF_DONE && selector_finish(u->options->selector, error) && buffer_check(&u->key, error);
}
