/* Creating, upgrading, loading and saving that state. */
#include "apply/store.h"

#include "apply/keys.h"
#include "apply/renumber.h"
#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"

#include <stdlib.h>

#define KEY_COLUMNS "system_identifier numeric, database_oid oid, name text"
#define KEY_MATCHES "(system_identifier, database_oid, name) = ($1::numeric, $2::oid, $3::text)"
#define KEY_VALUES(keys) buffer_text(&(keys)[0]), buffer_text(&(keys)[1]), buffer_text(&(keys)[2])

enum { LOCK_ATTEMPTS = 100, LOCK_PAUSE_MILLISECONDS = 50 };

/* The row writer counts its statements from 1. */
#define SAVE_TABLE_STATEMENT UINT64_MAX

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
    "ALTER TABLE changefile.positions ADD IF NOT EXISTS began_with_snapshot boolean NOT NULL DEFAULT false,"           \
    " ADD IF NOT EXISTS has_whole_schema boolean NOT NULL DEFAULT false,"                                              \
    " ADD IF NOT EXISTS epoch bigint NOT NULL DEFAULT 0, ADD IF NOT EXISTS input_selection text,"                      \
    " ADD IF NOT EXISTS own_selection text, ADD IF NOT EXISTS left_out text NOT NULL DEFAULT '',"                      \
    " ADD IF NOT EXISTS selection_version bigint NOT NULL DEFAULT 0, ADD IF NOT EXISTS spool_id numeric NOT NULL "     \
    "DEFAULT 0, ADD IF NOT EXISTS window_end pg_lsn, ADD IF NOT EXISTS window_split text,"                             \
    " ADD IF NOT EXISTS window_parts_done integer;"                                                                    \
    " ALTER TABLE changefile.tables ADD IF NOT EXISTS target_names text[], ADD IF NOT EXISTS stamp text,"              \
    " ADD IF NOT EXISTS has_left boolean NOT NULL DEFAULT false;"                                                      \
    " CREATE INDEX IF NOT EXISTS tables_target ON changefile.tables (target)"

/* The lock also waits out a killed applier's server process, whose last commit may still be on its way. */
static bool take_lock(position_store *s, cf_error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        PGresult *result = session_query(&s->target->session, error, "SELECT pg_try_advisory_lock($1::int8)",
                                         keys_lock_number(s->keys, s->target->source->patch).text, NULL);
        bool taken = result && field_flag(result, 0, 0);

        PQclear(result);
        if (taken || !result)
            return taken;
        if (!observer_sleep(&s->target->options->observer, LOCK_PAUSE_MILLISECONDS))
            break;
    }
    fail(error, CF_ERROR_TEMPORARY, "another process is applying this source to the target under the name \"%s\"",
         buffer_text(&s->keys[2]));
    return with_hint(error, "Stop that one, or wait for it to end.");
}

