#include "history/ledger.h"

#include <stdlib.h>

typedef struct conversion {
    ledger *ledger;
    merge *into;
    arena memory;
} conversion;

static void free_merge(merge *m)
{
    if (m)
        merge_clear(m);
    free(m);
}

static merge *new_merge(const ledger *l, cf_error *error)
{
    merge *m = allocate(sizeof *m, error);

    if (m)
        merge_init(m, l->table, l->space);
    return m;
}

static bool pass_marked(void *context, uint64_t mark, const cf_value *before, const cf_value *after, cf_error *error)
{
    const merge_output *output = &((conversion *)context)->ledger->output;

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
    const cf_table *table = c->ledger->table;

    if (!net->new_row)
        return true;
    arena_reset(&c->memory);

    const cf_value *row = row_convert(&c->memory, c->ledger->rows, table, net->new_row);
    if (!row)
        return c->memory.failed ? fail_memory(error)
                                : fail(error, CF_ERROR_REFUSED,
                                       "cannot carry the rows of table %s across a change of type", table->label);
    return !has_key(table, row) ||
           merge_add(c->into,
                     &(cf_change){.op = CF_INSERT, .transaction = &(cf_transaction){0}, .table = table, .new_row = row},
                     0, error);
}

static bool catch_up(ledger *l, cf_error *error)
{
    bool done = true;

    if (l->merge && !merge_is_empty(l->merge) && !table_same_shape(l->rows, l->table)) {
        conversion c = {l, new_merge(l, error), {0}};

        done = c.into &&
               merge_drain(l->merge, &(merge_output){&c, convert_row, l->output.marked ? pass_marked : NULL}, error);
        if (c.into)
            c.into->irregular = l->merge->irregular;
        free_merge(l->merge);
        arena_free(&c.memory);
        l->merge = c.into;
    }
    table_assign(&l->rows, l->table);
    if (l->merge)
        l->merge->table = l->rows;
    return done;
}

bool ledger_redefine(ledger *l, const cf_table *table, cf_error *error)
{
    /* The value of an added column is only sure to be in the version that added it. */
    if (l->table != table && l->rows != l->table && !catch_up(l, error))
        return false;
    table_assign(&l->table, table);
    return true;
}

bool ledger_add(ledger *l, const cf_change *change, uint64_t mark, cf_error *error)
{
    if (l->rows != change->table && !(ledger_redefine(l, change->table, error) && catch_up(l, error)))
        return false;
    return (l->merge || (l->merge = new_merge(l, error))) && merge_add(l->merge, change, mark, error);
}

static bool drain_as_they_are(ledger *l, bool (*net)(void *, const net_change *, cf_error *), cf_error *error)
{
    bool done = !l->merge || (!net && !l->output.marked) ||
                merge_drain(l->merge, &(merge_output){l->output.context, net, l->output.marked}, error);

    l->irregular = l->merge && l->merge->irregular;
    free_merge(l->merge);
    l->merge = NULL;
    return done;
}

bool ledger_drain(ledger *l, bool (*net)(void *, const net_change *, cf_error *), cf_error *error)
{
    return (!net || catch_up(l, error)) && drain_as_they_are(l, net, error);
}

bool ledger_empty(ledger *l, cf_error *error)
{
    l->complete = true;
    return drain_as_they_are(l, NULL, error);
}

void ledger_free(ledger *l)
{
    free_merge(l->merge);
    cf_table_release(l->table);
    cf_table_release(l->rows);
}
