/* The schema "changefile" on the target: positions, the tables as they were last seen, and patches. */
#include "apply/applier.h"

#include "base/escape.h"
#include "codec/table.h"

#include <stdlib.h>
#include <xxhash.h>

#define KEY_COLUMNS "system_identifier numeric, database_oid oid, name text"
#define KEY_MATCHES "(system_identifier, database_oid, name) = ($1::numeric, $2::oid, $3::text)"
#define KEY_VALUES(keys) buffer_text(&(keys)[0]), buffer_text(&(keys)[1]), buffer_text(&(keys)[2])

enum { LOCK_ATTEMPTS = 100, LOCK_PAUSE_MILLISECONDS = 50 };

static const char create_tables[] =
    "CREATE TABLE IF NOT EXISTS changefile.positions (" KEY_COLUMNS
    ", selection text NOT NULL, end_lsn pg_lsn NOT NULL,"
    " xid bigint NOT NULL, commit_time timestamptz NOT NULL, timeline bigint NOT NULL,"
    " PRIMARY KEY (system_identifier, database_oid, name));"
    "CREATE TABLE IF NOT EXISTS changefile.tables (" KEY_COLUMNS ", source_oid oid, definition bytea NOT NULL,"
    " target regclass, target_columns smallint[] NOT NULL, gone boolean NOT NULL,"
    " PRIMARY KEY (system_identifier, database_oid, name, source_oid));"
    "CREATE TABLE IF NOT EXISTS changefile.patches (" KEY_COLUMNS ", checksum numeric,"
    " applied_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (system_identifier, database_oid, name, checksum))";

/*
 * What release 0.1 lacked. A column's number follows it through a rename by hand, but pg_dump gives it another. So the
 * numbers count only while the stamp shows the same table of the same database, and otherwise the names do.
 */
#define LATER_COLUMNS                                                                                                  \
    "ALTER TABLE changefile.positions ADD IF NOT EXISTS began_with_snapshot boolean NOT NULL DEFAULT false;"           \
    " ALTER TABLE changefile.tables ADD IF NOT EXISTS target_names text[], ADD IF NOT EXISTS stamp text;"              \
    " CREATE INDEX IF NOT EXISTS tables_target ON changefile.tables (target)"

/* What people typed is UTF-8, and the session's encoding is the source's. ASCII suits both. */
static void append_ascii(buffer *out, const char *text)
{
    for (; *text; text++)
        buffer_printf(out, (uint8_t)*text < 0x80 && *text != '%' ? "%c" : "%%%02X", (uint8_t)*text);
}

static bool make_keys(buffer *keys, const cf_source *source, const char *name, cf_error *error)
{
    for (int i = 0; i < 3; i++)
        buffer_reset(&keys[i]);
    buffer_string(&keys[0], number_label(source->system_identifier).text);
    buffer_string(&keys[1], number_label(source->database_oid).text);
    append_ascii(&keys[2], name ? name : "default");
    return buffer_check(&keys[0], error) && buffer_check(&keys[1], error) && buffer_check(&keys[2], error);
}

/* Patches have a lock of their own, so that one can be applied beside a follower. */
static cf_label lock_number(buffer *keys, bool patch)
{
    uint64_t hash = patch;

    for (int i = 0; i < 3; i++)
        hash = XXH3_64bits_withSeed(keys[i].data, keys[i].size, hash);
    return number_label(hash >> 1);
}

/* The lock also waits out a killed applier's server process, whose last commit may still be on its way. */
static bool take_lock(applier *a, cf_error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        PGresult *result = session_query(&a->session, error, "SELECT pg_try_advisory_lock($1::int8)",
                                         lock_number(a->keys, a->source.patch).text, NULL);
        bool taken = result && field_flag(result, 0, 0);

        PQclear(result);
        if (taken || !result)
            return taken;
        if (!observer_sleep(a->observer, LOCK_PAUSE_MILLISECONDS))
            break;
    }
    fail(error, CF_ERROR_TEMPORARY, "another process is applying this source to the target under the name \"%s\"",
         buffer_text(&a->keys[2]));
    return with_hint(error, "Stop that one, or wait for it to end.");
}

