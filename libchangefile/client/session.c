#include "client/session.h"

#include "base/charset.h"
#include "base/escape.h"
#include "codec/value.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PARAMETERS = 12, OLDEST_SERVER = 140000 };

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/* libpq's own complaint would quote the string, and so perhaps a password. */
static bool check_connection_string(const char *connection, cf_error *error)
{
    if (!connection || !(strchr(connection, '=') || strstr(connection, "://")))
        return true;

    PQconninfoOption *parsed = PQconninfoParse(connection, NULL);
    PQconninfoFree(parsed);
    if (parsed)
        return true;
    fail(error, CF_ERROR_USAGE, "the connection string is not valid");
    return with_hint(error, "Write it as mydb, \"host=db1 dbname=mydb\" or postgresql://db1/mydb.");
}

static bool fail_to_connect(session *s, const char *role, cf_error *error)
{
    /* libpq gives no SQLSTATE here. */
    static const char *const lasting[] = {"does not exist", "authentication failed", "no password supplied",
                                          "pg_hba.conf",    "permission denied for", "not permitted",
                                          "walsender",      "WAL sender process",    "invalid "};
    const char *message = PQerrorMessage(s->connection);

    session_fail(s, NULL, error);
    for (size_t i = 0; i < LENGTH(lasting); i++)
        s->lost &= !strstr(message, lasting[i]);
    error->code = s->lost ? CF_ERROR_TEMPORARY : CF_ERROR_REFUSED;
    if (!s->lost && (strstr(message, "walsender") || strstr(message, "WAL sender process"))) {
        buffer_reset(&s->sql);
        escape_identifier(&s->sql, PQuser(s->connection));
        with_hint(error, "As a superuser: ALTER ROLE %s REPLICATION;", buffer_text(&s->sql));
    }
    return with_prefix(error, "could not connect to the %s: ", role);
}

bool session_open(session *s, const char *connection, const char *role, bool replication, cf_error *error)
{
    /* What comes before dbname, a connection string may override. */
    const char *const keywords[] = {
        "fallback_application_name", "keepalives_idle", "keepalives_interval", "dbname", "replication", NULL};
    const char *const values[] = {"changecat", "30", "10", connection, replication ? "database" : "false", NULL};

    session_close(s);
    s->lost = false;
    if (!check_connection_string(connection, error))
        return false;
    s->connection = PQconnectdbParams(keywords, values, true);
    if (!s->connection)
        return fail_memory(error);
    if (PQstatus(s->connection) != CONNECTION_OK)
        return fail_to_connect(s, role, error);
    if (PQserverVersion(s->connection) < OLDEST_SERVER)
        return fail(error, CF_ERROR_REFUSED, "the %s is older than PostgreSQL 14", role);
    PQsetNoticeProcessor(s->connection, ignore_notice, NULL);
    append_pinned_settings(&s->sql);
    buffer_string(&s->sql, "SET row_security = off; SET statement_timeout = 0; SET jit = off;"
                           "SET idle_in_transaction_session_timeout = 0; SET idle_session_timeout = 0;"
                           "SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;"
                           "SET plan_cache_mode = force_generic_plan;"
                           "SELECT set_config(name, '0', false) FROM (VALUES ('transaction_timeout')) v(name)"
                           " WHERE current_setting(name, true) IS NOT NULL");
    return session_run_buffer(s, error);
}

void session_close(session *s)
{
    PQfinish(s->connection);
    s->connection = NULL;
    buffer_free(&s->prepared);
    buffer_free(&s->sql);
}

bool session_set_encoding(session *s, const char *encoding, cf_error *error)
{
    buffer_string(&s->sql, "SET client_encoding = ");
    escape_literal(&s->sql, span_of(encoding));
    return session_run_buffer(s, error);
}

/* On one line, and in UTF-8. */
static const char *tidy(const session *s, const char *text, charset *converter, buffer *out)
{
    const char *encoding = PQparameterStatus(s->connection, "client_encoding");
    span converted = charset_to_utf8(converter, encoding ? encoding : "", span_of(text));

    out->size = 0;
    for (size_t i = 0; i < converted.size; i++) {
        bool breaks = converted.data[i] == '\n';

        if (!(breaks && i + 1 == converted.size) &&
            !(converted.data[i] == '\t' && i > 0 && converted.data[i - 1] == '\n'))
            buffer_char(out, (char)(breaks ? ' ' : converted.data[i]));
    }
    return buffer_text(out);
}

bool session_fail(session *s, const PGresult *result, cf_error *error)
{
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
    const char *context = PQresultErrorField(result, PG_DIAG_CONTEXT);
    const char *hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
    charset converter = {0};
    buffer text = {0};

    snprintf(s->state, sizeof s->state, "%s", state ? state : "");
    s->lost = !state || PQstatus(s->connection) != CONNECTION_OK || strncmp(state, "57P", 3) == 0 ||
              (strncmp(state, "08", 2) == 0 && strcmp(state, "08P01") != 0);

    /* Classes 40 and 53 are deadlocks and the like, and lack of resources. */
    bool passing = s->lost || strncmp(s->state, "40", 2) == 0 || strncmp(s->state, "53", 2) == 0 ||
                   session_state_is(s, "55P03") || session_state_is(s, "57014") ||
                   session_state_is(s, SQLSTATE_OBJECT_IN_USE);
    fail(error, passing ? CF_ERROR_TEMPORARY : CF_ERROR_REFUSED, "%s",
         tidy(s, message ? message : PQerrorMessage(s->connection), &converter, &text));
    if (detail)
        with_detail(error, "%s", tidy(s, detail, &converter, &text));
    if (context && strstr(context, "printing column"))
        with_detail(error, "%s", tidy(s, context, &converter, &text));
    if (hint)
        with_hint(error, "%s", tidy(s, hint, &converter, &text));
    charset_free(&converter);
    buffer_free(&text);
    return false;
}

