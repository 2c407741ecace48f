/* Follows the base's stale tables through the footers of the files after it. */
#include "spool/pruned_tables.h"

#include "spool/reading.h"

#include <stdio.h>

static bool has_stale_table(const cf_summary *summary)
{
    for (size_t i = 0; i < summary->table_count; i++)
        if (summary->tables[i].stale)
            return true;
    return false;
}

static bool add_table(map *stale, const cf_table *table, const cf_transaction *base_end, cf_error *error)
{
    cf_stale_table *entry = map_ensure(stale, table->oid, sizeof *entry, error);

    if (entry && !entry->oid) {
        *entry = (cf_stale_table){table->oid, .reason = PRUNED_TABLE_REASON, .since_lsn = base_end->end_lsn,
                                  .since_time = base_end->time};
        snprintf(entry->name, sizeof entry->name, "%s", table->label);
    }
    return entry != NULL;
}

/* A file that cannot be read is for readers to report: a prune may have replaced it just now. */
static bool add_file(const char *directory, const listing *files, uint64_t number, cf_summary *summary)
{
    sealed_ends ends = {0};
    cf_error ignored;
    uint64_t size;
    bool done = batch_read_ends(directory, files, number, &ends, &size, &ignored) &&
                summary_add_footer(summary, &ends.source, ends.footer, &ignored);

    sealed_ends_free(&ends);
    return done;
}

bool pruned_tables_add(const char *directory, const listing *files, map *stale, cf_error *error)
{
    cf_summary summary = {0};
    map in_base = {0};
    bool is_read = files->base > 0 && !base_is_owed(files) && add_file(directory, files, files->base, &summary);
    cf_transaction base_end = summary.last;
    bool done = true;

    for (size_t i = 0; done && i < summary.table_count; i++)
        done = !summary.tables[i].stale || map_put(&in_base, summary.tables[i].table->oid, &summary, error);
    for (uint64_t number = files->base + 1; is_read && number <= files->last && has_stale_table(&summary); number++)
        is_read = add_file(directory, files, number, &summary);
    for (size_t i = 0; done && is_read && i < summary.table_count; i++)
        if (summary.tables[i].stale && map_get(&in_base, summary.tables[i].table->oid))
            done = add_table(stale, summary.tables[i].table, &base_end, error);
    map_free(&in_base, NULL);
    cf_summary_clear(&summary);
    return done;
}
