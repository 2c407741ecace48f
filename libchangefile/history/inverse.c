/* Each value that a patch writes or expects must be known, and must still mean what it meant. */
#include "history/inverse.h"

#include "replay/statement.h"

typedef struct inversion {
    inverter *inverter;
    patched_table *table;
    change_mark mark;
    const cf_change *change;
    bool keeps_rows;
} inversion;

static bool is_left_to_target(const inverter *v, const patched_table *t, const cf_column *column)
{
    const column_fate *fate = fate_of_column(t->fate, column);

    if (column->generated)
        return came_after(&fate->computed, t->first_mark) || came_after(&fate->rewritten, t->first_mark);

    /* Only the table's object lets apply tell such a column from one that is newer than the patch. */
    return v->options->trust_rewrites && t->fate->object && came_after(&fate->computed, t->last_mark);
}

bool inverter_prepare(inverter *v, patched_table *t, const table_fate *fate, cf_error *error)
{
    cf_table kept = *fate->last;
    bool omitted[CF_MAX_COLUMNS] = {false};

    t->fate = fate;
    t->hides_columns |= thinning_hides_columns(&v->aftermath->recall->thinning, fate->last);
    arena_reset(&v->scratch);

    cf_column *columns = arena_copy(&v->scratch, kept.columns, (size_t)kept.column_count * sizeof *columns);

    if (v->scratch.failed)
        return fail_memory(error);
    for (int i = 0; i < kept.column_count; i++)
        omitted[i] = !t->is_revived && is_left_to_target(v, t, &columns[i]);
    kept.columns = columns;
    table_omit_columns(&kept, columns, omitted);
    return (t->table = cf_table_create(&kept, error)) != NULL;
}

/* It begins an error, for the caller to go on with. */
static void refuse_row(const inversion *n, const char *because, cf_error *error)
{
    buffer *identity = &n->inverter->text;

    buffer_reset(identity);
    append_row_identity(identity, n->change);
    fail(error, CF_ERROR_REFUSED, "cannot undo the %s of row %s in table %s: %s", cf_op_name(n->change->op),
         buffer_text(identity), n->table->table->label, because);
}

static bool fail_unknown(const inversion *n, cf_error *error)
{
    const recall *r = n->inverter->aftermath->recall;
    uint32_t xid = recall_transaction(r, n->mark)->xid;

    refuse_row(n, "its old values are not known", error);
    if (thinning_hides_writes(&r->thinning)) {
        with_detail(error, "Transaction %u did not log them, and the input leaves out changes that may have set them.",
                    xid);
        return with_hint(error, "Old rows come from a spool that takes every origin and operation, or from REPLICA "
                                "IDENTITY FULL.");
    }
    with_detail(error, "Transaction %u did not log them, and the input before it does not hold the row.", xid);
    return with_hint(error, "Old rows come from a spool that begins with a snapshot, or from REPLICA IDENTITY FULL.");
}

static bool fail_hidden_columns(const inversion *n, cf_error *error)
{
    refuse_row(n, "the input leaves out some of the table's columns", error);
    with_detail(error, "Its selection is %s.", n->inverter->aftermath->recall->rewrite->input.selection);
    if (n->change->op == CF_UPDATE && n->table->table->key_count > 0)
        return with_reason(error, CF_REASON_COLUMNS_UNKNOWN);
    return with_hint(error, "Restore its rows from a backup, and undo the rest with the table left out.");
}

static bool fail_rewritten(const inversion *n, int column, const later_event *event, bool is_added, cf_error *error)
{
    const char *label = table_column_label(n->table->table, column);
    bool may_trust = !n->inverter->options->trust_rewrites && (!is_added || n->table->fate->object);

    refuse_row(n, "a later migration may have changed its values", error);
    with_detail(error,
                is_added ? "Transaction %u added column %s, with a value that it computed for each row."
                         : "Transaction %u may have rewritten column %s.",
                event->xid, label);
    return with_facts(error, may_trust ? CF_REASON_REWRITTEN : CF_REASON_TABLE_DROPPED, n->table->fate->first->label,
                      cf_lsn_label(recall_transaction(n->inverter->aftermath->recall, n->mark)->commit_lsn).text);
}

/* A column of the patch, for one of the change's rows. */
static bool carry(const inversion *n, const cf_value *row, int column, cf_value *cell, cf_error *error)
{
    inverter *v = n->inverter;
    const cf_column *wanted = &n->table->table->columns[column];

    if (n->keeps_rows) {
        *cell = row[column];
        return cell->cell != CF_UNCHANGED || fail_unknown(n, error);
    }

    const column_fate *fate = fate_of_column(n->table->fate, wanted);
    bool is_rewritten = came_after(&fate->rewritten, n->mark);

    if (came_after(&fate->computed, n->mark))
        return fail_rewritten(n, column, &fate->computed, true, error);
    if (is_rewritten && !v->options->trust_rewrites)
        return fail_rewritten(n, column, &fate->rewritten, false, error);
    if (aftermath_carry(v->aftermath, n->table->fate, n->mark, n->change->table, row, wanted, &v->scratch, cell))
        return cell->cell != CF_UNCHANGED || fail_unknown(n, error);
    if (v->scratch.failed)
        return fail_memory(error);
    if (is_rewritten)
        return fail_rewritten(n, column, &fate->rewritten, false, error);
    refuse_row(n, "a type has changed since", error);
    return with_detail(error, "The input does not say how the value of column %s reads now.",
                       table_column_label(n->table->table, column));
}

