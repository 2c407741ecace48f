/* Keeps one table's merge in line with its definition. */
#include "history/net_rows.h"

#include <stdlib.h>

typedef struct conversion {
    net_rows *rows;
    merge *into;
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

/* Each row that is left goes on as an insert, of which some cells may be unknown. */
static bool convert_row(void *context, const net_change *net, cf_error *error)
{
    conversion *c = context;
    const cf_table *table = c->rows->table;

    if (!net->new_row)
        return true;
    arena_reset(&c->memory);

    const cf_value *row = row_convert(&c->memory, c->rows->row_version, table, net->new_row);
    if (!row)
        return c->memory.failed ? fail_memory(error)
                                : fail(error, CF_ERROR_REFUSED,
                                       "cannot carry the rows of table %s across a change of type", table->label);
    return !has_key(table, row) ||
           merge_add(c->into,
                     &(cf_change){.op = CF_INSERT, .transaction = &(cf_transaction){0}, .table = table, .new_row = row},
                     0, error);
}

static bool catch_up(net_rows *n, cf_error *error)
{
    bool done = true;

    if (n->merge && !merge_is_empty(n->merge) && !table_same_shape(n->row_version, n->table)) {
        conversion c = {n, new_merge(n, error), {0}};

        done = c.into &&
               merge_drain(n->merge, &(merge_output){&c, convert_row, n->output.marked ? pass_marked : NULL}, error);
        if (c.into)
            c.into->irregular = n->merge->irregular;
        free_merge(n->merge);
        arena_free(&c.memory);
        n->merge = c.into;
    }
    table_assign(&n->row_version, n->table);
    if (n->merge)
        n->merge->table = n->row_version;
    return done;
}

bool net_rows_redefine(net_rows *n, const cf_table *table, cf_error *error)
{
    /* The value of an added column is only sure to be in the version that added it. */
    if (n->table != table && n->row_version != n->table && !catch_up(n, error))
        return false;
    table_assign(&n->table, table);
    return true;
}

bool net_rows_add(net_rows *n, const cf_change *change, uint64_t mark, cf_error *error)
{
    if (n->row_version != change->table && !(net_rows_redefine(n, change->table, error) && catch_up(n, error)))
        return false;
    return (n->merge || (n->merge = new_merge(n, error))) && merge_add(n->merge, change, mark, error);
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
    return (!net || catch_up(n, error)) && drain_as_they_are(n, net, error);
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
