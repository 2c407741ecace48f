/* Keeps one table's merge in line with its definition. */
#include "history/net_rows.h"

#include "merge/reprint.h"

#include <stdlib.h>

typedef struct conversion {
    net_rows *rows;
    merge *into;
    run_number run;
    arena memory;
} conversion;

static void free_merge(merge *m)
{
    if (m)
        merge_clear(m);
    free(m);
}

static merge *new_merge(const net_rows *n, cf_error *error)
{
    merge *m = allocate(sizeof *m, error);

    if (m)
        merge_init(m, n->table, n->space);
    return m;
}

static bool pass_marked(void *context, uint64_t mark, const cf_value *before, const cf_value *after, cf_error *error)
{
    const merge_output *output = &((conversion *)context)->rows->output;

    return output->marked(output->context, mark, before, after, error);
}

static bool has_key(const cf_table *table, const cf_value *row)
{
    for (int i = 0; i < table->key_count; i++)
        if (!value_present(&row[table->key[i]]))
            return false;
    return table->key_count > 0 || row_is_whole(row, table->column_count);
}

/* The last run that changed a type that the table's values are made of. */
static run_number types_last_changed(const net_rows *n)
{
    run_number last = 0;

    for (int i = 0; n->types->changes > 0 && i < n->table->column_count; i++) {
        run_number run = types_changed_in(n->types, types_of_column(n->types, n->table, &n->table->columns[i]));

        last = run > last ? run : last;
    }
    return last;
}

/* As a row of the newest version; NULL if that cannot be known. */
static const cf_value *convert(conversion *c, const cf_value *row)
{
    const net_rows *n = c->rows;
    cf_value *cells = (cf_value *)row_convert(&c->memory, n->row_version, n->table, row);

    for (int i = 0; cells && n->types->changes > 0 && i < n->table->column_count; i++) {
        const cf_column *column = &n->table->columns[i];
        bool is_added = table_column_numbered(n->row_version, column->number) < 0;

        if (!reprint_cell(&c->memory, n->types, types_of_column(n->types, n->table, column),
                          is_added ? n->table_run : n->row_run, c->run, &cells[i]))
            return NULL;
    }
    return cells;
}

/* Each row that is left goes on as an insert, of which some cells may be unknown. */
static bool convert_row(void *context, const net_change *net, cf_error *error)
{
    conversion *c = context;
    const cf_table *table = c->rows->table;

    if (!net->new_row)
        return true;
    arena_reset(&c->memory);

    const cf_value *row = convert(c, net->new_row);
    if (c->memory.failed)
        return fail_memory(error);
    if (!row)
        return fail(error, CF_ERROR_REFUSED, "cannot carry the rows of table %s across a change of type", table->label);
    return !has_key(table, row) ||
           merge_add(c->into,
                     &(cf_change){.op = CF_INSERT, .transaction = &(cf_transaction){0}, .table = table, .new_row = row},
                     0, error);
}

static bool catch_up(net_rows *n, run_number run, cf_error *error)
{
    bool done = true;

    if (n->merge && !merge_is_empty(n->merge) &&
        ((n->row_version != n->table && !table_same_shape(n->row_version, n->table)) ||
         (run > n->row_run && types_last_changed(n) > n->row_run))) {
        conversion c = {n, new_merge(n, error), run, {0}};

        done = c.into &&
               merge_drain(n->merge, &(merge_output){&c, convert_row, n->output.marked ? pass_marked : NULL}, error);
        if (c.into)
            c.into->irregular = n->merge->irregular;
        free_merge(n->merge);
        arena_free(&c.memory);
        n->merge = c.into;
    }
    table_assign(&n->row_version, n->table);
    n->row_run = run;
    if (n->merge)
        n->merge->table = n->row_version;
    return done;
}

bool net_rows_redefine(net_rows *n, const cf_table *table, cf_error *error)
{
    /* The present run may have more to come. */
    run_number run = n->table_run == n->types->run && n->table_run > n->row_run ? n->table_run - 1 : n->table_run;

    if (n->table == table)
        return true;

    /* The value of an added column is only sure to be in the version that added it. */
    if (n->row_version != n->table && !catch_up(n, run, error))
        return false;
    table_assign(&n->table, table);
    n->table_run = n->types->run;
    return true;
}

bool net_rows_add(net_rows *n, const cf_change *change, uint64_t mark, cf_error *error)
{
    if ((n->row_version != change->table || n->row_run != n->types->run) &&
        !(net_rows_redefine(n, change->table, error) && catch_up(n, n->types->run, error)))
        return false;
    return (n->merge || (n->merge = new_merge(n, error))) && merge_add(n->merge, change, mark, error);
}

bool net_rows_await_reprint(const net_rows *n)
{
    return n->merge && n->row_run != n->types->run && types_last_changed(n) > n->row_run;
}

static bool drain_as_they_are(net_rows *n, bool (*net)(void *, const net_change *, cf_error *), cf_error *error)
{
    bool done = !n->merge || (!net && !n->output.marked) ||
                merge_drain(n->merge, &(merge_output){n->output.context, net, n->output.marked}, error);

    n->irregular = n->merge && n->merge->irregular;
    free_merge(n->merge);
    n->merge = NULL;
    return done;
}

bool net_rows_drain(net_rows *n, bool (*net)(void *, const net_change *, cf_error *), cf_error *error)
{
    return (!net || catch_up(n, n->types->run, error)) && drain_as_they_are(n, net, error);
}

bool net_rows_empty(net_rows *n, cf_error *error)
{
    n->complete = true;
    return drain_as_they_are(n, NULL, error);
}

void net_rows_free(net_rows *n)
{
    free_merge(n->merge);
    cf_table_release(n->table);
    cf_table_release(n->row_version);
}
