/* Truncates, snapshots and rewrites: the changes that empty a table. The target's transaction is open and idle. */
#include "apply/applier.h"

#include "base/escape.h"
#include "codec/table.h"

static buffer *append_source(applier *a, const char *verb, const cf_table *actual)
{
    buffer_printf(&a->session.sql, "%s %s", verb, actual->partition_strategy ? "" : "ONLY ");
    escape_qualified(&a->session.sql, actual->schema, actual->name);
    return &a->session.sql;
}

static bool blame(applier *a, const cf_table *actual, const cf_change *change, cf_error *error)
{
    hint_at_privileges(a, actual, error);
    return blame_change(a, change, error);
}

/* Ends the query that is in the session's buffer, and runs it. */
static bool finds_row(applier *a, const cf_table *actual, const cf_change *change, bool *found, cf_error *error)
{
    buffer_string(&a->session.sql, " LIMIT 1");

    PGresult *result = guarded_query(a, change->table, actual, error);
    *found = PQntuples(result) > 0;
    PQclear(result);
    return result || blame(a, actual, change, error);
}

static bool delete_rows(applier *a, const cf_table *actual, bool may_truncate, const cf_change *change, cf_error *error)
{
    /* Emptying never cascades, though foreign key actions may be asked for otherwise. */
    bool quiets = a->options->fire_triggers && !may_truncate;

    buffer_string(&a->session.sql, quiets ? "SET LOCAL session_replication_role = replica;" : "");
    append_source(a, may_truncate ? "TRUNCATE" : "DELETE FROM", actual);
    buffer_string(&a->session.sql, quiets ? "; SET LOCAL session_replication_role = origin" : "");

    bool as_replica = a->as_replica;

    a->as_replica |= quiets;

    bool done = guarded_run(a, change->table, actual, error);

    a->as_replica = as_replica;
    return done || blame(a, actual, change, error);
}

bool require_empty(applier *a, const cf_table *actual, const cf_change *change, cf_error *error)
{
    bool has_rows;

    append_source(a, "SELECT FROM", actual);
    if (!finds_row(a, actual, change, &has_rows, error))
        return false;

    cf_resolution resolution = has_rows ? resolve_conflict(a, CF_TABLE_NOT_EMPTY, change, NULL, error) : CF_SKIP;
    return resolution == CF_SKIP || (resolution == CF_OVERWRITE && delete_rows(a, actual, false, change, error));
}

typedef enum column_fate { REPLACED, KEPT, FOREIGN } column_fate;

/* A column that the source has dropped is kept. One that the source never had is foreign. */
static column_fate fate_of(const known_table *known, const cf_table *source, const cf_column *column)
{
    int number = known_source_of(known, column->number);

    if (column->generated ||
        (number ? table_column_numbered(source, number) : cf_table_find_column(source, column->name)) >= 0)
        return REPLACED;
    return number || name_is_aside(column->name) ? KEPT : FOREIGN;
}

static bool check_foreign_columns(applier *a, const known_table *known, const cf_table *actual, const cf_change *change,
                                  cf_error *error)
{
    const char *separator = NULL;
    bool has_values = false;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(known, change->table, column) != FOREIGN)
            continue;
        buffer_string(separator ? &a->session.sql : append_source(a, "SELECT FROM", actual),
                      separator ? separator : " WHERE pg_catalog.num_nulls(");
        escape_identifier(&a->session.sql, column->name);
        buffer_string(&a->session.sql, ")" EQUALS "0");
        separator = " OR pg_catalog.num_nulls(";
    }
    return !separator || (finds_row(a, actual, change, &has_values, error) &&
                          (!has_values || resolve_conflict(a, CF_COLUMNS_LOST, change, NULL, error) != CF_STOP));
}

static const cf_column *bound_column(const known_table *known, const cf_table *actual, const cf_column *source_column)
{
    int index = table_column_numbered(actual, known_binding(known, source_column->number));

    return index < 0 ? NULL : &actual->columns[index];
}

/* Each is put aside under its number, with the key as text, which a change of type mostly leaves alone. */
static bool set_kept_columns_aside(applier *a, known_table *known, const cf_table *actual, const cf_change *change,
                                   cf_error *error)
{
    const cf_table *source = change->table;
    buffer *sql = &a->session.sql;
    bool any = false;

    for (int i = 0; i < source->key_count; i++)
        if (!bound_column(known, actual, &source->columns[source->key[i]]))
            return true;
    for (int i = 0; i < actual->column_count; i++)
        any |= fate_of(known, source, &actual->columns[i]) == KEPT;
    if (!any || source->key_count == 0)
        return true;
    buffer_printf(sql, "CREATE TABLE pg_temp.changefile_kept_%u AS SELECT ", source->oid);
    for (int i = 0; i < source->key_count; i++) {
        buffer_string(sql, i ? ", pg_catalog.concat(" : "pg_catalog.concat(");
        escape_identifier(sql, bound_column(known, actual, &source->columns[source->key[i]])->name);
        buffer_printf(sql, ") AS k%d", i);
    }
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(known, source, column) == KEPT) {
            buffer_string(sql, ", ");
            escape_identifier(sql, column->name);
            buffer_printf(sql, " AS c%d", column->number);
        }
    }
    append_source(a, " FROM", actual);
    buffer_append(&a->kept, &(kept_columns){known, cf_table_retain(source), cf_table_retain(actual)},
                  sizeof(kept_columns));
    return (guarded_run(a, source, actual, error) || blame(a, actual, change, error)) && buffer_check(&a->kept, error);
}