static bool find_state(session *s, bool *has_schema, bool *has_tables, cf_error *error)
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

static bool hint_at_grant(applier *a, bool has_schema, cf_error *error)
{
    buffer *sql = &a->scratch;

    if (!error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return false;
    buffer_reset(sql);
    if (has_schema) {
        buffer_string(sql, "GRANT USAGE, CREATE ON SCHEMA changefile TO ");
        escape_identifier(sql, PQuser(a->session.connection));
        buffer_string(sql, "; GRANT ALL ON ALL TABLES IN SCHEMA changefile TO ");
    } else {
        buffer_string(sql, "CREATE SCHEMA changefile AUTHORIZATION ");
    }
    escape_identifier(sql, PQuser(a->session.connection));
    return with_hint(error, "Apply keeps its position in schema changefile. As %s owner, run: %s;",
                     has_schema ? "that schema's" : "the database's", buffer_text(sql));
}

static bool create_state(applier *a, cf_error *error)
{
    session *s = &a->session;
    bool has_schema;
    bool has_tables;

    /* Two appliers of different sources may come here at once, to create the state or to upgrade it. */
    if (!session_run(
            s,
            "SELECT pg_advisory_xact_lock(hashtextextended('changefile', 0)) WHERE NOT EXISTS (SELECT FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'changefile' AND relname = 'tables_target')",
            error) ||
        !find_state(s, &has_schema, &has_tables, error))
        return false;
    if (has_tables)
        return true;

    buffer_string(&s->sql, has_schema ? "" : "CREATE SCHEMA IF NOT EXISTS changefile;");
    buffer_string(&s->sql, create_tables);
    return session_run_buffer(s, error) || hint_at_grant(a, has_schema, error);
}

static bool upgrade_state(applier *a, cf_error *error)
{
    PGresult *result = session_query(&a->session, error,
                                     "SELECT system_identifier || '/' || d.oid || '/', EXISTS (SELECT FROM pg_attribute"
                                     "  WHERE attrelid = 'changefile.tables'::regclass AND attname = 'stamp')"
                                     " FROM pg_control_system(), pg_database d WHERE datname = current_database()",
                                     NULL);

    if (!result)
        return hint_at_grant(a, true, error);

    bool is_current = field_flag(result, 0, 1);

    buffer_reset(&a->database_stamp);
    buffer_string(&a->database_stamp, PQgetvalue(result, 0, 0));
    PQclear(result);
    if (is_current || session_run(&a->session, LATER_COLUMNS, error))
        return buffer_check(&a->database_stamp, error);
    return error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) &&
           with_hint(error, "Apply's state needs an upgrade. As its owner, run:\n" LATER_COLUMNS ";");
}

static PGresult *query_position(session *s, buffer *keys, cf_error *error)
{
    return session_query(
        s, error,
        "SELECT end_lsn, xid, " SQL_TIME("commit_time") ", timeline, selection, to_jsonb(p) ->> 'began_with_snapshot'"
                                                        " FROM ONLY changefile.positions p WHERE " KEY_MATCHES,
        KEY_VALUES(keys), NULL);
}

static position position_in(const PGresult *result)
{
    return (position){field_lsn(result, 0, 0), (uint32_t)field_number(result, 0, 1),
                      (cf_time)field_number(result, 0, 2), (uint32_t)field_number(result, 0, 3)};
}

