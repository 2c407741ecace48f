/* Who the source is, and whether it is set up. */
#include "capture/capture.h"

#include "base/clock.h"
#include "base/escape.h"

#include <stdio.h>
#include <stdlib.h>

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

bool source_now(session *s, cf_time *now, cf_error *error)
{
    return identify(s, &(cf_source){0}, &(cf_lsn){0}, now, error);
}

bool source_slot(session *s, const char *name, slot_state *slot, cf_error *error)
{
    /* By way of JSON, since older servers lack the columns that say why a slot is invalid. */
    PGresult *result =
        session_query(s, error,
                      "SELECT slot_type = 'logical', database = current_database(), active, plugin, wal_status,"
                      " confirmed_flush_lsn, restart_lsn, coalesce(to_jsonb(s) ->> 'invalidation_reason',"
                      "  CASE WHEN to_jsonb(s) ->> 'conflicting' = 'true' THEN 'conflict with recovery'"
                      "  WHEN wal_status = 'lost' THEN 'its WAL is gone' END), to_jsonb(s) ->> 'failover'"
                      " FROM pg_replication_slots s WHERE slot_name = $1",
                      name, NULL);

    *slot = (slot_state){.exists = PQntuples(result) > 0};
    if (slot->exists) {
        slot->logical = field_flag(result, 0, 0);
        slot->in_this_database = field_flag(result, 0, 1);
        slot->active = field_flag(result, 0, 2);
        snprintf(slot->plugin, sizeof slot->plugin, "%s", PQgetvalue(result, 0, 3));
        snprintf(slot->wal_status, sizeof slot->wal_status, "%s", PQgetvalue(result, 0, 4));
        slot->failover = field_flag(result, 0, 8);
        slot->confirmed = field_lsn(result, 0, 5);
        slot->restart = field_lsn(result, 0, 6);
        snprintf(slot->invalidation, sizeof slot->invalidation, "%s", PQgetvalue(result, 0, 7));
    }
    PQclear(result);
    return result != NULL;
}

bool source_check_slot(const char *name, const slot_state *slot, bool any_plugin, cf_error *error)
{
    if (!slot->logical)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" is physical, not logical", name);
    if (!slot->in_this_database)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" belongs to another database", name);
    if (any_plugin || strcmp(slot->plugin, PLUGIN_NAME) == 0)
        return true;
    fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" uses plugin \"%s\", not " PLUGIN_NAME, name, slot->plugin);
    return with_facts(error, CF_REASON_OTHER_PLUGIN, name, "");
}

static bool check_wal_level(capture *c, cf_error *error)
{
    PGresult *result = session_query(&c->sql, error, "SELECT current_setting('wal_level'), pg_is_in_recovery()", NULL);
    bool logical = result && strcmp(PQgetvalue(result, 0, 0), "logical") == 0;

    if (result && !logical) {
        fail(error, CF_ERROR_REFUSED, "the source has wal_level = %s, and decoding needs logical",
             PQgetvalue(result, 0, 0));
        with_hint(error, "Run ALTER SYSTEM SET wal_level = logical; and restart the server.");
    }
    c->on_standby = result && field_flag(result, 0, 1);
    PQclear(result);
    return logical;
}

/* A walsender that is busy and has nothing to send speaks only when half of its own timeout has passed. */
static bool make_talkative(capture *c, cf_error *error)
{
    buffer_printf(&c->replication.sql,
                  "SELECT set_config(name, '%ds', false) FROM pg_settings WHERE name = 'wal_sender_timeout'"
                  " AND setting::int NOT BETWEEN 1 AND %d * 1000",
                  c->server.patience_seconds, c->server.patience_seconds);
    return session_run_buffer(&c->replication, error);
}

bool source_connect(capture *c, cf_error *error)
{
    cf_time now;

    if (!session_open(&c->sql, &c->server, SESSION_LASTING, error))
        return false;

    /* Names and text are taken as they are. Only the plugin's options are converted, since people typed those. */
    const char *encoding = PQparameterStatus(c->sql.connection, "server_encoding");
    bool converts = strcmp(encoding, "SQL_ASCII") != 0 && strcmp(encoding, "MULE_INTERNAL") != 0;
    /* In this order, a promotion in between leaves it on the watch for one, and never with an old timeline. */
    return session_set_encoding(&c->sql, encoding, error) &&
           session_run(&c->sql, "SET synchronous_commit = local", error) && check_wal_level(c, error) &&
           identify(&c->sql, &c->source, &c->wal_end, &now, error) &&
           session_open(&c->replication, &c->server, SESSION_REPLICATION, error) && make_talkative(c, error) &&
           session_set_encoding(&c->replication, converts ? "UTF8" : "SQL_ASCII", error) &&
           timeline_ask(&c->replication, &c->source.timeline, error);
}