bool prepare_rewrite(applier *a, known_table *known, const cf_table *actual, bool may_truncate, const cf_change *change,
                     cf_error *error)
{
    bool has_rows;

    append_source(a, "SELECT FROM", actual);
    if (!finds_row(a, actual, change, &has_rows, error))
        return false;
    return !has_rows ||
           (check_foreign_columns(a, known, actual, change, error) && restore_kept_columns(a, known, error) &&
            set_kept_columns_aside(a, known, actual, change, error) &&
            delete_rows(a, actual, may_truncate, change, error));
}

static void append_restore(applier *a, const kept_columns *kept, const cf_table *actual)
{
    const cf_table *source = kept->source;
    buffer *sql = &a->session.sql;
    const char *separator = NULL;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(kept->known, source, column) != KEPT || table_column_numbered(kept->actual, column->number) < 0)
            continue;
        if (!separator) {
            buffer_string(sql, "SET LOCAL enable_hashjoin = on; SET LOCAL enable_seqscan = on;");
            append_source(a, "UPDATE", actual);
        }
        buffer_string(sql, separator ? separator : " t SET ");
        escape_identifier(sql, column->name);
        buffer_printf(sql, " = s.c%d", column->number);
        separator = ", ";
    }
    for (int i = 0; separator && i < source->key_count; i++) {
        const cf_column *key = bound_column(kept->known, actual, &source->columns[source->key[i]]);

        if (i == 0)
            buffer_printf(sql, " FROM pg_temp.changefile_kept_%u s WHERE", source->oid);
        buffer_string(sql, i ? " AND pg_catalog.concat(t." : " pg_catalog.concat(t.");
        escape_identifier(sql, key ? key->name : "");
        buffer_printf(sql, ") COLLATE pg_catalog.\"C\"" EQUALS "s.k%d", i);
    }
    buffer_string(sql, separator ? ";" : "");
    buffer_string(sql, separator && !a->options->fire_triggers
                           ? "SET LOCAL enable_hashjoin = off; SET LOCAL enable_seqscan = off;"
                           : "");
}

bool restore_kept_columns(applier *a, const known_table *only, cf_error *error)
{
    kept_columns *all = BUFFER_ITEMS(&a->kept, kept_columns);

    for (size_t i = BUFFER_COUNT(&a->kept, kept_columns); i-- > 0;) {
        const cf_table *actual = NULL;

        if (only && all[i].known != only)
            continue;
        if (!flush_all(a, error) || !a->follower.target.find_table(a, NULL, all[i].actual->oid, &actual, error))
            return false;
        if (actual)
            append_restore(a, &all[i], actual);
        buffer_printf(&a->session.sql, "DROP TABLE pg_temp.changefile_kept_%u", all[i].source->oid);

        /* The update assigns no default, which the target's own columns stand for here. */
        bool restored = actual ? guarded_run(a, actual, actual, error) : session_run_buffer(&a->session, error);

        cf_table_release(actual);
        cf_table_release(all[i].source);
        cf_table_release(all[i].actual);
        a->kept.size -= sizeof *all;
        all[i] = all[BUFFER_COUNT(&a->kept, kept_columns)];
        if (!restored)
            return false;
    }
    return true;
}

/* `hint` is left empty unless the state on the target may be wrong about it. */
static bool find_sharing(applier *a, const cf_table *source, const cf_table *actual, bool *shared, buffer *hint,
                         cf_error *error)
{
    mapping_place(&a->mapping, source, -1, shared);
    *shared = *shared || follower_merges(&a->follower, source, actual->oid, true);
    if (!*shared && !a->began_with_snapshot && mapping_may_merge(&a->mapping, source)) {
        *shared = true;
        buffer_string(hint, "If the target has no rows but those that apply gave it, run this and apply again:\n"
                            "UPDATE changefile.positions SET began_with_snapshot = true;");
    }
    return *shared || state_finds_other_claim(a, source, actual, shared, hint, error);
}

bool table_is_shared(applier *a, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error)
{
    buffer hint = {0};
    bool done = find_sharing(a, source, actual, shared, &hint, error);

    buffer_free(&hint);
    return done;
}

static bool spare_shared_table(applier *a, const cf_table *actual, const cf_change *change, buffer *hint,
                               cf_error *error)
{
    bool has_rows;

    append_source(a, "SELECT FROM", actual);
    if (!finds_row(a, actual, change, &has_rows, error))
        return false;
    return !has_rows || resolve_conflict(a, CF_TABLE_SHARED, change, NULL, error) == CF_SKIP ||
           (hint->size > 0 && with_hint(error, "%s", buffer_text(hint)));
}

bool empty_table(applier *a, apply_table *t, const cf_change *change, cf_error *error)
{
    known_table *known = map_get(&a->follower.known, change->table->oid);
    bool snapshot = change->op == CF_REPLACE && (change->transaction->flags & CF_SNAPSHOT);
    buffer hint = {0};
    bool shared;

    a->pending.changes += !snapshot;
    if (snapshot && map_get(&a->emptied, t->actual->oid))
        return true;

    /* A snapshot has all of this source's tables that go there. */
    bool done = (snapshot ? map_put(&a->emptied, t->actual->oid, a, error) &&
                                state_finds_other_claim(a, change->table, t->actual, &shared, &hint, error)
                          : find_sharing(a, change->table, t->actual, &shared, &hint, error)) &&
                (shared                      ? spare_shared_table(a, t->actual, change, &hint, error)
                 : snapshot                  ? require_empty(a, t->actual, change, error)
                 : change->op == CF_TRUNCATE ? delete_rows(a, t->actual, t->may_truncate, change, error)
                                             : prepare_rewrite(a, known, t->actual, t->may_truncate, change, error));

    buffer_free(&hint);
    return done;
}
