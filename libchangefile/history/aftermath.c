/* Notes the versions, rewrites and ends of tables by the marks that they follow. */
#include "history/aftermath.h"

#include "codec/object.h"
#include "merge/reprint.h"

#include <stdlib.h>
#include <xxhash.h>

static later_event event_at(change_mark last, const cf_change *change)
{
    return (later_event){last, change->transaction->xid, change->transaction->commit_lsn};
}

static uint64_t name_hash(const cf_table *table)
{
    return XXH3_64bits(table->label, strlen(table->label));
}

/* Whether the input tells which columns a rewrite concerns, and tells of one that met no row. */
static bool tells_of_rewrites(const aftermath *a, const cf_change *change)
{
    return change->source->format >= 2 && !(a->recall->thinning.missing_ops >> CF_OBJECT & 1) &&
           !(change->transaction->flags & (CF_UNORDERED | CF_SNAPSHOT));
}

static column_fate *ensure_column(table_fate *fate, int number, cf_error *error)
{
    return map_ensure(&fate->columns, (uint64_t)number, sizeof(column_fate), error);
}

const column_fate *fate_of_column(const table_fate *fate, const cf_column *column)
{
    static const column_fate untouched;
    const column_fate *found = map_get(&fate->columns, (uint64_t)column->number);

    return found ? found : &untouched;
}

/* A rewrite that is undone leaves its columns as they were, unless it changed what they are. */
static bool take_rewrite(table_fate *fate, change_mark last, const cf_change *change, bool is_undone, bool of_all,
                         cf_error *error)
{
    cf_lsn now = change->transaction->end_lsn;

    for (const cf_column *c = fate->last->columns; c < fate->last->columns + fate->last->column_count; c++) {
        column_fate *column = ensure_column(fate, c->number, error);

        if (!column)
            return false;
        if (column->added_in == now && !value_present(&c->added_value))
            column->computed = event_at(last, change);
        else if (column->retyped_in == now || (!is_undone && (of_all || column->defined_in == now)))
            column->rewritten = event_at(last, change);
    }
    return true;
}

/* An enum is known by its labels, whatever it is called. */
static bool same_type(const cf_column *a, const cf_column *b)
{
    for (int i = 0; a->label_count > 0 && i < b->label_count; i++)
        if (a->labels[0].oid == b->labels[i].oid)
            return a->base_type.array == b->base_type.array;
    return a->label_count == 0 && type_same(&a->base_type, &b->base_type);
}

static bool compare_columns(aftermath *a, table_fate *fate, change_mark last, const cf_change *change, cf_error *error)
{
    bool is_blind = !tells_of_rewrites(a, change) || (!change->flags && a->recall->thinning.by_transaction);

    for (const cf_column *c = change->table->columns; c < change->table->columns + change->table->column_count; c++) {
        int index = table_column_numbered(fate->last, c->number);
        const cf_column *was = index < 0 ? NULL : &fate->last->columns[index];
        bool is_retyped = was && !same_type(was, c);
        column_fate *column = !was || is_retyped ? ensure_column(fate, c->number, error) : NULL;

        if (was && !is_retyped)
            continue;
        if (!column)
            return false;
        *(was ? &column->retyped_in : &column->added_in) = change->transaction->end_lsn;
        if (is_blind && was)
            column->rewritten = event_at(last, change);
        else if (is_blind && !value_present(&c->added_value) && (c->not_null || !change->flags))
            column->computed = event_at(last, change);
    }
    return true;
}

static bool take_version(aftermath *a, table_fate *fate, change_mark last, const cf_change *change, cf_error *error)
{
    if (fate->last && a->has_begun && !compare_columns(a, fate, last, change, error))
        return false;
    if (fate->last && a->has_begun && !table_same_shape(fate->last, change->table)) {
        table_step *step = buffer_extend(&fate->steps, sizeof *step);

        if (!step)
            return fail_memory(error);
        *step = (table_step){last, a->recall->types.run, cf_table_retain(change->table)};
    }
    if (change->flags & (CF_ENTERED | CF_LEFT))
        fate->unseen = event_at(last, change);
    table_assign(&fate->last, change->table);
    if (a->has_begun && fate->first)
        return true;
    if (fate->first && map_get(&a->names, name_hash(fate->first)) == fate)
        map_remove(&a->names, name_hash(fate->first));
    table_assign(&fate->first, change->table);
    return map_put(&a->names, name_hash(fate->first), fate, error);
}

