/* Runs the statements for that, or gives them as a hint. */
#include "apply/excluded.h"

#include "codec/table.h"
#include "replay/excluded.h"

static bool fail_still_needed(const PGresult *statements, const cf_table *actual, int column, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED,
         "column %s of table %s is left out of the input from here on, and the target needs it",
         table_column_label(actual, column), actual->label);
    with_hint(error, "Run this on the target and then apply again:");
    for (int i = 0; i < PQntuples(statements); i++)
        with_hint(error, "%s;", PQgetvalue(statements, i, 0));
    return with_reason(error, CF_REASON_SCHEMA_DIFFERS);
}

static bool release_column(target_catalog *c, const cf_table *actual, int column, cf_error *error)
{
    target *t = c->target;
    buffer sql = {0};

    excluded_append_query(&sql, (table_place){actual->schema, actual->name}, actual->columns[column].name,
                          c->sync.options.level);

    const char *query = buffer_text(&sql);
    PGresult *statements = buffer_check(&sql, error) ? session_query(&t->session, error, query, NULL) : NULL;
    bool done = statements && (PQntuples(statements) == 0 || !c->sync.options.checks_only ||
                               fail_still_needed(statements, actual, column, error));

    for (int i = 0; done && i < PQntuples(statements); i++) {
        observer_log(&t->options->observer, "%s", PQgetvalue(statements, i, 0));
        c->statement_count++;
        done = guarded_ddl(t, PQgetvalue(statements, i, 0), true, false, error);
    }
    PQclear(statements);
    buffer_free(&sql);
    return done;
}

bool excluded_columns_check(target_catalog *c, tracked_table *tracked, const cf_table *now, cf_error *error)
{
    const cf_table *before = tracked->table;
    const cf_table *actual = NULL;

    if (!before || tracked->gone || now->excluded_count == 0)
        return true;

    bool done = target_find_table(c->target, NULL, tracked->target_oid, &actual, error);

    for (int i = 0; done && actual && i < before->column_count; i++) {
        int column = table_column_numbered(actual, tracked_binding(tracked, before->columns[i].number));

        done = column < 0 || !column_is_newly_excluded(before, i, now) || release_column(c, actual, column, error);
    }
    cf_table_release(actual);
    return done && excluded_forget(&c->sync, tracked, now, error);
}

bool excluded_release_missing(target_catalog *c, const cf_table *before, const cf_table *now, const cf_table *actual,
                              cf_error *error)
{
    for (int i = 0; i < before->column_count; i++) {
        const char *name = before->columns[i].name;
        int column = cf_table_find_column(now, name) < 0 ? cf_table_find_column(actual, name) : -1;

        if (column >= 0 && !release_column(c, actual, column, error))
            return false;
    }
    return true;
}