static bool hint_at_grant(position_store *s, bool has_schema, cf_error *error)
{
    buffer *sql = &s->target->session.sql;

    if (!error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return false;
    buffer_reset(sql);
    if (has_schema) {
        buffer_string(sql, "GRANT USAGE, CREATE ON SCHEMA changefile TO ");
        escape_identifier(sql, PQuser(s->target->session.connection));
        buffer_string(sql, "; GRANT ALL ON ALL TABLES IN SCHEMA changefile TO ");
    } else {
        buffer_string(sql, "CREATE SCHEMA changefile AUTHORIZATION ");
    }
    escape_identifier(sql, PQuser(s->target->session.connection));
    with_hint(error, "Apply keeps its position in schema changefile. As %s owner, run: %s;",
              has_schema ? "that schema's" : "the database's", buffer_text(sql));
    buffer_reset(sql);
    return false;
}

static bool create_state(position_store *s, cf_error *error)
{
    session *connection = &s->target->session;
    bool has_schema;
    bool has_tables;

    /* Two appliers of different sources may come here at once, to create the state or to upgrade it. */
    if (!session_run(
            connection,
            "SELECT pg_advisory_xact_lock(hashtextextended('changefile', 0)) WHERE NOT EXISTS (SELECT FROM pg_class c"
            " JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'changefile' AND relname = 'tables_target')",
            error) ||
        !keys_find_tables(connection, &has_schema, &has_tables, error))
        return false;
    if (has_tables)
        return true;

    buffer_string(&connection->sql, has_schema ? "" : "CREATE SCHEMA IF NOT EXISTS changefile;");
    buffer_string(&connection->sql, create_tables);
    return session_run_buffer(connection, error) || hint_at_grant(s, has_schema, error);
}

static bool upgrade_state(position_store *s, cf_error *error)
{
    PGresult *result =
        session_query(&s->target->session, error,
                      "SELECT system_identifier || '/' || d.oid || '/', (SELECT count(*) = 3 FROM pg_attribute"
                      "  WHERE (attrelid, attname) IN (('changefile.tables'::regclass, 'stamp'),"
                      "  ('changefile.tables'::regclass, 'has_left'),"
                      "  ('changefile.positions'::regclass, 'window_end')))"
                      " FROM pg_control_system(), pg_database d WHERE datname = current_database()",
                      NULL);

    if (!result)
        return hint_at_grant(s, true, error);

    bool is_current = field_flag(result, 0, 1);

    buffer_reset(&s->database_stamp);
    buffer_string(&s->database_stamp, PQgetvalue(result, 0, 0));
    PQclear(result);
    if (is_current || session_run(&s->target->session, LATER_COLUMNS, error))
        return buffer_check(&s->database_stamp, error);
    return error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) &&
           with_hint(error, "Apply's state needs an upgrade. As its owner, run:\n" LATER_COLUMNS ";");
}

static bool fail_partial_schema(position_store *s, cf_error *error)
{
    buffer name = {0};

    fail(error, CF_ERROR_REFUSED, "cannot follow the whole schema from here: the target has not followed it so far");
    escape_literal(&name, span_of(buffer_text(&s->keys[2])));
    with_hint(error,
              "Begin with an empty target. Or, if this one has the source's whole schema as of its position, run this "
              "and apply again:\n"
              "UPDATE changefile.positions SET has_whole_schema = true WHERE (system_identifier, database_oid, name) = "
              "(%s, %s, %s);",
              buffer_text(&s->keys[0]), buffer_text(&s->keys[1]), buffer_text(&name));
    buffer_free(&name);
    return false;
}

enum { END_LSN, XID, TIME, TIMELINE, EPOCH, BEGAN, WHOLE_SCHEMA, SELECTION, INPUT, OWN, LEFT_OUT, VERSION, SPOOL_ID };
enum { WINDOW_END = SPOOL_ID + 1, WINDOW_SPLIT, WINDOW_PARTS_DONE };

static const char *text_or_null(const PGresult *result, int field)
{
    return PQgetisnull(result, 0, field) ? NULL : PQgetvalue(result, 0, field);
}

static bool fail_other_epochs(position_store *s, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the position \"%s\" on the target lies after a reseed of another spool",
         buffer_text(&s->keys[2]));
    with_hint(error, "Give the same input as before.");
    return with_reason(error, CF_REASON_OTHER_POSITION);
}

/* A table is left out from now on, also if no transaction follows. */
static bool store_exclusions(position_store *s, cf_error *error)
{
    const target_selection *selection = &s->selection;
    buffer list = {0};

    buffer_printf(&list, "%s%s", selection->now.left_out,
                  *selection->now.left_out && selection->returning.size ? "," : "");
    append_ascii(&list, buffer_text(&s->selection.returning));

    PGresult *result =
        !buffer_check(&list, error)
            ? NULL
            : session_query(&s->target->session, error,
                            "UPDATE ONLY changefile.positions SET (selection, input_selection,"
                            " own_selection, left_out, selection_version, spool_id)"
                            " = ($4, $5, $6, $7, $8, $9) WHERE " KEY_MATCHES,
                            KEY_VALUES(s->keys), selection->now.whole, selection->now.input, selection->now.own,
                            buffer_text(&list), number_label(selection->now.version).text,
                            number_label(selection->now.spool_id).text, NULL);

    PQclear(result);
    buffer_free(&list);
    return result != NULL;
}

