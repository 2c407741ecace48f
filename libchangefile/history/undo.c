/* The second reading: each selected change with its row as it was, turned round. */
#include "history/undo_survey.h"

#include "replay/statement.h"

#include <stdlib.h>

/* A mark is the place of a change among the selected ones, with its transaction's index above that. */
enum { TRANSACTION_SHIFT = 36 };

static const cf_transaction *transaction_of(const undo *u, uint64_t mark)
{
    return &BUFFER_ITEMS(&u->transactions, cf_transaction)[mark >> TRANSACTION_SHIFT];
}

static bool hint_history(cf_error *error)
{
    return with_hint(error, "Old rows come from a spool that begins with a snapshot, or from REPLICA IDENTITY FULL.");
}

static bool fail_unknown_row(undo *u, uint64_t mark, const cf_change *change, cf_error *error)
{
    buffer_reset(&u->key);
    append_row_identity(&u->key, change);
    fail(error, CF_ERROR_REFUSED, "cannot undo the %s of row %s in table %s: its old values are not known",
         cf_op_name(change->op), buffer_text(&u->key), change->table->label);
    with_detail(error, "Transaction %u did not log them, and the input before it does not hold the row.",
                transaction_of(u, mark)->xid);
    return hint_history(error);
}

/* Only the columns that changed are put back, and must still have what they were changed to. */
static bool reverse_update(undo *u, uint64_t mark, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    const cf_value *before = change->old_row;
    const cf_value *after = change->new_row;
    cf_value *expected = (cf_value *)row_key_only(&u->scratch, table, after);
    cf_value *restored = (cf_value *)row_key_only(&u->scratch, table, before);
    bool differs = false;

    if (u->scratch.failed)
        return fail_memory(error);
    for (int i = 0; i < table->column_count; i++) {
        if (after[i].cell == CF_UNCHANGED)
            continue;
        if (!before || before[i].cell == CF_UNCHANGED)
            return fail_unknown_row(u, mark, change, error);
        differs |= !value_identical(&before[i], &after[i]);
        if (table->key_count == 0 || !value_identical(&before[i], &after[i])) {
            expected[i] = after[i];
            restored[i] = before[i];
        }
    }
    return !differs ||
           change_queue_add(&u->inverse, ~mark,
                            &(cf_change){.op = CF_UPDATE, .table = table, .old_row = expected, .new_row = restored},
                            error);
}

static bool reverse(undo *u, uint64_t mark, const cf_table *table, const cf_value *before, const cf_value *after,
                    cf_op op, cf_error *error)
{
    cf_change change = {.op = op, .table = table, .old_row = before, .new_row = after};

    arena_reset(&u->scratch);
    if (op == CF_UPDATE)
        return reverse_update(u, mark, &change, error);
    if (op == CF_DELETE && !row_is_whole(before, table->column_count))
        return fail_unknown_row(u, mark, &change, error);
    return change_queue_add(
        &u->inverse, ~mark,
        &(cf_change){
            .op = op == CF_DELETE ? CF_INSERT : CF_DELETE, .table = table, .old_row = after, .new_row = before},
        error);
}

static bool reverse_marked(void *context, uint64_t mark, const cf_value *before, const cf_value *after, cf_error *error)
{
    undo_table *t = context;

    return t->undo->must_restart ||
           reverse(t->undo, mark, t->rows.row_version, before, after, after ? CF_UPDATE : CF_DELETE, error);
}

static bool restore_row(void *context, const net_change *net, cf_error *error)
{
    undo_table *t = context;

    return !net->new_row || reverse(t->undo, t->emptied_at, t->rows.table, net->new_row, NULL, CF_DELETE, error);
}

static bool take_emptying(undo_table *t, const cf_change *change, uint64_t mark, cf_error *error)
{
    const char *what = change->op == CF_TRUNCATE ? "truncate" : "rewrite";

    if (mark && change->op == CF_REPLACE && t->reshaped_in == change->transaction->end_lsn)
        return fail(error, CF_ERROR_REFUSED, "cannot undo the rewrite of table %s: it changed the table's columns",
                    change->table->label);
    if (mark && !t->rows.complete) {
        fail(error, CF_ERROR_REFUSED, "cannot undo the %s of table %s: the input does not hold all its earlier rows",
             what, change->table->label);
        return with_hint(error, "That takes a spool that begins with a snapshot.");
    }
    t->emptied_at = mark;
    return (!mark ||
            (net_rows_redefine(&t->rows, change->table, error) && net_rows_drain(&t->rows, restore_row, error))) &&
           net_rows_empty(&t->rows, error) && net_rows_redefine(&t->rows, change->table, error);
}