PGresult *session_check(session *s, PGresult *result, cf_error *error)
{
    ExecStatusType status = PQresultStatus(result);

    if (status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE && status != PGRES_PIPELINE_ABORTED)
        return result;
    session_fail(s, result, error);
    PQclear(result);
    return NULL;
}

static int gather_parameters(const char **parameters, va_list arguments)
{
    int count = 0;

    while (count < MOST_PARAMETERS && (parameters[count] = va_arg(arguments, const char *)))
        count++;
    return count;
}

PGresult *session_query(session *s, cf_error *error, const char *sql, ...)
{
    const char *parameters[MOST_PARAMETERS];
    va_list arguments;

    va_start(arguments, sql);
    int count = gather_parameters(parameters, arguments);
    va_end(arguments);
    return session_check(s,
                         count ? PQexecParams(s->connection, sql, count, NULL, parameters, NULL, NULL, 0)
                               : PQexec(s->connection, sql),
                         error);
}

static bool discard(PGresult *result)
{
    PQclear(result);
    return result != NULL;
}

PGresult *session_prepared(session *s, const named_query *query, cf_error *error, ...)
{
    const char *parameters[MOST_PARAMETERS];
    bool is_prepared = false;
    va_list arguments;

    va_start(arguments, error);
    int count = gather_parameters(parameters, arguments);
    va_end(arguments);
    for (size_t i = 0; i < BUFFER_COUNT(&s->prepared, named_query *); i++)
        is_prepared |= BUFFER_ITEMS(&s->prepared, const named_query *)[i] == query;
    if (!is_prepared) {
        if (!discard(session_check(s, PQprepare(s->connection, query->name, query->sql, 0, NULL), error)))
            return NULL;
        buffer_append(&s->prepared, &query, sizeof(named_query *));
    }
    return session_check(s, PQexecPrepared(s->connection, query->name, count, parameters, NULL, NULL, 0), error);
}

bool session_run(session *s, const char *sql, cf_error *error)
{
    return discard(session_query(s, error, sql, NULL));
}

PGresult *session_query_buffer(session *s, cf_error *error)
{
    const char *sql = buffer_text(&s->sql);
    PGresult *result = buffer_check(&s->sql, error) ? session_query(s, error, sql, NULL) : NULL;

    buffer_reset(&s->sql);
    return result;
}

bool session_run_buffer(session *s, cf_error *error)
{
    return discard(session_query_buffer(s, error));
}

bool session_await(session *s, int milliseconds, cf_error *error)
{
    if (poll(&(struct pollfd){PQsocket(s->connection), POLLIN, 0}, 1, milliseconds) == 0)
        return true;
    return PQconsumeInput(s->connection) || session_fail(s, NULL, error);
}

PGresult *session_query_patiently(session *s, const cf_observer *observer, cf_error *error)
{
    const char *sql = buffer_text(&s->sql);
    bool sent = buffer_check(&s->sql, error) && (PQsendQuery(s->connection, sql) || session_fail(s, NULL, error));
    PGresult *last = NULL;

    buffer_reset(&s->sql);
    for (bool cancelled = false; sent;) {
        if (!PQisBusy(s->connection)) {
            PGresult *next = PQgetResult(s->connection);

            if (!next)
                return session_check(s, last, error);
            PQclear(last);
            last = next;
            continue;
        }
        if (!cancelled && observer_stops(observer)) {
            PGcancel *cancel = PQgetCancel(s->connection);
            char problem[256];

            cancelled = PQcancel(cancel, problem, sizeof problem);
            PQfreeCancel(cancel);
        }
        sent = session_await(s, 100, error);
    }
    PQclear(last);
    return NULL;
}

uint64_t field_number(const PGresult *result, int row, int column)
{
    return strtoull(PQgetvalue(result, row, column), NULL, 10);
}

bool field_flag(const PGresult *result, int row, int column)
{
    return PQgetvalue(result, row, column)[0] == 't';
}

cf_lsn field_lsn(const PGresult *result, int row, int column)
{
    cf_lsn lsn;

    return cf_lsn_parse(PQgetvalue(result, row, column), &lsn) ? lsn : 0;
}

cf_label number_label(uint64_t number)
{
    cf_label label;

    snprintf(label.text, sizeof label.text, "%llu", (unsigned long long)number);
    return label;
}

bool pause_before_retry(const cf_observer *observer, const char *cause, int *failures)
{
    enum { FIRST_PAUSE_MILLISECONDS = 100, MOST_DOUBLINGS = 7 };
    int pause = FIRST_PAUSE_MILLISECONDS << *failures;

    *failures += *failures < MOST_DOUBLINGS;
    observer_log(observer, "warning: %s; trying again in %.1f s", cause, pause / 1000.0);
    return observer_sleep(observer, pause);
}