static bool resume_selection(position_store *s, const PGresult *row, cf_error *error)
{
    uint64_t spool_id = s->selection.now.spool_id;
    stored_selection stored = {.whole = PQgetvalue(row, 0, SELECTION),
                               .input = text_or_null(row, INPUT),
                               .own = text_or_null(row, INPUT) ? text_or_null(row, OWN) : NULL,
                               .left_out = PQgetvalue(row, 0, LEFT_OUT),
                               .version = (uint32_t)field_number(row, 0, VERSION),
                               .spool_id = strtoull(PQgetvalue(row, 0, SPOOL_ID), NULL, 10)};

    if (s->stored.epoch > 0 && selection_is_of_other_spool(&stored, spool_id))
        return fail_other_epochs(s, error);
    return target_selection_resume(&s->selection, &stored, s->target->source, buffer_text(&s->keys[2]), error) &&
           ((stored.own && strcmp(stored.whole, s->selection.now.whole) == 0) || store_exclusions(s, error));
}

static bool load_unfinished(position_store *s, const PGresult *row, cf_error *error)
{
    if (PQgetisnull(row, 0, WINDOW_END))
        return true;
    s->unfinished = (unfinished_window){.epoch = s->stored.epoch,
                                        .start = s->stored.end_lsn,
                                        .end = field_lsn(row, 0, WINDOW_END),
                                        .parts_done = (int)field_number(row, 0, WINDOW_PARTS_DONE)};
    return split_parse(&s->unfinished.split, PQgetvalue(row, 0, WINDOW_SPLIT), error);
}

/* Locking the row waits out a killed applier's other connections, whose commits may still be on their way. */
static bool load_position(position_store *s, cf_error *error)
{
    // clang-format off
    static const char query[] =
        "SELECT end_lsn, xid, " SQL_TIME("commit_time") ", timeline, epoch, began_with_snapshot, has_whole_schema,"
        " selection, input_selection, own_selection, left_out, selection_version, spool_id,"
        " window_end, window_split, window_parts_done FROM ONLY changefile.positions WHERE " KEY_MATCHES " FOR UPDATE";
    // clang-format on
    PGresult *result = session_query(&s->target->session, error, query, KEY_VALUES(s->keys), NULL);
    bool done = result || hint_at_grant(s, true, error);

    s->has_position = PQntuples(result) > 0;
    s->began_with_snapshot = s->has_position && field_flag(result, 0, BEGAN);
    if (s->has_position) {
        s->stored = (position){field_lsn(result, 0, END_LSN), (uint32_t)field_number(result, 0, XID),
                               (cf_time)field_number(result, 0, TIME), (uint32_t)field_number(result, 0, TIMELINE),
                               (uint32_t)field_number(result, 0, EPOCH)};
        done = resume_selection(s, result, error) && load_unfinished(s, result, error);
    }
    s->has_whole_schema = s->has_position ? field_flag(result, 0, WHOLE_SCHEMA) : s->target->options->whole_schema;
    PQclear(result);
    return done && (s->has_whole_schema || !s->target->options->whole_schema || fail_partial_schema(s, error));
}

static bool load_table(position_store *s, const PGresult *result, int row, cf_error *error)
{
    size_t size;
    unsigned char *definition = PQunescapeBytea((const unsigned char *)PQgetvalue(result, row, 0), &size);
    const cf_table *table =
        definition ? table_unpack((span){(char *)definition, size}, s->target->source->encoding, error) : NULL;
    tracked_table *tracked = table ? map_ensure(&s->sync->tracked, table->oid, sizeof *tracked, error) : NULL;

    if (!definition)
        fail_memory(error);
    PQfreemem(definition);
    if (tracked)
        table_assign(&tracked->table, table);
    cf_table_release(table);
    if (!tracked)
        return false;
    uint32_t target_oid = (uint32_t)field_number(result, row, 1);

    tracked->gone = field_flag(result, row, 3);
    tracked->has_left = field_flag(result, row, 5);
    for (char *at = PQgetvalue(result, row, 2); *at && at[1] && at[1] != '}';) {
        int16_t number = (int16_t)strtol(at + 1, &at, 10);
        BUFFER_PUSH(&tracked->bindings, number);
    }
    if (!target_oid)
        return buffer_check(&tracked->bindings, error);
    if (!field_flag(result, row, 4))
        tracked_note_change(s->sync, tracked);
    return buffer_check(&tracked->bindings, error) && tracked_claim(s->sync, tracked, target_oid, error) &&
           (!PQgetisnull(result, row, 4) || renumber_bindings(s->target, tracked, error));
}

