/* The fast path: each table's net effect, as COPY and set-based statements. */
#include "apply/applier.h"

#include "merge/merge.h"

enum { FEWEST_FOR_ARRAYS = 4, FEWEST_FOR_COPY = 48, COPY_BYTES = 64 * 1024, NET_OP_COUNT = NET_PROBE + 1 };

/* One table's entries in a job. */
typedef struct group {
    apply_table *table;
    size_t count;
    size_t *entries;
    bool only_inserts;
    bool in_order;
} group;

typedef struct planner {
    applier *applier;
    job *job;
    steps *steps;
    bool moves;
    buffer groups;
    arena memory;
    sort_space space;
    buffer rows[NET_OP_COUNT]; /* of row_pair */
    cf_error error;
} planner;

static bool make_groups(planner *p)
{
    applier *a = p->applier;
    const window *w = p->job->window;
    uint64_t serial = ++a->group_serial;

    for (size_t i = p->job->first; i < p->job->end; i++) {
        const entry *e = window_entry(w, i);
        apply_table *t = e->table;
        bool inserts = e->op == CF_INSERT || e->op == CF_ROW;

        if (t->grouped_in != serial) {
            t->grouped_in = serial;
            t->group = BUFFER_COUNT(&p->groups, group);
            buffer_append(&p->groups, &(group){.table = t, .only_inserts = true, .in_order = !t->writes_columns},
                          sizeof(group));
            if (p->groups.failed)
                return false;
        }

        group *g = &BUFFER_ITEMS(&p->groups, group)[t->group];
        g->count++;
        g->only_inserts &= inserts;

        /* Row counts prove something only where a key finds at most one row. */
        g->in_order |= !inserts && (t->target.source->key_count == 0 || !t->key_is_unique ||
                                    (window_transaction_at(w, e->transaction)->transaction.flags & CF_GUARDED));
    }
    for (size_t i = 0; i < BUFFER_COUNT(&p->groups, group); i++) {
        group *g = &BUFFER_ITEMS(&p->groups, group)[i];

        g->entries = arena_alloc(&p->memory, g->count * sizeof *g->entries);
        g->count = 0;
    }
    for (size_t i = p->job->first; !p->memory.failed && i < p->job->end; i++) {
        group *g = &BUFFER_ITEMS(&p->groups, group)[window_entry(w, i)->table->group];
        g->entries[g->count++] = i;
    }
    return !p->memory.failed;
}

static cf_change change_of(const planner *p, const apply_table *t, cf_op op, row_pair row)
{
    static const cf_transaction plain = {0};

    return (cf_change){.op = op,
                       .source = &p->applier->source,
                       .transaction = &plain,
                       .table = t->target.source,
                       .old_row = row.old_row,
                       .new_row = row.new_row};
}

static void add_rows(planner *p, apply_table *t, const row_pair *rows, size_t count)
{
    applier *a = p->applier;

    if (count >= FEWEST_FOR_ARRAYS)
        add_array_step(a, p->steps, t, rows, count, a->shape.kind == STATEMENT_PROBE ? 0 : (int64_t)count);
    for (size_t i = 0; count < FEWEST_FOR_ARRAYS && i < count; i++)
        add_row_step(a, p->steps, t, rows[i].old_row, rows[i].new_row, 0);
}

static bool plan_by_key(planner *p, apply_table *t, const buffer *rows, statement_kind kind)
{
    if (rows->size == 0)
        return true;

    cf_change first = change_of(p, t, CF_DELETE, BUFFER_ITEMS(rows, row_pair)[0]);
    if (!shape_of_change(&p->applier->shape, &t->target, &first, &p->error))
        return false;
    p->applier->shape.kind = kind;
    add_rows(p, t, BUFFER_ITEMS(rows, row_pair), BUFFER_COUNT(rows, row_pair));
    return true;
}

static bool plan_inserts(planner *p, apply_table *t)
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
    if (!shape_of_change(&p->applier->shape, &t->target, &first, &p->error))
        return false;
    add_fit_steps(p->applier, p->steps, t, rows, count, 0);
    if (count >= FEWEST_FOR_COPY || bytes >= COPY_BYTES)
        add_copy_step(p->applier, p->steps, t, rows, count);
    else
        add_rows(p, t, rows, count);
    return true;
}

/* One shape that serves all the updates. Returns whether any of them changes its key. */
static bool shape_of_updates(shape *s, const apply_table *t, const row_pair *rows, size_t count)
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

