/* Capture from start to end, across connections. */
#include "capture/capture.h"

#include <stdlib.h>
#include <unistd.h>

enum { FIRST_SERVER_WITH_FAILOVER = 170000, DEFAULT_RECEIVE_SECONDS = 60, LONGEST_RECEIVE_SECONDS = 86400 };

static bool check_slot_name(const char *name, cf_error *error)
{
    if (!name || (*name && strlen(name) < 64 && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]))
        return true;
    fail(error, CF_ERROR_USAGE, "\"%s\" is not a valid name for a replication slot", name);
    return with_hint(error, "Use up to 63 lower-case letters, digits and underscores.");
}

static bool choose_slot(capture *c, cf_error *error)
{
    const control *spool = c->spool ? &c->spool->control : &(control){0};

    c->slot = c->options->slot ? c->options->slot : spool->exists ? arena_string(&c->memory, spool->slot) : NULL;
    if (!c->slot)
        return fail(error, CF_ERROR_USAGE, "no replication slot is named");
    if (!spool->ready || strcmp(c->slot, spool->slot) == 0)
        return check_slot_name(c->slot, error);
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" is fed by replication slot \"%s\", not \"%s\"", c->options->directory,
         spool->slot, c->slot);
    return with_hint(error, "Name that slot, or give this one a directory of its own.");
}

static bool choose_selection(capture *c, cf_error *error)
{
    const control *spool = &c->spool->control;
    bool inherits = c->options->plugin_option_count == 0 && spool->ready;

    c->plugin_options = inherits ? spool->options : c->options->plugin_options;
    c->plugin_option_count = inherits ? spool->option_count : c->options->plugin_option_count;
    if (!(c->selector = cf_selector_create(error)))
        return false;
    for (size_t i = 0; i < c->plugin_option_count; i++) {
        const cf_plugin_option *option = &c->plugin_options[i];
        cf_rule rule;

        if (!selector_rule_named(option->name, &rule))
            return fail(error, CF_ERROR_USAGE, "plugin option \"%s\" is not one that selects", option->name);
        if (!cf_selector_add(c->selector, rule, option->value, error))
            return false;
    }
    return (c->source.selection = selector_describe(c->selector, "")) || fail_memory(error);
}

static bool open_spool(capture *c, cf_error *error)
{
    const cf_capture_options *o = c->options;

    c->spool = spool_open(o->directory, &(spool_settings){o->seal_bytes, o->seal_seconds, o->group_access, o->observer},
                          error);
    return c->spool && choose_slot(c, error) && choose_selection(c, error);
}

static bool check_failover(const capture *c, cf_error *error)
{
    return !c->options->failover || c->source.server_version >= FIRST_SERVER_WITH_FAILOVER ||
           fail(error, CF_ERROR_REFUSED, "failover slots need PostgreSQL 17 or later");
}

static bool make_failover(capture *c, cf_error *error)
{
    for (int attempt = 1;; attempt++) {
        buffer_printf(&c->replication.sql, "ALTER_REPLICATION_SLOT \"%s\" (FAILOVER true)", c->slot);
        if (session_run_buffer(&c->replication, error))
            return true;
        if (!waits_for_slot(c, error, attempt))
            return false;
    }
}

static bool run_connection(capture *c, cf_error *error)
{
    spool_writer *spool = c->spool;
    slot_state slot;

    c->has_history = spool->control.ready;
    c->awaits_replay = false;
    if (!source_connect(c, error) || !check_failover(c, error) ||
        (c->has_history && !spool_check_source(spool, &c->source, error)) ||
        (!c->has_streamed && !report_keyless_tables(c, error)) || (!c->has_history && !capture_begin(c, error)) ||
        !source_slot(&c->sql, c->slot, &slot, error) ||
        (slot.exists && !source_check_slot(c->slot, &slot, false, error)) || !timeline_follow(c, &slot, error) ||
        !spool_check_slot(spool, slot.exists, slot.invalidation[0] ? slot.invalidation : NULL, slot.confirmed,
                          c->has_history ? c->wal_end : UINT64_MAX, error) ||
        (c->options->failover && !slot.failover && !make_failover(c, error)) ||
        (c->options->end_now && !c->end_lsn && !source_find_end(c, error)))
        return false;
    spool->control.source.server_version = c->source.server_version;
    if (c->on_standby)
        session_close(&c->sql);
    c->finished = c->end_lsn && slot.confirmed >= c->end_lsn;
    return c->finished || capture_stream(c, slot.confirmed, error);
}

