/* Deletes a table's rows, and spares what is not the source's to delete. */
#include "apply/truncate.h"

#include "apply/conflict.h"
#include "apply/scatter.h"
#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "replay/statement.h"
#include "schema/ddl.h"

#include <stdlib.h>

/* The values of a table's kept columns, which wait in a temporary table while it is rewritten. */
typedef struct kept_columns {
    tracked_table *tracked;
    const cf_table *source;
    const cf_table *actual; /* as it was then */
    bool with_foreign;
} kept_columns;

typedef struct copied_table {
    uint32_t root_oid; /* of a partition that has rows; otherwise 0 */
    bool is_new;       /* it has sent the target no rows so far */
} copied_table;

static buffer *sql_of(const truncator *tr)
{
    return &tr->catalog->target->session.sql;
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

    return binding_run_muted(t, change->table, actual, t->as_replica || quiets, error) || blame(tr, actual, change, error);
}

bool truncate_require_empty(truncator *tr, const cf_table *actual, const cf_change *change, cf_error *error)
{
    bool has_rows;

    append_source(tr, "SELECT FROM", actual);
    if (!finds_row(tr, actual, change, &has_rows, error))
        return false;

    cf_resolution resolution = has_rows ? batcher_resolve(tr->batcher, CF_TABLE_NOT_EMPTY, change, error) : CF_SKIP;
    return resolution == CF_SKIP || (resolution == CF_OVERWRITE && delete_rows(tr, actual, false, change, error));
}

typedef enum column_fate { REPLACED, KEPT, FOREIGN } column_fate;

/* A column that the source has dropped is kept. One that the source never had is foreign. */
static column_fate fate_of(const truncator *tr, const tracked_table *tracked, const cf_table *source,
                           const cf_column *column)
{
    const buffer *former = map_get(&tr->former, tracked->target_oid);
    int number = tracked_source_of(tracked, column->number);

    if (column->generated ||
        (number ? table_column_numbered(source, number) : cf_table_find_column(source, column->name)) >= 0)
        return REPLACED;
    if (!number && former)
        number = tracked_source_of(&(tracked_table){.bindings = *former}, column->number);
    return number || name_is_aside(column->name) ? KEPT : FOREIGN;
}

static bool survives(const truncator *tr, const kept_columns *kept, const cf_column *column)
{
    column_fate fate = fate_of(tr, kept->tracked, kept->source, column);

    return fate == KEPT || (fate == FOREIGN && kept->with_foreign);
}

static bool check_foreign_columns(truncator *tr, const tracked_table *tracked, const cf_table *actual,
                                  const cf_change *change, cf_error *error)
{
    const char *separator = NULL;
    bool has_values = false;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (fate_of(tr, tracked, change->table, column) != FOREIGN)
            continue;
        buffer_string(separator ? sql_of(tr) : append_source(tr, "SELECT FROM", actual),
                      separator ? separator : " WHERE pg_catalog.num_nulls(");
        escape_identifier(sql_of(tr), column->name);
        buffer_string(sql_of(tr), ")" EQUALS "0");
        separator = " OR pg_catalog.num_nulls(";
    }
    return !separator || (finds_row(tr, actual, change, &has_values, error) &&
                          (!has_values || batcher_resolve(tr->batcher, CF_COLUMNS_LOST, change, error) != CF_STOP));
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
static bool keeps_foreign_columns(const truncator *tr, const tracked_table *tracked, const cf_table *actual,
                                  const cf_change *change)
{
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++)
        if (column->identity == 'a' && fate_of(tr, tracked, change->table, column) == FOREIGN)
            return false;
    return (change->transaction->flags & CF_RESNAPSHOT) && has_bound_key(tracked, change->table, actual);
}

