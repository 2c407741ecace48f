/* The selector holds each excluded column by its number, as it does for a spool's writer. */
#include "history/narrowing.h"

#include "codec/table.h"

#include <stdlib.h>

typedef struct narrowed_table {
    const cf_table *wide;
    const cf_table *narrow;
} narrowed_table;

static int compare_numbers(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* A new reference, or NULL. */
static const cf_table *narrow_table(narrowing *n, const cf_table *wide, cf_error *error)
{
    cf_selector *excluding = n->thinning.columns;
    cf_table table = *wide;

    arena_reset(&n->scratch);

    cf_column *columns = arena_copy(&n->scratch, wide->columns, (size_t)wide->column_count * sizeof *columns);
    int *numbers = arena_zeroed(&n->scratch, (size_t)(wide->column_count + wide->excluded_count) + 1, sizeof(int));

    table.columns = columns;
    if ((n->scratch.failed && !fail_memory(error)) ||
        (!excluding->held_numbers && selector_add_option(excluding, HELD_COLUMNS_OPTION, "", error) != CF_MORE) ||
        !selector_exclude_columns(excluding, &table, columns, error))
        return NULL;
    if (table.column_count == wide->column_count)
        return cf_table_retain(wide);
    memcpy(numbers, table.excluded, (size_t)table.excluded_count * sizeof(int));
    for (int i = 0; i < wide->excluded_count; i++)
        numbers[table.excluded_count++] = wide->excluded[i];
    qsort(numbers, (size_t)table.excluded_count, sizeof(int), compare_numbers);
    table.excluded = numbers;
    return cf_table_create(&table, error);
}

static const cf_table *find_narrow(narrowing *n, const cf_table *wide, cf_error *error)
{
    narrowed_table *t = map_ensure(&n->tables, wide->oid, sizeof *t, error);

    if (t && t->wide != wide) {
        table_assign(&t->wide, wide);
        cf_table_release(t->narrow);
        t->narrow = narrow_table(n, wide, error);
    }
    return t ? t->narrow : NULL;
}

bool narrowing_note(narrowing *n, const cf_table *last, cf_error *error)
{
    cf_selector *excluding = n->thinning.columns;

    for (int i = 0; excluding && i < last->excluded_count; i++)
        if (!map_put(&excluding->held, held_column(last->oid, last->excluded[i]), excluding, error))
            return false;
    return !excluding || find_narrow(n, last, error);
}

static const cf_value *narrow_row(narrowing *n, const cf_table *wide, const cf_table *narrow, const cf_value *row)
{
    cf_value *cells = row ? arena_zeroed(&n->rows, (size_t)narrow->column_count + 1, sizeof *cells) : NULL;

    for (int from = 0, to = 0; cells && to < narrow->column_count; from++)
        if (wide->columns[from].number == narrow->columns[to].number)
            cells[to++] = row[from];
    return cells;
}

const cf_change *narrowing_apply(narrowing *n, const cf_change *change, cf_error *error)
{
    if (!n->thinning.columns || !change->table)
        return change;

    cf_change *narrow = &n->change;

    *narrow = *change;
    table_assign(&n->previous, NULL);
    if ((change->previous && !(narrow->previous = n->previous = narrow_table(n, change->previous, error))) ||
        !(narrow->table = find_narrow(n, change->table, error)))
        return NULL;
    if (narrow->table == change->table)
        return narrow;
    arena_reset(&n->rows);
    narrow->old_row = narrow_row(n, change->table, narrow->table, change->old_row);
    narrow->new_row = narrow_row(n, change->table, narrow->table, change->new_row);
    return !n->rows.failed || fail_memory(error) ? narrow : NULL;
}

static void free_table(void *entry)
{
    cf_table_release(((narrowed_table *)entry)->wide);
    cf_table_release(((narrowed_table *)entry)->narrow);
    free(entry);
}

void narrowing_free(narrowing *n)
{
    thinning_free(&n->thinning);
    map_free(&n->tables, free_table);
    cf_table_release(n->previous);
    arena_free(&n->rows);
    arena_free(&n->scratch);
}
