/* Answers the sync from the real target, and runs its statements there. */
#include "apply/catalog.h"

static bool find_table(void *context, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error)
{
    target_catalog *c = context;

    if (!target_find_table(c->target, place, oid, found, error))
        return false;
    if (*found && c->sync.events)
        guard_add_table(&c->found, NULL, *found, 0);
    return true;
}

static bool find_type(void *context, const cf_type_name *type, bool *exists, buffer *labels, cf_error *error)
{
    PGresult *result = session_query(&((target_catalog *)context)->target->session, error,
                                     "SELECT enumlabel FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace"
                                     " LEFT JOIN pg_enum ON enumtypid = t.oid WHERE nspname = $1 AND typname = $2",
                                     type->schema, type->name, NULL);

    *exists = PQntuples(result) > 0;
    if (*exists && type->kind != 'e')
        trust_add_type(&((target_catalog *)context)->found.subject, type->schema, type->name);
    for (int i = 0; i < PQntuples(result); i++)
        if (!PQgetisnull(result, i, 0))
            buffer_append(labels, PQgetvalue(result, i, 0), (size_t)PQgetlength(result, i, 0) + 1);
    PQclear(result);
    return result != NULL;
}

static bool find_schema(void *context, const char *schema, bool *exists, cf_error *error)
{
    PGresult *result = session_query(&((target_catalog *)context)->target->session, error,
                                     "SELECT FROM pg_namespace WHERE nspname = $1", schema, NULL);

    *exists = PQntuples(result) > 0;
    PQclear(result);
    return result != NULL;
}

static bool primary_key_name(void *context, const cf_table *actual, buffer *name, cf_error *error)
{
    PGresult *result =
        session_query(&((target_catalog *)context)->target->session, error,
                      "SELECT conname FROM pg_constraint WHERE conrelid = $1 AND contype = 'p' AND conparentid = 0",
                      number_label(actual->oid).text, NULL);

    buffer_string(name, PQntuples(result) ? PQgetvalue(result, 0, 0) : "");
    PQclear(result);
    return result != NULL;
}

static bool execute(void *context, const char *sql, bool apart, cf_error *error)
{
    target_catalog *c = context;
    const cf_apply_options *options = c->target->options;

    if (apart && !options->dry_run ? target_run_apart(c->target, sql, error)
                                   : guarded_ddl(&c->found, c->target, sql, error)) {
        if (strncmp(sql, "CREATE TABLE", strlen("CREATE TABLE")) != 0 || !(c->transaction->flags & CF_SNAPSHOT))
            observer_log(&options->observer, "%s", sql);
        return true;
    }
    with_detail(error, "The statement, for transaction %u at %s, was: %s", c->transaction->xid,
                cf_lsn_label(c->transaction->end_lsn).text, sql);
    return with_prefix(error, "could not follow a schema change: ");
}

static table_place map_table(void *context, const cf_table *table, int ancestor)
{
    bool shared;

    return mapping_place(((target_catalog *)context)->mapping, table, ancestor, &shared);
}

bool catalog_is_shared(target_catalog *c, const cf_table *source, const cf_table *actual, bool *shared, buffer *hint,
                       cf_error *error)
{
    mapping_place(c->mapping, source, -1, shared);
    *shared = *shared || sync_merges(&c->sync, source, actual->oid, true);
    if (!*shared && !c->store->began_with_snapshot && mapping_may_merge(c->mapping, source)) {
        *shared = true;
        if (hint)
            buffer_string(hint, "If the target has no rows but those that apply gave it, run this and apply again:\n"
                                "UPDATE changefile.positions SET began_with_snapshot = true;");
    }
    return *shared || store_find_other_claim(c->store, source, actual, shared, hint, error);
}

static bool is_shared(void *context, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error)
{
    return catalog_is_shared(context, source, actual, shared, NULL, error);
}

void catalog_init(target_catalog *c)
{
    c->sync.drop = c->target->options->drop;
    c->sync.target = (schema_target){
        .context = c,
        .find_table = find_table,
        .find_type = find_type,
        .find_schema = find_schema,
        .primary_key_name = primary_key_name,
        .execute = execute,
        .map = map_table,
        .is_shared = is_shared,
    };
}

bool catalog_find(target_catalog *c, const cf_table *source, const cf_table **actual, bool *by_rule, cf_error *error)
{
    table_place place = mapping_place(c->mapping, source, -1, by_rule);

    *actual = NULL;
    return check_target_schema(place.schema, source, error) && target_find_table(c->target, &place, 0, actual, error);
}

void catalog_free(target_catalog *c)
{
    sync_free(&c->sync);
    guard_free(&c->found);
}