/* Each is put aside under its number, with the key as text, which a change of type mostly leaves alone. */
static bool set_kept_columns_aside(truncator *tr, kept_columns kept, const cf_change *change, cf_error *error)
{
    const tracked_table *tracked = kept.tracked;
    const cf_table *source = kept.source;
    const cf_table *actual = kept.actual;
    buffer *sql = sql_of(tr);
    bool any = false;

    for (int i = 0; i < actual->column_count; i++)
        any |= survives(tr, &kept, &actual->columns[i]);
    if (!any || !has_bound_key(tracked, source, actual))
        return true;
    buffer_printf(sql, "CREATE TABLE pg_temp.changefile_kept_%u AS SELECT ", source->oid);
    for (int i = 0; i < source->key_count; i++) {
        buffer_string(sql, i ? ", pg_catalog.concat(" : "pg_catalog.concat(");
        escape_identifier(sql, bound_column(tracked, actual, &source->columns[source->key[i]])->name);
        buffer_printf(sql, ") AS k%d", i);
    }
    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (survives(tr, &kept, column)) {
            buffer_string(sql, ", ");
            escape_identifier(sql, column->name);
            buffer_printf(sql, " AS c%d", column->number);
        }
    }
    append_source(tr, " FROM", actual);
    cf_table_retain(source);
    cf_table_retain(actual);
    BUFFER_PUSH(&tr->kept, kept);
    return (guarded_run(tr->catalog->target, source, actual, tr->catalog->target->as_replica, error) ||
            blame(tr, actual, change, error)) &&
           buffer_check(&tr->kept, error);
}

static bool prepare_rewrite(truncator *tr, tracked_table *tracked, const cf_table *actual, bool may_truncate,
                            const cf_change *change, cf_error *error)
{
    kept_columns kept = {tracked, change->table, actual, keeps_foreign_columns(tr, tracked, actual, change)};
    bool has_rows;

    append_source(tr, "SELECT FROM", actual);
    if (!finds_row(tr, actual, change, &has_rows, error))
        return false;
    return !has_rows ||
           ((kept.with_foreign || check_foreign_columns(tr, tracked, actual, change, error)) &&
            truncate_restore_columns(tr, tracked, error) && set_kept_columns_aside(tr, kept, change, error) &&
            delete_rows(tr, actual, may_truncate, change, error));
}

