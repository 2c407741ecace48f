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

    if (!session_state_is(&a->session, SQLSTATE_INSUFFICIENT_PRIVILEGE))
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
    return with_hint(error, "Apply keeps its position in schema changefile. As the database's owner, run: %s;",
                     buffer_text(sql));
}

static bool create_state(applier *a, cf_error *error)
{
    session *s = &a->session;
    bool has_schema;
    bool has_tables;

    if (!find_state(s, &has_schema, &has_tables, error))
        return false;
    if (has_tables)
        return true;

    /* Two appliers of different sources may come here at once. */
    buffer_string(&s->sql, "SELECT pg_advisory_xact_lock(hashtextextended('changefile', 0));");
    buffer_string(&s->sql, has_schema ? "" : "CREATE SCHEMA IF NOT EXISTS changefile;");
    buffer_string(&s->sql, create_tables);
    return session_run_buffer(s, error) || hint_at_grant(a, has_schema, error);
}

static PGresult *query_position(session *s, buffer *keys, cf_error *error)
{
    return session_query(
        s, error,
        "SELECT end_lsn, xid, " SQL_TIME("commit_time") ", timeline, selection"
                                                        " FROM changefile.positions WHERE " KEY_MATCHES,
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
    a->stored = a->has_position ? position_in(result) : (position){0};
    if (a->has_position && strcmp(PQgetvalue(result, 0, 4), selection) != 0) {
        done = fail(error, CF_ERROR_REFUSED,
                    "the position \"%s\" on the target was reached with another selection or mapping",
                    buffer_text(&a->keys[2]));
        with_detail(error, "It has %s, and this run has %s.",
                    *PQgetvalue(result, 0, 4) ? PQgetvalue(result, 0, 4) : "everything",
                    *selection ? selection : "everything");
        with_hint(error, "Give the same options as before, or another --name for a position of its own.");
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
    known->target_oid = (uint32_t)field_number(result, row, 1);
    known->gone = field_flag(result, row, 3);
    for (char *at = PQgetvalue(result, row, 2); *at && at[1] && at[1] != '}';) {
        int16_t number = (int16_t)strtol(at + 1, &at, 10);
        BUFFER_PUSH(&known->bindings, number);
    }
    return buffer_check(&known->bindings, error) &&
           (!known->target_oid || map_put(&a->follower.claims, known->target_oid, known, error));
}

static bool load_tables(applier *a, cf_error *error)
{
    PGresult *result =
        session_query(&a->session, error,
                      "SELECT definition, (SELECT oid FROM pg_class WHERE oid = target), target_columns, gone"
                      " FROM changefile.tables WHERE " KEY_MATCHES,
                      KEY_VALUES(a->keys), NULL);
    bool done = result != NULL;

    for (int i = 0; done && i < PQntuples(result); i++)
        done = load_table(a, result, i, error);
    PQclear(result);
    return done;
}

bool state_open(applier *a, cf_error *error)
{
    const char *selection = selector_describe(a->reader->selector, a->source.selection);

    if (!selection)
        return fail_memory(error);
    buffer_reset(&a->selection);
    append_ascii(&a->selection, selection);
    buffer_string(&a->selection, *selection && a->mapping.text.size ? " " : "");
    append_ascii(&a->selection, buffer_text(&a->mapping.text));
    if (!buffer_check(&a->selection, error) || !make_keys(a->keys, &a->source, a->options->name, error) ||
        !take_lock(a, error) || (a->one_transaction && !target_begin(a, error)) || !create_state(a, error))
        return false;
    a->follower.tracks_changes = !a->source.patch;
    return a->source.patch || (load_position(a, error) && load_tables(a, error));
}

static void add_table(applier *a, steps *s, const known_table *known)
{
    const int16_t *numbers = BUFFER_ITEMS(&known->bindings, int16_t);
    buffer *text = &a->scratch;

    if (known->gone && !known->target_oid) {
        steps_add_query(s, "DELETE FROM changefile.tables WHERE " KEY_MATCHES " AND source_oid = $4",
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
            "INSERT INTO changefile.tables VALUES ($1, $2, $3, $4, decode($5, 'hex'), nullif($6::oid, 0), $7, $8)"
            " ON CONFLICT (system_identifier, database_oid, name, source_oid) DO UPDATE"
            " SET (definition, target, target_columns, gone) ="
            " (excluded.definition, excluded.target, excluded.target_columns, excluded.gone)",
            KEY_VALUES(a->keys), number_label(known->table->oid).text, text->data, number_label(known->target_oid).text,
            text->data + columns_at, known->gone ? "t" : "f", NULL);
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
        "INSERT INTO changefile.positions VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
        " ON CONFLICT (system_identifier, database_oid, name) DO UPDATE SET (end_lsn, xid, commit_time, timeline) ="
        " (excluded.end_lsn, excluded.xid, excluded.commit_time, excluded.timeline)",
        KEY_VALUES(a->keys), buffer_text(&a->selection), cf_lsn_label(p.end_lsn).text, number_label(p.xid).text,
        buffer_text(&a->scratch), number_label(p.timeline).text, NULL);
    s->memory.failed |= a->scratch.failed;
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

static bool inspect(session *s, buffer *keys, cf_target_status *status, cf_error *error)
{
    bool has_schema;
    bool has_tables;

    if (!find_state(s, &has_schema, &has_tables, error))
        return false;
    if (!has_tables)
        return true;

    PGresult *stored = query_position(s, keys, error);
    PGresult *lock =
        stored ? session_query(s, error,
                               "SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
                               " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
                               " AND (classid::int8 << 32 | objid::int8) = $1::int8",
                               lock_number(keys, false).text, NULL)
               : NULL;
    if (PQntuples(stored) > 0) {
        position p = position_in(stored);
        *status = (cf_target_status){true, p.end_lsn, p.xid, p.time, false};
    }
    status->applier_running = PQntuples(lock) > 0;
    PQclear(stored);
    PQclear(lock);
    return lock != NULL;
}

bool cf_target_inspect(const char *connection, const cf_source *source, const char *name, cf_target_status *status,
                       cf_error *error)
{
    buffer keys[3] = {{0}};
    session s = {0};

    *status = (cf_target_status){0};

    bool done = make_keys(keys, source, name, error) && session_open(&s, connection, "target", false, error) &&
                inspect(&s, keys, status, error);
    session_close(&s);
    for (size_t i = 0; i < LENGTH(keys); i++)
        buffer_free(&keys[i]);
    return done;
}
