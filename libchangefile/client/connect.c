/* Connects to a server, refuses one that will not do, and paces the attempts after a failure. */
#include "client/connect.h"

#include "base/clock.h"
#include "base/escape.h"
#include "codec/value.h"

#include <stdlib.h>

enum { OLDEST_SERVER = 140000, LOOK_MILLISECONDS = 50, POOL_PROBES = 4, POOL_WAIT_MILLISECONDS = 1000 };

#define BACKEND_PID_SQL "SELECT pg_catalog.pg_backend_pid()"

typedef struct attempt {
    char *connection;
    const char *replication;
    PGconn *made;
} attempt;

/* libpq's own complaint would quote the string, and so perhaps a password. */
static bool check_connection_string(const char *connection, bool *asks_replication, cf_error *error)
{
    if (!connection || !(strchr(connection, '=') || strstr(connection, "://")))
        return true;

    PQconninfoOption *parsed = PQconninfoParse(connection, NULL);
    bool valid = parsed != NULL;

    for (const PQconninfoOption *option = parsed; option && option->keyword; option++)
        *asks_replication |= option->val && strcmp(option->keyword, "replication") == 0;
    PQconninfoFree(parsed);
    if (valid)
        return true;
    fail(error, CF_ERROR_USAGE, "the connection string is not valid");
    return with_hint(error, "Write it as mydb, \"host=db1 dbname=mydb\" or postgresql://db1/mydb.");
}

static void connect_blocking(void *argument)
{
    attempt *a = argument;
    /* What comes before dbname, a connection string may override. */
    const char *const keywords[] = {"fallback_application_name",
                                    "keepalives_idle",
                                    "keepalives_interval",
                                    "connect_timeout",
                                    "dbname",
                                    "replication",
                                    NULL};
    const char *const values[] = {"changecat",   "30",           "10", getenv("PGCONNECT_TIMEOUT") ? NULL : "30",
                                  a->connection, a->replication, NULL};

    a->made = PQconnectdbParams(keywords, values, true);
}

static void free_attempt(void *argument)
{
    attempt *a = argument;

    PQfinish(a->made);
    free(a->connection);
    free(a);
}

/* Only libpq's blocking call times out and tries the next host, and it cannot be interrupted. */
static PGconn *connect_stoppably(const endpoint *server, const char *replication, cf_error *error)
{
    attempt *a = allocate(sizeof *a, error);
    PGconn *made = NULL;
    bool done;

    if (!a)
        return NULL;
    *a = (attempt){strdup(server->connection ? server->connection : ""), replication, NULL};

    errand *connecting = a->connection ? errand_start(connect_blocking, free_attempt, a) : NULL;

    if (!connecting) {
        free_attempt(a);
        fail_memory(error);
        return NULL;
    }
    while (!(done = errand_await(connecting, LOOK_MILLISECONDS)) &&
           !(server->observer && observer_stops(server->observer)))
        continue;
    if (done) {
        made = a->made;
        a->made = NULL;
    }
    errand_let_go(connecting);
    if (!made && done) {
        fail_memory(error);
    } else if (!made) {
        fail(error, CF_ERROR_TEMPORARY, "stopped while connecting to the %s", server->role);
        error_set_state(error, SQLSTATE_CONNECTION_LOST);
    }
    return made;
}

static bool explain_refusal(session *s, const char *role, cf_error *error)
{
    /* libpq gives no SQLSTATE here. */
    static const char *const lasting[] = {"does not exist",   "authentication failed",        "no password supplied",
                                          "pg_hba.conf",      "permission denied for",        "not permitted",
                                          "start walsender",  "WAL sender process",           "invalid ",
                                          "no such database", "unsupported startup parameter"};
    const char *message = PQerrorMessage(s->connection);

    for (size_t i = 0; i < LENGTH(lasting); i++) {
        if (strstr(message, lasting[i])) {
            error->code = CF_ERROR_REFUSED;
            error_set_state(error, "08004");
        }
    }
    if (strstr(message, "start walsender") || strstr(message, "WAL sender process")) {
        escape_identifier(&s->sql, PQuser(s->connection));
        with_hint(error, "As a superuser: ALTER ROLE %s REPLICATION;", buffer_text(&s->sql));
    }
    if (strstr(message, "unsupported startup parameter: replication"))
        with_hint(error, "This pooler passes no replication on. Connect to the server itself.");
    return with_prefix(error, "could not connect to the %s: ", role);
}

