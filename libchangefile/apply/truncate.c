/* Deletes a table's rows, and spares what is not the source's to delete. */
#include "apply/truncate.h"

#include "apply/conflict.h"
#include "apply/scatter.h"
#include "base/escape.h"
#include "codec/table.h"
#include "replay/statement.h"
#include "schema/ddl.h"

/* The values of a table's kept columns, which wait in a temporary table while it is rewritten. */
typedef struct kept_columns {
    tracked_table *tracked;
    const cf_table *source;
    const cf_table *actual; /* as it was then */
} kept_columns;

static buffer *sql_of(const truncator *tr)
{
    return &tr->catalog->target->session.sql;
}

static cf_resolution resolve(truncator *tr, cf_conflict_kind kind, const cf_change *change, cf_error *error)
{
    return conflict_resolve(tr->catalog->target->options, &tr->batcher->runner.pending, kind, change, NULL, error);
}

static buffer *append_source(truncator *tr, const char *verb, const cf_table *actual)
{
    buffer_printf(sql_of(tr), "%s %s", verb, actual->partition_strategy ? "" : "ONLY ");
    escape_qualified(sql_of(tr), actual->schema, actual->name);
    return sql_of(tr);
}

static bool blame(truncator *tr, const cf_table *actual, const cf_change *change, cf_error *error)
{
    target_hint_at_privileges(tr->catalog->target, actual, error);
    return blame_change(change, error);
}

/* Ends the query that is in the session's buffer, and runs it. */
static bool finds_row(truncator *tr, const cf_table *actual, const cf_change *change, bool *found, cf_error *error)
{
    buffer_string(sql_of(tr), " LIMIT 1");

    PGresult *result = guarded_query(tr->catalog->target, change->table, actual, error);
    *found = PQntuples(result) > 0;
    PQclear(result);
    return result || blame(tr, actual, change, error);
}

static bool delete_rows(truncator *tr, const cf_table *actual, bool may_truncate, const cf_change *change,
                        cf_error *error)
{
    target *t = tr->catalog->target;
    /* Emptying never cascades, though foreign key actions may be asked for otherwise. */
    bool quiets = t->options->fire_triggers && !may_truncate;

    buffer_string(sql_of(tr), quiets ? "SET LOCAL session_replication_role = replica;" : "");
    append_source(tr, may_truncate ? "TRUNCATE" : "DELETE FROM", actual);
    buffer_string(sql_of(tr), quiets ? "; SET LOCAL session_replication_role = origin" : "");

    return guarded_run(t, change->table, actual, t->as_replica || quiets, error) || blame(tr, actual, change, error);
}

bool truncate_require_empty(truncator *tr, const cf_table *actual, const cf_change *change, cf_error *error)
{
    bool has_rows;

    append_source(tr, "SELECT FROM", actual);
    if (!finds_row(tr, actual, change, &has_rows, error))
        return false;

    cf_resolution resolution = has_rows ? resolve(tr, CF_TABLE_NOT_EMPTY, change, error) : CF_SKIP;
    return resolution == CF_SKIP || (resolution == CF_OVERWRITE && delete_rows(tr, actual, false, change, error));
}

typedef enum column_fate { REPLACED, KEPT, FOREIGN } column_fate;

/* A column that the source has dropped is kept. One that the source never had is foreign. */
static column_fate fate_of(const tracked_table *tracked, const cf_table *source, const cf_column *column)
{
    int number = tracked_source_of(tracked, column->number);

    if (column->generated ||
        (number ? table_column_numbered(source, number) : cf_table_find_column(source, column->name)) >= 0)
        return REPLACED;
    return number || name_is_aside(column->name) ? KEPT : FOREIGN;
}

