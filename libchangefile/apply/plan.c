/* Merges each table's changes, and chooses the statements for what is left. */
#include "apply/plan.h"

#include "merge/bag.h"

enum { FEWEST_FOR_ARRAYS = 4, FEWEST_FOR_COPY = 48, COPY_BYTES = 64 * 1024, NET_OP_COUNT = NET_PROBE + 1 };
enum { FEWEST_FOR_SWEEP = 8 };

#define CHOOSE_JOINS(hashed, nested)                                                                                   \
    "SELECT pg_catalog.set_config('enable_seqscan', '" hashed                                                          \
    "', true), pg_catalog.set_config('enable_hashjoin', '" hashed                                                      \
    "', true), pg_catalog.set_config('enable_nestloop', '" nested "', true)"

typedef struct planner {
    row_writer *writer;
    const window *window;
    pipeline *out;
    collisions *updates;
    sort_space space;
    buffer rows[NET_OP_COUNT]; /* of row_pair */
    cf_error error;
} planner;

static cf_change change_of(const planner *p, const bound_table *t, cf_op op, row_pair row)
{
    static const cf_transaction plain = {0};

    return (cf_change){.op = op,
                       .source = p->window->source,
                       .transaction = &plain,
                       .table = t->target.source,
                       .old_row = row.old_row,
                       .new_row = row.new_row};
}

static void add_rows(planner *p, bound_table *t, const row_pair *rows, size_t count)
{
    if (count >= FEWEST_FOR_ARRAYS)
        rows_add_arrays(p->writer, p->out, t, rows, count,
                        p->writer->shape.kind == STATEMENT_PROBE ? 0 : (int64_t)count);
    for (size_t i = 0; count < FEWEST_FOR_ARRAYS && i < count; i++)
        rows_add_one(p->writer, p->out, t, rows[i].old_row, rows[i].new_row, 0);
}

static bool plan_by_key(planner *p, bound_table *t, const buffer *rows, statement_kind kind)
{
    if (rows->size == 0)
        return true;

    cf_change first = change_of(p, t, CF_DELETE, BUFFER_ITEMS(rows, row_pair)[0]);
    if (!shape_of_change(&p->writer->shape, &t->target, &first, &p->error))
        return false;
    p->writer->shape.kind = kind;
    add_rows(p, t, BUFFER_ITEMS(rows, row_pair), BUFFER_COUNT(rows, row_pair));
    return true;
}

static bool plan_inserts(planner *p, bound_table *t)
{
    const row_pair *rows = BUFFER_ITEMS(&p->rows[NET_INSERT], row_pair);
    size_t count = BUFFER_COUNT(&p->rows[NET_INSERT], row_pair);
    int column_count = t->target.source->column_count;
    size_t bytes = 0;

    if (count == 0)
        return true;
    for (size_t i = 0; count < FEWEST_FOR_COPY && i < count; i++)
        bytes += row_size(rows[i].new_row, column_count);

    cf_change first = change_of(p, t, CF_INSERT, rows[0]);
    if (!shape_of_change(&p->writer->shape, &t->target, &first, &p->error))
        return false;
    rows_add_fit_checks(p->writer, p->out, t, rows, count, 0);
    if (count >= FEWEST_FOR_COPY || bytes >= COPY_BYTES)
        rows_add_copy(p->writer, p->out, t, rows, count);
    else
        add_rows(p, t, rows, count);
    return true;
}

