/* Release 0.1 stored only the numbers of a target's columns, and the target may have been through pg_dump since. */
#include "apply/applier.h"

#include "codec/table.h"

/*
 * When they were stored, each column was bound to its namesake. A restore keeps the names and closes gaps, so numbers
 * only fall, but for a child table's, which it may reorder. Any other difference comes from a rename by hand.
 */
static bool was_renumbered(const known_table *known, const cf_table *actual, bool is_child)
{
    bool differs = false;

    for (int i = 0; i < known->table->column_count; i++) {
        int stored = known_binding(known, known->table->columns[i].number);
        int index = cf_table_find_column(actual, known->table->columns[i].name);

        if (stored && (index < 0 || (actual->columns[index].number > stored && !is_child)))
            return false;
        differs |= stored && actual->columns[index].number != stored;
    }
    return differs;
}

/* A column that the source has dropped and the target has kept still follows the one that it followed. */
static void renumber(known_table *known, const cf_table *actual)
{
    int16_t *bindings = BUFFER_ITEMS(&known->bindings, int16_t);
    int16_t renumbered[CF_MAX_COLUMNS + 1] = {0};
    size_t count = BUFFER_COUNT(&known->bindings, int16_t);
    int last = -1;

    for (int stored = 1; stored <= CF_MAX_COLUMNS; stored++) {
        int number = known_source_of(known, stored);
        int live = table_column_numbered(known->table, number);
        int index = live >= 0 ? cf_table_find_column(actual, known->table->columns[live].name) : last + 1;

        if (number == 0 || number > CF_MAX_COLUMNS || index >= actual->column_count ||
            (live < 0 && cf_table_find_column(known->table, actual->columns[index].name) >= 0))
            continue;
        renumbered[number] = (int16_t)actual->columns[index].number;
        last = index;
    }
    for (size_t i = 0; i < count && i <= CF_MAX_COLUMNS; i++)
        bindings[i] = renumbered[i];
}

bool bindings_mend(applier *a, known_table *known, cf_error *error)
{
    static const named_query parents = {
        "find_parents",
        "SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE inhrelid = $1 AND NOT relispartition"};
    const cf_table *actual = NULL;
    PGresult *result = a->follower.target.find_table(a, NULL, known->target_oid, &actual, error)
                           ? session_prepared(&a->session, &parents, error, number_label(known->target_oid).text, NULL)
                           : NULL;

    if (result && actual && was_renumbered(known, actual, PQntuples(result) > 0))
        renumber(known, actual);
    PQclear(result);
    cf_table_release(actual);
    return result != NULL;
}
