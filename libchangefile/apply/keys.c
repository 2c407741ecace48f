/* A position's keys and lock, and what they show of a target without changing it. */
#include "apply/keys.h"

#include "client/connect.h"
#include "codec/value.h"

#include <changefile/apply.h>
#include <stdlib.h>
#include <xxhash.h>

void append_ascii(buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_printf(out, (uint8_t)*text < 0x80 && *text != '%' ? "%c" : "%%%02X", (uint8_t)*text);
}

static char next_unescaped(const char **at)
{
    const char *start = *at;
    bool is_escape = start[0] == '%' && start[1] && start[2];

    *at += is_escape ? 3 : 1;
    return is_escape ? (char)strtoul((char[]){start[1], start[2], '\0'}, NULL, 16) : *start;
}

void append_unescaped(buffer *out, const char *ascii)
{
    while (*ascii)
        buffer_char(out, next_unescaped(&ascii));
}

bool reads_as_ascii(const char *text, const char *ascii)
{
    while (*text && *ascii)
        if (*text++ != next_unescaped(&ascii))
            return false;
    return !*text && !*ascii;
}

bool keys_make(buffer *keys, const cf_source *source, const char *name, cf_error *error)
{
    for (int i = 0; i < 3; i++)
        buffer_reset(&keys[i]);
    buffer_string(&keys[0], number_label(source->system_identifier).text);
    buffer_string(&keys[1], number_label(source->database_oid).text);
    append_ascii(&keys[2], name ? name : "default");
    return buffer_check(&keys[0], error) && buffer_check(&keys[1], error) && buffer_check(&keys[2], error);
}

/* Patches have a lock of their own, so that one can be applied beside a follower. */
cf_label keys_lock_number(buffer *keys, bool patch)
{
    uint64_t hash = patch;

    for (int i = 0; i < 3; i++)
        hash = XXH3_64bits_withSeed(keys[i].data, keys[i].size, hash);
    return number_label(hash >> 1);
}

bool keys_find_tables(session *s, bool *has_schema, bool *has_tables, cf_error *error)
{
    PGresult *result =
        session_query(s, error,
                      "SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'patches' AND relnamespace = n.oid)"
                      " FROM pg_namespace n WHERE nspname = 'changefile'",
                      NULL);

    *has_schema = PQntuples(result) > 0;
    *has_tables = *has_schema && field_flag(result, 0, 0);
    PQclear(result);
    return result != NULL;
}

/* The line of COPY's output that has these keys, from its next field on. */
static void read_position_line(char *line, buffer *keys, cf_target_status *status)
{
    static const char escapes[256] = {
        ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\v'] = 'v'};
    arena memory = {0};
    cf_value time;
    char *rest;

    for (int i = 0; i < 3; i++) {
        for (const uint8_t *at = (const uint8_t *)buffer_text(&keys[i]); *at; at++)
            if (escapes[*at] ? *line++ != '\\' || *line++ != escapes[*at] : *line++ != (char)*at)
                return;
        if (*line++ != '\t')
            return;
    }
    status->xid = (uint32_t)strtoul(line, &rest, 10);
    line = *rest ? strchr(rest + 1, '\t') : NULL;

    char *epoch = line ? strchr(line + 1, '\t') : NULL;

    if (epoch) {
        char *window_end;

        status->epoch = (uint32_t)strtoul(epoch, &window_end, 10);
        if (*window_end == '\t' && !cf_lsn_parse(window_end, &status->window_end))
            status->window_end = 0;
        *epoch = '\0';
    }
    status->has_position = line && cf_lsn_parse(line, &status->position) &&
                           value_from_text(CF_TIMESTAMPTZ, (span){rest + 1, (size_t)(line - rest - 1)}, &memory, &time);
    status->commit_time = status->has_position ? time.integer : 0;
    arena_free(&memory);
}

static bool inspect(session *s, buffer *keys, cf_target_status *status, cf_error *error)
{
    bool has_schema;
    bool has_tables;

    if (!keys_find_tables(s, &has_schema, &has_tables, error))
        return false;
    if (!has_tables)
        return true;

    PGresult *epoch = session_query(
        s, error,
        "SELECT FROM pg_attribute WHERE attrelid = 'changefile.positions'::regclass AND attname = 'window_end'", NULL);

    if (!epoch)
        return false;
    /* A query would evaluate whatever the table's owner has put into an index. */
    buffer_printf(&s->sql,
                  "COPY changefile.positions (system_identifier, database_oid, name, xid, commit_time, end_lsn%s)"
                  " TO STDOUT",
                  PQntuples(epoch) > 0 ? ", epoch, window_end" : "");
    PQclear(epoch);
    if (!session_run_buffer(s, error))
        return false;
    for (char *line; session_next_row(s, &line) > 0; PQfreemem(line))
        read_position_line(line, keys, status);

    PGresult *lock = session_end_copy(s, error)
                         ? session_query(s, error, LOCKS_NUMBERED("$1"), keys_lock_number(keys, false).text, NULL)
                         : NULL;

    status->applier_running = PQntuples(lock) > 0;
    PQclear(lock);
    return lock != NULL;
}

bool cf_target_inspect(const char *connection, const cf_source *source, const char *name, cf_target_status *status,
                       cf_error *error)
{
    buffer keys[3] = {{0}};
    session s = {0};

    *status = (cf_target_status){0};

    bool done = keys_make(keys, source, name, error) &&
                session_open(&s, &(endpoint){.connection = connection, .role = "target"}, SESSION_BRIEF, error) &&
                inspect(&s, keys, status, error);
    session_close(&s);
    for (size_t i = 0; i < LENGTH(keys); i++)
        buffer_free(&keys[i]);
    return done;
}
