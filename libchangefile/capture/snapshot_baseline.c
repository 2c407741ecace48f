/* It compares under the snapshot, so it needs no look to have come first. */
#include "capture/snapshot_baseline.h"

bool snapshot_baseline_begin(snapshot_baseline *b, const snapshot_job *job, const cf_source *identity, cf_lsn lsn,
                             cf_error *error)
{
    session *sql = &job->source->server.sql;

    return (!job->healer || baseline_read(&b->last, b->source->directory, error)) &&
           fingerprints_take(&b->next.prints, sql, b->source->publication, job->older_slot, error) &&
           unpublished_find(&b->unpublished, b->source, sql, error) &&
           baseline_begin(&b->next, b->source->directory, identity, lsn, error);
}

bool snapshot_baseline_doubt(const snapshot_baseline *b, healer *h, uint32_t oid, bool is_selected, cf_error *error)
{
    bool was_selected = map_get(&b->last.tables, oid) != NULL;

    return (is_selected == was_selected &&
            (!is_selected || fingerprints_agree(&b->last.prints, &b->next.prints, oid))) ||
           map_put(&h->doubted, oid, h, error);
}

bool snapshot_baseline_describe(snapshot_baseline *b, const buffer *tables, bool *changed, cf_error *error)
{
    for (size_t i = 0; !*changed && i < BUFFER_COUNT(tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(tables, const cf_table *)[i];

        unpublished_check(&b->unpublished, b->source, table, changed, error);
        if (*changed)
            observer_log(b->source->observer, "table %s is not published yet, so the snapshot starts again",
                         table->label);
        if (!baseline_write(&b->next, &(cf_change){.op = CF_SCHEMA, .table = table}, error))
            return false;
    }
    return true;
}

bool snapshot_baseline_check(const snapshot_baseline *b, const cf_table *table, cf_error *error)
{
    return unpublished_check(&b->unpublished, b->source, table, &(bool){false}, error);
}

void snapshot_baseline_free(snapshot_baseline *b)
{
    baseline_free(&b->last);
    baseline_close(&b->next);
    unpublished_free(&b->unpublished);
}