static bool load_position(applier *a, cf_error *error)
{
    PGresult *result = query_position(&a->session, a->keys, error);
    const char *selection = buffer_text(&a->selection);
    bool done = result || hint_at_grant(a, true, error);

    a->has_position = PQntuples(result) > 0;
    a->began_with_snapshot = a->has_position && field_flag(result, 0, 5);
    a->stored = a->has_position ? position_in(result) : (position){0};
    if (a->has_position && strcmp(PQgetvalue(result, 0, 4), selection) != 0) {
        done = fail(error, CF_ERROR_REFUSED,
                    "the position \"%s\" on the target was reached with another selection or mapping",
                    buffer_text(&a->keys[2]));
        with_detail(error, "It has %s, and this run has %s.",
                    *PQgetvalue(result, 0, 4) ? PQgetvalue(result, 0, 4) : "everything",
                    *selection ? selection : "everything");
        with_hint(error, "Give the same options as before.");
        with_reason(error, CF_REASON_OTHER_POSITION);
    }
    PQclear(result);
    return done;
}

static bool load_table(applier *a, const PGresult *result, int row, cf_error *error)
{
    size_t size;
    unsigned char *definition = PQunescapeBytea((const unsigned char *)PQgetvalue(result, row, 0), &size);
    const cf_table *table =
        definition ? table_unpack((span){(char *)definition, size}, a->source.encoding, error) : NULL;
    known_table *known = table ? map_ensure(&a->follower.known, table->oid, sizeof *known, error) : NULL;

    if (!definition)
        fail_memory(error);
    PQfreemem(definition);
    if (known)
        table_assign(&known->table, table);
    cf_table_release(table);
    if (!known)
        return false;
    uint32_t target_oid = (uint32_t)field_number(result, row, 1);

    known->gone = field_flag(result, row, 3);
    for (char *at = PQgetvalue(result, row, 2); *at && at[1] && at[1] != '}';) {
        int16_t number = (int16_t)strtol(at + 1, &at, 10);
        BUFFER_PUSH(&known->bindings, number);
    }
    if (!target_oid)
        return buffer_check(&known->bindings, error);
    if (!field_flag(result, row, 4))
        known_note_change(&a->follower, known);
    return buffer_check(&known->bindings, error) && known_claim(&a->follower, known, target_oid, error) &&
           (!PQgetisnull(result, row, 4) || bindings_mend(a, known, error));
}

static bool load_tables(applier *a, cf_error *error)
{
    PGresult *result = session_query(
        &a->session, error,
        "SELECT definition, (SELECT oid FROM pg_class WHERE oid = target), CASE WHEN stamp <> $4 || target::oid"
        " THEN ARRAY(SELECT coalesce(attnum, 0::int2) FROM unnest(target_names) WITH ORDINALITY u(n, i)"
        "  LEFT JOIN pg_attribute ON attrelid = target AND attname = n::name ORDER BY i)"
        " ELSE target_columns END, gone, stamp = $4 || target::oid FROM ONLY changefile.tables WHERE " KEY_MATCHES,
        KEY_VALUES(a->keys), buffer_text(&a->database_stamp), NULL);
    bool done = result != NULL;

    for (int i = 0; done && i < PQntuples(result); i++)
        done = load_table(a, result, i, error);
    PQclear(result);
    return done;
}

bool state_open(applier *a, cf_error *error)
{
    const char *selection = selector_describe(reader_selector(a->reader), a->source.selection);

    if (!selection)
        return fail_memory(error);
    buffer_reset(&a->selection);
    append_ascii(&a->selection, selection);
    buffer_string(&a->selection, *selection && a->mapping.text.size ? " " : "");
    append_ascii(&a->selection, buffer_text(&a->mapping.text));
    a->selection.failed |= a->mapping.text.failed;
    if (!buffer_check(&a->selection, error) || !make_keys(a->keys, &a->source, a->options->name, error) ||
        !take_lock(a, error) || !target_begin(a, error) || !create_state(a, error) ||
        !(guard_job(a, NULL, NULL, error) || (error->sqlstate[0] && hint_at_grant(a, true, error))))
        return false;
    a->follower.tracks_changes = !a->source.patch;
    if (a->source.patch)
        return true;
    if (!upgrade_state(a, error) || !load_position(a, error) || !load_tables(a, error))
        return false;

    outcome out;

    /* What a restore or an upgrade has made out of date is stored anew. */
    steps_reset(&a->steps);
    state_add_tables(a, &a->steps);
    a->target_open = a->one_transaction;
    if (!a->target_open)
        steps_add(&a->steps, "COMMIT", 0, ANY_COUNT);
    if (steps_run(&a->steps, &a->session, &out))
        return true;
    *error = out.error;
    return false;
}