static bool load_tables(position_store *s, cf_error *error)
{
    PGresult *result = session_query(
        &s->target->session, error,
        "SELECT definition, (SELECT oid FROM pg_class WHERE oid = target), CASE WHEN stamp <> $4 || target::oid"
        " THEN ARRAY(SELECT coalesce(attnum, 0::int2) FROM unnest(target_names) WITH ORDINALITY u(n, i)"
        "  LEFT JOIN pg_attribute ON attrelid = target AND attname = n::name ORDER BY i)"
        " ELSE target_columns END, gone, stamp = $4 || target::oid, has_left"
        " FROM ONLY changefile.tables WHERE " KEY_MATCHES,
        KEY_VALUES(s->keys), buffer_text(&s->database_stamp), NULL);
    bool done = result != NULL;

    for (int i = 0; done && i < PQntuples(result); i++)
        done = load_table(s, result, i, error);
    PQclear(result);
    return done;
}

static void add_table(position_store *s, pipeline *p, const tracked_table *tracked)
{
    const int16_t *numbers = BUFFER_ITEMS(&tracked->bindings, int16_t);
    buffer *text = &s->target->session.sql;

    if (tracked->gone && !tracked->target_oid) {
        pipeline_add_query(p, "DELETE FROM ONLY changefile.tables WHERE " KEY_MATCHES " AND source_oid = $4",
                           KEY_VALUES(s->keys), number_label(tracked->table->oid).text, NULL);
        return;
    }
    buffer_reset(text);
    append_hex(text, table_definition(tracked->table));
    buffer_char(text, '\0');

    size_t columns_at = text->size;
    for (size_t i = 0; i < BUFFER_COUNT(&tracked->bindings, int16_t); i++)
        buffer_printf(text, "%c%d", i ? ',' : '{', numbers[i]);
    buffer_string(text, tracked->bindings.size ? "}" : "{}");
    buffer_text(text);
    p->memory.failed |= text->failed;
    if (!text->failed)
        pipeline_add_query(
            p,
            "INSERT INTO changefile.tables (system_identifier, database_oid, name, source_oid, definition, target,"
            " target_columns, gone, target_names, stamp, has_left)"
            " VALUES ($1, $2, $3, $4, decode($5, 'hex'), nullif($6::oid, 0), $7, $8,"
            " ARRAY(SELECT attname::text FROM unnest($7::int2[]) WITH ORDINALITY u(n, i) LEFT JOIN pg_attribute"
            "  ON attrelid = $6::oid AND attnum = n AND NOT attisdropped ORDER BY i), $9::text || $6::oid, $10)"
            " ON CONFLICT (system_identifier, database_oid, name, source_oid) DO UPDATE"
            " SET (definition, target, target_columns, gone, target_names, stamp, has_left) = (excluded.definition,"
            " excluded.target, excluded.target_columns, excluded.gone, excluded.target_names, excluded.stamp,"
            " excluded.has_left)",
            KEY_VALUES(s->keys), number_label(tracked->table->oid).text, text->data,
            number_label(tracked->target_oid).text, text->data + columns_at, tracked->gone ? "t" : "f",
            buffer_text(&s->database_stamp), tracked->has_left ? "t" : "f", NULL)
            ->number = SAVE_TABLE_STATEMENT;
    buffer_reset(text);
}

static void queue_tables(position_store *s, pipeline *p)
{
    buffer *unsaved = &s->sync->unsaved;

    for (size_t i = 0; i < BUFFER_COUNT(unsaved, tracked_table *); i++) {
        tracked_table *tracked = BUFFER_ITEMS(unsaved, tracked_table *)[i];

        tracked->unsaved = false;
        if (tracked->table)
            add_table(s, p, tracked);
    }
    p->memory.failed |= unsaved->failed;
    unsaved->size = 0;
}

void store_save_tables(position_store *s, const buffer *events)
{
    pipeline p = {0};
    cf_error ignored;
    outcome out;

    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(events, schema_event)[i];
        const tracked_table *tracked = event->op == CF_OBJECT ? NULL : sync_track(s->sync, event, &ignored);

        if (tracked && tracked->table)
            add_table(s, &p, tracked);
    }
    pipeline_run(&p, s->target, &out);
    pipeline_free(&p);
}

