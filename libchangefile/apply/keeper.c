/* Which columns are kept, and their way through a temporary table. */
#include "apply/keeper.h"

#include "apply/all_rows.h"
#include "base/escape.h"
#include "codec/table.h"
#include "replay/statement.h"
#include "schema/ddl.h"

/* The values of a table's kept columns, which wait in a temporary table while it is rewritten. */
typedef struct kept_columns {
    tracked_table *tracked;
    const cf_table *source;
    const cf_table *actual; /* as it was then */
    bool with_foreign;
} kept_columns;

static buffer *sql_of(const column_keeper *k)
{
    return &k->catalog->target->session.sql;
}

typedef enum column_fate { REPLACED, KEPT, FOREIGN } column_fate;

/* A column that the source has dropped is kept. One that the source never had is foreign. */
static column_fate fate_of(const column_keeper *k, const tracked_table *tracked, const cf_table *source,
                           const cf_column *column)
{
    const buffer *former = map_get(&k->former, tracked->target_oid);
    int number = tracked_source_of(tracked, column->number);

    if (column->generated ||
        (number ? table_column_numbered(source, number) : cf_table_find_column(source, column->name)) >= 0)
        return REPLACED;
    if (!number && former)
        number = tracked_source_of(&(tracked_table){.bindings = *former}, column->number);
    return number || name_is_aside(column->name) ? KEPT : FOREIGN;
}

static bool survives(const column_keeper *k, const kept_columns *kept, const cf_column *column)
{
    column_fate fate = fate_of(k, kept->tracked, kept->source, column);

    return fate == KEPT || (fate == FOREIGN && kept->with_foreign);
}

static bool check_foreign_columns(column_keeper *k, const tracked_table *tracked, const cf_table *actual,
                                  const cf_change *change, cf_error *error)
{
    const char *separator = NULL;
    bool has_values = false;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(k, tracked, change->table, column) != FOREIGN)
            continue;
        buffer_string(separator ? sql_of(k) : all_rows_append(k->catalog->target, "SELECT FROM", actual),
                      separator ? separator : " WHERE pg_catalog.num_nulls(");
        escape_identifier(sql_of(k), column->name);
        buffer_string(sql_of(k), ")" EQUALS "0");
        separator = " OR pg_catalog.num_nulls(";
    }
    return !separator || (all_rows_find_one(k->catalog->target, actual, change, &has_values, error) &&
                          (!has_values || batcher_resolve(k->batcher, CF_COLUMNS_LOST, change, error) != CF_STOP));
}

static const cf_column *bound_column(const tracked_table *tracked, const cf_table *actual,
                                     const cf_column *source_column)
{
    int index = table_column_numbered(actual, tracked_binding(tracked, source_column->number));

    return index < 0 ? NULL : &actual->columns[index];
}

static bool has_bound_key(const tracked_table *tracked, const cf_table *source, const cf_table *actual)
{
    for (int i = 0; i < source->key_count; i++)
        if (!bound_column(tracked, actual, &source->columns[source->key[i]]))
            return false;
    return source->key_count > 0;
}

/* A later snapshot, unlike a rewrite, leaves each key to its row. An identity that is ALWAYS cannot be put back. */
static bool keeps_foreign_columns(const column_keeper *k, const tracked_table *tracked, const cf_table *actual,
                                  const cf_change *change)
{
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++)
        if (column->identity == 'a' && fate_of(k, tracked, change->table, column) == FOREIGN)
            return false;
    return (change->transaction->flags & CF_RESNAPSHOT) && has_bound_key(tracked, change->table, actual);
}

/* Each is put aside under its number, with the key as text, which a change of type mostly leaves alone. */
static bool set_kept_columns_aside(column_keeper *k, kept_columns kept, const cf_change *change, cf_error *error)
{
    const tracked_table *tracked = kept.tracked;
    const cf_table *source = kept.source;
    const cf_table *actual = kept.actual;
    buffer *sql = sql_of(k);
    bool any = false;

    for (int i = 0; i < actual->column_count; i++)
        any |= survives(k, &kept, &actual->columns[i]);
    if (!any || !has_bound_key(tracked, source, actual))
        return true;
    buffer_printf(sql, "CREATE TABLE pg_temp.changefile_kept_%u AS SELECT ", source->oid);
    for (int i = 0; i < source->key_count; i++) {
        buffer_string(sql, i ? ", pg_catalog.concat(" : "pg_catalog.concat(");
        escape_identifier(sql, bound_column(tracked, actual, &source->columns[source->key[i]])->name);
        buffer_printf(sql, ") AS k%d", i);
    }
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (survives(k, &kept, column)) {
            buffer_string(sql, ", ");
            escape_identifier(sql, column->name);
            buffer_printf(sql, " AS c%d", column->number);
        }
    }
    all_rows_append(k->catalog->target, " FROM", actual);
    cf_table_retain(source);
    cf_table_retain(actual);
    BUFFER_PUSH(&k->kept, kept);
    return (guarded_run(k->catalog->target, source, actual, k->catalog->target->as_replica, error) ||
            all_rows_blame(k->catalog->target, actual, change, error)) &&
           buffer_check(&k->kept, error);
}

