/* Runs statements and waits for the server, heeding a stop and the limit on its silence. */
#include "client/session.h"

#include "base/charset.h"
#include "base/clock.h"
#include "base/escape.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MOST_PARAMETERS = 12, LOOK_MILLISECONDS = 50, GRACE_MILLISECONDS = 1500, CANCEL_MILLISECONDS = 500 };

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

bool session_adopt(session *s, PGconn *connection, const cf_observer *observer, cf_error *error)
{
    *s = (session){.connection = connection, .observer = observer, .owner = pthread_self(), .socket = -1};
    if (PQstatus(connection) != CONNECTION_OK)
        return session_fail(s, NULL, error);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    s->cancel = PQgetCancel(connection);
    s->socket = fcntl(PQsocket(connection), F_DUPFD_CLOEXEC, 0);
    return s->socket >= 0 || fail_errno(error, "could not use the connection");
}

void session_close(session *s)
{
    if (s->connection && s->socket >= 0)
        close(s->socket);
    PQfreeCancel(s->cancel);
    PQfinish(s->connection);
    buffer_free(&s->prepared);
    buffer_free(&s->sql);
    *s = (session){0};
}

void session_take_over(session *s, const cf_observer *observer)
{
    s->observer = observer;
    s->owner = pthread_self();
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

    s->lost |= !state || s->given_up || PQstatus(s->connection) != CONNECTION_OK || strncmp(state, "57P", 3) == 0 ||
               (strncmp(state, "08", 2) == 0 && strcmp(state, "08P01") != 0);

    /* Classes 40 and 53 are deadlocks and the like, and lack of resources. */
    static const char *const passing[] = {SQLSTATE_CONNECTION_LOST,    "40",    "53",
                                          SQLSTATE_LOCK_NOT_AVAILABLE, "57014", SQLSTATE_OBJECT_IN_USE};

    if (s->given_up == SESSION_TIMED_OUT)
        fail(error, CF_ERROR_REFUSED, "the server has been silent for %d s", s->patience_seconds);
    else if (s->given_up == SESSION_STOPPED)
        fail(error, CF_ERROR_REFUSED, "stopped while waiting for the server");
    else
        fail(error, CF_ERROR_REFUSED, "%s",
             tidy(s, message ? message : PQerrorMessage(s->connection), &converter, &text));
    error_set_state(error, s->lost || !state ? SQLSTATE_CONNECTION_LOST : state);
    for (size_t i = 0; i < LENGTH(passing); i++)
        if (error_is(error, passing[i]))
            error->code = CF_ERROR_TEMPORARY;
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

static void send_cancel(void *cancel)
{
    char problem[256];

    PQcancel(cancel, problem, sizeof problem);
}

static void free_cancel(void *cancel)
{
    PQfreeCancel(cancel);
}

/* A process that waits for a lock does not notice that its client has gone, and a frozen server takes no cancel. */
static void give_up(session *s, session_end why)
{
    if (s->given_up)
        return;
    s->given_up = why;
    shutdown(s->socket, SHUT_RDWR);

    errand *cancelling = errand_start(send_cancel, free_cancel, s->cancel);

    if (cancelling) {
        s->cancel = NULL;
        errand_await(cancelling, CANCEL_MILLISECONDS);
        errand_let_go(cancelling);
    }
}

/* `*stopped_at` is 0 at the start of a wait. */
static void heed_stop(session *s, int64_t *stopped_at)
{
    if (!s->observer || !pthread_equal(s->owner, pthread_self()) || !observer_stops(s->observer))
        return;
    if (*stopped_at == 0)
        *stopped_at = clock_milliseconds();
    if (clock_milliseconds() - *stopped_at >= GRACE_MILLISECONDS)
        give_up(s, SESSION_STOPPED);
}

static bool take_input(session *s, int milliseconds)
{
    if (PQstatus(s->connection) != CONNECTION_OK)
        return false;
    if (poll(&(struct pollfd){PQsocket(s->connection), POLLIN, 0}, 1, milliseconds) > 0) {
        s->heard_at = clock_milliseconds();
        return PQconsumeInput(s->connection);
    }
    if (s->patience_seconds && clock_milliseconds() - s->heard_at >= s->patience_seconds * INT64_C(1000))
        give_up(s, SESSION_TIMED_OUT);
    return true;
}

bool session_await(session *s, int milliseconds, cf_error *error)
{
    return take_input(s, milliseconds) || session_fail(s, NULL, error);
}

PGresult *session_next_result(session *s)
{
    for (int64_t stopped_at = 0; PQisBusy(s->connection) && take_input(s, LOOK_MILLISECONDS);)
        heed_stop(s, &stopped_at);
    return PQgetResult(s->connection);
}

int session_next_row(session *s, char **bytes)
{
    int size;

    for (int64_t stopped_at = 0; (size = PQgetCopyData(s->connection, bytes, true)) == 0; heed_stop(s, &stopped_at))
        if (!take_input(s, LOOK_MILLISECONDS))
            return -2;
    return size;
}

bool session_end_copy(session *s, cf_error *error)
{
    PGresult *result = session_next_result(s);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK || session_fail(s, result, error);

    PQclear(result);
    if (!s->lost)
        PQclear(session_next_result(s));
    return done;
}

void session_await_task(session *s, task *work)
{
    for (int64_t stopped_at = 0; !task_join(work, LOOK_MILLISECONDS);)
        heed_stop(s, &stopped_at);
}

/* Of what has just been sent: the last result, or the one that begins a COPY. NULL after a failure. */
static PGresult *take_results(session *s, bool sent, cf_error *error)
{
    PGresult *last = NULL;

    s->heard_at = clock_milliseconds();
    for (PGresult *next; sent && (next = session_next_result(s));) {
        ExecStatusType status = PQresultStatus(next);
        bool has_failed = last && PQresultStatus(last) == PGRES_FATAL_ERROR;

        PQclear(has_failed ? next : last);
        last = has_failed ? last : next;
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH ||
            PQstatus(s->connection) != CONNECTION_OK)
            break;
    }

    ExecStatusType ending = PQresultStatus(last);

    if (ending != PGRES_FATAL_ERROR && ending != PGRES_BAD_RESPONSE && ending != PGRES_PIPELINE_ABORTED)
        return last;
    session_fail(s, last, error);
    PQclear(last);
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
    return take_results(s,
                        count ? PQsendQueryParams(s->connection, sql, count, NULL, parameters, NULL, NULL, 0)
                              : PQsendQuery(s->connection, sql),
                        error);
}

static bool discard(PGresult *result)
{
    PQclear(result);
    return result != NULL;
}

bool session_prepare(session *s, const named_query *query, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->prepared, named_query *); i++)
        if (BUFFER_ITEMS(&s->prepared, const named_query *)[i] == query)
            return true;
    if (!discard(take_results(s, PQsendPrepare(s->connection, query->name, query->sql, 0, NULL), error)))
        return false;
    buffer_append(&s->prepared, &query, sizeof(named_query *));
    return buffer_check(&s->prepared, error);
}

PGresult *session_prepared(session *s, const named_query *query, cf_error *error, ...)
{
    const char *parameters[MOST_PARAMETERS];
    va_list arguments;

    va_start(arguments, error);

    int count = gather_parameters(parameters, arguments);

    va_end(arguments);
    if (!session_prepare(s, query, error))
        return NULL;
    return take_results(s, PQsendQueryPrepared(s->connection, query->name, count, parameters, NULL, NULL, 0), error);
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
