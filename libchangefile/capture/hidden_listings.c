/* An index-only scan counts its visits to the table, also those to rows that it then cannot see. */
#include "capture/hidden_listings.h"

#include "base/escape.h"

#define VISITS_LABEL "Heap Fetches: "

/* A look must stay short. Past that many, a whole range counts if any of it does. */
enum { MOST_SPLITS = 1000 };

typedef struct search {
    map *found;
    session *sql;
    const char *publication;
    int splits;
} search;

/* Only the index on both columns has that order. The subquery keeps the planner from weighing each OID. */
static void append_scan(const search *s, const uint32_t *oids, size_t count)
{
    buffer *sql = &s->sql->sql;

    buffer_string(sql, "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off;"
                       " SET LOCAL enable_indexscan = on; SET LOCAL enable_indexonlyscan = on;"
                       " EXPLAIN (ANALYZE, COSTS off, TIMING off) SELECT prrelid FROM pg_publication_rel"
                       " WHERE prrelid = ANY ((SELECT '{");
    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, i ? ",%u" : "%u", oids[i]);
    buffer_string(sql, "}'::oid[])::oid[]) AND prpubid = (SELECT oid FROM pg_publication WHERE pubname = ");
    escape_literal(sql, span_of(s->publication));
    buffer_string(sql, ") ORDER BY prrelid");
}

static bool scan(const search *s, const uint32_t *oids, size_t count, bool *has_any, cf_error *error)
{
    append_scan(s, oids, count);

    PGresult *plan = session_query_buffer(s->sql, error);
    const char *visits = NULL;

    if (!plan)
        return false;
    for (int row = 0; !visits && row < PQntuples(plan); row++)
        visits = strstr(PQgetvalue(plan, row, 0), VISITS_LABEL);

    bool is_counted = visits != NULL;

    *has_any = is_counted && visits[strlen(VISITS_LABEL)] != '0';
    PQclear(plan);
    if (is_counted)
        return true;
    fail(error, CF_ERROR_REFUSED, "the source does not scan the index of pg_publication_rel, which shows row filters");
    return with_hint(error, "Turn ignore_system_indexes off, or list each partition in the publication.");
}

static bool narrow(search *s, const uint32_t *oids, size_t count, cf_error *error)
{
    size_t half = count / 2;
    bool has_any;

    if (!scan(s, oids, count, &has_any, error))
        return false;
    if (!has_any)
        return true;
    if (count > 1 && ++s->splits < MOST_SPLITS)
        return narrow(s, oids, half, error) && narrow(s, oids + half, count - half, error);
    for (size_t i = 0; i < count; i++)
        if (!map_put(s->found, oids[i], s->found, error))
            return false;
    return true;
}

bool hidden_listings_find(map *found, session *sql, const char *publication, const buffer *oids, cf_error *error)
{
    search s = {found, sql, publication, 0};
    const uint32_t *first = BUFFER_ITEMS(oids, uint32_t);
    size_t count = BUFFER_COUNT(oids, uint32_t);
    bool has_any = false;

    /* A scan has the index forget the rows that no slot needs any more, so the first one decides nothing. */
    return buffer_check(oids, error) && (count == 0 || scan(&s, first, count, &has_any, error)) &&
           (!has_any || narrow(&s, first, count, error));
}
