/* A libpq connection, with the library's kind of errors. */
#ifndef CLIENT_SESSION_H
#define CLIENT_SESSION_H

#include "base/bytes.h"

#include <libpq-fe.h>

#include <changefile/table.h>

#define SQLSTATE_INSUFFICIENT_PRIVILEGE "42501"
#define SQLSTATE_OBJECT_IN_USE "55006"

typedef struct session {
    PGconn *connection;
    char state[6];   /* the SQLSTATE of the last failure, or "" */
    bool lost;       /* the last failure was the connection's or the server's, so a new connection may do */
    buffer prepared; /* of const named_query * */
    buffer sql;
} session;

/* `role` is "source" or "target", for messages. An ordinary session has the pinned settings, and no timeouts. */
bool session_open(session *s, const char *connection, const char *role, bool replication, cf_error *error);
void session_close(session *s);
bool session_set_encoding(session *s, const char *encoding, cf_error *error);

/* Fills the error from a result, which may be NULL, and returns false. It keeps the server's detail and hint. */
bool session_fail(session *s, const PGresult *result, cf_error *error);

/* The result if it is a success. Otherwise NULL, with the result cleared. */
PGresult *session_check(session *s, PGresult *result, cf_error *error);

/* The parameters are text, and end with NULL. Without any, `sql` may be several statements. */
PGresult *session_query(session *s, cf_error *error, const char *sql, ...) __attribute__((sentinel));
bool session_run(session *s, const char *sql, cf_error *error);

/* A query that is asked often. It must be static, and is prepared at its first use in a session. */
typedef struct named_query {
    const char *name;
    const char *sql;
} named_query;

PGresult *session_prepared(session *s, const named_query *query, cf_error *error, ...) __attribute__((sentinel));

/* Runs what is in `sql`, and empties that. */
PGresult *session_query_buffer(session *s, cf_error *error);
bool session_run_buffer(session *s, cf_error *error);

/* The same for a statement that may wait long. If the observer says to stop, it is cancelled, and fails. */
PGresult *session_query_patiently(session *s, const cf_observer *observer, cf_error *error);

/* Waits that long at most for the server to send something, and reads it. False if the connection is lost. */
bool session_await(session *s, int milliseconds, cf_error *error);

static inline bool session_state_is(const session *s, const char *state)
{
    return strcmp(s->state, state) == 0;
}

/* Fields as text, of which NULL reads as 0 or false. */
uint64_t field_number(const PGresult *result, int row, int column);
bool field_flag(const PGresult *result, int row, int column);
cf_lsn field_lsn(const PGresult *result, int row, int column);

cf_label number_label(uint64_t number);

/* SQL for a timestamptz as a cf_time. */
#define SQL_TIME(expression) "((extract(epoch FROM " expression ") - 946684800) * 1000000)::int8"

/*
 * In catalog.c: a table's description, as the plugin would give it but for the values of added columns. `memory` takes
 * all of it. `*columns` is NULL if there is no such table. A target's has its virtual columns too.
 */
struct arena;
bool session_describe(session *s, uint32_t oid, bool as_target, struct arena *memory, cf_table *description,
                      cf_column **columns, cf_error *error);

/* Logs the cause and pauses, longer with each failure that it counts. False if the observer says to stop. */
bool pause_before_retry(const cf_observer *observer, const char *cause, int *failures);

#endif