static void append_restore(column_keeper *k, const kept_columns *kept, const cf_table *actual)
{
    const cf_table *source = kept->source;
    buffer *sql = sql_of(k);
    const char *separator = NULL;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (!survives(k, kept, column) || table_column_numbered(kept->actual, column->number) < 0)
            continue;
        if (!separator) {
            buffer_string(sql, "SET LOCAL enable_hashjoin = on; SET LOCAL enable_seqscan = on;");
            all_rows_append(k->catalog->target, "UPDATE", actual);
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
    buffer_string(sql, separator && !k->catalog->target->options->fire_triggers
                           ? "SET LOCAL enable_hashjoin = off; SET LOCAL enable_seqscan = off;"
                           : "");
}

bool keeper_restore(column_keeper *k, const tracked_table *only, cf_error *error)
{
    target *t = k->catalog->target;
    kept_columns *all = BUFFER_ITEMS(&k->kept, kept_columns);

    for (size_t i = BUFFER_COUNT(&k->kept, kept_columns); i-- > 0;) {
        const cf_table *actual = NULL;

        if (only && all[i].tracked != only)
            continue;
        if (!batcher_flush_all(k->batcher, error) || !target_find_table(t, NULL, all[i].actual->oid, &actual, error))
            return false;
        if (actual)
            append_restore(k, &all[i], actual);
        buffer_printf(sql_of(k), "DROP TABLE pg_temp.changefile_kept_%u", all[i].source->oid);

        /* The update assigns no default, which the target's own columns stand for here. */
        bool restored = actual ? binding_run_muted(t, actual, actual, t->as_replica, error)
                               : session_run_buffer(&t->session, error);

        cf_table_release(actual);
        cf_table_release(all[i].source);
        cf_table_release(all[i].actual);
        k->kept.size -= sizeof *all;
        all[i] = all[BUFFER_COUNT(&k->kept, kept_columns)];
        if (!restored)
            return false;
    }
    return true;
}

bool keeper_remember_bindings(column_keeper *k, cf_error *error)
{
    const tracked_table *tracked;

    for (size_t at = 0; (tracked = map_next(&k->catalog->sync.tracked, &at));) {
        if (!tracked->target_oid || tracked->gone || map_get(&k->former, tracked->target_oid))
            continue;

        buffer *bindings = map_ensure(&k->former, tracked->target_oid, sizeof *bindings, error);

        if (bindings)
            buffer_append(bindings, tracked->bindings.data, tracked->bindings.size);
        if (!bindings || !buffer_check(bindings, error))
            return false;
    }
    return true;
}

bool keeper_set_aside(column_keeper *k, tracked_table *tracked, const cf_table *actual, const cf_change *change,
                      cf_error *error)
{
    kept_columns kept = {tracked, change->table, actual, keeps_foreign_columns(k, tracked, actual, change)};

    return (kept.with_foreign || check_foreign_columns(k, tracked, actual, change, error)) &&
           keeper_restore(k, tracked, error) && set_kept_columns_aside(k, kept, change, error);
}

bool keeper_end_transaction(column_keeper *k, cf_error *error)
{
    bool done = keeper_restore(k, NULL, error);

    if (k->former.count > 0)
        map_free(&k->former, buffer_release);
    return done;
}

void keeper_free(column_keeper *k)
{
    for (size_t i = 0; i < BUFFER_COUNT(&k->kept, kept_columns); i++) {
        cf_table_release(BUFFER_ITEMS(&k->kept, kept_columns)[i].source);
        cf_table_release(BUFFER_ITEMS(&k->kept, kept_columns)[i].actual);
    }
    buffer_free(&k->kept);
    map_free(&k->former, buffer_release);
}