/* With `moves_only`, the selection stays: the present one may belong to a transaction that was rolled back. */
static void queue_position(position_store *s, pipeline *p, position at, bool moves_only)
{
#define UPSERT                                                                                                         \
    "INSERT INTO changefile.positions (system_identifier, database_oid, name, selection, end_lsn, xid, commit_time,"   \
    " timeline, began_with_snapshot, has_whole_schema, epoch, input_selection, own_selection, left_out,"               \
    " selection_version, spool_id) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)"     \
    " ON CONFLICT (system_identifier, database_oid, name) DO UPDATE"                                                   \
    " SET (end_lsn, xid, commit_time, timeline, has_whole_schema, epoch) = ($5, $6, $7, $8, $10, $11),"                \
    " window_end = CASE WHEN positions.window_end > $5 AND positions.epoch = $11 THEN positions.window_end END"
    const stored_selection *selection = &s->selection.now;
    cf_value time = value_of_integer(CF_TIMESTAMPTZ, at.time);
    buffer text = {0};

    value_append_text(&text, &time);
    pipeline_add_query(p,
                       moves_only ? UPSERT
                                  : UPSERT ", (selection, input_selection, own_selection, left_out, selection_version,"
                                           " spool_id) = ($4, $12, $13, $14, $15, $16)",
                       KEY_VALUES(s->keys), selection->whole, cf_lsn_label(at.end_lsn).text, number_label(at.xid).text,
                       buffer_text(&text), number_label(at.timeline).text, s->began_with_snapshot ? "t" : "f",
                       s->has_whole_schema ? "t" : "f", number_label(at.epoch).text, selection->input, selection->own,
                       selection->left_out, number_label(selection->version).text,
                       number_label(selection->spool_id).text, NULL);
    p->memory.failed |= text.failed;
    buffer_free(&text);
}

/* While the row is locked no other run can load it, and while our own connection has its lock none has. */
bool store_record_part(position_store *s, session *lane, cf_lsn end, const window_split *split, int parts_done,
                       cf_error *error)
{
    buffer text = {0};

    split_append_text(&text, split);
    buffer_text(&text);

    PGresult *result =
        buffer_check(&text, error) && session_run(lane, SET_OWN_PATH, error)
            ? session_query(lane, error,
                            "UPDATE ONLY changefile.positions SET (window_end, window_split, window_parts_done)"
                            " = ($4, $5, $6) WHERE " KEY_MATCHES
                            " AND end_lsn = $7 RETURNING EXISTS (" LOCKS_NUMBERED("$8") " AND pid = $9)",
                            KEY_VALUES(s->keys), cf_lsn_label(end).text, text.data,
                            number_label((uint64_t)parts_done).text, cf_lsn_label(s->stored.end_lsn).text,
                            keys_lock_number(s->keys, false).text, number_label(s->target->backend).text, NULL)
            : NULL;
    bool is_ours = PQntuples(result) == 1 && field_flag(result, 0, 0);

    if (result && !is_ours) {
        fail(error, CF_ERROR_TEMPORARY, "the first connection has ended, or is to another server");
        error_set_state(error, SQLSTATE_CONNECTION_LOST);
    }
    PQclear(result);
    buffer_free(&text);
    return is_ours;
}

bool store_find_other_claim(position_store *s, const cf_table *source, uint32_t target_oid, bool *found, buffer *hint,
                            cf_error *error)
{
    static const named_query query = {
        "other_claim",
        "SELECT format('(system_identifier, database_oid, name) = (%s, %s, %L)', system_identifier, database_oid, name)"
        " FROM ONLY changefile.tables WHERE target = $4::oid AND NOT " KEY_MATCHES
        " AND (system_identifier, database_oid, source_oid) <> ($1::numeric, $2::oid, $5::oid) LIMIT 1"};
    PGresult *result = session_prepared(&s->target->session, &query, error, KEY_VALUES(s->keys),
                                        number_label(target_oid).text, number_label(source->oid).text, NULL);

    *found = PQntuples(result) > 0;
    if (*found && hint)
        buffer_printf(hint,
                      "Another source has been applied to that table. If none of its rows is left there, run this and "
                      "apply again:\n"
                      "DELETE FROM changefile.tables WHERE %s;",
                      PQgetvalue(result, 0, 0));
    PQclear(result);
    return result != NULL;
}