static bool check_foreign_columns(truncator *tr, const tracked_table *tracked, const cf_table *actual,
                                  const cf_change *change, cf_error *error)
{
    const char *separator = NULL;
    bool has_values = false;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(tracked, change->table, column) != FOREIGN)
            continue;
        buffer_string(separator ? sql_of(tr) : append_source(tr, "SELECT FROM", actual),
                      separator ? separator : " WHERE pg_catalog.num_nulls(");
        escape_identifier(sql_of(tr), column->name);
        buffer_string(sql_of(tr), ")" EQUALS "0");
        separator = " OR pg_catalog.num_nulls(";
    }
    return !separator || (finds_row(tr, actual, change, &has_values, error) &&
                          (!has_values || resolve(tr, CF_COLUMNS_LOST, change, error) != CF_STOP));
}

static const cf_column *bound_column(const tracked_table *tracked, const cf_table *actual,
                                     const cf_column *source_column)
{
    int index = table_column_numbered(actual, tracked_binding(tracked, source_column->number));

    return index < 0 ? NULL : &actual->columns[index];
}

/* Each is put aside under its number, with the key as text, which a change of type mostly leaves alone. */
static bool set_kept_columns_aside(truncator *tr, tracked_table *tracked, const cf_table *actual,
                                   const cf_change *change, cf_error *error)
{
    const cf_table *source = change->table;
    buffer *sql = sql_of(tr);
    bool any = false;

    for (int i = 0; i < source->key_count; i++)
        if (!bound_column(tracked, actual, &source->columns[source->key[i]]))
            return true;
    for (int i = 0; i < actual->column_count; i++)
        any |= fate_of(tracked, source, &actual->columns[i]) == KEPT;
    if (!any || source->key_count == 0)
        return true;
    buffer_printf(sql, "CREATE TABLE pg_temp.changefile_kept_%u AS SELECT ", source->oid);
    for (int i = 0; i < source->key_count; i++) {
        buffer_string(sql, i ? ", pg_catalog.concat(" : "pg_catalog.concat(");
        escape_identifier(sql, bound_column(tracked, actual, &source->columns[source->key[i]])->name);
        buffer_printf(sql, ") AS k%d", i);
    }
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(tracked, source, column) == KEPT) {
            buffer_string(sql, ", ");
            escape_identifier(sql, column->name);
            buffer_printf(sql, " AS c%d", column->number);
        }
    }
    append_source(tr, " FROM", actual);
    buffer_append(&tr->kept, &(kept_columns){tracked, cf_table_retain(source), cf_table_retain(actual)},
                  sizeof(kept_columns));
    return (guarded_run(tr->catalog->target, source, actual, tr->catalog->target->as_replica, error) ||
            blame(tr, actual, change, error)) &&
           buffer_check(&tr->kept, error);
}

static bool prepare_rewrite(truncator *tr, tracked_table *tracked, const cf_table *actual, bool may_truncate,
                            const cf_change *change, cf_error *error)
{
    bool has_rows;

    append_source(tr, "SELECT FROM", actual);
    if (!finds_row(tr, actual, change, &has_rows, error))
        return false;
    return !has_rows ||
           (check_foreign_columns(tr, tracked, actual, change, error) && truncate_restore_columns(tr, tracked, error) &&
            set_kept_columns_aside(tr, tracked, actual, change, error) &&
            delete_rows(tr, actual, may_truncate, change, error));
}

