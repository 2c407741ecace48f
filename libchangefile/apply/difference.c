/* Compares by what values print, as a guarded statement does, and so also for types with no equality. */
#include "apply/difference.h"

#include "apply/actions.h"
#include "codec/value.h"
#include "merge/row.h"

static const cf_value unchanged = {.cell = CF_UNCHANGED};

static cf_value *copy_cells(trouble *t, const cf_value *row)
{
    return arena_copy(&t->run->memory, row, (size_t)t->change.table->column_count * sizeof *row);
}

static cf_value *key_cells(trouble *t)
{
    const cf_change *change = &t->change;

    return (cf_value *)row_key_only(&t->run->memory, change->table,
                                    change->old_row ? change->old_row : change->new_row);
}

static bool add_query(trouble *t, statement_kind kind, const cf_value *row, cf_error *error)
{
    ordered_run *r = t->run;
    cf_change matching = trouble_variant(t, CF_DELETE, row, NULL, true);

    if (!shape_of_change(&r->rows->shape, &t->entry->table->target, &matching, error))
        return false;
    r->rows->shape.kind = kind;
    rows_add_one(r->rows, &r->requests, t->entry->table, row, NULL, 0)->answer = &r->answer;
    return true;
}

static bool differs(const PGresult *comparison, int column)
{
    return *PQgetvalue(comparison, 0, column) == COMPARED_DIFFERS ||
           *PQgetvalue(comparison, 0, column) == COMPARED_DIFFERS_AS_NULL;
}

bool difference_find(trouble *t, row_marks kept, difference *d, cf_error *error)
{
    ordered_run *r = t->run;
    const cf_value *expected = t->change.old_row;
    int count = t->change.table->column_count;
    outcome out;

    attempt_start(r);

    cf_step step = add_query(t, STATEMENT_COMPARE, expected, error) ? attempt_run(r, &out, error) : CF_FAILED;

    *d = (difference){0};
    if (step == CF_DONE && out.count == ANY_COUNT) {
        t->outcome = out;
        return trouble_fail(t, error);
    }
    if (step == CF_FAILED || PQntuples(r->answer) == 0)
        return step != CF_FAILED;
    *d = (difference){true, field_flag(r->answer, 0, count), copy_cells(t, expected)};
    for (int i = 0; d->found && i < count; i++) {
        const char *field = PQgetvalue(r->answer, 0, i);

        if (!*field || !(differs(r->answer, i) || (kept & column_mark(i))))
            d->found[i] = unchanged;
        else if (*field == COMPARED_DIFFERS_AS_NULL)
            d->found[i] = (cf_value){.cell = CF_NULL};
        else if (*field == COMPARED_DIFFERS)
            d->found[i] = (cf_value){.cell = CF_BYTES,
                                     .type = CF_TEXT,
                                     .size = (uint32_t)strlen(field + 1),
                                     .bytes = arena_string(&r->memory, field + 1)};
    }
    return !r->memory.failed || fail_memory(error);
}

void difference_describe(buffer *out, const trouble *t, const difference *d)
{
    enum { MOST_COLUMNS = 3 };
    const cf_table *table = t->change.table;
    int count = 0;

    for (int i = 0; i < table->column_count; i++) {
        if (d->found[i].cell == CF_UNCHANGED || count++ >= MOST_COLUMNS)
            continue;
        buffer_printf(out, "%scolumn %s: expected ", count > 1 ? "; " : "", table_column_label(table, i));
        append_short_value(out, table, &t->change.old_row[i], '\'');
        buffer_string(out, ", found ");
        append_short_value(out, table, &d->found[i], '\'');
        if (d->found[i].cell == CF_NULL ? t->change.old_row[i].cell == CF_NULL
                                        : value_identical(&d->found[i], &t->change.old_row[i]))
            buffer_string(out, ", which was written since");
    }
    if (count > MOST_COLUMNS)
        buffer_printf(out, "; and %d more", count - MOST_COLUMNS);
}

