/* A look is one cheap query, unless the catalog has changed since the last. */
#include "capture/watch.h"

#include "base/clock.h"
#include "capture/hidden_listings.h"
#include "capture/publication.h"

enum { REST_FACTOR = 9, LONGEST_REST_MILLISECONDS = 2000 };

/* It may have been closed while idle. */
static session *watch_session(catalog_watch *w, cf_error *error)
{
    source_server *server = &w->source->server;

    return (server->sql.connection && !server->sql.lost) || server_open_sql(server, error) ? &server->sql : NULL;
}

static bool doubt(catalog_watch *w, const cf_table *table, cf_error *error)
{
    w->has_doubts = true;
    return map_put(&w->doubtful, table->oid, (void *)table, error);
}

/* In this order, DDL that becomes visible in between shows in one of the two. */
static bool find_doubtful(catalog_watch *w, session *sql, cf_error *error)
{
    map unsettled = {0};
    fingerprints now = {0};
    const cf_table *table;
    bool done = (!w->digest.changers || unsettled_find(&unsettled, sql, w->source->publication, error)) &&
                fingerprints_take(&now, sql, w->source->publication, NULL, error);

    for (size_t at = 0; done && (table = map_next(&w->known.tables, &at));)
        if (map_get(&unsettled, table->oid) || map_get(&unsettled, ALL_ARE_UNSETTLED) ||
            !fingerprints_agree(&w->known.prints, &now, table->oid))
            done = doubt(w, table, error);
    w->has_doubts |= !fingerprints_all_agree(&w->known.prints, &now);
    fingerprints_free(&now);
    map_free(&unsettled, NULL);
    return done && (!w->has_doubts || !w->source->owns_publication || publication_shed_keyless(w->source, sql, error));
}

/* The server forgets them once the slot has moved on, so the doubt is stored first. Stale tables are copied anyway. */
static bool find_hidden_listings(catalog_watch *w, session *sql, cf_error *error)
{
    const map *stale = &spool_control(w->source->spool)->ledger.stale;
    buffer unlisted = {0};
    map found = {0};
    const cf_table *table;

    for (size_t at = 0; (table = map_next(&w->known.tables, &at));)
        if (fingerprints_may_hide_listing(&w->known.prints, table->oid) && !map_get(stale, table->oid))
            BUFFER_PUSH(&unlisted, table->oid);

    bool done = hidden_listings_find(&found, sql, w->source->publication, &unlisted, error);

    for (size_t at = 0; done && found.count > 0 && (table = map_next(&w->known.tables, &at));)
        if (map_get(&found, table->oid)) {
            fingerprints_spoil(&w->known.prints, table->oid);
            done = doubt(w, table, error);
        }
    done = done && (found.count == 0 || baseline_amend(w->source->directory, &w->known.prints, error));
    buffer_free(&unlisted);
    map_free(&found, NULL);
    return done;
}

bool watch_look(catalog_watch *w, cf_error *error)
{
    spool_writer *spool = w->source->spool;
    session *sql = watch_session(w, error);
    catalog_digest before = w->digest;
    int64_t began_at = clock_milliseconds();

    if (!sql || !visibility_note_wal_end(&w->seen, sql, error) || !digest_take(sql, &w->digest, &w->seen, error) ||
        (memcmp(&before, &w->digest, sizeof before) != 0 && !find_doubtful(w, sql, error)) ||
        !find_hidden_listings(w, sql, error))
        return with_prefix(error, "could not look at the source's catalog: ");

    int64_t now = clock_milliseconds();
    int64_t rest = (now - began_at + 1) * REST_FACTOR;
    bool is_behind = w->has_doubts || w->digest.schema != w->known.prints.digest.schema;

    w->rests_until = now + (rest < LONGEST_REST_MILLISECONDS ? rest : LONGEST_REST_MILLISECONDS);
    return is_behind == spool_control(spool)->schema_is_behind ||
           spool_record_schema(spool, is_behind, spool_control(spool)->schema_lsn, error);
}

bool watch_has_rested(const catalog_watch *w)
{
    return clock_milliseconds() >= w->rests_until;
}

bool watch_find_outcome(catalog_watch *w, uint32_t xid, outcome *found, cf_error *error)
{
    if ((*found = outcome_recall(&w->outcomes, &w->seen, xid)) != OUTCOME_UNKNOWN ||
        !visibility_precedes(&w->seen, xid))
        return true;

    session *sql = watch_session(w, error);

    if (!sql || !outcome_fetch(&w->outcomes, &w->seen, xid, sql, error))
        return with_prefix(error, "could not ask the source how a subtransaction ended: ");
    *found = outcome_recall(&w->outcomes, &w->seen, xid);
    return true;
}

/* Until the snapshot for a new selection, the baseline has tables and columns that are no longer wanted. */
static bool narrow_baseline(catalog_watch *w, cf_error *error)
{
    cf_selector *selector = w->source->selection.selector;
    const cf_table *table;
    buffer leaving = {0};
    bool done = true;

    for (size_t at = 0; done && (table = map_next(&w->known.tables, &at));) {
        bool excluded[CF_MAX_COLUMNS] = {false};

        if (!selector_takes_name(selector, table))
            BUFFER_PUSH(&leaving, table->oid);
        else if (selector_mark_columns(selector, table, excluded, NULL) && memchr(excluded, true, sizeof excluded))
            done = map_put(&w->doubtful, table->oid, (void *)table, error);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&leaving, uint32_t); i++)
        cf_table_release(map_remove(&w->known.tables, BUFFER_ITEMS(&leaving, uint32_t)[i]));
    done = done && buffer_check(&leaving, error);
    buffer_free(&leaving);
    return done;
}

bool watch_open(catalog_watch *w, cf_error *error)
{
    if (!baseline_read(&w->known, w->source->directory, error) ||
        (spool_control(w->source->spool)->selection_is_changing && !narrow_baseline(w, error)))
        return false;
    w->digest = w->known.prints.digest;

    bool done = watch_look(w, error);

    w->rests_until = 0; /* the first look is slow, since it plans its query */
    return done;
}

void watch_close(catalog_watch *w)
{
    baseline_free(&w->known);
    map_free(&w->doubtful, NULL);
    buffer_free(&w->seen.running);
}
