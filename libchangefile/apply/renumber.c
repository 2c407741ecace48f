/* Tells a restore from a rename by hand, and binds the columns anew. */
#include "apply/renumber.h"

#include "codec/table.h"

/*
 * When they were stored, each column was bound to its namesake. A restore keeps the names and closes gaps, so numbers
 * only fall, but for a child table's, which it may reorder. Any other difference comes from a rename by hand.
 */
static bool was_renumbered(const tracked_table *tracked, const cf_table *actual, bool is_child)
{
    bool differs = false;

    for (int i = 0; i < tracked->table->column_count; i++) {
        int stored = tracked_binding(tracked, tracked->table->columns[i].number);
        int index = cf_table_find_column(actual, tracked->table->columns[i].name);

        if (stored && (index < 0 || (actual->columns[index].number > stored && !is_child)))
            return false;
        differs |= stored && actual->columns[index].number != stored;
    }
    return differs;
}

/* A column that the source has dropped and the target has kept still follows the one that it followed. */
static void renumber(tracked_table *tracked, const cf_table *actual)
{
    int16_t *bindings = BUFFER_ITEMS(&tracked->bindings, int16_t);
    int16_t renumbered[CF_MAX_COLUMNS + 1] = {0};
    size_t count = BUFFER_COUNT(&tracked->bindings, int16_t);
    int last = -1;

    for (int stored = 1; stored <= CF_MAX_COLUMNS; stored++) {
        int number = tracked_source_of(tracked, stored);
        int live = table_column_numbered(tracked->table, number);
        int index = live >= 0 ? cf_table_find_column(actual, tracked->table->columns[live].name) : last + 1;

        if (number == 0 || number > CF_MAX_COLUMNS || index >= actual->column_count ||
            (live < 0 && cf_table_find_column(tracked->table, actual->columns[index].name) >= 0))
            continue;
        renumbered[number] = (int16_t)actual->columns[index].number;
        last = index;
    }
    for (size_t i = 0; i < count && i <= CF_MAX_COLUMNS; i++)
        bindings[i] = renumbered[i];
}

bool renumber_bindings(target *t, tracked_table *tracked, cf_error *error)
{
    static const named_query parents = {
        "find_parents",
        "SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhrelid = $1 AND NOT relispartition"};
    const cf_table *actual = NULL;
    PGresult *result =
        target_find_table(t, NULL, tracked->target_oid, &actual, error)
            ? session_prepared(&t->session, &parents, error, number_label(tracked->target_oid).text, NULL)
            : NULL;

    if (result && actual && was_renumbered(tracked, actual, PQntuples(result) > 0))
        renumber(tracked, actual);
    PQclear(result);
    cf_table_release(actual);
    return result != NULL;
}
