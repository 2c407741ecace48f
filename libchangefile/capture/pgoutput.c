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
static const char *binary_option(const decoding *d)
{
    const cf_table *table;

    if (d->watch.source->takes_only_text)
        return "false";
    for (size_t at = 0; (table = map_next(&d->watch.known.tables, &at));)
        for (int i = 0; i < table->column_count; i++)
            if (table->columns[i].storage == CF_OTHER)
                return "false";
    return "true";
}

/* All but the publication, with `between` after each name. Two-phase commit and parallel apply are not asked for. */
static void append_options(buffer *to, const decoding *d, char quote, const char *between)
{
    const capture_source *source = d->watch.source;
    uint32_t major = source->server.identity.server_version / 10000;
    const char *const options[][2] = {
        {"proto_version", major == 14   ? "2"
                          : major == 15 ? "3"
                                        : "4"},
        {"streaming", source->takes_only_whole || d->watch.seen.has_origins ? "off" : "on"},
        {"messages", "true"},
        {"binary", binary_option(d)}};

    for (size_t i = 0; i < LENGTH(options); i++)
        buffer_printf(to, "%c%s%c%s'%s', ", quote, options[i][0], quote, between, options[i][1]);
}

static bool start(capture_source *source, void *state, cf_error *error)
{
    session *s = &source->server.replication;
    buffer name = {0};
    buffer options = {0};

    source->server.identity.format = CF_FORMAT_VERSION;
    escape_quoted(&name, source->publication, '"');
    append_options(&options, state, '"', " ");
    buffer_string(&options, "publication_names '");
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

/* The server keeps a peek's output in its temporary space. */
static cf_lsn peek_bytes(const capture_source *source)
{
    /* Before these releases, advancing a slot could give up catalog rows that an open transaction needs. */
    static const uint32_t first_safe[] = {140018, 150013, 160009, 170005};
    uint32_t version = source->server.identity.server_version;

    for (size_t i = 0; i < LENGTH(first_safe); i++)
        if (version / 10000 == first_safe[i] / 10000 && version < first_safe[i])
            return 0;
    return (cf_lsn)256 << 20;
}

/* The subquery runs after the function, so it sees whether someone had moved the slot before. */
static bool prepare_peek(capture_source *source, void *state, cf_lsn from, cf_lsn upto, session *reader,
                         cf_error *error)
{
    buffer name = {0};

    source->server.identity.format = CF_FORMAT_VERSION;
    /* Rows that go straight to a file cost less than rows that fill memory first. */
    if (!session_set_encoding(reader, source->server.identity.encoding, error) ||
        !session_run(reader, "SET work_mem = '64kB'", error))
        return false;
    escape_quoted(&name, source->publication, '"');
    buffer_printf(&reader->sql,
                  "COPY (SELECT CASE WHEN (SELECT confirmed_flush_lsn = '%s' FROM pg_replication_slots"
                  " WHERE slot_name = '%s' AND has_function_privilege('pg_replication_slot_advance(name, pg_lsn)',"
                  " 'EXECUTE')) THEN data END FROM pg_logical_slot_peek_binary_changes('%s', '%s', NULL, ",
                  cf_lsn_label(from).text, source->slot, source->slot, cf_lsn_label(upto).text);
    append_options(&reader->sql, state, '\'', ", ");
    buffer_string(&reader->sql, "'publication_names', ");
    escape_literal(&reader->sql, buffer_span(&name));
    buffer_string(&reader->sql, ")) TO STDOUT (FORMAT binary)");
    reader->sql.failed |= name.failed;
    buffer_free(&name);
    return true;
}

static void close_decoding(void *state)
{
    decoding *d = state;

    if (d->changes.needs_whole)
        d->watch.source->takes_only_whole = d->watch.source->starts_over = true;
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
    return hold_load(&((decoding *)state)->changes.held, message, error);
}

static cf_step next(void *state, const cf_change **change, cf_error *error)
{
    return changes_next(&((decoding *)state)->changes, change, error);
}

static bool holds(void *state)
{
    return hold_first(&((decoding *)state)->changes.held) != NULL;
}

static bool is_gathering(void *state)
{
    return ((decoding *)state)->changes.held.arriving != NULL;
}

/* A column that is new, or excluded, may have a type with no binary form. */
static void take_failure(capture_source *source, const cf_error *error)
{
    if (error_is(error, "42883") && !source->takes_only_text)
        source->takes_only_text = source->starts_over = true;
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
    .peek_bytes = peek_bytes,
    .prepare_peek = prepare_peek,
    .peeks_in_binary = true,
    .confirm = slot_advance,
    .open = open_decoding,
    .load = load,
    .next = next,
    .close = close_decoding,
    .holds = holds,
    .look = look,
    .is_gathering = is_gathering,
    .take_failure = take_failure,
};