static bool connect_bare(session *s, const endpoint *server, bool replication, cf_error *error)
{
    bool asks_replication = false;

    session_close(s);
    if (!check_connection_string(server->connection, &asks_replication, error))
        return false;

    /* PgBouncer refuses the parameter even if it is false. */
    PGconn *made = connect_stoppably(server, replication ? "database" : asks_replication ? "false" : NULL, error);

    if (!made)
        return false;
    if (!session_adopt(s, made, server->observer, error))
        return explain_refusal(s, server->role, error);
    s->patience_seconds = server->patience_seconds;
    return PQserverVersion(made) >= OLDEST_SERVER ||
           fail(error, CF_ERROR_REFUSED, "the %s is older than PostgreSQL 14", server->role);
}

/* 0 on failure. */
static uint64_t ask_backend(session *s, cf_error *error)
{
    PGresult *result = session_query(s, error, BACKEND_PID_SQL, NULL);
    uint64_t pid = result ? field_number(result, 0, 0) : 0;

    PQclear(result);
    return pid;
}

/* Has the other client take a server process and hold it. 0 if the pool has none for it. */
static uint64_t hold_backend(session *other, bool *shared)
{
    int64_t deadline = clock_milliseconds() + POOL_WAIT_MILLISECONDS;
    cf_error ignored;
    uint64_t pid = 0;

    for (bool going = PQsendQuery(other->connection, "ROLLBACK; BEGIN; " BACKEND_PID_SQL); going;) {
        if (PQisBusy(other->connection)) {
            going = clock_milliseconds() < deadline && session_await(other, LOOK_MILLISECONDS, &ignored);
            continue;
        }

        PGresult *result = PQgetResult(other->connection);

        pid = PQntuples(result) > 0 ? field_number(result, 0, 0) : pid;
        *shared |= result && strstr(PQresultErrorMessage(result), "statement pooling");
        going = result != NULL;
        PQclear(result);
    }
    return pid;
}

/*
 * A pooler makes up the process id that it tells its client. One that pools transactions shows itself by giving our
 * process to a second client, or us another while that client holds one.
 */
static bool check_own_backend(session *s, const endpoint *server, cf_error *error)
{
    uint64_t own = ask_backend(s, error);
    uint64_t present = own;
    session other = {0};
    bool shared = false;
    cf_error ignored;

    if (own == 0 || own == (uint64_t)PQbackendPID(s->connection))
        return own != 0;

    bool has_other = connect_bare(&other, server, false, error);

    if (!has_other) {
        session_close(&other);
        return with_detail(error,
                           "Behind a pooler, a second connection must show for a moment that sessions are not shared.");
    }

    for (int round = 0; round < POOL_PROBES && present == own && !shared; round++) {
        uint64_t others = has_other ? hold_backend(&other, &shared) : 0;

        shared |= others == own;
        has_other = others != 0;
        for (int again = 0; again < 2 && present == own && !shared; again++)
            present = ask_backend(s, error);
        if (has_other)
            has_other = session_run(&other, "ROLLBACK", &ignored);
    }
    session_close(&other);
    if (present == 0 || (present == own && !shared))
        return present != 0;
    fail(error, CF_ERROR_REFUSED, "cannot use the %s through a pooler that shares its sessions between clients",
         server->role);
    with_detail(error, "Our settings would reach the pool's other clients. None has been made.");
    return with_hint(error, "Connect to the server itself, or through a pool with pool_mode = session.");
}

bool session_open(session *s, const endpoint *server, session_kind kind, cf_error *error)
{
    if (!connect_bare(s, server, kind == SESSION_REPLICATION, error) ||
        (kind == SESSION_LASTING && !check_own_backend(s, server, error)))
        return false;
    buffer_string(&s->sql, kind == SESSION_BRIEF ? "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;" : "");
    append_pinned_settings(&s->sql);
    buffer_string(&s->sql, "SET row_security = off; SET statement_timeout = 0; SET lock_timeout = 0; SET jit = off;"
                           "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;"
                           "SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;"
                           "SET plan_cache_mode = force_generic_plan; SET constraint_exclusion = off;"
                           "SELECT set_config(name, '0', false) FROM (VALUES ('transaction_timeout')) v(name)"
                           " WHERE current_setting(name, true) IS NOT NULL");
    return session_run_buffer(s, error);
}

bool backoff_pause(backoff *b, bool made_progress, const cf_observer *observer, const char *cause)
{
    enum { FIRST_PAUSE_MILLISECONDS = 100, MOST_DOUBLINGS = 7, CALM_MILLISECONDS = 60000 };

    if (observer_stops(observer))
        return false;
    if (made_progress || clock_milliseconds() - b->resumed_at >= CALM_MILLISECONDS)
        b->failures = 0;

    int pause = FIRST_PAUSE_MILLISECONDS << b->failures;

    b->failures += b->failures < MOST_DOUBLINGS;
    b->resumed_at = clock_milliseconds() + pause;
    observer_log(observer, "warning: %s; trying again in %.1f s", cause, pause / 1000.0);
    return observer_sleep(observer, pause);
}
