/* The target's catalogs and DDL, for the schema follower. */
#include "apply/applier.h"

/* How long a pooler may keep the second connection waiting. */
enum { POOL_SECONDS = 10 };

static bool find_table(void *context, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error)
{
    applier *a = context;
    session *s = &a->session;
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
    if (*found && a->follower.events) {
        const cf_table **kept = buffer_extend(&a->found_tables, sizeof(cf_table *));

        if (!kept)
            return fail_memory(error);
        *kept = cf_table_retain(*found);
    }
    return done;
}

static bool find_type(void *context, const cf_type_name *type, bool *exists, buffer *labels, cf_error *error)
{
    PGresult *result = session_query(&((applier *)context)->session, error,
                                     "SELECT enumlabel FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace"
                                     " LEFT JOIN pg_enum ON enumtypid = t.oid WHERE nspname = $1 AND typname = $2",
                                     type->schema, type->name, NULL);

    *exists = PQntuples(result) > 0;
    if (*exists && type->kind != 'e')
        trust_add_type(&((applier *)context)->found_types, type->schema, type->name);
    for (int i = 0; i < PQntuples(result); i++)
        if (!PQgetisnull(result, i, 0))
            buffer_append(labels, PQgetvalue(result, i, 0), (size_t)PQgetlength(result, i, 0) + 1);
    PQclear(result);
    return result != NULL;
}

static bool find_schema(void *context, const char *schema, bool *exists, cf_error *error)
{
    PGresult *result = session_query(&((applier *)context)->session, error,
                                     "SELECT FROM pg_namespace WHERE nspname = $1", schema, NULL);

    *exists = PQntuples(result) > 0;
    PQclear(result);
    return result != NULL;
}

static bool primary_key_name(void *context, const cf_table *actual, buffer *name, cf_error *error)
{
    PGresult *result =
        session_query(&((applier *)context)->session, error,
                      "SELECT conname FROM pg_constraint WHERE conrelid = $1 AND contype = 'p' AND conparentid = 0",
                      number_label(actual->oid).text, NULL);

    buffer_string(name, PQntuples(result) ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    return result != NULL;
}

static bool execute(void *context, const char *sql, bool apart, cf_error *error)
{
    applier *a = context;
    session *s = apart && !a->options->dry_run ? &a->side : &a->session;

    if (!s->connection && !(session_open(s, &(endpoint){a->options->connection, "target", a->observer, POOL_SECONDS},
                                         SESSION_LASTING, error) &&
                            session_set_encoding(s, a->source.encoding, error)))
        return with_hint(
            error, "A new schema or enum label needs a second connection. Let the server, and any pool, give two.");
    s->patience_seconds = 0;
    if (s == &a->side ? session_run(s, sql, error) : guarded_ddl(a, sql, error)) {
        if (strncmp(sql, "CREATE TABLE", strlen("CREATE TABLE")) != 0 || !(a->transaction.flags & CF_SNAPSHOT))
            observer_log(a->observer, "%s", sql);
        return true;
    }

    with_detail(error, "The statement, for transaction %u at %s, was: %s", a->transaction.xid,
                cf_lsn_label(a->transaction.end_lsn).text, sql);
    return with_prefix(error, "could not follow a schema change: ");
}

static table_place map_table(void *context, const cf_table *table, int ancestor)
{
    bool shared;

    return mapping_place(&((applier *)context)->mapping, table, ancestor, &shared);
}

static bool is_shared(void *context, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error)
{
    return table_is_shared(context, source, actual, shared, error);
}

schema_target catalog_interface(applier *a)
{
    return (schema_target){
        .context = a,
        .find_table = find_table,
        .find_type = find_type,
        .find_schema = find_schema,
        .primary_key_name = primary_key_name,
        .execute = execute,
        .map = map_table,
        .is_shared = is_shared,
    };
}

bool catalog_find(applier *a, const cf_table *source, const cf_table **actual, bool *shared, cf_error *error)
{
    table_place place = mapping_place(&a->mapping, source, -1, shared);

    *actual = NULL;
    return check_target_schema(place.schema, source, error) && find_table(a, &place, 0, actual, error);
}