static void add_table(applier *a, steps *s, const known_table *known)
{
    const int16_t *numbers = BUFFER_ITEMS(&known->bindings, int16_t);
    buffer *text = &a->scratch;

    if (known->gone && !known->target_oid) {
        steps_add_query(s, "DELETE FROM ONLY changefile.tables WHERE " KEY_MATCHES " AND source_oid = $4",
                        KEY_VALUES(a->keys), number_label(known->table->oid).text, NULL);
        return;
    }
    buffer_reset(text);
    append_hex(text, table_definition(known->table));
    buffer_char(text, '\0');

    size_t columns_at = text->size;
    for (size_t i = 0; i < BUFFER_COUNT(&known->bindings, int16_t); i++)
        buffer_printf(text, "%c%d", i ? ',' : '{', numbers[i]);
    buffer_string(text, known->bindings.size ? "}" : "{}");
    buffer_text(text);
    s->memory.failed |= text->failed;
    if (!text->failed)
        steps_add_query(
            s,
            "INSERT INTO changefile.tables VALUES ($1, $2, $3, $4, decode($5, 'hex'), nullif($6::oid, 0), $7, $8,"
            " ARRAY(SELECT attname::text FROM unnest($7::int2[]) WITH ORDINALITY u(n, i) LEFT JOIN pg_attribute"
            "  ON attrelid = $6::oid AND attnum = n AND NOT attisdropped ORDER BY i), $9::text || $6::oid)"
            " ON CONFLICT (system_identifier, database_oid, name, source_oid) DO UPDATE"
            " SET (definition, target, target_columns, gone, target_names, stamp) = (excluded.definition, "
            "excluded.target,"
            " excluded.target_columns, excluded.gone, excluded.target_names, excluded.stamp)",
            KEY_VALUES(a->keys), number_label(known->table->oid).text, text->data, number_label(known->target_oid).text,
            text->data + columns_at, known->gone ? "t" : "f", buffer_text(&a->database_stamp), NULL);
}

void state_add_tables(applier *a, steps *s)
{
    buffer *unsaved = &a->follower.unsaved;

    for (size_t i = 0; i < BUFFER_COUNT(unsaved, known_table *); i++) {
        known_table *known = BUFFER_ITEMS(unsaved, known_table *)[i];

        known->unsaved = false;
        if (known->table)
            add_table(a, s, known);
    }
    s->memory.failed |= unsaved->failed;
    unsaved->size = 0;
}

void state_save_event_tables(applier *a)
{
    cf_error ignored;
    outcome out;

    steps_reset(&a->steps);
    for (size_t i = 0; i < BUFFER_COUNT(&a->events, schema_event); i++) {
        const known_table *known = follower_know(&a->follower, &BUFFER_ITEMS(&a->events, schema_event)[i], &ignored);

        if (known && known->table)
            add_table(a, &a->steps, known);
    }
    steps_run(&a->steps, &a->session, &out);
}

