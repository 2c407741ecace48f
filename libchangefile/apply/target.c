/* The session's settings, and looking tables up. */
#include "apply/target.h"

#include "base/escape.h"
#include "client/catalog.h"
#include "client/trust.h"

/* How long a pooler may keep the second connection waiting. */
enum { POOL_SECONDS = 10 };

/* False only for another failure than this one. */
static bool set_unless(session *s, const char *sql, const char *refusal, cf_error *error)
{
    return session_run(s, sql, error) || error_is(error, refusal);
}

static bool configure_session(target *t, cf_error *error)
{
    session *s = &t->session;

    /* A server on Windows cannot watch its clients. */
    if (!session_set_encoding(s, t->source->encoding, error) ||
        !session_run(s, "SET synchronous_commit = off; SET check_function_bodies = off", error) ||
        !set_unless(s, "SET client_connection_check_interval = '1s'", "22023", error))
        return false;

    if (!t->options->fire_triggers &&
        !(session_run(s, SET_PLANNER("SESSION", "off") "SET max_parallel_workers_per_gather = 0", error) &&
          set_unless(s, "SET session_replication_role = replica", SQLSTATE_INSUFFICIENT_PRIVILEGE, error)))
        return false;

    PGresult *result = session_query(s, error,
                                     "SELECT current_setting('session_replication_role') = 'replica', reset_val <> '0',"
                                     " pg_backend_pid() FROM pg_settings WHERE name = 'lock_timeout'",
                                     NULL);

    t->as_replica = result && field_flag(result, 0, 0);
    t->has_lock_timeout = result && field_flag(result, 0, 1);
    t->backend = result ? (uint32_t)field_number(result, 0, 2) : 0;
    PQclear(result);
    return result && trust_find_roles(s, t->options->trust, &t->trusted_roles, error);
}

bool target_open(target *t, const cf_apply_options *options, const cf_source *source, cf_error *error)
{
    *t = (target){.options = options, .source = source};
    return session_open(&t->session, &(endpoint){options->connection, "target", &options->observer, 0}, SESSION_LASTING,
                        error) &&
           configure_session(t, error);
}

void target_close(target *t)
{
    session_close(&t->session);
    session_close(&t->side);
    buffer_free(&t->trusted_roles);
    map_free(&t->prepared, NULL);
}

bool target_in_transaction(const target *t)
{
    return PQtransactionStatus(t->session.connection) != PQTRANS_IDLE;
}

void target_rollback(target *t)
{
    cf_error ignored;

    if (!t->session.lost && target_in_transaction(t))
        session_run(&t->session, "ROLLBACK", &ignored);
}

static bool answer_alike(target *t, const char *probe, bool *alike, cf_error *error)
{
    PGresult *inside = session_query(&t->session, error, probe, NULL);
    PGresult *outside = inside ? session_query(&t->side, error, probe, NULL) : NULL;

    *alike = outside && strcmp(PQgetvalue(inside, 0, 0), PQgetvalue(outside, 0, 0)) == 0;
    PQclear(inside);
    PQclear(outside);
    return outside != NULL;
}

bool target_try_apart(target *t, const char *sql, const char *probe, bool *has_run, cf_error *error)
{
    endpoint server = {t->options->connection, "target", &t->options->observer, POOL_SECONDS};

    if (!t->side.connection && !(session_open(&t->side, &server, SESSION_LASTING, error) &&
                                 session_set_encoding(&t->side, t->source->encoding, error) &&
                                 session_run(&t->side, "SET lock_timeout = '1s'", error)))
        return with_hint(
            error, "A new schema or enum label needs a second connection. Let the server, and any pool, give two.");
    t->side.patience_seconds = 0;
    if (!answer_alike(t, probe, has_run, error))
        return false;
    if (!*has_run)
        return true;
    *has_run = session_run(&t->side, sql, error);
    return *has_run || error_is(error, SQLSTATE_LOCK_NOT_AVAILABLE);
}

bool target_find_table(target *t, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error)
{
    session *s = &t->session;
    arena memory = {0};
    cf_table description;
    cf_column *columns = NULL;

    *found = NULL;
    if (place) {
        static const named_query query = {"find_table",
                                          "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
                                          " WHERE nspname = $1 AND relname = $2"};
        PGresult *result = session_prepared(s, &query, error, place->schema, place->name, NULL);

        oid = PQntuples(result) ? (uint32_t)field_number(result, 0, 0) : 0;
        PQclear(result);
        if (!result)
            return false;
    }

    bool done = oid == 0 || (session_describe(s, oid, true, &memory, &description, &columns, error) &&
                             (!columns || (*found = cf_table_create(&description, error))));
    arena_free(&memory);
    return done;
}

bool target_hint_at_schema(const target *t, const char *schema, cf_error *error)
{
    buffer names = {0};

    escape_identifier(&names, schema);
    buffer_string(&names, " TO ");
    escape_identifier(&names, PQuser(t->session.connection));
    with_hint(error, "As its owner: GRANT USAGE ON SCHEMA %s;", buffer_text(&names));
    buffer_free(&names);
    return false;
}

bool target_lacks_table_privilege(const target *t, cf_error *error)
{
    static const char for_schema[] = "permission denied for schema ";
    const char *denied =
        error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) ? strstr(error->message, "permission denied") : NULL;

    if (denied && strncmp(denied, for_schema, strlen(for_schema)) == 0)
        return target_hint_at_schema(t, denied + strlen(for_schema), error);
    return denied != NULL;
}

void target_hint_at_privileges(const target *t, const cf_table *actual, cf_error *error)
{
    buffer names = {0};

    if (!target_lacks_table_privilege(t, error))
        return;
    escape_qualified(&names, actual->schema, actual->name);
    buffer_string(&names, " TO ");
    escape_identifier(&names, PQuser(t->session.connection));
    with_hint(error, "As its owner: GRANT SELECT, INSERT, UPDATE, DELETE ON %s;", buffer_text(&names));
    buffer_free(&names);
}

void target_hint_at_temporary(const target *t, cf_error *error)
{
    buffer names = {0};

    escape_identifier(&names, PQdb(t->session.connection));
    buffer_string(&names, " TO ");
    escape_identifier(&names, PQuser(t->session.connection));
    with_hint(error, "As its owner: GRANT TEMPORARY ON DATABASE %s;", buffer_text(&names));
    buffer_free(&names);
}

void target_hint_at_replica_role(const target *t, cf_error *error)
{
    enum { FIRST_SERVER_THAT_GRANTS_SETTINGS = 150000 };
    buffer name = {0};

    escape_identifier(&name, PQuser(t->session.connection));
    with_hint(error,
              PQserverVersion(t->session.connection) >= FIRST_SERVER_THAT_GRANTS_SETTINGS
                  ? "As a superuser: GRANT SET ON PARAMETER session_replication_role TO %s;"
                  : "As a superuser: ALTER ROLE %s SET session_replication_role = replica;",
              buffer_text(&name));
    buffer_free(&name);
}