/* One shape that serves all the updates. Returns whether any of them changes its key. */
static bool shape_of_updates(shape *s, const bound_table *t, const row_pair *rows, size_t count)
{
    const cf_table *table = t->target.source;
    bool moves_key = false;

    s->kind = STATEMENT_UPDATE;
    memset(s->columns, 0, (size_t)table->column_count * sizeof *s->columns);
    for (int i = 0; i < table->key_count; i++)
        s->columns[table->key[i]].match = MATCH_KEY;
    for (int c = 0; c < table->column_count; c++) {
        bool is_key = s->columns[c].match == MATCH_KEY;
        bool any_differs = false;
        bool any_unchanged = false;

        for (size_t i = 0; i < count; i++) {
            const cf_value *value = &rows[i].new_row[c];

            any_unchanged |= value->cell == CF_UNCHANGED;
            any_differs |= value->cell != CF_UNCHANGED &&
                           (!is_key || (rows[i].old_row && !value_identical(&rows[i].old_row[c], value)));
        }
        moves_key |= is_key && any_differs;
        if (!any_differs || t->target.columns[c].generated)
            continue;
        if (t->target.columns[c].always_identity && !is_key && !any_unchanged)
            s->columns[c].match = MATCH_NEW_VALUE;
        else
            s->columns[c].assignment = any_unchanged ? ASSIGN_UNLESS_FLAGGED : ASSIGN_VALUE;
        if (t->target.columns[c].always_identity && s->columns[c].assignment)
            s->kind = STATEMENT_MOVE;
    }
    return moves_key;
}

static void plan_updates(planner *p, bound_table *t, const row_pair *rows, size_t count, bool staged)
{
    if (count == 0)
        return;

    bool moves_key = shape_of_updates(&p->writer->shape, t, rows, count);
    bool may_collide =
        (count > 1 && (moves_key || t->has_other_unique)) || shape_trusts_identity(&p->writer->shape, &t->target);
    if (staged || p->writer->shape.kind == STATEMENT_MOVE || (may_collide && *p->updates == MOVE_INSTEAD))
        shape_relocate(&p->writer->shape, &t->target, staged ? STATEMENT_STAGE : STATEMENT_MOVE);
    if (may_collide && p->writer->shape.kind == STATEMENT_UPDATE)
        *p->updates = MAY_COLLIDE;
    rows_add_fit_checks(p->writer, p->out, t, rows, count, 0);
    if (count == 1 && row_is_whole(rows->new_row, t->target.source->column_count))
        rows_add_one(p->writer, p->out, t, rows->old_row, rows->new_row, 0);
    else
        rows_add_arrays(p->writer, p->out, t, rows, count, (int64_t)count);
}

static bool collect(void *context, const net_change *net, cf_error *error)
{
    buffer *rows = &((planner *)context)->rows[net->op];

    buffer_append(rows, &(row_pair){net->old_row, net->new_row}, sizeof(row_pair));
    return buffer_check(rows, error);
}

static bool plan_net_effect(planner *p, bound_table *t)
{
    if (!plan_by_key(p, t, &p->rows[NET_PROBE], STATEMENT_PROBE) ||
        !plan_by_key(p, t, &p->rows[NET_DELETE], STATEMENT_DELETE))
        return false;
    plan_updates(p, t, BUFFER_ITEMS(&p->rows[NET_UPDATE], row_pair), BUFFER_COUNT(&p->rows[NET_UPDATE], row_pair),
                 false);
    return plan_inserts(p, t);
}

/* With no key and no index, each row would take a scan of its own. */
static bool is_for_sweep(const planner *p, const group *g)
{
    const bound_table *t = g->table;
    size_t removals = 0;

    if (!t->may_sweep || !t->writes_columns)
        return false;
    for (size_t i = 0; i < g->count; i++) {
        const entry *e = window_entry(p->window, g->entries[i]);

        if ((window_transaction_at(p->window, e->transaction)->transaction.flags & (CF_GUARDED | CF_UNORDERED)) ||
            (e->old_row && !row_is_whole(e->old_row, t->target.source->column_count)))
            return false;
        removals += e->old_row != NULL;
    }
    return removals >= FEWEST_FOR_SWEEP;
}

/* Rows that differ in this column need not be printed. -1 if none will do. */
static int narrowing_column(const bound_table *t, const row_pair *rows, size_t count)
{
    for (int c = 0; c < t->target.source->column_count; c++) {
        size_t present = 0;

        while (t->target.columns[c].indexable && present < count && value_present(&rows[present].old_row[c]))
            present++;
        if (present == count && !value_identical(&rows[0].old_row[c], &rows[count - 1].old_row[c]))
            return c;
    }
    return -1;
}