bool store_claim_patch(position_store *s, uint64_t identity, bool *is_new, cf_error *error)
{
    PGresult *result =
        session_query(&s->target->session, error,
                      "INSERT INTO changefile.patches VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1",
                      KEY_VALUES(s->keys), number_label(identity).text, NULL);

    *is_new = PQntuples(result) > 0;
    PQclear(result);
    return result || hint_at_grant(s, true, error);
}

void store_guard(guard *g, size_t tag)
{
    static const char *const own_tables[] = {"positions", "tables", "patches"};

    for (size_t i = 0; i < LENGTH(own_tables); i++)
        guard_add_table(g, NULL, &(cf_table){.schema = "changefile", .name = own_tables[i]}, tag);
}

static bool pass_guard(position_store *s, cf_error *error)
{
    guard g = {0};

    store_guard(&g, 0);
    return guard_pass(&g, s->target, NULL, error) || hint_at_grant(s, true, error);
}

bool store_forget_tables(position_store *s, cf_error *error)
{
    PGresult *result = pass_guard(s, error) ? session_query(&s->target->session, error,
                                                            "DELETE FROM ONLY changefile.tables WHERE " KEY_MATCHES,
                                                            KEY_VALUES(s->keys), NULL)
                                            : NULL;

    PQclear(result);
    return result != NULL;
}

static bool run_and_free(position_store *s, pipeline *p, bool commits, cf_error *error)
{
    outcome out;

    if (commits)
        pipeline_add(p, "COMMIT", 0, ANY_COUNT);

    bool done = pipeline_run(p, s->target, &out);

    if (!done)
        *error = out.error;
    pipeline_free(p);
    return done;
}

bool store_open(position_store *s, uint64_t spool_id, bool stays_open, cf_error *error)
{
    const target *t = s->target;
    pipeline p = {0};

    if (!target_selection_begin(&s->selection, t->source, spool_id, error) ||
        !keys_make(s->keys, t->source, t->options->name, error) || !take_lock(s, error) ||
        !session_run(&s->target->session, "BEGIN", error) || !create_state(s, error) || !pass_guard(s, error))
        return false;
    s->sync->tracks_changes = !t->source->patch;
    if (!t->source->patch && !(upgrade_state(s, error) && load_position(s, error) && load_tables(s, error)))
        return false;
    /* What a restore or an upgrade has made out of date is stored anew. */
    queue_tables(s, &p);
    return run_and_free(s, &p, !stays_open, error);
}

void store_close(position_store *s)
{
    for (size_t i = 0; i < LENGTH(s->keys); i++)
        buffer_free(&s->keys[i]);
    target_selection_free(&s->selection);
    buffer_free(&s->database_stamp);
    unfinished_free(&s->unfinished);
}

void store_note_begin(position_store *s, const cf_transaction *t)
{
    s->began_with_snapshot |= !s->has_position && (t->flags & CF_SNAPSHOT);
}

void store_note_object(position_store *s)
{
    s->has_whole_schema &= s->target->options->whole_schema;
}

static void move_to(position_store *s, position at)
{
    s->stored = at;
    if (at.end_lsn >= s->unfinished.end || at.epoch != s->unfinished.epoch)
        unfinished_free(&s->unfinished);
}

void store_note_commit(position_store *s, position at)
{
    move_to(s, at);
    s->has_position = s->unflushed = true;
}

bool store_flush(position_store *s, position at, cf_error *error)
{
    pipeline p = {0};

    if (!s->has_position || (at.end_lsn == s->stored.end_lsn && !s->unflushed))
        return true;
    if (!session_run(&s->target->session, "BEGIN; SET LOCAL synchronous_commit TO DEFAULT", error) ||
        !pass_guard(s, error))
        return false;
    queue_position(s, &p, at, true);
    if (!run_and_free(s, &p, true, error))
        return false;
    move_to(s, at);
    s->unflushed = false;
    return true;
}

void store_queue(position_store *s, pipeline *p, position at)
{
    queue_tables(s, p);
    queue_position(s, p, at, false);
}