static void append_restore(truncator *tr, const kept_columns *kept, const cf_table *actual)
{
    const cf_table *source = kept->source;
    buffer *sql = sql_of(tr);
    const char *separator = NULL;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(kept->tracked, source, column) != KEPT || table_column_numbered(kept->actual, column->number) < 0)
            continue;
        if (!separator) {
            buffer_string(sql, "SET LOCAL enable_hashjoin = on; SET LOCAL enable_seqscan = on;");
            append_source(tr, "UPDATE", actual);
        }
        buffer_string(sql, separator ? separator : " t SET ");
        escape_identifier(sql, column->name);
        buffer_printf(sql, " = s.c%d", column->number);
        separator = ", ";
    }
    for (int i = 0; separator && i < source->key_count; i++) {
        const cf_column *key = bound_column(kept->tracked, actual, &source->columns[source->key[i]]);

        if (i == 0)
            buffer_printf(sql, " FROM pg_temp.changefile_kept_%u s WHERE", source->oid);
        buffer_string(sql, i ? " AND pg_catalog.concat(t." : " pg_catalog.concat(t.");
        escape_identifier(sql, key ? key->name : "");
        buffer_printf(sql, ") COLLATE pg_catalog.\"C\"" EQUALS "s.k%d", i);
    }
    buffer_string(sql, separator ? ";" : "");
    buffer_string(sql, separator && !tr->catalog->target->options->fire_triggers
                           ? "SET LOCAL enable_hashjoin = off; SET LOCAL enable_seqscan = off;"
                           : "");
}

bool truncate_restore_columns(truncator *tr, const tracked_table *only, cf_error *error)
{
    target *t = tr->catalog->target;
    kept_columns *all = BUFFER_ITEMS(&tr->kept, kept_columns);

    for (size_t i = BUFFER_COUNT(&tr->kept, kept_columns); i-- > 0;) {
        const cf_table *actual = NULL;

        if (only && all[i].tracked != only)
            continue;
        if (!batcher_flush_all(tr->batcher, error) || !target_find_table(t, NULL, all[i].actual->oid, &actual, error))
            return false;
        if (actual)
            append_restore(tr, &all[i], actual);
        buffer_printf(sql_of(tr), "DROP TABLE pg_temp.changefile_kept_%u", all[i].source->oid);

        /* The update assigns no default, which the target's own columns stand for here. */
        bool restored =
            actual ? guarded_run(t, actual, actual, t->as_replica, error) : session_run_buffer(&t->session, error);

        cf_table_release(actual);
        cf_table_release(all[i].source);
        cf_table_release(all[i].actual);
        tr->kept.size -= sizeof *all;
        all[i] = all[BUFFER_COUNT(&tr->kept, kept_columns)];
        if (!restored)
            return false;
    }
    return true;
}

static bool spare_shared_table(truncator *tr, const cf_table *actual, const cf_change *change, buffer *hint,
                               cf_error *error)
{
    bool has_rows;

    append_source(tr, "SELECT FROM", actual);
    if (!finds_row(tr, actual, change, &has_rows, error))
        return false;
    return !has_rows || resolve(tr, CF_TABLE_SHARED, change, error) == CF_SKIP ||
           (hint->size > 0 && with_hint(error, "%s", buffer_text(hint)));
}

typedef struct partly_truncated {
    const cf_table *root;
    const cf_table *source; /* one of the partitions */
    int leaf_count;
    map seen;
} partly_truncated;

static bool note_partition(truncator *tr, const bound_table *t, cf_error *error)
{
    size_t at = 0;

    while (at < BUFFER_COUNT(&tr->partly, partly_truncated) &&
           BUFFER_ITEMS(&tr->partly, partly_truncated)[at].root->oid != t->actual->oid)
        at++;
    if (at == BUFFER_COUNT(&tr->partly, partly_truncated)) {
        partly_truncated *fresh = buffer_extend(&tr->partly, sizeof *fresh);

        if (!fresh)
            return fail_memory(error);
        *fresh =
            (partly_truncated){cf_table_retain(t->actual), cf_table_retain(t->target.source), t->scattered_over, {0}};
    }
    return map_put(&BUFFER_ITEMS(&tr->partly, partly_truncated)[at].seen, t->target.source->oid, tr, error);
}

static void forget_partitions(truncator *tr)
{
    for (size_t i = 0; i < BUFFER_COUNT(&tr->partly, partly_truncated); i++) {
        partly_truncated *parent = &BUFFER_ITEMS(&tr->partly, partly_truncated)[i];

        cf_table_release(parent->root);
        cf_table_release(parent->source);
        map_free(&parent->seen, NULL);
    }
    buffer_free(&tr->partly);
}

