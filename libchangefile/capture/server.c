/* Connecting to the source, and asking who and where it is. */
#include "capture/server.h"

#include <stdio.h>

#define WAL_END_SQL "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END"

static bool identify(session *s, cf_source *source, cf_lsn *wal_end, cf_time *now, cf_error *error)
{
    PGresult *result = session_query(
        s, error,
        "SELECT system_identifier, d.oid, datname, getdatabaseencoding(), " WAL_END_SQL ", " SQL_TIME(
            "clock_timestamp()") " FROM pg_control_system(), pg_database d WHERE datname = current_database()",
        NULL);

    if (!result)
        return false;
    source->system_identifier = field_number(result, 0, 0);
    source->database_oid = (uint32_t)field_number(result, 0, 1);
    source->server_version = (uint32_t)PQserverVersion(s->connection);
    snprintf(source->database, sizeof source->database, "%s", PQgetvalue(result, 0, 2));
    snprintf(source->encoding, sizeof source->encoding, "%s", PQgetvalue(result, 0, 3));
    *wal_end = field_lsn(result, 0, 4);
    *now = (cf_time)field_number(result, 0, 5);
    PQclear(result);
    return true;
}

bool server_identify(source_server *server, cf_time *now, cf_error *error)
{
    return identify(&server->sql, &server->identity, &server->wal_end, now, error);
}

bool server_now(source_server *server, cf_time *now, cf_error *error)
{
    return identify(&server->sql, &(cf_source){0}, &(cf_lsn){0}, now, error);
}

bool server_timeline(session *replication, uint32_t *timeline, cf_error *error)
{
    PGresult *result = session_query(replication, error, "IDENTIFY_SYSTEM", NULL);

    *timeline = result ? (uint32_t)field_number(result, 0, 1) : 0;
    PQclear(result);
    return result != NULL;
}

bool server_check_wal_level(source_server *server, cf_error *error)
{
    PGresult *result =
        session_query(&server->sql, error, "SELECT current_setting('wal_level'), pg_is_in_recovery()", NULL);
    bool logical = result && strcmp(PQgetvalue(result, 0, 0), "logical") == 0;

    if (result && !logical) {
        fail(error, CF_ERROR_REFUSED, "the source has wal_level = %s, and decoding needs logical",
             PQgetvalue(result, 0, 0));
        with_hint(error, "Run ALTER SYSTEM SET wal_level = logical; and restart the server.");
    }
    server->on_standby = result && field_flag(result, 0, 1);
    PQclear(result);
    return logical;
}

/* A walsender that is busy and has nothing to send speaks only when half of its own timeout has passed. */
static bool make_talkative(source_server *server, cf_error *error)
{
    buffer_printf(&server->replication.sql,
                  "SELECT set_config(name, '%ds', false) FROM pg_settings WHERE name = 'wal_sender_timeout'"
                  " AND setting::int NOT BETWEEN 1 AND %d * 1000",
                  server->address.patience_seconds, server->address.patience_seconds);
    return session_run_buffer(&server->replication, error);
}

bool server_open_sql(source_server *server, cf_error *error)
{
    session *s = &server->sql;

    return session_open(s, &server->address, SESSION_LASTING, error) &&
           session_set_encoding(s, PQparameterStatus(s->connection, "server_encoding"), error) &&
           session_run(s, "SET synchronous_commit = local", error);
}

bool server_connect(source_server *server, cf_error *error)
{
    cf_time now;

    if (!server_open_sql(server, error))
        return false;

    /* Only the plugin's options are converted, since people typed those. */
    const char *encoding = PQparameterStatus(server->sql.connection, "server_encoding");
    bool converts = strcmp(encoding, "SQL_ASCII") != 0 && strcmp(encoding, "MULE_INTERNAL") != 0;
    /* In this order, a promotion in between leaves it on the watch for one, and never with an old timeline. */
    return server_check_wal_level(server, error) && server_identify(server, &now, error) &&
           session_open(&server->replication, &server->address, SESSION_REPLICATION, error) &&
           make_talkative(server, error) &&
           session_set_encoding(&server->replication, converts ? "UTF8" : "SQL_ASCII", error) &&
           server_timeline(&server->replication, &server->identity.timeline, error);
}

void server_disconnect(source_server *server)
{
    session_close(&server->sql);
    session_close(&server->replication);
}

bool server_find_end(source_server *server, cf_lsn *end, cf_error *error)
{
    /*
     * Asynchronous commits may lie beyond what is flushed. Taking a transaction id makes a commit record after them,
     * which the server flushes soon, so that decoding is sure to get there.
     */
    PGresult *result =
        session_query(&server->sql, error,
                      "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
                      " WHEN pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn()"
                      " WHEN pg_current_xact_id() IS NOT NULL THEN pg_current_wal_insert_lsn() END",
                      NULL);

    *end = result ? field_lsn(result, 0, 0) : 0;
    PQclear(result);
    return result != NULL;
}
