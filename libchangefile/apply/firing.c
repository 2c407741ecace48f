/* With the whole schema they must stay enabled, and so are muted around each write instead. */
#include "apply/firing.h"

static const named_query disabling_query = {
    "disabling",
    "SELECT format('ALTER TABLE ONLY %s DISABLE %s %I', $1::oid::regclass, upper($2), $3::text) FROM (SELECT "
    "'trigger', tgenabled"
    " FROM pg_trigger WHERE tgrelid = $1 AND tgname = $3::name UNION ALL SELECT 'rule', ev_enabled FROM pg_rewrite"
    " WHERE ev_class = $1 AND rulename = $3::name) code(kind, state) WHERE kind = $2 AND state IN ('A', 'R')"};

static bool disable(target_catalog *c, const cf_table *actual, const char *sql, cf_error *error)
{
    if (c->sync.options.checks_only) {
        fail(error, CF_ERROR_REFUSED,
             "table %s has a trigger or rule of the source's that would fire again on the target", actual->label);
        with_hint(error, "Run this on the target and then apply again:\n%s;", sql);
        return with_reason(error, CF_REASON_SCHEMA_DIFFERS);
    }
    observer_log(&c->target->options->observer, "%s", sql);
    c->statement_count++;
    return guarded_ddl(c->target, sql, true, false, error);
}

bool firing_check(target_catalog *c, const cf_change *change, cf_error *error)
{
    const char *state = object_trait(change->object, "enabled");
    const cf_apply_options *options = c->target->options;
    const cf_table *actual = NULL;
    PGresult *result = NULL;
    bool by_rule;

    if (!state || strcmp(state, "DISABLE") == 0 || !change->table || options->whole_schema || options->fire_triggers ||
        change->source->patch)
        return true;

    bool done = catalog_find(c, change->table, &actual, &by_rule, error) &&
                (!actual || (result = session_prepared(&c->target->session, &disabling_query, error,
                                                       number_label(actual->oid).text, change->object->kind,
                                                       change->object->name, NULL))) &&
                (!actual || PQntuples(result) == 0 || disable(c, actual, PQgetvalue(result, 0, 0), error));

    PQclear(result);
    cf_table_release(actual);
    return done;
}
