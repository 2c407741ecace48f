/* The source whose slot has the server's own pgoutput. */
#include "base/escape.h"
#include "capture/pgoutput_changes.h"
#include "capture/slot.h"

#include <stdlib.h>

typedef struct decoding {
    catalog_watch watch;
    pgoutput_changes changes;
} decoding;

/* A commit that waits for capture is not visible, and capture waits until it is. */
static bool refuse_synchronous(capture_source *source, cf_error *error)
{
    if (source->newest_format >= 2)
        return true;
    fail(error, CF_ERROR_REFUSED, "with pgoutput, capture cannot be a synchronous standby");
    return with_hint(error, "Take it out of synchronous_standby_names.");
}

static void hint_at_list(cf_error *error)
{
    if (error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && strstr(error->message, "pgoutput"))
        with_hint(error, "Add pgoutput to output_plugin_libraries on the source.");
}

static bool has_every_format(capture_source *source, const char *slot, cf_error *error)
{
    (void)slot;
    return refuse_synchronous(source, error);
}

/* The binary form of other types is their own affair, and the choice is for all tables at once. */
static bool may_be_binary(const baseline *known)
{
    const cf_table *table;

    for (size_t at = 0; (table = map_next(&known->tables, &at));)
        for (int i = 0; i < table->column_count; i++)
            if (table->columns[i].storage == CF_OTHER)
                return false;
    return true;
}

static bool start(capture_source *source, void *state, cf_error *error)
{
    session *s = &source->server.replication;
    buffer name = {0};
    buffer options = {0};

    source->server.identity.format = CF_FORMAT_VERSION;
    escape_quoted(&name, source->publication, '"');
    buffer_printf(&options, "proto_version '1', messages 'true', \"binary\" '%s', publication_names '",
                  may_be_binary(&((decoding *)state)->watch.known) ? "true" : "false");
    for (const char *at = buffer_text(&name); *at; at++)
        buffer_append(&options, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
    buffer_char(&options, '\'');

    const char *text = buffer_text(&options);
    bool started = buffer_check(&name, error) && buffer_check(&options, error) &&
                   session_set_encoding(s, source->server.identity.encoding, error) &&
                   slot_start_streaming(source, text, error);

    buffer_free(&name);
    buffer_free(&options);
    return started;
}

static void close_decoding(void *state)
{
    decoding *d = state;

    changes_free(&d->changes);
    watch_close(&d->watch);
    free(d);
}

static void *open_decoding(capture_source *source, cf_error *error)
{
    decoding *d = allocate(sizeof *d, error);

    if (!d)
        return NULL;
    d->watch.source = source;
    if (!refuse_synchronous(source, error) ||
        !selection_load(&source->selection, source->spool, CF_FORMAT_VERSION, error) ||
        !baseline_settle(source->spool, source->directory, error) || !watch_open(&d->watch, error)) {
        close_decoding(d);
        return NULL;
    }
    d->changes.watch = &d->watch;
    d->changes.selector = source->selection.selector;
    d->changes.source = &spool_control(source->spool)->source;
    d->changes.last_lsn = spool_reached(source->spool).last_lsn;
    return d;
}

static bool load(void *state, span message, cf_error *error)
{
    return changes_load(&((decoding *)state)->changes, message, error);
}

static cf_step next(void *state, const cf_change **change, cf_error *error)
{
    return changes_next(&((decoding *)state)->changes, change, error);
}

static bool holds(void *state)
{
    return changes_await_look(&((decoding *)state)->changes);
}

static bool look(void *state, bool *has_looked, cf_error *error)
{
    catalog_watch *watch = &((decoding *)state)->watch;

    *has_looked = watch_has_rested(watch);
    return !*has_looked || watch_look(watch, error);
}

const source_type pgoutput_source = {
    .plugin = "pgoutput",
    .prepare = refuse_synchronous,
    .hint_at_setup = hint_at_list,
    .try_format = has_every_format,
    .start = start,
    .open = open_decoding,
    .load = load,
    .next = next,
    .close = close_decoding,
    .holds = holds,
    .look = look,
};