bool source_find_end(capture *c, cf_error *error)
{
    /*
     * Asynchronous commits may lie beyond what is flushed. Taking a transaction id makes a commit record after them,
     * which the server flushes soon, so that decoding is sure to get there.
     */
    PGresult *result =
        session_query(&c->sql, error,
                      "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn()"
                      " WHEN pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn() THEN pg_current_wal_flush_lsn()"
                      " WHEN pg_current_xact_id() IS NOT NULL THEN pg_current_wal_insert_lsn() END",
                      NULL);

    c->end_lsn = result ? field_lsn(result, 0, 0) : 0;
    PQclear(result);
    return result != NULL;
}

bool hint_more_slots(cf_error *error)
{
    return with_hint(error, "Raise max_replication_slots and restart the server, or drop a slot that is not in use. "
                            "A snapshot needs a second slot for a moment.");
}

bool hint_at_setup(cf_error *error)
{
    if (error_is(error, "58P01"))
        return with_hint(error, "Install the plugin on the server: run \"make install\" of " PLUGIN_NAME " there.");
    if (error_is(error, "53400"))
        return hint_more_slots(error);
    if (error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && strstr(error->message, PLUGIN_NAME))
        return with_hint(error, "Add it to the list, for instance with ALTER SYSTEM SET output_plugin_libraries = "
                                "'pgoutput', 'test_decoding', '" PLUGIN_NAME "'; SELECT pg_reload_conf();");
    return false;
}

/* The spool is looked at again after the slot, since its writer may have moved both meanwhile. */
static bool find_problem(const cf_spool_status *spool, const slot_state *slot, cf_slot_status *status, cf_error *error)
{
    cf_error problem;
    control now = {0};
    bool done = control_read(spool->directory, &now, error);

    if (!slot->exists)
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", spool->slot);
    else if (!source_check_slot(spool->slot, slot, false, &problem))
        status->held_bytes = 0;
    else if (slot->invalidation[0])
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" is lost: %s", spool->slot, slot->invalidation);
    else if (slot->confirmed > now.complete_lsn)
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" is ahead of the spool, so it is not this spool's",
             spool->slot);
    else
        problem.message[0] = '\0';
    snprintf(status->problem, sizeof status->problem, "%.255s", problem.message);
    control_free(&now);
    return done;
}

bool cf_slot_inspect(const char *connection, const cf_spool_status *spool, cf_slot_status *status, cf_error *error)
{
    session s = {0};
    cf_source source = {0};
    slot_state slot = {0};
    cf_lsn wal_end = 0;
    cf_time now = 0;
    bool done = session_open(&s, &(endpoint){.connection = connection, .role = "database"}, SESSION_BRIEF, error) &&
                identify(&s, &source, &wal_end, &now, error) && source_slot(&s, spool->slot, &slot, error);

    session_close(&s);
    *status = (cf_slot_status){.is_source = done && source_same_database(&source, &spool->source)};
    if (!status->is_source)
        return done;
    status->exists = slot.exists;
    status->active = slot.active;
    memcpy(status->wal_status, slot.wal_status, sizeof status->wal_status);
    status->wal_end = wal_end;
    status->lag_bytes = wal_end > spool->complete_lsn ? wal_end - spool->complete_lsn : 0;
    status->held_bytes = slot.restart && wal_end > slot.restart ? wal_end - slot.restart : 0;
    if (status->lag_bytes > 0 && spool->complete_time > 0 && now > spool->complete_time)
        status->lag_seconds = (double)(now - spool->complete_time) / MICROSECONDS;
    return !spool->ready || find_problem(spool, &slot, status, error);
}

bool source_drop_slot(capture *c, cf_error *error)
{
    slot_state slot;
    cf_time now;

    if (!session_open(&c->sql, &c->server, SESSION_LASTING, error) ||
        !identify(&c->sql, &c->source, &c->wal_end, &now, error) || !source_slot(&c->sql, c->slot, &slot, error) ||
        (c->spool && c->spool->control.exists && !spool_check_source(c->spool, &c->source, error)))
        return false;
    if (!slot.exists) {
        observer_log(c->observer, "replication slot \"%s\" does not exist", c->slot);
        return true;
    }
    if (!source_check_slot(c->slot, &slot, false, error))
        return false;
    if (c->spool && c->spool->control.ready && slot.confirmed > c->spool->control.complete_lsn) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" is ahead of spool \"%s\", so it may feed another",
             c->slot, c->options->directory);
        return with_facts(error, CF_REASON_OTHERS_SLOT, c->slot, "");
    }
    for (int attempt = 1;; attempt++) {
        PGresult *result = session_query(&c->sql, error, "SELECT pg_drop_replication_slot($1)", c->slot, NULL);

        PQclear(result);
        if (result)
            observer_log(c->observer, "dropped replication slot \"%s\"", c->slot);
        if (result || !waits_for_slot(c, error, attempt))
            return result != NULL;
    }
}

bool waits_for_slot(const capture *c, const cf_error *error, int attempt)
{
    enum { ATTEMPTS = 100, PAUSE_MILLISECONDS = 100 };

    return error_is(error, SQLSTATE_OBJECT_IN_USE) && attempt < ATTEMPTS &&
           observer_sleep(c->observer, PAUSE_MILLISECONDS);
}
