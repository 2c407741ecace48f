/* Values are compared as they print, since not every type has an equality. */
#include "apply/added.h"

#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"
#include "replay/statement.h"
#include "schema/type.h"

static bool has_other_value(target *t, const cf_column *added, const cf_table *actual, bool *differs, cf_error *error)
{
    buffer *sql = &t->session.sql;

    buffer_string(sql, "SELECT FROM ONLY ");
    escape_qualified(sql, actual->schema, actual->name);
    buffer_string(sql, " t, LATERAL (SELECT t.");
    escape_identifier(sql, added->name);
    buffer_string(sql, ") v(c) WHERE pg_catalog.num_nulls(v.c)" EQUALS "1 OR NOT pg_catalog.concat(v.c)" EQUALS
                       "pg_catalog.concat(CASE WHEN false THEN v.c ELSE ");
    append_literal(sql, &added->added_value);
    buffer_string(sql, " END) LIMIT 1");

    PGresult *result = guarded_query(t, actual, actual, error);

    *differs = PQntuples(result) > 0;
    PQclear(result);
    return result != NULL;
}

static bool mend(target_catalog *c, const cf_table *table, int column, const cf_table *actual, cf_error *error)
{
    buffer *sql = &c->target->session.sql;

    buffer_string(sql, "UPDATE ONLY ");
    escape_qualified(sql, actual->schema, actual->name);
    buffer_string(sql, " SET ");
    escape_identifier(sql, table->columns[column].name);
    buffer_string(sql, " = ");
    append_literal(sql, &table->columns[column].added_value);
    if (!c->sync.options.checks_only)
        return guarded_run(c->target, actual, actual, c->target->as_replica, error);
    fail(error, CF_ERROR_REFUSED,
         "column %s of table %s lacks, on the target, the value that ADD COLUMN gave the source's rows",
         table_column_label(table, column), table->label);
    with_hint(error, "Run this on the target and then apply again:\n%s;", buffer_text(sql));
    buffer_reset(sql);
    return with_reason(error, CF_REASON_SCHEMA_DIFFERS);
}

bool added_columns_check(target_catalog *c, batcher *b, const tracked_table *tracked, const cf_change *change,
                         const cf_table *actual, cf_error *error)
{
    const cf_table *table = change->table;

    for (int i = 0; i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];
        int index = cf_table_find_column(actual, column->name);
        bool is_ahead = value_present(&column->added_value) &&
                        table_column_numbered(tracked->table, column->number) < 0 && index >= 0 &&
                        !actual->columns[index].generated && !tracked_source_of(tracked, actual->columns[index].number);
        bool differs = false;
        bool shared = false;

        if (is_ahead && !has_other_value(c->target, column, actual, &differs, error))
            return false;
        if (differs && !(catalog_is_shared(c, table, actual->oid, &shared, NULL, error) &&
                         (shared ? batcher_resolve(b, CF_TABLE_SHARED, change, error) == CF_SKIP
                                 : mend(c, table, i, actual, error))))
            return false;
    }
    return true;
}