void state_add_position(applier *a, steps *s, position p)
{
    cf_value time = value_of_integer(CF_TIMESTAMPTZ, p.time);

    buffer_reset(&a->scratch);
    value_append_text(&a->scratch, &time);
    steps_add_query(
        s,
        "INSERT INTO changefile.positions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"
        " ON CONFLICT (system_identifier, database_oid, name) DO UPDATE SET (end_lsn, xid, commit_time, timeline) ="
        " (excluded.end_lsn, excluded.xid, excluded.commit_time, excluded.timeline)",
        KEY_VALUES(a->keys), buffer_text(&a->selection), cf_lsn_label(p.end_lsn).text, number_label(p.xid).text,
        buffer_text(&a->scratch), number_label(p.timeline).text, a->began_with_snapshot ? "t" : "f", NULL);
    s->memory.failed |= a->scratch.failed;
}

bool state_finds_other_claim(applier *a, const cf_table *source, const cf_table *actual, bool *found, buffer *hint,
                             cf_error *error)
{
    static const named_query query = {
        "other_claim",
        "SELECT format('(system_identifier, database_oid, name) = (%s, %s, %L)', system_identifier, database_oid, name)"
        " FROM ONLY changefile.tables WHERE target = $4::oid AND NOT " KEY_MATCHES
        " AND (system_identifier, database_oid, source_oid) <> ($1::numeric, $2::oid, $5::oid) LIMIT 1"};
    PGresult *result = session_prepared(&a->session, &query, error, KEY_VALUES(a->keys), number_label(actual->oid).text,
                                        number_label(source->oid).text, NULL);

    *found = PQntuples(result) > 0;
    if (*found)
        buffer_printf(hint,
                      "Another source has been applied to that table. If none of its rows is left there, run this and "
                      "apply again:\n"
                      "DELETE FROM changefile.tables WHERE %s;",
                      PQgetvalue(result, 0, 0));
    PQclear(result);
    return result != NULL;
}

bool state_claim_patch(applier *a, uint64_t checksum, bool *is_new, cf_error *error)
{
    /* Under another mapping it is another patch. */
    uint64_t identity =
        a->mapping.text.size ? XXH3_64bits_withSeed(a->mapping.text.data, a->mapping.text.size, checksum) : checksum;
    PGresult *result = session_query(
        &a->session, error, "INSERT INTO changefile.patches VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1",
        KEY_VALUES(a->keys), number_label(identity).text, NULL);

    *is_new = PQntuples(result) > 0;
    PQclear(result);
    return result || hint_at_grant(a, true, error);
}

/* The line of COPY's output that has these keys, from its next field on. */
static void read_position_line(const char *line, buffer *keys, cf_target_status *status)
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
    status->has_position = line && cf_lsn_parse(line, &status->position) &&
                           value_from_text(CF_TIMESTAMPTZ, (span){rest + 1, (size_t)(line - rest - 1)}, &memory, &time);
    status->commit_time = status->has_position ? time.integer : 0;
    arena_free(&memory);
}

static bool inspect(session *s, buffer *keys, cf_target_status *status, cf_error *error)
{
    bool has_schema;
    bool has_tables;

    if (!find_state(s, &has_schema, &has_tables, error))
        return false;
    if (!has_tables)
        return true;
    /* A query would evaluate whatever the table's owner has put into an index. */
    if (!session_run(
            s, "COPY changefile.positions (system_identifier, database_oid, name, xid, commit_time, end_lsn) TO STDOUT",
            error))
        return false;
    for (char *line; session_next_row(s, &line) > 0; PQfreemem(line))
        read_position_line(line, keys, status);

    PGresult *lock =
        session_end_copy(s, error)
            ? session_query(s, error,
                            "SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
                            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                            " AND (classid::int8 << 32 | objid::int8) = $1::int8",
                            lock_number(keys, false).text, NULL)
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

    bool done = make_keys(keys, source, name, error) &&
                session_open(&s, &(endpoint){.connection = connection, .role = "target"}, SESSION_BRIEF, error) &&
                inspect(&s, keys, status, error);
    session_close(&s);
    for (size_t i = 0; i < LENGTH(keys); i++)
        buffer_free(&keys[i]);
    return done;
}
