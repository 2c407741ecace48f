/* The source whose slot has our own plugin, which sends frames. */
#include "base/escape.h"
#include "capture/slot.h"
#include "codec/decoder.h"

#include <stdlib.h>

#define PLUGIN_NAME "pgrepack_fmt"

enum { MOST_TABLES_NAMED = 20 };

/* Names the selected tables whose updates and deletes will say nothing of their row. */
static bool report_keyless_tables(capture_source *source, cf_error *error)
{
    if (source->omits_keyless_warning)
        return true;

    session *sql = &source->server.sql;
    PGresult *result =
        session_query(sql, error, "SELECT oid FROM pg_class c WHERE " IS_KEYLESS_SQL " ORDER BY oid", NULL);
    bool done = result != NULL;
    arena scratch = {0};
    int count = 0;

    for (int i = 0; done && count <= MOST_TABLES_NAMED && i < PQntuples(result); i++) {
        const cf_table *table;

        done = selection_describe(source->selection.selector, sql, (uint32_t)field_number(result, i, 0), &scratch,
                                  &table, error);
        if (done && table && ++count <= MOST_TABLES_NAMED) {
            escape_qualified(&sql->sql, table->schema, table->name);
            observer_log(
                source->observer,
                "warning: table %s has no replica identity, so after an update or delete it is stale "
                "until it is copied again; give it a primary key, or run: ALTER TABLE %s REPLICA IDENTITY FULL;",
                table->label, buffer_text(&sql->sql));
            buffer_reset(&sql->sql);
        }
        cf_table_release(table);
    }
    if (count > MOST_TABLES_NAMED)
        observer_log(source->observer, "warning: more tables have no replica identity");
    arena_free(&scratch);
    PQclear(result);
    return done;
}

static void hint_at_installing(cf_error *error)
{
    if (error_is(error, "58P01")) {
        with_hint(error, "Install the plugin on the server: run \"make install\" of " PLUGIN_NAME " there.");
        with_reason(error, CF_REASON_NO_PLUGIN);
    } else if (error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && strstr(error->message, PLUGIN_NAME)) {
        with_reason(error, CF_REASON_NO_PLUGIN);
        with_hint(error, "Add it to the list, for instance with ALTER SYSTEM SET output_plugin_libraries = "
                         "'pgoutput', 'test_decoding', '" PLUGIN_NAME "'; SELECT pg_reload_conf();");
    }
}

static bool lowers_format(capture_source *source, const cf_error *error)
{
    int *format = &source->server.identity.format;
    bool is_refused = *format > 1 && error_is(error, "22023") && strstr(error->message, "format-version");

    *format -= is_refused;
    return is_refused;
}

static bool try_format(capture_source *source, const char *slot, cf_error *error)
{
    session *s = &source->server.replication;

    /* It stops at the first record of the WAL. */
    buffer_printf(&s->sql, "SELECT FROM pg_logical_slot_peek_binary_changes('%s', '0/1', NULL, 'format-version', '%d')",
                  slot, source->server.identity.format);
    return session_run_buffer(s, error) || lowers_format(source, error);
}

/* The frames are packed anew here, so the server is spared their compression on a local socket. */
static bool is_local(const capture_source *source)
{
    return PQhost(source->server.replication.connection)[0] == '/';
}

static bool start_streaming(capture_source *source, cf_error *error)
{
    const option_list *selection = &source->selection.options;
    buffer options = {0};

    if (!selection_load(&source->selection, source->spool, source->server.identity.format, error))
        return false;

    buffer_printf(&options, "\"format-version\" '%d'%s", source->server.identity.format,
                  is_local(source) ? ", compression 'none'" : "");
    for (size_t i = 0; i < selection->count; i++) {
        buffer_printf(&options, ", \"%s\" '", selection->items[i].name);
        for (const char *at = selection->items[i].value; *at; at++)
            buffer_append(&options, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
        buffer_char(&options, '\'');
    }

    const char *text = buffer_text(&options);
    bool started = buffer_check(&options, error) && slot_start_streaming(source, text, error);

    buffer_free(&options);
    return started;
}

static bool start(capture_source *source, void *state, cf_error *error)
{
    (void)state;
    for (source->server.identity.format = source->newest_format; !start_streaming(source, error);)
        if (!lowers_format(source, error))
            return false;
    return true;
}

static cf_lsn peek_bytes(const capture_source *source)
{
    return source->newest_format == CF_FORMAT_VERSION ? (cf_lsn)1 << 30 : 0;
}

static bool prepare_peek(capture_source *source, void *state, cf_lsn from, cf_lsn upto, session *reader,
                         cf_error *error)
{
    const option_list *selection = &source->selection.options;
    buffer *sql = &reader->sql;

    (void)state;
    source->server.identity.format = source->newest_format;
    if (!selection_load(&source->selection, source->spool, source->newest_format, error))
        return false;
    buffer_printf(sql,
                  "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('%s', '%s', NULL, 'copy-from', '%s',"
                  " 'format-version', '%d'%s",
                  source->slot, cf_lsn_label(upto).text, cf_lsn_label(from).text, source->newest_format,
                  is_local(source) ? ", 'compression', 'none'" : "");
    for (size_t i = 0; i < selection->count; i++) {
        buffer_printf(sql, ", '%s', ", selection->items[i].name);
        escape_literal(sql, span_of(selection->items[i].value));
    }
    buffer_string(sql, ")) TO STDOUT");
    return true;
}

/* Unlike pg_replication_slot_advance, this reads no WAL but the first record. */
static bool confirm(capture_source *source, cf_lsn lsn, cf_error *error)
{
    buffer_string(&source->server.sql.sql,
                  "SELECT FROM pg_logical_slot_peek_binary_changes($1, '0/1', NULL, 'confirm', $2)");
    return slot_run_when_free(source, lsn, error);
}

static void *open_decoder(capture_source *source, cf_error *error)
{
    decoder *d = allocate(sizeof *d, error);

    (void)source;
    if (d)
        d->wants_objects = true;
    return d;
}

static bool load(void *state, span message, cf_error *error)
{
    frame f;
    frame_state found = frame_parse(message, &f);

    return (found == FRAME_WHOLE ? decoder_load(state, &f, error) : frame_fail(found, &f, error)) ||
           with_prefix(error, "the source sent a bad frame: ");
}

static cf_step next(void *state, const cf_change **change, cf_error *error)
{
    *change = &((decoder *)state)->change;
    return decoder_next(state, error);
}

static void close_decoder(void *state)
{
    decoder_free(state);
    free(state);
}

const source_type own_plugin_source = {
    .plugin = PLUGIN_NAME,
    .prepare = report_keyless_tables,
    .hint_at_setup = hint_at_installing,
    .try_format = try_format,
    .start = start,
    .peek_bytes = peek_bytes,
    .prepare_peek = prepare_peek,
    .confirm = confirm,
    .open = open_decoder,
    .load = load,
    .next = next,
    .close = close_decoder,
};
