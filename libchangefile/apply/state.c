/* Creating and upgrading that schema, and the rights that it takes. */
#include "apply/state.h"

#include "apply/keys.h"
#include "base/escape.h"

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

bool state_hint_at_grant(target_state *s, bool has_schema, cf_error *error)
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

bool state_create(target_state *s, cf_error *error)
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
    return session_run_buffer(connection, error) || state_hint_at_grant(s, has_schema, error);
}

bool state_upgrade(target_state *s, cf_error *error)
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
        return state_hint_at_grant(s, true, error);

    bool is_current = field_flag(result, 0, 1);

    buffer_reset(&s->database_stamp);
    buffer_string(&s->database_stamp, PQgetvalue(result, 0, 0));
    PQclear(result);
    if (is_current || session_run(&s->target->session, LATER_COLUMNS, error))
        return buffer_check(&s->database_stamp, error);
    return error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) &&
           with_hint(error, "Apply's state needs an upgrade. As its owner, run:\n" LATER_COLUMNS ";");
}

void state_guard(guard *g, size_t tag)
{
    static const char *const own_tables[] = {"positions", "tables", "patches"};

    for (size_t i = 0; i < LENGTH(own_tables); i++)
        guard_add_table(g, NULL, &(cf_table){.schema = "changefile", .name = own_tables[i]}, tag);
}

bool state_pass_guard(target_state *s, cf_error *error)
{
    guard g = {0};

    state_guard(&g, 0);
    return guard_pass(&g, s->target, NULL, error) || state_hint_at_grant(s, true, error);
}

void state_free(target_state *s)
{
    for (size_t i = 0; i < LENGTH(s->keys); i++)
        buffer_free(&s->keys[i]);
    buffer_free(&s->database_stamp);
}