static bool same_columns(const cf_table *a, const cf_table *b)
{
    for (int i = 0; a->column_count == b->column_count && i < a->column_count; i++)
        if (a->columns[i].number != b->columns[i].number || !type_same(&a->columns[i].type, &b->columns[i].type))
            return false;
    return a->column_count == b->column_count;
}

static bool take_schema(undo_table *t, const cf_change *change, cf_error *error)
{
    if (change->previous && !same_columns(change->previous, change->table))
        t->reshaped_in = change->transaction->end_lsn;
    t->rows.complete |= (change->flags & CF_CREATED) != 0;

    /* While it was out of the selection, its rows may have changed unseen. */
    if (change->flags & (CF_ENTERED | CF_LEFT)) {
        t->rows.complete = false;
        if (!net_rows_drain(&t->rows, NULL, error))
            return false;
    }
    return net_rows_redefine(&t->rows, change->table, error);
}

static bool row_is_needed(undo *u, undo_table *t, const cf_change *change)
{
    const cf_table *table = change->table;

    if (t->all_keys || map_get(&u->keys, undo_key_hash(u, table, change->old_row, change->new_row)))
        return true;
    if (!change_moves_key(change) || !map_get(&u->keys, undo_key_hash(u, table, change->new_row, change->old_row)))
        return false;
    if (!row_is_whole(change->new_row, table->column_count))
        u->must_restart = t->needs_all = true;
    return true;
}

static bool take_row(undo *u, undo_table *t, const cf_change *change, uint64_t mark, cf_error *error)
{
    const cf_table *table = change->table;
    bool waits = mark && undo_needs_history(change);

    if (mark && !waits &&
        !reverse(u, mark, table, change->old_row, change->new_row, change->op == CF_ROW ? CF_INSERT : change->op,
                 error))
        return false;
    if (!t->keyed || !row_is_needed(u, t, change))
        return true;

    /* An update or delete that names no row may have been any row's. */
    if (table->key_count == 0 && undo_needs_history(change)) {
        t->rows.complete = false;
        return net_rows_drain(&t->rows, NULL, error);
    }
    return net_rows_add(&t->rows, change, waits ? mark : 0, error);
}

static bool forget_all(undo *u, cf_error *error)
{
    undo_table *t;

    for (size_t at = 0; (t = map_next(&u->tables, &at));) {
        t->rows.complete = false;
        if (!net_rows_drain(&t->rows, NULL, error))
            return false;
    }
    return true;
}

static bool take_change(undo *u, const cf_change *change, uint64_t *mark, cf_error *error)
{
    undo_table *t = undo_table_of(u, change->table, error);

    if (!t)
        return false;

    uint64_t own_mark = mark && undo_selects(u, t, change) ? ++*mark : 0;
    t->rows.space = &u->rewrite.space;
    t->rows.types = &u->types;
    t->rows.output = (merge_output){t, NULL, reverse_marked};
    if (op_is_row(change->op))
        return take_row(u, t, change, own_mark, error);
    if (!t->keyed || change->op == CF_DROP)
        return true;
    return change->op == CF_SCHEMA ? take_schema(t, change, error) : take_emptying(t, change, own_mark, error);
}

static bool was_surveyed(void *context, const cf_table *table)
{
    return map_get(&((undo *)context)->tables, table->oid) != NULL;
}

/* Before the first selected transaction, only the rows with the noted keys matter. */
static const bloom_filter *find_bloom(void *context, const cf_transaction *transaction, const cf_table *table)
{
    undo *u = context;
    cf_error ignored;
    const undo_table *t = undo_table_of(u, table, &ignored);

    return t && t->keyed && !t->all_keys && transaction->end_lsn < transaction_of(u, 0)->end_lsn ? u->bloom : NULL;
}