static bool take_table_object(aftermath *a, table_fate *fate, change_mark last, const cf_change *change,
                              bool is_selected, cf_error *error)
{
    const cf_object *object = change->object;
    cf_selector *selector = a->recall->selector;

    /* Apply would refuse a state that has missed some DDL, however harmless, and no later one would come. */
    if (!a->trusts_rewrites || !a->recall->thinning.hides_ddl)
        object_assign(&fate->object, object);
    for (int i = 0; a->has_begun && change->previous_object && i < object->part_count; i++) {
        const char *before =
            part_trait(object_part_numbered(change->previous_object, object->parts[i].number), "writer_id");
        const char *after = part_trait(&object->parts[i], "writer_id");
        column_fate *column = ensure_column(fate, (int)object->parts[i].number, error);

        if (!column)
            return false;
        if (!before || !after || strcmp(before, after) != 0)
            column->defined_in = change->transaction->end_lsn;
    }
    return !(change->flags & CF_REWRITTEN) || !fate->last ||
           take_rewrite(fate, last, change,
                        is_selected && selector_takes_table(selector, fate->last) &&
                            selector_takes_change(selector, &(cf_change){.op = CF_REPLACE, .table = fate->last}),
                        false, error);
}

static bool take_type(aftermath *a, change_mark last, const cf_object *object, cf_error *error)
{
    const table_step *runs = BUFFER_ITEMS(&a->type_runs, table_step);
    table_step run = {last, a->recall->types.run, NULL};

    if (last && (!runs || runs[BUFFER_COUNT(&a->type_runs, table_step) - 1].after != last))
        BUFFER_PUSH(&a->type_runs, run);
    if (object->catalog != CATALOG_TYPE && !object_is(object, "composite type"))
        return buffer_check(&a->type_runs, error);
    cf_object_release(map_remove(&a->types, KEY_OF(object)));
    return buffer_check(&a->type_runs, error) && map_put(&a->types, KEY_OF(object), (void *)object, error) &&
           cf_object_retain(object);
}

static table_fate *fate_of(aftermath *a, uint32_t oid, bool *failed, cf_error *error)
{
    bool is_needed = map_get(&a->recall->tables, oid);
    table_fate *fate = is_needed ? map_ensure(&a->tables, oid, sizeof *fate, error) : NULL;

    *failed = is_needed && !fate;
    return fate;
}

static bool take_object(aftermath *a, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    const cf_object *object = change->object;
    bool failed = false;

    if (!object || (object->catalog != CATALOG_TYPE && object->catalog != CATALOG_RELATION))
        return true;

    table_fate *fate = object_is(object, "table") ? fate_of(a, object->oid, &failed, error) : NULL;

    return !failed && take_type(a, last, object, error) &&
           (!fate || take_table_object(a, fate, last, change, is_selected, error));
}

/* What one selection has hidden does not show under the next. */
static bool ends_blindness(aftermath *a)
{
    bool missed_ddl = a->missed_ddl;

    a->missed_ddl = a->recall->thinning.hides_ddl || thinning_hides_rewrites(&a->recall->thinning);
    return missed_ddl && !a->missed_ddl;
}

bool aftermath_take(aftermath *a, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    table_fate *fate;
    bool failed;
    bool follows_unseen = change->op == CF_GAP || (change->op == CF_BEGIN && ends_blindness(a));

    a->has_begun |= last > 0 || (change->op == CF_BEGIN &&
                                 change->transaction->end_lsn >= recall_transaction(a->recall, 0)->end_lsn);
    for (size_t at = 0; follows_unseen && (fate = map_next(&a->tables, &at));)
        fate->unseen = event_at(last, change);
    if (change->op == CF_OBJECT)
        return take_object(a, last, change, is_selected, error);
    if (!change->table || change->op == CF_SEQUENCE)
        return true;
    if (change->op == CF_SCHEMA && a->has_begun && (fate = map_get(&a->names, name_hash(change->table))))
        fate->has_successor |= fate->first->oid != change->table->oid;
    if (!(fate = fate_of(a, change->table->oid, &failed, error)))
        return !failed;
    if ((change->op == CF_SCHEMA || !fate->last) && !take_version(a, fate, last, change, error))
        return false;
    if (change->op == CF_STALE)
        fate->unseen = event_at(last, change);
    fate->is_dropped |= change->op == CF_DROP && !is_selected;
    if ((change->op == CF_DROP || change->op == CF_TRUNCATE) && !is_selected)
        fate->emptied = event_at(last, change);
    return change->op != CF_REPLACE || transaction_is_later_snapshot(change->transaction) ||
           tells_of_rewrites(a, change) || take_rewrite(fate, last, change, is_selected, true, error);
}

