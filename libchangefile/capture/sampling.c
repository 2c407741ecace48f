/* Reads sequences a few at a time, in short transactions that give way to DDL. */
#include "capture/sampling.h"

#include "client/catalog.h"

#include <stdlib.h>

enum { SEQUENCES_AT_ONCE = 200, GROUP_PATIENCE_MILLISECONDS = 500, OWN_PATIENCE_MILLISECONDS = 10 };

static void take_value(sequence_reading *r, const PGresult *result, int row, bool called)
{
    r->is_read = true;
    r->called = called;
    r->value = strtoll(PQgetvalue(result, row, 1), NULL, 10);
}

/* This locks each by its OID, and leaves a query in the buffer for those whose value it does not tell. */
static bool read_called(session *sql, sequence_reading *some, int count, cf_error *error)
{
    buffer_printf(&sql->sql,
                  "BEGIN READ ONLY; SET LOCAL lock_timeout = %d;"
                  "SELECT set_config(name, 'view', true) FROM (VALUES ('restrict_nonsystem_relation_kind')) v(name)"
                  " WHERE current_setting(name, true) IS NOT NULL;"
                  "SELECT id::regclass, pg_sequence_last_value(id) FROM unnest('{",
                  count > 1 ? GROUP_PATIENCE_MILLISECONDS : OWN_PATIENCE_MILLISECONDS);
    for (int i = 0; i < count; i++)
        buffer_printf(&sql->sql, "%s%u", i ? "," : "", some[i].oid);
    buffer_string(&sql->sql, "}'::oid[]) u(id)");

    PGresult *result = session_query_buffer(sql, error);

    for (int i = 0; i < PQntuples(result); i++) {
        if (!PQgetisnull(result, i, 1))
            take_value(&some[i], result, i, true);
        else
            buffer_printf(&sql->sql, "%sSELECT %d, last_value, is_called FROM %s WHERE tableoid = %u",
                          sql->sql.size ? " UNION ALL " : "", i, PQgetvalue(result, i, 0), some[i].oid);
    }
    PQclear(result);
    return result != NULL;
}

static bool read_uncalled(session *sql, sequence_reading *some, int count, cf_error *error)
{
    PGresult *result = session_query_buffer(sql, error);

    for (int row = 0; row < PQntuples(result); row++)
        if (field_number(result, row, 0) < (uint64_t)count)
            take_value(&some[field_number(result, row, 0)], result, row, field_flag(result, row, 2));
    PQclear(result);
    return result != NULL;
}

/* DDL can spoil a group, whose members are then tried one by one. */
static bool read_some(session *sql, sequence_reading *some, int count, cf_error *error)
{
    bool done = read_called(sql, some, count, error) && (sql->sql.size == 0 || read_uncalled(sql, some, count, error));
    bool is_locked = !done && (error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) || error_is(error, "40P01"));

    if ((!done && !is_locked && !error_is(error, "42") && !error_is(error, "3F") && !error_is(error, "XX000")) ||
        !session_run(sql, "ROLLBACK", error))
        return false;
    some->is_locked = is_locked;
    for (int i = 0; !done && count > 1 && i < count; i++)
        if (!read_some(sql, &some[i], 1, error))
            return false;
    return true;
}

bool sampling_read(session *sql, sampler *s, cf_error *error)
{
    size_t count = BUFFER_COUNT(&s->readings, sequence_reading);

    for (size_t first = 0; first < count; first += SEQUENCES_AT_ONCE)
        if (!read_some(sql, BUFFER_ITEMS(&s->readings, sequence_reading) + first,
                       count - first < SEQUENCES_AT_ONCE ? (int)(count - first) : SEQUENCES_AT_ONCE, error))
            return false;
    return true;
}

bool sampling_take(capture_source *source, cf_lsn end_lsn, cf_error *error)
{
    source_server *server = &source->server;
    sampler *s = &source->sequences;
    bool was_open = server->sql.connection && !server->sql.lost;
    bool has_news = false;
    cf_lsn present = 0;
    bool done = (was_open || server_open_sql(server, error)) &&
                sampler_list(s, session_ask_catalog, &server->sql, error) && sampling_read(&server->sql, s, error) &&
                sampler_find_news(s, &has_news, error) && (!has_news || server_find_end(server, &present, error));

    if (done && (!end_lsn || present <= end_lsn))
        sampler_schedule(s, present);
    if (!done || !was_open)
        session_close(&server->sql);
    return done;
}