static bool read_history(undo *u, cf_selector *selector, cf_error *error)
{
    cf_reader *reader = undo_open_input(u, selector, error);
    const cf_transaction *selected = BUFFER_ITEMS(&u->transactions, cf_transaction);
    size_t next = 0;
    uint64_t mark = 0;
    bool inside = false;
    cf_step step = reader ? CF_MORE : CF_FAILED;

    if (reader) {
        reader_want_all_objects(reader);
        cf_reader_set_filter(reader, was_surveyed, u);
        reader_set_bloom_filters(reader, find_bloom, u);
    }
    for (const cf_change *change; step == CF_MORE && !u->must_restart &&
                                  (step = rewrite_read(&u->rewrite, reader, &change, error)) == CF_MORE;) {
        if (change->op == CF_BEGIN) {
            inside = !(change->transaction->flags & CF_SAMPLE) &&
                     next < BUFFER_COUNT(&u->transactions, cf_transaction) &&
                     change->transaction->end_lsn == selected[next].end_lsn;
            mark = inside ? (uint64_t)next++ << TRANSACTION_SHIFT : mark;
        }

        bool is_tables = change->table && change->op != CF_OBJECT && change->op != CF_SEQUENCE;

        if (!types_take(&u->types, change, error) || (is_tables ? !take_change(u, change, inside ? &mark : NULL, error)
                                                                : change->op == CF_GAP && !forget_all(u, error)))
            step = CF_FAILED;
    }
    cf_reader_close(reader);
    if (step == CF_DONE && next < BUFFER_COUNT(&u->transactions, cf_transaction))
        return fail(error, CF_ERROR_TEMPORARY,
                    "the input changed while it was read; undo needs files that it can read twice");
    return step != CF_FAILED && forget_all(u, error) && buffer_check(&u->key, error);
}

static void free_table(void *entry)
{
    undo_table *t = entry;

    net_rows_free(&t->rows);
    cf_table_release(t->judged);
    cf_table_release(t->keyed);
    free(t);
}

static bool gather_inverse(undo *u, cf_selector *by_transaction, cf_error *error)
{
    const cf_transaction *last =
        transaction_of(u, (BUFFER_COUNT(&u->transactions, cf_transaction) - 1) << TRANSACTION_SHIFT);
    undo_table *t;

    if (u->needs_history)
        *by_transaction =
            (cf_selector){.description = by_transaction->description, .end = {.given = true, .lsn = last->end_lsn}};
    do {
        for (size_t at = 0; (t = map_next(&u->tables, &at));) {
            table_assign(&t->judged, NULL);
            net_rows_free(&t->rows);
            t->rows = (net_rows){0};
        }
        change_queue_clear(&u->inverse);
        types_free(&u->types);
        u->must_restart = false;
        if (!read_history(u, by_transaction, error))
            return false;
    } while (u->must_restart);
    return true;
}

static bool write_patch(undo *u, cf_error *error)
{
    const cf_transaction *first = transaction_of(u, 0);
    cf_transaction patch = first[BUFFER_COUNT(&u->transactions, cf_transaction) - 1];

    patch.commit_lsn = first->commit_lsn < patch.end_lsn ? first->commit_lsn : patch.end_lsn;
    patch.flags = CF_GUARDED;
    u->rewrite.transaction = &patch;
    u->rewrite.source.patch = true;
    u->rewrite.source.format = 1;
    return rewrite_write(&u->rewrite, &(cf_change){.op = CF_BEGIN}, error) &&
           change_queue_replay(&u->inverse, rewrite_write, &u->rewrite, error) &&
           rewrite_write(&u->rewrite, &(cf_change){.op = CF_COMMIT}, error);
}

static bool fail_nothing_selected(const undo *u, cf_error *error)
{
    const char *unmatched = cf_selector_unmatched(u->options->selector);

    fail(error, CF_ERROR_REFUSED, "there is nothing to undo: %s",
         unmatched ? unmatched : "the selection takes no change");
    return with_reason(error, CF_REASON_NOTHING_SELECTED);
}

bool cf_undo(const cf_undo_options *options, cf_summary *written, cf_error *error)
{
    const cf_selector *chosen = options->selector;
    undo u = {.options = options};

    /* The reader takes whole transactions, so that what the rest of the selection leaves out can be counted. */
    cf_selector by_transaction = {
        .xids = chosen->xids, .origins = chosen->origins, .start = chosen->start, .end = chosen->end};
    bool done = rewrite_open(&u.rewrite, &options->rewrite, written, error);

    u.inverse.items.space = &u.rewrite.space;
    done = done && (u.bloom = allocate(sizeof *u.bloom, error)) && undo_survey(&u, &by_transaction, error) &&
           (u.transactions.size > 0 || fail_nothing_selected(&u, error)) &&
           gather_inverse(&u, &by_transaction, error) && write_patch(&u, error);
    change_queue_clear(&u.inverse);
    map_free(&u.tables, free_table);
    types_free(&u.types);
    map_free(&u.keys, NULL);
    free(u.bloom);
    buffer_free(&u.transactions);
    buffer_free(&u.key);
    buffer_free(&by_transaction.description);
    arena_free(&u.scratch);
    return rewrite_close(&u.rewrite, done, error);
}
