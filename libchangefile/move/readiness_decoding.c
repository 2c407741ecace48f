/* Whether the source will give capture a slot and a stream. */
#include "capture/confirming.h"
#include "capture/slot.h"
#include "move/readiness_parts.h"

#include <stdio.h>

static bool check_slots(inspection *in, bool *has_room, cf_error *error)
{
    const readiness *r = in->asked;
    slot_state slot;

    if (!slot_read(&in->source.server.sql, r->slot, &slot, error))
        return false;
    if (slot.exists && r->may_own_slot)
        return true;
    if (slot.exists) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" already exists, and \"%s\" is not its spool", r->slot,
             r->options->directory);
        with_hint(error,
                  "Give the slot another name. Or, if nothing needs that one, run on the source:\n"
                  "SELECT pg_drop_replication_slot('%s');",
                  r->slot);
        findings_report(&in->findings, true, error);
    }
    *has_room = slot_check_room(&in->source, 2, error);
    return *has_room || findings_take_refusal(&in->findings, error);
}

static bool check_standby_names(inspection *in, cf_error *error)
{
    bool is_awaited;

    if (!confirming_is_awaited(&in->source.server, &is_awaited, error))
        return false;
    if (is_awaited) {
        fail(error, CF_ERROR_REFUSED,
             "synchronous_standby_names on the source names capture, which then gets no schema");
        with_hint(error, "Take it out of that setting, or add another application_name to the source's connection.");
        findings_report(&in->findings, true, error);
    }
    return true;
}

/* Only making a slot loads the plugin. That comes before the wait for running transactions, which is cut short. */
static bool try_plugin(inspection *in, cf_error *error)
{
    capture_source *source = &in->source;
    session *s = &source->server.replication;
    cf_label slot;

    snprintf(slot.text, sizeof slot.text, "changecat_%d", PQbackendPID(s->connection));
    buffer_printf(&s->sql,
                  "SET LOCAL lock_timeout = '1ms'; SET LOCAL statement_timeout = '200ms';"
                  "SELECT pg_create_logical_replication_slot('%s', '%s', true)",
                  slot.text, source->type->plugin);
    if (!session_run_buffer(s, error)) {
        source->type->hint_at_setup(error);
        return error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE) || (error_is(error, "57014") && !s->lost) ||
               findings_take_refusal(&in->findings, error);
    }
    source->newest_format = source->server.identity.format = CF_FORMAT_VERSION;
    if (!source->type->try_format(source, slot.text, error))
        return false;
    if (source->server.identity.format < 2) {
        fail(error, CF_ERROR_REFUSED, "the source's plugin sends only format 1, which has only tables");
        with_hint(error, "Install the newer plugin on the source.");
        findings_report(&in->findings, true, error);
        return true;
    }
    buffer_printf(&s->sql, "DROP_REPLICATION_SLOT \"%s\"", slot.text);
    return session_run_buffer(s, error);
}

/* For when no slot can be made yet. Not every server has the setting, and not every role sees it. */
static bool check_plugin_list(inspection *in, cf_error *error)
{
    static const fault unlisted = {true, "output_plugin_libraries on the source lacks ", "plugin", "",
                                   .hint = "As a superuser on the source:"};

    return findings_report_rows(
        &in->findings,
        session_query(
            &in->source.server.sql, error,
            "SELECT $1::text, format(E'ALTER SYSTEM SET %s = %s;\\nSELECT pg_reload_conf();', name,"
            " concat_ws(', ', nullif(setting, ''), $1)) FROM pg_settings"
            " WHERE name = 'output_plugin_libraries' AND $1 <> ALL (regexp_split_to_array(setting, '[\", ]+'))",
            in->source.type->plugin, NULL),
        &unlisted);
}

static bool open_replication(inspection *in, bool *is_open, cf_error *error)
{
    source_server *server = &in->source.server;

    *is_open = session_open(&server->replication, &server->address, SESSION_REPLICATION, error);
    if (*is_open || observer_stops(in->source.observer))
        return *is_open;
    if (strstr(error->message, "max_wal_senders"))
        with_hint(error, "Raise max_wal_senders on the source, and restart it.");
    error->code = CF_ERROR_REFUSED;
    findings_report(&in->findings, true, error);
    return true;
}

bool inspect_decoding(inspection *in, cf_error *error)
{
    bool is_logical = server_check_wal_level(&in->source.server, error);
    bool has_room = false;
    bool is_open = false;
    bool done = (is_logical || findings_take_refusal(&in->findings, error)) && open_replication(in, &is_open, error) &&
                (!is_open || check_standby_names(in, error)) &&
                (!in->asked->needs_snapshot || check_slots(in, &has_room, error)) &&
                (is_logical && is_open && has_room ? try_plugin : check_plugin_list)(in, error);

    session_close(&in->source.server.replication);
    return done;
}
