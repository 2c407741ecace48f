/* Counts by table, in the order in which the tables first came. */
#include "apply/tally.h"

void tally_add(tally *t, const cf_table *table, cf_op done, bool had_conflict)
{
    cf_table_result *counts = map_get(&t->by_table, table->oid);
    cf_error ignored;

    if (!counts) {
        if (!(counts = arena_zeroed(&t->memory, 1, sizeof *counts)))
            return;
        counts->table = arena_string(&t->memory, table->label);
        buffer_append(&t->in_order, &counts, sizeof(cf_table_result *));
        t->memory.failed |= t->in_order.failed || !map_put(&t->by_table, table->oid, counts, &ignored);
    }
    counts->inserted += done == CF_INSERT || done == CF_ROW;
    counts->updated += done == CF_UPDATE;
    counts->deleted += done == CF_DELETE;
    counts->emptied += done == CF_TRUNCATE;
    counts->conflicts += had_conflict;
}

bool tally_report(const tally *t, const cf_apply_options *options, cf_error *error)
{
    if (t->memory.failed)
        return fail_memory(error);
    for (size_t i = 0; options->report_table && i < BUFFER_COUNT(&t->in_order, cf_table_result *); i++)
        options->report_table(options->observer.context, BUFFER_ITEMS(&t->in_order, cf_table_result *)[i]);
    return true;
}

void tally_free(tally *t)
{
    map_free(&t->by_table, NULL);
    buffer_free(&t->in_order);
    arena_free(&t->memory);
    *t = (tally){0};
}