/* The first that came after the mark, or the end. */
static const table_step *step_after(const buffer *steps, change_mark mark)
{
    const table_step *low = BUFFER_ITEMS(steps, table_step);

    for (size_t count = BUFFER_COUNT(steps, table_step); count > 0;) {
        bool is_before = low[count / 2].after < mark;

        low += is_before ? count / 2 + 1 : 0;
        count = is_before ? count - count / 2 - 1 : count / 2;
    }
    return low;
}

static bool is_step(const buffer *steps, const table_step *step)
{
    return step && step < BUFFER_ITEMS(steps, table_step) + BUFFER_COUNT(steps, table_step);
}

bool aftermath_keeps_rows(const aftermath *a, const table_fate *fate, change_mark mark)
{
    return fate->columns.count == 0 && !is_step(&fate->steps, step_after(&fate->steps, mark)) &&
           !is_step(&a->type_runs, step_after(&a->type_runs, mark));
}

/* After a rewrite that is trusted, any type may have become any other. */
static bool holds_same_cells(const cf_column *from, const cf_column *to)
{
    bool from_integer = from->storage >= CF_INT2 && from->storage <= CF_INT8;

    return (from->storage == to->storage && from->base_type.array == to->base_type.array) ||
           (from_integer && ((to->storage >= CF_INT2 && to->storage <= CF_INT8) || to->storage == CF_NUMERIC));
}

bool aftermath_carry(aftermath *a, const table_fate *fate, change_mark mark, const cf_table *from, const cf_value *row,
                     const cf_column *column, arena *memory, cf_value *cell)
{
    type_history *types = &a->recall->types;
    const table_step *type_run = step_after(&a->type_runs, mark);
    run_number printed_in = is_step(&a->type_runs, type_run) ? type_run->run - 1 : types->run;
    bool is_rewritten = came_after(&fate_of_column(fate, column)->rewritten, mark);
    int index = table_column_numbered(from, column->number);
    const cf_column *was = index < 0 ? NULL : &from->columns[index];

    *cell = was ? row[index] : value_without(column->storage, CF_UNCHANGED);
    for (const table_step *step = step_after(&fate->steps, mark); is_step(&fate->steps, step); step++) {
        if ((index = table_column_numbered(step->table, column->number)) < 0)
            continue;

        const cf_column *now = &step->table->columns[index];

        if (!was) {
            *cell = now->added_value;
            printed_in = step->run;
        } else if ((is_rewritten && value_present(cell) && !holds_same_cells(was, now)) ||
                   !cell_convert(memory, was, now, cell)) {
            return false;
        }
        was = now;
    }
    return reprint_cell(memory, types, types_of_column(types, fate->last, column), printed_in, types->run, cell);
}

static void free_fate(void *entry)
{
    table_fate *fate = entry;

    for (size_t i = 0; i < BUFFER_COUNT(&fate->steps, table_step); i++)
        cf_table_release(BUFFER_ITEMS(&fate->steps, table_step)[i].table);
    buffer_free(&fate->steps);
    map_free(&fate->columns, free);
    cf_table_release(fate->first);
    cf_table_release(fate->last);
    cf_object_release(fate->object);
    free(fate);
}

void aftermath_clear(aftermath *a)
{
    map_free(&a->tables, free_fate);
    map_free(&a->names, NULL);
    map_free(&a->types, object_release);
    buffer_free(&a->type_runs);
    *a = (aftermath){.recall = a->recall, .trusts_rewrites = a->trusts_rewrites};
}
