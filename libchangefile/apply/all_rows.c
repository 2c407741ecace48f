/* Looking for any row of a table, and deleting all. */
#include "apply/all_rows.h"

#include "apply/binding.h"
#include "apply/conflict.h"
#include "apply/guard.h"
#include "base/escape.h"

buffer *all_rows_append(target *t, const char *verb, const cf_table *actual)
{
    buffer_printf(&t->session.sql, "%s %s", verb, actual->partition_strategy ? "" : "ONLY ");
    escape_qualified(&t->session.sql, actual->schema, actual->name);
    return &t->session.sql;
}

bool all_rows_blame(target *t, const cf_table *actual, const cf_change *change, cf_error *error)
{
    target_hint_at_privileges(t, actual, error);
    return blame_change(change, error);
}

bool all_rows_find_one(target *t, const cf_table *actual, const cf_change *change, bool *found, cf_error *error)
{
    buffer_string(&t->session.sql, " LIMIT 1");

    PGresult *result = guarded_query(t, change->table, actual, error);
    *found = PQntuples(result) > 0;
    PQclear(result);
    return result || all_rows_blame(t, actual, change, error);
}

bool all_rows_delete(target *t, const cf_table *actual, bool may_truncate, const cf_change *change, cf_error *error)
{
    /* Emptying never cascades, though foreign key actions may be asked for otherwise. */
    bool quiets = t->options->fire_triggers && !may_truncate;

    buffer_string(&t->session.sql, quiets ? "SET LOCAL session_replication_role = replica;" : "");
    all_rows_append(t, may_truncate ? "TRUNCATE" : "DELETE FROM", actual);
    buffer_string(&t->session.sql, quiets ? "; SET LOCAL session_replication_role = origin" : "");

    return binding_run_muted(t, change->table, actual, t->as_replica || quiets, error) ||
           all_rows_blame(t, actual, change, error);
}
