/*
 * A new spool and its slot. The snapshot is taken with a temporary slot, which is copied only once the snapshot is on
 * disk. So an attempt that is killed leaves no slot behind, and capture never has to drop one.
 */
#include "capture/capture.h"

#include "spool/snapshot_sql.h"

#include <stdio.h>

static bool create_spool(capture *c, bool snapshot, cf_error *error)
{
    return spool_create(c->spool, &c->source, c->slot, snapshot, c->plugin_options, c->plugin_option_count, error);
}

static bool copy_slot(capture *c, const char *from, cf_error *error)
{
    PGresult *result =
        session_query(&c->sql, error, "SELECT pg_copy_logical_replication_slot($1, $2, false, '" PLUGIN_NAME "')", from,
                      c->slot, NULL);

    PQclear(result);
    return result || hint_at_setup(error);
}

/* It waits for the transactions that are running. */
static PGresult *create_slot(capture *c, const char *name, bool for_snapshot, cf_error *error)
{
    session *s = &c->replication;

    buffer_printf(&s->sql, "CREATE_REPLICATION_SLOT \"%s\" %s LOGICAL " PLUGIN_NAME " %s", name,
                  for_snapshot ? "TEMPORARY" : "", for_snapshot ? "EXPORT_SNAPSHOT" : "NOEXPORT_SNAPSHOT");

    s->patience_seconds = 0;

    PGresult *result = session_query_buffer(s, error);

    s->patience_seconds = c->server.patience_seconds;
    if (!result)
        hint_at_setup(error);
    return result;
}

static bool check_free_slots(capture *c, int needed, cf_error *error)
{
    for (int attempt = 0;; attempt++) {
        PGresult *result =
            session_query(&c->sql, error,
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
        if (!some_may_go || attempt == 50 || !observer_sleep(c->observer, 100)) {
            fail(error, CF_ERROR_REFUSED, "the source has %d free replication slot%s, and this needs %d", free_slots,
                 free_slots == 1 ? "" : "s", needed);
            return hint_more_slots(error);
        }
    }
}

static bool try_snapshot(capture *c, bool *changed, cf_error *error)
{
    char temporary[64];
    cf_time now;

    snprintf(temporary, sizeof temporary, "changecat_%d", PQbackendPID(c->replication.connection));

    PGresult *created = create_spool(c, true, error) ? create_slot(c, temporary, true, error) : NULL;
    bool done = created && source_now(&c->sql, &now, error) &&
                spool_set_start(c->spool, field_lsn(created, 0, 1), now, error) &&
                snapshot_copy(c, PQgetvalue(created, 0, 2), changed, error);
    PQclear(created);
    if (!done || (!*changed && !(spool_seal(c->spool, error) && copy_slot(c, temporary, error))))
        return false;
    buffer_printf(&c->replication.sql, "DROP_REPLICATION_SLOT \"%s\"", temporary);
    return session_run_buffer(&c->replication, error);
}

static bool begin_with_snapshot(capture *c, cf_error *error)
{
    if (!check_free_slots(c, 2, error))
        return false;
    for (int attempt = 0; attempt < SNAPSHOT_ATTEMPTS; attempt++) {
        bool changed = false;

        if (!try_snapshot(c, &changed, error))
            return false;
        if (!changed)
            return true;
    }
    fail(error, CF_ERROR_TEMPORARY, "could not take a snapshot: tables were changed by DDL in each of %d attempts",
         SNAPSHOT_ATTEMPTS);
    return with_hint(error, "Exclude the table that is truncated or altered all the time, or try at a quieter moment.");
}

static bool begin_from_slot(capture *c, const char *name, cf_error *error)
{
    slot_state from;

    if (!source_slot(&c->sql, name, &from, error))
        return false;
    if (!from.exists)
        return fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", name);
    if (!source_check_slot(name, &from, true, error))
        return false;
    if (from.invalidation[0])
        return fail(error, CF_ERROR_REFUSED, "cannot copy replication slot \"%s\", which was invalidated: %s", name,
                    from.invalidation);
    return check_free_slots(c, 1, error) && create_spool(c, false, error) && copy_slot(c, name, error);
}

static bool begin_bare(capture *c, cf_error *error)
{
    PGresult *created =
        check_free_slots(c, 1, error) && create_spool(c, false, error) ? create_slot(c, c->slot, false, error) : NULL;

    PQclear(created);
    return created != NULL;
}

static bool was_made_for_spool(const capture *c, const slot_state *slot)
{
    const control *spool = &c->spool->control;

    return spool_was_begun_with(c->spool, slot->confirmed) && strcmp(spool->slot, c->slot) == 0 &&
           source_same_database(&spool->source, &c->source) &&
           strcmp(spool->source.selection, c->source.selection) == 0;
}

static bool await_slot(capture *c, slot_state *slot, cf_error *error)
{
    /* A killed run's server process may still be making it. */
    for (int attempt = 0; source_slot(&c->sql, c->slot, slot, error); attempt++)
        if (!slot->active || !c->spool->control.exists || attempt == 100 || !observer_sleep(c->observer, 100))
            return true;
    return false;
}

static bool obtain_slot(capture *c, cf_error *error)
{
    const cf_capture_options *options = c->options;
    slot_state slot;

    if (!await_slot(c, &slot, error) || (slot.exists && !source_check_slot(c->slot, &slot, false, error)))
        return false;
    if (slot.exists && was_made_for_spool(c, &slot))
        return true;
    if (slot.exists && options->create_slot) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" already exists, and \"%s\" is not its spool", c->slot,
             options->directory);
        return with_reason(error, CF_REASON_SLOT_EXISTS);
    }
    if (slot.exists)
        return create_spool(c, false, error);
    if (!options->create_slot) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", c->slot);
        return with_reason(error, CF_REASON_NO_SLOT);
    }
    return options->from_slot     ? begin_from_slot(c, options->from_slot, error)
           : options->no_snapshot ? begin_bare(c, error)
                                  : begin_with_snapshot(c, error);
}

bool capture_begin(capture *c, cf_error *error)
{
    slot_state slot;
    cf_time now;

    if (!obtain_slot(c, error) || !source_slot(&c->sql, c->slot, &slot, error) || !source_now(&c->sql, &now, error))
        return false;
    if (slot.confirmed == 0)
        return fail(error, CF_ERROR_TEMPORARY, "replication slot \"%s\" is still being created", c->slot);

    /* An older slot has changes that are older than now. */
    bool is_new = c->options->create_slot && !c->options->from_slot;
    return (c->spool->control.snapshot || spool_set_start(c->spool, slot.confirmed, is_new ? now : 0, error)) &&
           spool_make_ready(c->spool, error);
}
