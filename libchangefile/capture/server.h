/* Capture's connections to the source's server, and what that says of itself. */
#ifndef CAPTURE_SERVER_H
#define CAPTURE_SERVER_H

#include "client/connect.h"

#include <changefile/change.h>

typedef struct source_server {
    endpoint address;
    session sql;
    session replication;

    /* As of the last connection. */
    cf_source identity;
    bool on_standby;
    cf_lsn wal_end;
} source_server;

/* In the server's encoding, since names and text are taken as they are. */
bool server_open_sql(source_server *server, cf_error *error);

/* With `sql` open. It also sets `on_standby`. */
bool server_check_wal_level(source_server *server, cf_error *error);

/* Opens both sessions, and refuses a server that cannot decode. */
bool server_connect(source_server *server, cf_error *error);
void server_disconnect(source_server *server);

/* With `sql` open: sets `wal_end` and the identity, but for its timeline and selection. */
bool server_identify(source_server *server, cf_time *now, cf_error *error);
bool server_now(source_server *server, cf_time *now, cf_error *error);
bool server_timeline(session *replication, uint32_t *timeline, cf_error *error);

/* A position that decoding is sure to reach, after all that has committed. */
bool server_find_end(source_server *server, cf_lsn *end, cf_error *error);

#endif