bool difference_is_none(trouble *t, const cf_value *row, bool *has_row, cf_error *error)
{
    outcome out;

    attempt_start(t->run);

    cf_step step = add_query(t, STATEMENT_PROBE, row, error) ? attempt_run(t->run, &out, error) : CF_FAILED;

    *has_row = step == CF_DONE && out.count > 0;
    return step != CF_FAILED;
}

bool difference_allow_for_cascade(trouble *t, bool *amended, cf_error *error)
{
    const bound_table *table = t->entry->table;
    cf_change *change = &t->change;
    bool keyed = change->table->key_count > 0;

    *amended = false;
    if (!change->old_row || !actions_assigns(table, change, LINK_CHILD, true))
        return true;

    cf_value *old_row = copy_cells(t, change->old_row);
    cf_value *new_row = copy_cells(t, change->new_row);
    cf_value *sought = keyed ? key_cells(t) : old_row;
    bool any = false;

    if (t->run->memory.failed)
        return fail_memory(error);
    for (int i = 0; i < change->table->column_count; i++) {
        if (new_row[i].cell == CF_UNCHANGED || !actions_cascade_into(table, i))
            continue;
        any |= !value_identical(&old_row[i], &new_row[i]);
        old_row[i] = sought[i] = new_row[i];
        new_row[i] = unchanged;
    }
    if (any && !difference_is_none(t, sought, amended, error))
        return false;
    if (*amended) {
        change->old_row = old_row;
        change->new_row = new_row;
    }
    return true;
}

/* Writes the expected values, alone or with the rest of the update, and sees which of them the triggers let stand. */
static cf_step rehearse_expected(trouble *t, const difference *d, bool with_rest, cf_error *error)
{
    const cf_change *change = &t->change;
    cf_value *written = with_rest ? copy_cells(t, change->new_row) : key_cells(t);
    cf_value *key = key_cells(t);
    outcome out;

    if (t->run->memory.failed) {
        fail_memory(error);
        return CF_FAILED;
    }
    for (int i = 0; i < change->table->column_count; i++)
        if (d->found[i].cell != CF_UNCHANGED || key[i].cell != CF_UNCHANGED)
            written[i] = change->old_row[i];

    cf_change update = trouble_variant(t, CF_UPDATE, key, written, false);

    return rows_add_change(t->run->rows, attempt_start(t->run), &update, t->entry->table, 0, error) &&
                   add_query(t, STATEMENT_COMPARE, written, error)
               ? attempt_rehearse(t->run, &out, error)
               : CF_FAILED;
}

/* A column that a trigger writes whatever it is given, in a row that we have written, tells of nobody's later work. */
bool difference_allow_for_triggers(trouble *t, const difference *d, bool *amended, cf_error *error)
{
    cf_value *old_row = copy_cells(t, t->change.old_row);
    cf_step step = CF_DONE;

    *amended = false;
    if (!old_row)
        return fail_memory(error);
    for (int with_rest = t->change.op == CF_UPDATE; d->is_recent && step == CF_DONE && with_rest >= 0; with_rest--)
        step = rehearse_expected(t, d, with_rest, error);
    for (int i = 0; step == CF_MORE && i < t->change.table->column_count; i++) {
        if (d->found[i].cell != CF_UNCHANGED && differs(t->run->answer, i)) {
            old_row[i] = unchanged;
            *amended = true;
        }
    }
    t->change.old_row = old_row;
    return step != CF_FAILED;
}

bool difference_merge(trouble *t, const difference *d, cf_change *rest, row_marks *kept, int *kept_count)
{
    cf_value *old_row = copy_cells(t, t->change.old_row);
    cf_value *new_row = copy_cells(t, t->change.new_row);
    bool any = false;

    *rest = trouble_variant(t, CF_UPDATE, old_row, new_row, true);
    for (int i = 0; old_row && new_row && i < t->change.table->column_count; i++) {
        bool is_written = new_row[i].cell != CF_UNCHANGED && !t->entry->table->target.columns[i].generated;

        if (d->found[i].cell == CF_UNCHANGED) {
            any |= is_written && !value_identical(&old_row[i], &new_row[i]);
            continue;
        }
        old_row[i] = new_row[i] = unchanged;
        *kept |= is_written ? column_mark(i) : 0;
        *kept_count += is_written;
    }
    return any;
}