static void plan_updates(planner *p, apply_table *t, const row_pair *rows, size_t count, bool lifted)
{
    applier *a = p->applier;

    if (count == 0)
        return;

    bool moves_key = shape_of_updates(&a->shape, t, rows, count);
    bool may_collide =
        (count > 1 && (moves_key || t->has_other_unique)) || shape_trusts_identity(&a->shape, &t->target);
    if (lifted || a->shape.kind == STATEMENT_MOVE || (may_collide && p->moves))
        shape_relocate(&a->shape, &t->target, lifted ? STATEMENT_LIFT : STATEMENT_MOVE);
    p->job->may_move |= may_collide && a->shape.kind == STATEMENT_UPDATE;
    add_fit_steps(a, p->steps, t, rows, count, 0);
    if (count == 1 && row_is_whole(rows->new_row, t->target.source->column_count))
        add_row_step(a, p->steps, t, rows->old_row, rows->new_row, 0);
    else
        add_array_step(a, p->steps, t, rows, count, (int64_t)count);
}

static bool collect(void *context, const net_change *net, cf_error *error)
{
    buffer *rows = &((planner *)context)->rows[net->op];

    buffer_append(rows, &(row_pair){net->old_row, net->new_row}, sizeof(row_pair));
    return buffer_check(rows, error);
}

static bool plan_net_effect(planner *p, apply_table *t)
{
    if (!plan_by_key(p, t, &p->rows[NET_PROBE], STATEMENT_PROBE) ||
        !plan_by_key(p, t, &p->rows[NET_DELETE], STATEMENT_DELETE))
        return false;
    plan_updates(p, t, BUFFER_ITEMS(&p->rows[NET_UPDATE], row_pair), BUFFER_COUNT(&p->rows[NET_UPDATE], row_pair),
                 false);
    return plan_inserts(p, t);
}

static bool plan_group(planner *p, const group *g)
{
    const window *w = p->job->window;
    apply_table *t = g->table;

    /* Rows that are only inserted need no merge. Sorting them helps the index, unless the target numbers them. */
    bool merges = !g->only_inserts ||
                  (t->target.source->key_count > 0 && t->target.own_column_count == 0 && g->count >= FEWEST_FOR_COPY);
    buffer lifted = {0};
    bool done = true;
    merge m;

    merge_init(&m, t->target.source, &p->space);
    for (int i = 0; i < NET_OP_COUNT; i++)
        p->rows[i].size = 0;
    for (size_t i = 0; done && i < g->count; i++) {
        cf_change change = entry_change(p->applier, w, window_entry(w, g->entries[i]));

        if (g->in_order)
            done = add_change_steps(p->applier, p->steps, &change, t, 0, &p->error);
        else if (update_is_lifted(t, &change))
            buffer_append(&lifted, &(row_pair){change.old_row, change.new_row}, sizeof(row_pair));
        else if (merges)
            done = merge_add(&m, &change, 0, &p->error);
        else
            done = collect(p, &(net_change){NET_INSERT, NULL, change.new_row}, &p->error);
    }
    done = done && merge_drain(&m, &(merge_output){p, collect, NULL}, &p->error) && !m.irregular &&
           plan_net_effect(p, t) && !lifted.failed;
    if (done)
        plan_updates(p, t, BUFFER_ITEMS(&lifted, row_pair), BUFFER_COUNT(&lifted, row_pair), true);

    /* Parameters may point into the rows' bytes, which are the window's, but never into the merge's memory. */
    merge_clear(&m);
    buffer_free(&lifted);
    return done;
}

bool plan_job(applier *a, job *j, bool moves)
{
    planner p = {.applier = a, .job = j, .steps = &j->plan, .moves = moves};

    sort_space_init(&p.space, 0);
    steps_reset(&j->plan);
    steps_add(&j->plan, j->nested ? "SAVEPOINT job" : "BEGIN", 0, ANY_COUNT);
    j->may_move = false;

    /* A trigger may look at any table, and so must see every change in its turn. */
    bool done = !a->options->ordered_only && !j->window->fires && guard_add_steps(a, &j->plan, j) && make_groups(&p);

    steps_add(&j->plan, SET_TARGETS_PATH, 0, ANY_COUNT);
    for (size_t i = 0; done && i < BUFFER_COUNT(&p.groups, group); i++)
        done = plan_group(&p, &BUFFER_ITEMS(&p.groups, group)[i]);
    for (int i = 0; i < NET_OP_COUNT; i++)
        buffer_free(&p.rows[i]);
    buffer_free(&p.groups);
    arena_free(&p.memory);
    return done;
}
