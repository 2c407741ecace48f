/* Looks at the source's sessions, and ends them if asked. */
#include "move/quiet_source.h"

#include "base/escape.h"

enum { LOOKS = 10, LOOK_MILLISECONDS = 50 };

/* A role that may not see a session's kind still sees its xid. Autovacuum has no role. */
#define OTHER_SESSIONS                                                                                                 \
    " FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL"   \
    " AND coalesce(backend_type, '') NOT IN ('walsender', 'parallel worker')"                                          \
    " AND (application_name <> current_setting('application_name') OR usename <> session_user)"

bool fail_still_written(cf_error *error)
{
    with_hint(error, "Stop the application and its jobs, and cut over again. The target goes on as it did.");
    return with_reason(error, CF_REASON_STILL_WRITTEN);
}

bool source_make_read_only(source_server *source, cf_error *error)
{
    session *s = &source->sql;

    buffer_string(&s->sql, "BEGIN READ WRITE; ALTER DATABASE ");
    escape_identifier(&s->sql, source->identity.database);
    buffer_string(&s->sql, " SET default_transaction_read_only = on; COMMIT");
    if (session_run_buffer(s, error))
        return true;
    with_prefix(error, "could not make the source read-only: ");
    return error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && with_hint(error, "Connect as the database's owner.");
}

bool source_end_sessions(source_server *source, cf_error *error)
{
    if (session_run(&source->sql,
                    "SELECT pg_terminate_backend(pid)" OTHER_SESSIONS
                    " AND coalesce(backend_type, 'client backend') = 'client backend';"
                    "SELECT pg_stat_clear_snapshot()",
                    error))
        return true;
    with_prefix(error, "could not end the source's other sessions: ");
    return error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) &&
           with_hint(error, "Connect as a superuser, or as a member of pg_signal_backend if none of them is one.");
}

static bool fail_open_writer(const PGresult *writers, cf_error *error)
{
    buffer who = {0};

    escape_terminal(&who, span_of(PQgetvalue(writers, 0, 1)), 0);
    fail(error, CF_ERROR_REFUSED, "the source is still being written: %s", buffer_text(&who));
    buffer_free(&who);
    return fail_still_written(error);
}

bool source_check_no_writers(source_server *source, uint64_t *other_sessions, cf_error *error)
{
    for (int look = 1;; look++) {
        PGresult *result =
            session_query(&source->sql, error,
                          "SELECT (SELECT count(*)" OTHER_SESSIONS "), coalesce("
                          " (SELECT format('process %s of role %I has a transaction open that has written', pid, "
                          "usename)" OTHER_SESSIONS "  AND backend_xid IS NOT NULL LIMIT 1),"
                          " (SELECT format('transaction %L is prepared, and neither committed nor rolled back', gid)"
                          "  FROM pg_prepared_xacts WHERE database = current_database() LIMIT 1))",
                          NULL);

        if (!result)
            return false;

        bool is_quiet = PQgetisnull(result, 0, 1);
        bool goes_on = !is_quiet && look < LOOKS && observer_sleep(source->address.observer, LOOK_MILLISECONDS);

        *other_sessions = field_number(result, 0, 0);
        if (!is_quiet && !goes_on)
            fail_open_writer(result, error);
        PQclear(result);
        if (!goes_on)
            return is_quiet;
    }
}
