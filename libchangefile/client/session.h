/* A libpq connection, with the library's kind of errors. No wait on it outlasts a stop. */
#ifndef CLIENT_SESSION_H
#define CLIENT_SESSION_H

#include "base/bytes.h"
#include "client/task.h"
#include "schema/query.h"

#include <libpq-fe.h>

#define SQLSTATE_CONNECTION_LOST "08006"
#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"
#define SQLSTATE_UNDEFINED_OBJECT "42704"
#define SQLSTATE_OBJECT_IN_USE "55006"

typedef enum session_end { SESSION_GOES_ON, SESSION_STOPPED, SESSION_TIMED_OUT } session_end;

/* Zeros are a closed session. */
typedef struct session {
    PGconn *connection;
    bool lost;            /* the connection is of no more use */
    int patience_seconds; /* how long the server may be silent while we wait for it; 0 for ever */
    buffer sql;

    const cf_observer *observer; /* asked only on the thread that opened the session */
    pthread_t owner;
    int socket; /* a descriptor of our own, by which that thread can end another's wait */
    PGcancel *cancel;
    _Atomic session_end given_up;
    int64_t heard_at;
    buffer prepared; /* of const named_query * */
} session;

/* Takes over a connection that is made. `observer` may be NULL. */
bool session_adopt(session *s, PGconn *connection, const cf_observer *observer, cf_error *error);
void session_close(session *s);
/* Makes this thread the one that heeds a stop, by that observer. */
void session_take_over(session *s, const cf_observer *observer);
bool session_set_encoding(session *s, const char *encoding, cf_error *error);

/* Fills the error from a result, which may be NULL, and returns false. It keeps the server's detail and hint. */
bool session_fail(session *s, const PGresult *result, cf_error *error);

/* The parameters are text, and end with NULL. Without any, `sql` may be several statements. */
PGresult *session_query(session *s, cf_error *error, const char *sql, ...) __attribute__((sentinel));
bool session_run(session *s, const char *sql, cf_error *error);

bool session_prepare(session *s, const named_query *query, cf_error *error);
PGresult *session_prepared(session *s, const named_query *query, cf_error *error, ...) __attribute__((sentinel));

/* Runs what is in `sql`, and empties that. */
PGresult *session_query_buffer(session *s, cf_error *error);
bool session_run_buffer(session *s, cf_error *error);

/*
 * These wait for the server. If the observer says to stop and the server then takes more than a moment, or if patience
 * runs out, the statement is cancelled and the connection ends.
 */
PGresult *session_next_result(session *s);          /* as PQgetResult */
int session_next_row(session *s, char **bytes);     /* as PQgetCopyData */
bool session_end_copy(session *s, cf_error *error); /* after the last row */
void session_await_task(session *s, task *work);    /* which uses the connection on a thread of its own */
/* Waits that long at most for the server to send something, and reads it. False if the connection is lost. */
bool session_await(session *s, int milliseconds, cf_error *error);

/* Fields as text, of which NULL reads as 0 or false. */
uint64_t field_number(const PGresult *result, int row, int column);
bool field_flag(const PGresult *result, int row, int column);
cf_lsn field_lsn(const PGresult *result, int row, int column);

/* SQL for a timestamptz as a cf_time. */
#define SQL_TIME(expression) "((extract(epoch FROM " expression ") - 946684800) * 1000000)::int8"

#endif
