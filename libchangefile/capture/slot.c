/* Reading, making, moving and dropping replication slots. */
#include "capture/slot.h"

#include <stdio.h>

enum { IN_USE_ATTEMPTS = 100, PAUSE_MILLISECONDS = 100 };

bool slot_read(session *sql, const char *name, slot_state *slot, cf_error *error)
{
    /* By way of JSON, since older servers lack the columns that say why a slot is invalid. */
    PGresult *result =
        session_query(sql, error,
                      "SELECT slot_type = 'logical', database = current_database(), active, plugin, wal_status,"
                      " confirmed_flush_lsn, restart_lsn, coalesce(to_jsonb(s) ->> 'invalidation_reason',"
                      "  CASE WHEN to_jsonb(s) ->> 'conflicting' = 'true' THEN 'conflict with recovery'"
                      "  WHEN wal_status = 'lost' THEN 'its WAL is gone' END), to_jsonb(s) ->> 'failover', two_phase"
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
        slot->two_phase = field_flag(result, 0, 9);
        slot->confirmed = field_lsn(result, 0, 5);
        slot->restart = field_lsn(result, 0, 6);
        snprintf(slot->invalidation, sizeof slot->invalidation, "%s", PQgetvalue(result, 0, 7));
    }
    PQclear(result);
    return result != NULL;
}

bool slot_check(const char *name, const slot_state *slot, const char *plugin, cf_error *error)
{
    if (!slot->logical)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" is physical, not logical", name);
    if (!slot->in_this_database)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" belongs to another database", name);
    if (plugin && strcmp(slot->plugin, plugin) != 0)
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" uses plugin \"%s\", not %s", name, slot->plugin, plugin);
    else if (plugin && slot->two_phase && strcmp(plugin, "pgoutput") == 0)
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" sends transactions when they are prepared", name);
    else
        return true;
    return with_facts(error, CF_REASON_OTHER_PLUGIN, name, "");
}

bool slot_read_own(capture_source *source, slot_state *slot, cf_error *error)
{
    return slot_read(&source->server.sql, source->slot, slot, error) &&
           (!slot->exists || slot_check(source->slot, slot, source->type->plugin, error));
}

static bool hint_more_slots(cf_error *error)
{
    return with_hint(error, "Raise max_replication_slots and restart the server, or drop a slot that is not in use. "
                            "A snapshot needs a second slot for a moment.");
}

static bool hint_at_setup(const capture_source *source, cf_error *error)
{
    source->type->hint_at_setup(error);
    return error_is(error, "53400") && hint_more_slots(error);
}

bool slot_check_room(capture_source *source, int needed, cf_error *error)
{
    for (int attempt = 0;; attempt++) {
        PGresult *result =
            session_query(&source->server.sql, error,
                          "SELECT current_setting('max_replication_slots')::int - count(*),"
                          " bool_or(temporary AND slot_name LIKE 'changecat\\_%') FROM pg_replication_slots",
                          NULL);
        if (!result)
            return false;

        int free_slots = (int)field_number(result, 0, 0);
        bool some_may_go = field_flag(result, 0, 1);
        PQclear(result);
        if (free_slots >= needed)
            return true;
        if (!some_may_go || attempt == 50 || !observer_sleep(source->observer, PAUSE_MILLISECONDS)) {
            fail(error, CF_ERROR_REFUSED, "the source has %d free replication slot%s, and this needs %d", free_slots,
                 free_slots == 1 ? "" : "s", needed);
            return hint_more_slots(error);
        }
    }
}

PGresult *slot_create(capture_source *source, const char *name, bool for_snapshot, cf_error *error)
{
    session *s = &source->server.replication;

    buffer_printf(&s->sql, "CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL %s %s", name, for_snapshot ? "TEMPORARY" : "",
                  source->type->plugin, for_snapshot ? "EXPORT_SNAPSHOT" : "NOEXPORT_SNAPSHOT");
    if (source->server.on_standby)
        observer_log(source->observer, "waiting for the primary to log its running transactions, which "
                                       "pg_log_standby_snapshot() does there at once");
    s->patience_seconds = 0;

    PGresult *result = session_query_buffer(s, error);

    s->patience_seconds = source->server.address.patience_seconds;
    if (!result)
        hint_at_setup(source, error);
    return result;
}

bool slot_copy(capture_source *source, const char *from, cf_error *error)
{
    PGresult *result =
        session_query(&source->server.sql, error, "SELECT pg_copy_logical_replication_slot($1, $2, false, $3)", from,
                      source->slot, source->type->plugin, NULL);

    PQclear(result);
    return result || hint_at_setup(source, error);
}

/* Runs the statement in the session's buffer, with the slot's name and an LSN as parameters unless they are NULL. */
static bool run_when_free(const capture_source *source, session *s, const char *name, const char *lsn, cf_error *error)
{
    buffer statement = s->sql;
    PGresult *result = NULL;

    s->sql = (buffer){0};
    for (int attempt = 1; buffer_check(&statement, error); attempt++)
        if ((result = session_query(s, error, buffer_text(&statement), name, lsn, NULL)) ||
            !error_is(error, SQLSTATE_OBJECT_IN_USE) || attempt == IN_USE_ATTEMPTS ||
            !observer_sleep(source->observer, PAUSE_MILLISECONDS))
            break;
    buffer_free(&statement);
    PQclear(result);
    return result != NULL;
}

bool slot_start_streaming(capture_source *source, const char *plugin_options, cf_error *error)
{
    session *s = &source->server.replication;

    buffer_printf(&s->sql, "START_REPLICATION SLOT \"%s\" LOGICAL 0/0 (%s)", source->slot, plugin_options);
    if (!run_when_free(source, s, NULL, NULL, error))
        return hint_at_setup(source, error);
    /* From here on only reports are sent, and a frozen server must not hold one up. */
    return PQsetnonblocking(s->connection, true) == 0 || session_fail(s, NULL, error);
}

bool slot_make_failover(capture_source *source, cf_error *error)
{
    buffer_printf(&source->server.replication.sql, "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)", source->slot);
    return run_when_free(source, &source->server.replication, NULL, NULL, error);
}

bool slot_run_when_free(capture_source *source, cf_lsn lsn, cf_error *error)
{
    return run_when_free(source, &source->server.sql, source->slot, cf_lsn_label(lsn).text, error);
}

bool slot_advance(capture_source *source, cf_lsn lsn, cf_error *error)
{
    session *s = &source->server.sql;

    /* It reads the WAL from the slot's restart position, however long that takes. */
    s->patience_seconds = 0;
    buffer_string(&s->sql, "SELECT pg_replication_slot_advance(slot_name, $2) FROM pg_replication_slots"
                           " WHERE slot_name = $1 AND confirmed_flush_lsn <= $2::pg_lsn");

    bool done = slot_run_when_free(source, lsn, error);

    s->patience_seconds = source->server.address.patience_seconds;
    return done;
}

bool slot_drop(capture_source *source, cf_error *error)
{
    buffer_string(&source->server.sql.sql, "SELECT pg_drop_replication_slot($1)");
    return run_when_free(source, &source->server.sql, source->slot, NULL, error);
}