static bool finds_row(const cf_table *table, int column)
{
    return table->key_count == 0 || table_key_has(table, column);
}

static cf_value *blank_row(const inversion *n)
{
    const cf_table *table = n->table->table;
    cf_value *row = arena_alloc(&n->inverter->scratch, (size_t)table->column_count * sizeof *row);

    for (int i = 0; row && i < table->column_count; i++)
        row[i] = value_without(table->columns[i].storage, CF_UNCHANGED);
    return row;
}

/* A row that is to be deleted may hold anything in a column that was computed since. */
static bool carry_row(const inversion *n, const cf_value *row, cf_value *cells, bool is_restored, cf_error *error)
{
    const cf_table *table = n->table->table;

    if (!row)
        return fail_unknown(n, error);
    for (int i = 0; i < table->column_count; i++) {
        bool is_free = !n->keeps_rows && !is_restored && !finds_row(table, i) &&
                       came_after(&fate_of_column(n->table->fate, &table->columns[i])->computed, n->mark);

        if (!is_free && !carry(n, row, i, &cells[i], error))
            return false;
    }
    return true;
}

/* Where the old value is not known, it may have. */
static bool has_changed(const cf_change *update, int column)
{
    return column >= 0 && update->new_row[column].cell != CF_UNCHANGED &&
           !value_identical(&update->old_row[column], &update->new_row[column]);
}

/* Only the columns that changed are put back, and must still have what they were changed to. */
static cf_step reverse_update(const inversion *n, cf_value *expected, cf_value *restored, cf_error *error)
{
    const cf_change *change = n->change;
    const cf_table *table = n->table->table;
    const cf_value *after = row_overlay(&n->inverter->scratch, change->table, change->old_row, change->new_row);
    const cf_value *before = change->old_row;
    bool changed[CF_MAX_COLUMNS];
    bool differs = false;

    if (!(after || fail_memory(error)) || !(change->old_row || fail_unknown(n, error)))
        return CF_FAILED;
    for (int i = 0; i < table->column_count; i++)
        differs |= changed[i] =
            has_changed(change, n->keeps_rows ? i : table_column_numbered(change->table, table->columns[i].number));
    for (int i = 0; differs && i < table->column_count; i++)
        if ((changed[i] || finds_row(table, i)) &&
            !(carry(n, after, i, &expected[i], error) && carry(n, before, i, &restored[i], error)))
            return CF_FAILED;
    return differs ? CF_MORE : CF_DONE;
}

static bool check_table(const inversion *n, cf_error *error)
{
    const table_fate *fate = n->table->fate;
    const cf_undo_options *options = n->inverter->options;
    const recall *r = n->inverter->aftermath->recall;
    cf_op op = n->change->op;

    if (came_after(&fate->unseen, n->mark) && !options->trust_rewrites) {
        refuse_row(n, "the table's later history is incomplete", error);
        with_detail(error, "From %s on, a gap, a stale stretch or its absence from the selection may hide a migration.",
                    cf_lsn_label(fate->unseen.commit_lsn).text);
        return with_reason(error, CF_REASON_REWRITTEN);
    }
    /* With the table's object, apply will see any that has run. */
    if (thinning_hides_rewrites(&r->thinning) && !fate->object && op != CF_INSERT && !options->trust_rewrites) {
        refuse_row(n, "the input would not show a later migration", error);
        with_detail(error, "Its selection is %s.", r->rewrite->input.selection);
        return with_reason(error, CF_REASON_DDL_UNSEEN);
    }
    return !n->table->hides_columns ||
           (n->table->table->key_count > 0 && op != CF_DELETE && (op != CF_UPDATE || options->partial)) ||
           fail_hidden_columns(n, error);
}

cf_step inverter_turn(inverter *v, patched_table *t, change_mark mark, const cf_change *change, cf_change *inverse,
                      cf_error *error)
{
    inversion n = {v, t, mark, change, aftermath_keeps_rows(v->aftermath, t->fate, mark)};

    arena_reset(&v->scratch);

    cf_value *expected = change->op == CF_DELETE ? NULL : blank_row(&n);
    cf_value *restored = change->op == CF_DELETE || change->op == CF_UPDATE ? blank_row(&n) : NULL;

    *inverse = (cf_change){.op = !expected  ? CF_INSERT
                                 : restored ? CF_UPDATE
                                            : CF_DELETE,
                           .table = t->table,
                           .old_row = expected,
                           .new_row = restored};
    if (!(!v->scratch.failed || fail_memory(error)) || !check_table(&n, error))
        return CF_FAILED;
    if (expected && restored)
        return reverse_update(&n, expected, restored, error);
    return carry_row(&n, restored ? change->old_row : change->new_row, restored ? restored : expected, restored, error)
               ? CF_MORE
               : CF_FAILED;
}

void inverter_free(inverter *v)
{
    arena_free(&v->scratch);
    buffer_free(&v->text);
}