bool truncate_scattered(truncator *tr, const cf_change *next, cf_error *error)
{
    bool done = true;

    for (size_t i = 0; done && i < BUFFER_COUNT(&tr->partly, partly_truncated); i++) {
        const partly_truncated *parent = &BUFFER_ITEMS(&tr->partly, partly_truncated)[i];
        cf_change change = {
            .op = CF_TRUNCATE, .source = next->source, .transaction = next->transaction, .table = parent->source};

        done = parent->seen.count == (size_t)parent->leaf_count
                   ? delete_rows(tr, parent->root, false, &change, error)
                   : spare_shared_table(tr, parent->root, &change, &(buffer){0}, error);
    }
    forget_partitions(tr);
    return done;
}

bool truncate_check_departure(truncator *tr, const tracked_table *tracked, const cf_change *change, cf_error *error)
{
    const cf_table *actual = NULL;
    scatter parts = {0};
    bool done = target_find_table(tr->catalog->target, NULL, tracked->target_oid, &actual, error) &&
                (!actual || scatter_find(tr->catalog->target, actual, &parts, error)) &&
                (!parts.root || spare_shared_table(tr, parts.root, change, &(buffer){0}, error));

    cf_table_release(actual);
    cf_table_release(parts.root);
    return done;
}

bool truncate_table(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    bool snapshot = change->op == CF_REPLACE && (change->transaction->flags & CF_SNAPSHOT);
    buffer hint = {0};
    bool shared;

    tr->batcher->runner.pending.changes += !snapshot;
    if (snapshot && map_get(&tr->checked, t->actual->oid))
        return true;
    if (t->scattered_over && !snapshot)
        return change->op == CF_TRUNCATE ? note_partition(tr, t, error)
                                         : spare_shared_table(tr, t->actual, change, &hint, error);

    /* A snapshot has all of this source's tables that go there. */
    bool done =
        (snapshot ? map_put(&tr->checked, t->actual->oid, tr, error) &&
                        store_find_other_claim(tr->catalog->store, change->table, t->actual->oid, &shared, &hint, error)
                  : catalog_is_shared(tr->catalog, change->table, t->actual->oid, &shared, &hint, error)) &&
        (shared                      ? spare_shared_table(tr, t->actual, change, &hint, error)
         : snapshot                  ? truncate_require_empty(tr, t->actual, change, error)
         : change->op == CF_TRUNCATE ? delete_rows(tr, t->actual, t->may_truncate, change, error)
                                     : prepare_rewrite(tr, tracked, t->actual, t->may_truncate, change, error));

    buffer_free(&hint);
    return done;
}

bool truncate_early(truncator *tr, const cf_change *change, cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    const cf_table *actual = NULL;
    bool shared;

    if (!tracked || !tracked->target_oid || change->table->partition_strategy)
        return true;

    bool done = target_find_table(tr->catalog->target, NULL, tracked->target_oid, &actual, error) &&
                (!actual || (catalog_is_shared(tr->catalog, change->table, actual->oid, &shared, NULL, error) &&
                             (shared || prepare_rewrite(tr, tracked, actual, false, change, error))));

    cf_table_release(actual);
    return done;
}

bool truncate_end_transaction(truncator *tr, cf_error *error)
{
    if (tr->checked.count > 0)
        map_free(&tr->checked, NULL);
    return truncate_restore_columns(tr, NULL, error);
}

void truncator_free(truncator *tr)
{
    for (size_t i = 0; i < BUFFER_COUNT(&tr->kept, kept_columns); i++) {
        cf_table_release(BUFFER_ITEMS(&tr->kept, kept_columns)[i].source);
        cf_table_release(BUFFER_ITEMS(&tr->kept, kept_columns)[i].actual);
    }
    buffer_free(&tr->kept);
    forget_partitions(tr);
    map_free(&tr->checked, NULL);
}
