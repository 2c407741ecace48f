/* It compares under the snapshot, so it needs no look to have come first. */
#include "capture/snapshot_baseline.h"

#include "base/escape.h"
#include "capture/hidden_listings.h"

#define OLDEST_SLOT_SQL                                                                                                \
    "SELECT slot_name FROM pg_replication_slots WHERE NOT temporary AND coalesce(catalog_xmin, xmin) IS NOT NULL"      \
    " ORDER BY greatest(age(catalog_xmin), age(xmin)) DESC LIMIT 1"

bool snapshot_baseline_begin(snapshot_baseline *b, const snapshot_job *job, const cf_source *identity, cf_lsn lsn,
                             cf_error *error)
{
    session *sql = &job->source->server.sql;

    /* The publication may have changed while the snapshot was being made. Looks compare it only with what it is now. */
    return publication_check(b->source, sql, &(bool){false}, error) &&
           (!job->healer || baseline_read(&b->last, b->source->directory, error)) &&
           fingerprints_take(&b->next.prints, sql, b->source->publication, job->older_slot, error) &&
           unpublished_find(&b->unpublished, b->source, sql, &b->next.prints, error) &&
           baseline_begin(&b->next, b->source->directory, identity, lsn, error);
}

bool snapshot_baseline_doubt(const snapshot_baseline *b, healer *h, uint32_t oid, bool is_selected, cf_error *error)
{
    bool was_selected = map_get(&b->last.tables, oid) != NULL;

    return (is_selected == was_selected &&
            (!is_selected || fingerprints_agree(&b->last.prints, &b->next.prints, oid))) ||
           map_put(&h->doubted, oid, h, error);
}

/* While the server has a hidden listing, a look could not tell a later one from it. */
bool snapshot_baseline_find_listings(snapshot_baseline *b, session *sql, const buffer *tables, cf_error *error)
{
    buffer unlisted = {0};

    for (size_t i = 0; i < BUFFER_COUNT(tables, cf_table *); i++) {
        uint32_t oid = BUFFER_ITEMS(tables, const cf_table *)[i]->oid;

        if (fingerprints_may_hide_listing(&b->next.prints, oid))
            BUFFER_PUSH(&unlisted, oid);
    }

    bool done = session_run(sql, "SAVEPOINT planner", error) &&
                hidden_listings_find(&b->hidden_listings, sql, b->source->publication, &unlisted, error) &&
                session_run(sql, "ROLLBACK TO planner; RELEASE planner", error) &&
                (b->hidden_listings.count == 0 || (b->oldest_slot = session_query(sql, error, OLDEST_SLOT_SQL, NULL)));

    buffer_free(&unlisted);
    return done;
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

static bool fail_hidden_listing(const snapshot_baseline *b, const cf_table *table, cf_error *error)
{
    const capture_source *source = b->source;
    buffer hint = {0};

    buffer_string(&hint, "Wait until the server's slots and transactions are past that");
    if (PQntuples(b->oldest_slot) > 0)
        buffer_printf(&hint, " (the oldest slot is %s)", PQgetvalue(b->oldest_slot, 0, 0));
    if (source->server.on_standby)
        buffer_string(&hint, " and then VACUUM (INDEX_CLEANUP ON) pg_publication_rel on the primary");
    buffer_string(&hint, ", or run: ALTER PUBLICATION ");
    escape_identifier(&hint, source->publication);
    buffer_string(&hint, " ADD TABLE ONLY ");
    escape_qualified(&hint, table->schema, table->name);
    fail(error, CF_ERROR_REFUSED, "publication \"%s\" may have listed partition %s for a while, with a row filter",
         source->publication, table->label);
    with_hint(error, "%s;", buffer_text(&hint));
    buffer_free(&hint);
    return false;
}

bool snapshot_baseline_check(const snapshot_baseline *b, const cf_table *table, cf_error *error)
{
    return unpublished_check(&b->unpublished, b->source, table, &(bool){false}, error) &&
           (!map_get(&b->hidden_listings, table->oid) || fail_hidden_listing(b, table, error));
}

void snapshot_baseline_free(snapshot_baseline *b)
{
    baseline_free(&b->last);
    baseline_close(&b->next);
    unpublished_free(&b->unpublished);
    map_free(&b->hidden_listings, NULL);
    PQclear(b->oldest_slot);
}