static void disconnect(capture *c)
{
    session_close(&c->sql);
    session_close(&c->replication);
    session_close(&c->watch);
}

/* Whether the source, and not the spool or its disk, is the cause, and another connection may do better. */
static bool may_pass(const capture *c, const cf_error *error)
{
    return error_is(error, SQLSTATE_CONNECTION_LOST) || error_is(error, "40") || error_is(error, "57014") ||
           c->awaits_replay || (c->has_streamed && error_is(error, SQLSTATE_OBJECT_IN_USE));
}

static int first_patience(const cf_capture_options *options)
{
    uint32_t seconds = options->receive_seconds ? options->receive_seconds : DEFAULT_RECEIVE_SECONDS;

    return seconds < LONGEST_RECEIVE_SECONDS ? (int)seconds : LONGEST_RECEIVE_SECONDS;
}

static bool run_connections(capture *c, cf_error *error)
{
    const control *spool = &c->spool->control;
    backoff pauses = {0};

    do {
        cf_lsn before = spool->complete_lsn;
        bool done = run_connection(c, error);
        bool timed_out = c->replication.given_up == SESSION_TIMED_OUT;

        disconnect(c);
        c->is_quiet = done;
        if (done)
            continue;

        cf_error cause = *error;

        if (!spool->ready && observer_stops(c->observer)) {
            observer_log(c->observer, "stopped before the spool was ready; the next start begins it again");
            return true;
        }
        if (!may_pass(c, &cause) || !spool->ready || !spool_abandon(c->spool, error))
            return false;
        if (!observer_stops(c->observer) &&
            (c->options->no_retry || !(c->has_streamed || (c->awaits_replay && !c->options->end_now))))
            return false;
        /* A walsender may need long for one transaction, and would begin it anew each time. */
        if (spool->complete_lsn > before)
            c->server.patience_seconds = first_patience(c->options);
        else if (timed_out && c->server.patience_seconds < LONGEST_RECEIVE_SECONDS)
            c->server.patience_seconds *= 2;
        if (!command_tend(c, false, error))
            return false;
        backoff_pause(&pauses, spool->complete_lsn > before, c->observer, cause.message);
    } while (!c->finished && !observer_stops(c->observer));
    if (!spool_seal(c->spool, error))
        return false;
    observer_log(c->observer, "stopped; the spool is complete up to %s", cf_lsn_label(spool->complete_lsn).text);
    return true;
}

static capture capture_of(const cf_capture_options *options)
{
    return (capture){.options = options,
                     .observer = &options->observer,
                     .end_lsn = options->end_lsn,
                     .server = {options->connection, "source", &options->observer, first_patience(options)}};
}

static void release(capture *c)
{
    disconnect(c);
    spool_close(c->spool);
    cf_selector_free(c->selector);
    arena_free(&c->memory);
}

bool cf_capture(const cf_capture_options *options, cf_error *error)
{
    capture c = capture_of(options);
    bool done = check_slot_name(options->slot, error) && check_slot_name(options->from_slot, error) &&
                (options->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) &&
                open_spool(&c, error) && command_accompany(&c, run_connections, error);

    release(&c);
    return done;
}

bool cf_capture_drop_slot(const cf_capture_options *options, cf_error *error)
{
    capture c = capture_of(options);
    bool has_spool = options->directory && access(spool_file(options->directory, CONTROL_FILE).text, F_OK) == 0;
    bool done = (has_spool ? open_spool(&c, error) : choose_slot(&c, error)) && source_drop_slot(&c, error);

    release(&c);
    return done;
}
