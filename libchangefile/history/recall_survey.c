/* The first reading: which transactions are selected, and which rows' history they need. */
#include "history/recall_survey.h"

#include <xxhash.h>

enum { MOST_KEYS = 1 << 20 };

void recall_begin_transaction(const recall *r, mark_counter *counter, const cf_change *begin)
{
    const cf_transaction *t = begin->transaction;
    change_mark first = (change_mark)counter->next_transaction << TRANSACTION_SHIFT;

    counter->is_inside = !(t->flags & CF_SAMPLE) &&
                         counter->next_transaction < BUFFER_COUNT(&r->transactions, selected_transaction) &&
                         t->end_lsn == recall_transaction(r, first)->end_lsn &&
                         begin->source->epoch == recall_transaction(r, first)->epoch;
    counter->next_transaction += counter->is_inside;
    counter->last = counter->is_inside ? first : counter->last;
}

bool recall_follow_selection(recall *r, const cf_source *source, cf_error *error)
{
    if (r->has_thinning && r->selection_version == source->selection_version)
        return true;
    thinning_free(&r->thinning);
    r->has_thinning = true;
    r->selection_version = source->selection_version;
    return thinning_read(&r->thinning, source, error);
}

void recall_judge(recall *r, recalled_table *t, const cf_table *table)
{
    if (t->judged == table)
        return;
    table_assign(&t->judged, table);
    t->recall = r;
    t->selected = selector_takes_table(r->selector, table);
    t->all_keys = t->keyed && (t->needs_all || !table_same_key(t->keyed, table));
}

static bool is_emptying(cf_op op)
{
    return op == CF_TRUNCATE || op == CF_REPLACE || op == CF_DROP;
}

bool change_needs_history(const cf_change *change)
{
    return change->op != CF_INSERT && change->op != CF_ROW &&
           !row_is_whole(change->old_row, change->table->column_count);
}

bool recall_selects(const recall *r, const cf_change *change)
{
    bool is_wanted = r->reverses ? op_is_row(change->op) || is_emptying(change->op)
                                 : op_is_row(change->op) && change_needs_history(change) && change->table->key_count;

    return is_wanted && !transaction_is_later_snapshot(change->transaction) &&
           selector_takes_change(r->selector, change);
}

uint64_t recall_key_hash(recall *r, const cf_table *table, const cf_value *row, const cf_value *other)
{
    r->key.size = 0;
    row_append_key(&r->key, table, row, other);
    return XXH3_64bits_withSeed(r->key.data, r->key.size, table->oid);
}

cf_reader *recall_open_input(const recall *r, cf_selector *selector, cf_error *error)
{
    cf_reader *reader = cf_reader_create(selector, error);

    for (size_t i = 0; reader && i < r->path_count; i++) {
        if (!cf_reader_add_path(reader, r->paths[i], error)) {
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

static bool note_need(recall *r, recalled_table *t, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;

    if (op_is_row(change->op) && table->key_count == 0)
        return fail_no_identity(change, error);
    t->needs_all |= !op_is_row(change->op) || r->keys.count >= MOST_KEYS || key_has_parts(table) ||
                    (t->keyed && !table_same_key(t->keyed, table));
    table_assign(&t->keyed, table);
    if (!t->needs_all)
        bloom_add(r->blooms, table, change->old_row, change->new_row);
    return t->needs_all || map_put(&r->keys, recall_key_hash(r, table, change->old_row, change->new_row), r, error);
}

static bool note_transaction(recall *r, const cf_change *change, cf_error *error)
{
    const cf_transaction *t = change->transaction;
    const selected_transaction *noted = BUFFER_ITEMS(&r->transactions, selected_transaction);

    /* An object that was dropped in an earlier epoch is of no use. */
    if (!r->has_selected && r->transactions.size > 0 && noted->epoch != change->source->epoch)
        r->transactions.size = 0;

    size_t count = BUFFER_COUNT(&r->transactions, selected_transaction);
    selected_transaction selected = {t->commit_lsn, t->end_lsn, t->xid, change->source->epoch};

    if (count == 0 || noted[count - 1].end_lsn != t->end_lsn || noted[count - 1].epoch != selected.epoch)
        BUFFER_PUSH(&r->transactions, selected);
    r->has_selected |= change->op != CF_OBJECT;
    return buffer_check(&r->transactions, error);
}

static bool survey_change(recall *r, const cf_change *change, cf_error *error)
{
    /* A dropped table may need a type or a function that went in a transaction of its own. */
    if (change->op == CF_OBJECT || change->op == CF_SEQUENCE)
        return change->object || change->previous_object->table_oid ||
               transaction_is_later_snapshot(change->transaction) || note_transaction(r, change, error);

    recalled_table *t = change->table ? map_ensure(&r->tables, change->table->oid, sizeof *t, error) : NULL;

    if (change->table && !t)
        return false;
    if (t)
        recall_judge(r, t, change->table);

    bool is_selected = t && t->selected && recall_selects(r, change);

    if (!selector_check(r->selector, error) ||
        (r->user.survey && !r->user.survey(r->user.context, change, is_selected, error)))
        return false;
    return !is_selected ||
           (note_transaction(r, change, error) && (!change_needs_history(change) || note_need(r, t, change, error)));
}

bool recall_survey(recall *r, cf_error *error)
{
    r->by_transaction = selector_transaction_part(r->selector);

    cf_reader *reader = (r->blooms = allocate(BLOOM_COUNT * sizeof *r->blooms, error))
                            ? recall_open_input(r, &r->by_transaction, error)
                            : NULL;
    cf_step step = reader ? CF_MORE : CF_FAILED;

    r->rewrite->folds = true;
    if (reader && r->reverses)
        cf_reader_want_objects(reader);
    for (const cf_change *change;
         step == CF_MORE && (step = rewrite_read(r->rewrite, reader, &change, error)) == CF_MORE;)
        if ((change->op == CF_BEGIN && !recall_follow_selection(r, change->source, error)) ||
            !survey_change(r, change, error))
            step = CF_FAILED;
    r->surveyed_to = reader ? position_end(reader_position(reader)) : (epoch_lsn){0};
    cf_reader_close(reader);
    return step == CF_DONE && selector_finish(r->selector, error) && buffer_check(&r->key, error);
}
