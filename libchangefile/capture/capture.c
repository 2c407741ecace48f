/* Capture from start to end, across connections. */
#include "capture/capture.h"

#include <stdlib.h>
#include <unistd.h>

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

static bool run_connection(capture *c, cf_error *error)
{
    spool_writer *spool = c->spool;
    bool is_new = !spool->control.ready;
    slot_state slot;

    if (!source_connect(c, error) || (!is_new && !spool_check_source(spool, &c->source, error)) ||
        (!c->has_streamed && !report_keyless_tables(c, error)) || (is_new && !capture_begin(c, error)) ||
        !source_follow_timeline(c, error) || !source_slot(&c->sql, c->slot, &slot, error) ||
        (slot.exists && !source_check_slot(c->slot, &slot, false, error)) ||
        !spool_check_slot(spool, slot.exists, slot.invalidation[0] ? slot.invalidation : NULL, slot.confirmed,
                          is_new ? UINT64_MAX : c->wal_end, error) ||
        (c->options->end_now && !c->end_lsn && !source_find_end(c, error)))
        return false;
    spool->control.source.server_version = c->source.server_version;
    session_close(&c->sql);
    c->finished = c->end_lsn && slot.confirmed >= c->end_lsn;
    return c->finished || capture_stream(c, slot.confirmed, error);
}

static bool run_connections(capture *c, cf_error *error)
{
    while (!run_connection(c, error)) {
        bool lost = c->sql.lost || c->replication.lost ||
                    (c->has_streamed && session_state_is(&c->replication, SQLSTATE_OBJECT_IN_USE)) ||
                    session_state_is(&c->replication, "40001");
        cf_error cause = *error;

        session_close(&c->sql);
        session_close(&c->replication);
        c->sql = c->replication = (session){0};
        if (!c->spool->control.ready && observer_stops(c->observer)) {
            observer_log(c->observer, "stopped before the spool was ready; the next start begins it again");
            return true;
        }
        if (!lost || (c->spool->control.ready && !spool_abandon(c->spool, error)))
            return false;
        if (c->options->no_retry || !c->has_streamed)
            return false;
        if (!pause_before_retry(c->observer, cause.message, &c->failures))
            break;
    }
    if (c->spool->control.ready)
        observer_log(c->observer, "stopped; the spool is complete up to %s",
                     cf_lsn_label(c->spool->control.complete_lsn).text);
    return true;
}

static void release(capture *c)
{
    session_close(&c->sql);
    session_close(&c->replication);
    spool_close(c->spool);
    cf_selector_free(c->selector);
    arena_free(&c->memory);
}

bool cf_capture(const cf_capture_options *options, cf_error *error)
{
    capture c = {.options = options, .observer = &options->observer, .end_lsn = options->end_lsn};
    bool done = check_slot_name(options->slot, error) && check_slot_name(options->from_slot, error) &&
                (options->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) &&
                open_spool(&c, error) && run_connections(&c, error) && command_tend(&c, true, error);

    release(&c);
    return done;
}

bool cf_capture_drop_slot(const cf_capture_options *options, cf_error *error)
{
    capture c = {.options = options, .observer = &options->observer};
    bool has_spool = options->directory && access(spool_file(options->directory, CONTROL_FILE).text, F_OK) == 0;
    bool done = (has_spool ? open_spool(&c, error) : choose_slot(&c, error)) && source_drop_slot(&c, error);

    release(&c);
    return done;
}
