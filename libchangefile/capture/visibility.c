/* The stream has 32 bits of an xid. The slot keeps all that it sends within half their range of the horizon. */
#include "capture/visibility.h"

#include <stdlib.h>

bool visibility_note_wal_end(visibility *seen, session *sql, cf_error *error)
{
    PGresult *result = session_query(
        sql, error,
        "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END",
        NULL);

    if (result)
        seen->wal_end = field_lsn(result, 0, 0);
    PQclear(result);
    return result != NULL;
}

/* It reads "xmin:xmax:running,running". */
bool visibility_take(visibility *seen, char *snapshot, cf_error *error)
{
    char *at;

    seen->horizon = strtoull(snapshot + strcspn(snapshot, ":") + 1, &at, 10);
    for (seen->running.size = 0; at[0] && at[1];)
        buffer_append(&seen->running, &(uint32_t){(uint32_t)strtoull(at + 1, &at, 10)}, sizeof(uint32_t));
    return buffer_check(&seen->running, error);
}

/* 0 unless it is before the horizon. */
static uint64_t full_xid(const visibility *seen, uint32_t xid)
{
    uint32_t distance = (uint32_t)seen->horizon - xid;

    return distance > 0 && distance <= INT32_MAX && distance < seen->horizon ? seen->horizon - distance : 0;
}

bool visibility_precedes(const visibility *seen, uint32_t xid)
{
    return full_xid(seen, xid) != 0;
}

bool visibility_includes(const visibility *seen, const cf_transaction *t)
{
    for (size_t i = 0; i < BUFFER_COUNT(&seen->running, uint32_t); i++)
        if (BUFFER_ITEMS(&seen->running, uint32_t)[i] == t->xid)
            return false;
    return (t->xid == 0 || visibility_precedes(seen, t->xid)) && t->end_lsn <= seen->wal_end;
}

static size_t page_of(uint64_t xid)
{
    return xid / OUTCOME_PAGE_SIZE % OUTCOME_PAGES;
}

outcome outcome_recall(const outcome_cache *cache, const visibility *seen, uint32_t xid)
{
    uint64_t full = full_xid(seen, xid);
    const struct outcome_page *page = &cache->pages[page_of(full)];
    char found = full && full - page->first < OUTCOME_PAGE_SIZE ? page->outcomes[full - page->first] : '\0';

    return found == OUTCOME_COMMITTED || found == OUTCOME_ABORTED ? (outcome)found : OUTCOME_UNKNOWN;
}

bool outcome_fetch(outcome_cache *cache, const visibility *seen, uint32_t xid, session *sql, cf_error *error)
{
    uint64_t full = full_xid(seen, xid);
    struct outcome_page *page = &cache->pages[page_of(full)];

    *page = (struct outcome_page){.first = full - full % OUTCOME_PAGE_SIZE};

    uint64_t end = page->first + OUTCOME_PAGE_SIZE < seen->horizon ? page->first + OUTCOME_PAGE_SIZE : seen->horizon;

    buffer_printf(&sql->sql,
                  "SELECT string_agg(coalesce(left(pg_xact_status(x::text::xid8), 1), '?'), '' ORDER BY x)"
                  " FROM generate_series(%llu::int8, %llu - 1) x",
                  (unsigned long long)page->first, (unsigned long long)end);

    PGresult *result = session_query_buffer(sql, error);

    if (result)
        memcpy(page->outcomes, PQgetvalue(result, 0, 0), strnlen(PQgetvalue(result, 0, 0), OUTCOME_PAGE_SIZE));
    PQclear(result);
    return result != NULL;
}