static void plan_sweep(planner *p, bound_table *t)
{
    const row_pair *rows = BUFFER_ITEMS(&p->rows[NET_DELETE], row_pair);
    size_t count = BUFFER_COUNT(&p->rows[NET_DELETE], row_pair);
    shape *s = &p->writer->shape;

    if (count == 0)
        return;

    int narrowing = narrowing_column(t, rows, count);

    s->kind = STATEMENT_SWEEP;
    memset(s->columns, 0, (size_t)t->target.source->column_count * sizeof *s->columns);
    if (narrowing >= 0)
        s->columns[narrowing].match = MATCH_KEY;
    pipeline_add(p->out, CHOOSE_JOINS("on", "off"), 0, ANY_COUNT);
    rows_add_arrays(p->writer, p->out, t, rows, count, (int64_t)count);
    pipeline_add(p->out, CHOOSE_JOINS("off", "on"), 0, ANY_COUNT);
}

static bool plan_keyless_group(planner *p, const group *g)
{
    bag net = {.table = g->table->target.source};
    bool done = true;

    for (size_t i = 0; done && i < g->count; i++) {
        cf_change change = entry_change(p->window, window_entry(p->window, g->entries[i]));

        done = bag_add(&net, &change, &p->error);
    }
    done = done && bag_drain(&net, &(merge_output){p, collect, NULL}, &p->error);
    if (done)
        plan_sweep(p, g->table);
    done = done && plan_inserts(p, g->table);
    bag_free(&net);
    return done;
}

static bool plan_group(planner *p, const group *g)
{
    const window *w = p->window;
    bound_table *t = g->table;
    bool only_inserts = true;
    bool in_order = !t->writes_columns;

    for (size_t i = 0; i < g->count; i++) {
        const entry *e = window_entry(w, g->entries[i]);
        bool inserts = e->op == CF_INSERT || e->op == CF_ROW;

        only_inserts &= inserts;
        /* Row counts prove something only where a key finds at most one row. */
        in_order |= !inserts && (t->target.source->key_count == 0 || !t->key_is_unique ||
                                 (window_transaction_at(w, e->transaction)->transaction.flags & CF_GUARDED));
    }

    /* Rows that are only inserted need no merge. Sorting them helps the index, unless the target numbers them. */
    bool merges = !only_inserts || (t->target.source->key_count > 0 && t->key_is_unique &&
                                    t->target.own_column_count == 0 && g->count >= FEWEST_FOR_COPY);
    buffer staged = {0};
    bool done = true;
    merge m;

    merge_init(&m, t->target.source, &p->space);
    for (size_t i = 0; done && i < g->count; i++) {
        cf_change change = entry_change(w, group_entry(w, g, i));

        if (in_order)
            done = rows_add_change(p->writer, p->out, &change, t, 0, &p->error);
        else if (update_is_staged(t, &change))
            buffer_append(&staged, &(row_pair){change.old_row, change.new_row}, sizeof(row_pair));
        else if (merges)
            done = merge_add(&m, &change, 0, &p->error);
        else
            done = collect(p, &(net_change){NET_INSERT, NULL, change.new_row}, &p->error);
    }
    done = done && merge_drain(&m, &(merge_output){p, collect, NULL}, &p->error) && !m.irregular &&
           plan_net_effect(p, t) && !staged.failed;
    if (done)
        plan_updates(p, t, BUFFER_ITEMS(&staged, row_pair), BUFFER_COUNT(&staged, row_pair), true);

    /* Parameters may point into the rows' bytes, which are the window's, but never into the merge's memory. */
    merge_clear(&m);
    buffer_free(&staged);
    return done;
}

bool plan_groups(row_writer *rows, const window *w, const buffer *groups, collisions *updates, pipeline *out)
{
    planner p = {.writer = rows, .window = w, .out = out, .updates = updates};
    bool done = true;

    sort_space_init(&p.space, 0);
    for (size_t i = 0; done && i < BUFFER_COUNT(groups, group); i++) {
        const group *g = &BUFFER_ITEMS(groups, group)[i];

        for (int op = 0; op < NET_OP_COUNT; op++)
            p.rows[op].size = 0;
        done = (is_for_sweep(&p, g) ? plan_keyless_group : plan_group)(&p, g);
    }
    for (int i = 0; i < NET_OP_COUNT; i++)
        buffer_free(&p.rows[i]);
    return done;
}
