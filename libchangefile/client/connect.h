/* Opening a session, and opening it again after a failure. */
#ifndef CLIENT_CONNECT_H
#define CLIENT_CONNECT_H

#include "client/session.h"

typedef enum session_kind {
    SESSION_LASTING, /* it needs a server process to itself, and so refuses a transaction pooler */
    SESSION_BRIEF,   /* one read-only transaction that never commits, which leaves nothing behind in any pooler */
    SESSION_REPLICATION,
} session_kind;

typedef struct endpoint {
    const char *connection;      /* a database name, a connection string or a URI; NULL for libpq's defaults */
    const char *role;            /* "source" or "target", for messages */
    const cf_observer *observer; /* may be NULL */
    int patience_seconds;
} endpoint;

/* The session has the pinned settings, and none of the server's timeouts. */
bool session_open(session *s, const endpoint *server, session_kind kind, cf_error *error);

/* Zeros are one that has seen no failure. */
typedef struct backoff {
    int failures;
    int64_t resumed_at;
} backoff;

/*
 * Logs the cause and pauses, longer with each failure, until work gets done or a minute passes without one. False if
 * the observer says to stop.
 */
bool backoff_pause(backoff *b, bool made_progress, const cf_observer *observer, const char *cause);

#endif