static void append_restore(truncator *tr, const kept_columns *kept, const cf_table *actual)
{
    const cf_table *source = kept->source;
    buffer *sql = sql_of(tr);
    const char *separator = NULL;

    for (const cf_column *column = actual->columns; column < actual->columns + actual->column_count; column++) {
        if (!survives(tr, kept, column) || table_column_numbered(kept->actual, column->number) < 0)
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
            actual ? binding_run_muted(t, actual, actual, t->as_replica, error) : session_run_buffer(&t->session, error);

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
    return !has_rows || batcher_resolve(tr->batcher, CF_TABLE_SHARED, change, error) == CF_SKIP ||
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

bool truncate_expect_copy(truncator *tr, const cf_table *table, cf_error *error)
{
    const tracked_table *tracked = map_get(&tr->catalog->sync.tracked, table->oid);
    copied_table *copied = map_ensure(&tr->copied, table->oid, sizeof *copied, error);

    if (copied) {
        copied->root_oid =
            table->ancestor_count && !table->partition_strategy ? table->ancestors[table->ancestor_count - 1].oid : 0;
        copied->is_new = !(tracked && tracked->table) && tr->catalog->store->began_with_snapshot &&
                         !(tr->catalog->transaction->flags & CF_SNAPSHOT);
    }
    return copied != NULL;
}

bool truncate_remember_columns(truncator *tr, cf_error *error)
{
    const tracked_table *tracked;

    for (size_t at = 0; (tracked = map_next(&tr->catalog->sync.tracked, &at));) {
        if (!tracked->target_oid || tracked->gone || map_get(&tr->former, tracked->target_oid))
            continue;

        buffer *bindings = map_ensure(&tr->former, tracked->target_oid, sizeof *bindings, error);

        if (bindings)
            buffer_append(bindings, tracked->bindings.data, tracked->bindings.size);
        if (!bindings || !buffer_check(bindings, error))
            return false;
    }
    return true;
}

/* Whether the snapshot has all of this source's tables that have sent rows there. */
static bool copies_all_that_meet(const truncator *tr, const bound_table *t)
{
    const copied_table *own = map_get(&tr->copied, t->target.source->oid);
    const buffer *claims = map_get(&tr->catalog->sync.claims, t->actual->oid);
    const copied_table *copied;
    int leaves = 0;

    for (size_t at = 0; own && t->scattered_over && (copied = map_next(&tr->copied, &at));)
        leaves += copied->root_oid == own->root_oid;
    for (size_t i = 0; claims && i < BUFFER_COUNT(claims, tracked_table *); i++) {
        const tracked_table *other = BUFFER_ITEMS(claims, tracked_table *)[i];

        if (other->target_oid == t->actual->oid && other->table && !other->table->partition_strategy &&
            !map_get(&tr->copied, other->table->oid))
            return false;
    }
    return t->scattered_over ? leaves >= t->scattered_over : tr->catalog->store->began_with_snapshot;
}

/* It deletes and never truncates, so that the target's readers see the old rows until they see the new. */
static bool make_room_for_copy(truncator *tr, const bound_table *t, const cf_change *change, buffer *hint,
                               cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    const copied_table *copied = map_get(&tr->copied, change->table->oid);
    bool shared;

    if (!catalog_is_shared(tr->catalog, change->table, t->actual->oid, &shared, hint, error))
        return false;
    if (!shared && !t->scattered_over)
        return prepare_rewrite(tr, tracked, t->actual, false, change, error);
    if (copies_all_that_meet(tr, t)) {
        buffer_reset(hint);
        if (!store_find_other_claim(tr->catalog->store, change->table, t->actual->oid, &shared, hint, error))
            return false;
        if (!shared)
            return map_put(&tr->checked, t->actual->oid, tr, error) &&
                   prepare_rewrite(tr, t->scattered_over ? &(tracked_table){0} : tracked, t->actual, false, change, error);
    }
    return (copied && copied->is_new) || spare_shared_table(tr, t->actual, change, hint, error);
}

bool truncate_table(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    bool snapshot = change->op == CF_REPLACE && (change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT));
    buffer hint = {0};
    bool shared;

    if (change->op != CF_REPLACE || !transaction_is_any_snapshot(change->transaction))
        batcher_count_change(tr->batcher);
    if (snapshot && map_get(&tr->checked, t->actual->oid))
        return true;
    if (snapshot && (change->transaction->flags & CF_RESNAPSHOT)) {
        bool done = make_room_for_copy(tr, t, change, &hint, error);

        buffer_free(&hint);
        return done;
    }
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
    scatter parts = {0};
    bool shared;

    if (!tracked || !tracked->target_oid || change->table->partition_strategy)
        return true;

    bool done = target_find_table(tr->catalog->target, NULL, tracked->target_oid, &actual, error) &&
                (!actual || (catalog_is_shared(tr->catalog, change->table, actual->oid, &shared, NULL, error) &&
                             (!(change->transaction->flags & CF_RESNAPSHOT) ||
                              scatter_find(tr->catalog->target, actual, &parts, error)) &&
                             (shared || parts.root || prepare_rewrite(tr, tracked, actual, false, change, error))));

    cf_table_release(parts.root);
    cf_table_release(actual);
    return done;
}

static void forget_snapshot(truncator *tr)
{
    map_free(&tr->checked, NULL);
    map_free(&tr->copied, free);
    map_free(&tr->former, buffer_release);
}

bool truncate_end_transaction(truncator *tr, cf_error *error)
{
    bool done = truncate_restore_columns(tr, NULL, error);

    if (tr->checked.count + tr->copied.count + tr->former.count > 0)
        forget_snapshot(tr);
    return done;
}

void truncator_free(truncator *tr)
{
    for (size_t i = 0; i < BUFFER_COUNT(&tr->kept, kept_columns); i++) {
        cf_table_release(BUFFER_ITEMS(&tr->kept, kept_columns)[i].source);
        cf_table_release(BUFFER_ITEMS(&tr->kept, kept_columns)[i].actual);
    }
    buffer_free(&tr->kept);
    forget_partitions(tr);
    forget_snapshot(tr);
}
