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

static bool reprint_cell(conversion *c, const cf_column *column, run_number from, cf_value *value)
{
    type_history *types = c->rows->types;
    uint32_t type = types_of_column(types, c->rows->table, column);
    buffer text = {0};

    if (value->cell != CF_BYTES || types_changed_in(types, type) == 0)
        return true;

    bool is_known = reprint_value(&text, types, type, from < c->run ? from : c->run, c->run, value_span(value));
    size_t size = text.size;
    *value = value_of_bytes(CF_OTHER, arena_take_text(&c->memory, &text), size);
    buffer_free(&text);
    return is_known;
}

/* Puts in place of a row of `version`, printed as of the run `from`, one of the newest version. */
static bool convert(conversion *c, const cf_table *version, run_number from, const cf_value **row, cf_error *error)
{
    const cf_table *table = c->rows->table;

    if (!*row)
        return true;

    cf_value *cells = (cf_value *)row_convert(&c->memory, version, table, *row);
    bool is_known = cells != NULL;
    for (int i = 0; is_known && i < table->column_count; i++) {
        bool is_added = table_column_numbered(version, table->columns[i].number) < 0;

        is_known = reprint_cell(c, &table->columns[i], is_added ? c->rows->table_run : from, &cells[i]);
    }
    *row = cells;
    if (c->memory.failed)
        return fail_memory(error);
    return is_known ||
           fail(error, CF_ERROR_REFUSED, "cannot carry the rows of table %s across a change of type", table->label);
}

/* Each row that is left goes on as an insert, of which some cells may be unknown. */
static bool convert_row(void *context, const net_change *net, cf_error *error)
{
    conversion *c = context;
    const cf_table *table = c->rows->table;
    const cf_value *row = net->new_row;

    if (!row)
        return true;
    arena_reset(&c->memory);
    if (!convert(c, c->rows->row_version, c->rows->row_run, &row, error))
        return false;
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
    n->is_reprinted = n->table && types_last_changed(n) > 0;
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

bool net_rows_is_outdated(const net_rows *n, const cf_table *table)
{
    return n->types->has_objects && n->table && n->table != table && table_covers(n->table, table);
}

/* A writer that began before a type was changed may still have printed its values in the old way. */
static bool add_converted(net_rows *n, const cf_change *change, uint64_t mark, cf_error *error)
{
    conversion c = {.rows = n, .run = n->row_run};
    cf_change converted = *change;

    converted.table = n->table;

    bool done = convert(&c, change->table, c.run, &converted.old_row, error) &&
                convert(&c, change->table, c.run, &converted.new_row, error) &&
                merge_add(n->merge, &converted, mark, error);
    arena_free(&c.memory);
    return done;
}

bool net_rows_add(net_rows *n, const cf_change *change, uint64_t mark, cf_error *error)
{
    if (n->table != change->table && !net_rows_is_outdated(n, change->table) &&
        !net_rows_redefine(n, change->table, error))
        return false;
    if ((n->row_version != n->table || n->row_run != n->types->run) && !catch_up(n, n->types->run, error))
        return false;
    if (!n->merge && !(n->merge = new_merge(n, error)))
        return false;
    return n->is_reprinted || (n->table != change->table && !table_same_shape(n->table, change->table))
               ? add_converted(n, change, mark, error)
               : merge_add(n->merge, change, mark, error);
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
