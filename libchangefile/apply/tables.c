/* Binds source tables to the target's, and keeps them bound through schema changes. */
#include "apply/tables.h"

#include "apply/conflict.h"
#include "base/escape.h"
#include "codec/change.h"
#include "codec/table.h"
#include "codec/value.h"
#include "replay/statement.h"
#include "schema/hint.h"
#include "schema/sync.h"
#include "schema/type.h"

static const cf_apply_options *options_of(const table_router *r)
{
    return r->catalog->target->options;
}

static bool unbind(table_router *r, uint32_t oid, cf_error *error)
{
    return rows_release_table(&r->batcher->runner.rows, r->catalog->target, map_remove(&r->bound, oid), error);
}

static cf_change change_of(table_router *r, const schema_event *event)
{
    return (cf_change){.op = event->op,
                       .flags = event->flags,
                       .source = r->catalog->target->source,
                       .transaction = r->catalog->transaction,
                       .table = event->table};
}

static bool fail_in_transaction(table_router *r, cf_error *error)
{
    with_detail(error, "This is transaction %u, which ends at %s.", r->catalog->transaction->xid,
                cf_lsn_label(r->catalog->transaction->end_lsn).text);
    r->batcher->halted = true;
    hint_at_events(&r->catalog->sync, &r->order.events, r->catalog->target->source->encoding, error);
    return false;
}

/* Once the names are mended by hand, only what was known before tells the tables and columns apart. */
static bool fail_name_taken(table_router *r, cf_error *error)
{
    if (!r->batcher->one_transaction) {
        runner_rollback(&r->batcher->runner);
        store_save_tables(r->catalog->store, &r->order.events);
    }
    return fail_in_transaction(r, error);
}

static bool check_table_name(table_router *r, const schema_event *event, const tracked_table *tracked,
                             const cf_table *actual, bool replaced, cf_error *error)
{
    const tracked_table *rival = sync_rival(&r->catalog->sync, tracked, actual->oid);
    const cf_table *former = NULL;
    cf_change change = change_of(r, event);

    if (actual->oid == tracked->target_oid || replaced)
        return true;

    if (sync_merges(&r->catalog->sync, event->table, actual->oid, false))
        return true;
    if (rival && !tracked->target_oid && !event->previous)
        return truncate_require_empty(&r->truncator, actual, &change, error);
    if (!rival && tracked->target_oid && !table_same_name(tracked->table, event->table) &&
        !target_find_table(r->catalog->target, NULL, tracked->target_oid, &former, error))
        return false;

    bool taken = rival || former;
    cf_table_release(former);
    if (!taken)
        return true;
    fail(error, CF_ERROR_REFUSED, "table %s has taken a name that stands for another table on the target",
         event->table->label);
    return fail_name_taken(r, error);
}

static bool check_column_names(table_router *r, const tracked_table *tracked, const cf_table *table,
                               const cf_table *actual, cf_error *error)
{
    for (int i = 0; i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);
        int own = table_column_numbered(actual, tracked_binding(tracked, table->columns[i].number));
        int earlier = table_column_numbered(tracked->table, table->columns[i].number);
        int stands_for = index < 0 ? 0 : tracked_source_of(tracked, actual->columns[index].number);
        bool renamed = earlier >= 0 && strcmp(tracked->table->columns[earlier].name, table->columns[i].name) != 0;

        if (index >= 0 && index != own && (stands_for || (own >= 0 && renamed))) {
            fail(error, CF_ERROR_REFUSED,
                 "column %s of table %s has taken a name that stands for another column on the target",
                 table_column_label(table, i), table->label);
            return fail_name_taken(r, error);
        }
        if (index < 0 && earlier < 0 && value_present(&table->columns[i].added_value)) {
            fail(error, CF_ERROR_REFUSED, "column %s of table %s does not exist on the target",
                 table_column_label(table, i), table->label);
            return fail_in_transaction(r, error);
        }
    }
    return true;
}

/* A column that the target got ahead of time must have, in every row, the value that the source's rows got. */
static bool check_added_value(table_router *r, const cf_table *table, int column, const cf_table *actual,
                              cf_error *error)
{
    const cf_column *added = &table->columns[column];
    buffer *sql = &r->catalog->target->session.sql;
    buffer *fix = &r->order.sql;

    buffer_reset(fix);
    buffer_string(fix, "UPDATE ONLY ");
    escape_qualified(fix, actual->schema, actual->name);
    buffer_string(fix, " SET ");
    escape_identifier(fix, added->name);
    buffer_string(fix, " = ");
    append_literal(fix, &added->added_value);
    buffer_string(sql, "SELECT FROM ONLY ");
    escape_qualified(sql, actual->schema, actual->name);
    buffer_string(sql, " t, LATERAL (SELECT t.");
    escape_identifier(sql, added->name);
    buffer_string(sql, ") v(c) WHERE pg_catalog.num_nulls(v.c)" EQUALS "1 OR NOT pg_catalog.concat(v.c)" EQUALS
                       "pg_catalog.concat(CASE WHEN false THEN v.c ELSE ");
    append_literal(sql, &added->added_value);
    buffer_string(sql, " END) LIMIT 1");

    PGresult *result = guarded_query(r->catalog->target, actual, actual, error);
    bool differs = PQntuples(result) > 0;
    PQclear(result);
    if (!differs || !buffer_check(fix, error))
        return result && !fix->failed;

    cf_change change = change_of(r, &(schema_event){.op = CF_SCHEMA, .table = table});
    bool shared;

    if (!catalog_is_shared(r->catalog, table, actual, &shared, NULL, error))
        return false;
    if (shared)
        return conflict_resolve(options_of(r), &r->batcher->runner.pending, CF_TABLE_SHARED, &change, NULL, error) ==
               CF_SKIP;
    if (options_of(r)->sync_schema) {
        buffer_string(sql, buffer_text(fix));
        return guarded_run(r->catalog->target, actual, actual, r->catalog->target->as_replica, error);
    }
    fail(error, CF_ERROR_REFUSED,
         "column %s of table %s lacks, on the target, the value that ADD COLUMN gave the source's rows",
         table_column_label(table, column), table->label);
    with_hint(error, "Run this on the target and then apply again:\n%s;", buffer_text(fix));
    return with_reason(error, CF_REASON_SCHEMA_DIFFERS);
}

static bool check_added_values(table_router *r, const tracked_table *tracked, const cf_table *table,
                               const cf_table *actual, cf_error *error)
{
    for (int i = 0; i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);

        if (value_present(&table->columns[i].added_value) &&
            table_column_numbered(tracked->table, table->columns[i].number) < 0 && index >= 0 &&
            !actual->columns[index].generated && !tracked_source_of(tracked, actual->columns[index].number) &&
            !check_added_value(r, table, i, actual, error))
            return false;
    }
    return true;
}

static bool is_replaced_next(const schema_event *event, const cf_change *next)
{
    return next->op == CF_REPLACE && schema_event_is_rewritten(event, next->table);
}

static bool check_event(table_router *r, const schema_event *event, const cf_change *next, cf_error *error)
{
    tracked_table *tracked = sync_track(&r->catalog->sync, event, error);
    bool replaced = is_replaced_next(event, next) || (r->catalog->transaction->flags & CF_SNAPSHOT);
    bool syncs = options_of(r)->sync_schema;
    cf_change change = change_of(r, event);
    const cf_table *actual = NULL;
    bool shared;

    if (!tracked || !unbind(r, event->table->oid, error))
        return false;
    if (r->skipping || event->op == CF_DROP || (event->flags & CF_LEFT))
        return true;
    if ((event->flags & CF_ENTERED) && !is_replaced_next(event, next) &&
        conflict_resolve(options_of(r), &r->batcher->runner.pending, CF_HISTORY_MISSING, &change, NULL, error) ==
            CF_STOP)
        return false;
    if (!catalog_find(r->catalog, event->table, &actual, &shared, error))
        return false;

    bool same = actual && !shared && !replaced && tracked->table && actual->oid == tracked->target_oid;

    bool done = (!actual || shared || syncs || check_table_name(r, event, tracked, actual, replaced, error)) &&
                (!same || ((syncs || check_column_names(r, tracked, event->table, actual, error)) &&
                           check_added_values(r, tracked, event->table, actual, error)));
    cf_table_release(actual);
    return done;
}

static bool bind_by_name(table_router *r, const schema_event *event, cf_error *error)
{
    tracked_table *tracked = map_get(&r->catalog->sync.tracked, event->table->oid);
    const cf_table *actual = NULL;
    bool shared;

    if (event->op == CF_DROP || (event->flags & CF_LEFT))
        return true;

    bool done = catalog_find(r->catalog, event->table, &actual, &shared, error) &&
                tracked_bind(&r->catalog->sync, tracked, event->table, actual, error);
    cf_table_release(actual);
    return done;
}

static void note_departure(table_router *r, const schema_event *event)
{
    tracked_table *tracked = map_get(&r->catalog->sync.tracked, event->table->oid);

    if (event->op != CF_DROP && !(event->flags & CF_LEFT))
        return;
    if (event->op != CF_DROP)
        observer_log(&options_of(r)->observer, "warning: table %s has left the selection, and gets no more changes",
                     event->table->label);
    else if (!(options_of(r)->sync_schema && options_of(r)->drop) && tracked->target_oid)
        observer_log(&options_of(r)->observer, "table %s was dropped on the source, and is kept on the target",
                     event->table->label);
    tracked_set_gone(&r->catalog->sync, tracked);
}

static bool is_news(void *router, const cf_change *change)
{
    const table_router *r = router;
    const tracked_table *tracked = map_get(&r->catalog->sync.tracked, change->table->oid);
    bool differs = tracked && tracked->table ? tracked->gone || !table_identical(tracked->table, change->table)
                                             : options_of(r)->sync_schema || change->previous;

    /* A table that is only being described is looked at when its first row comes. */
    return differs || change->flags || change->op == CF_DROP;
}

static bool fail_missing(table_router *r, const cf_change *change, const cf_table *actual, int column, cf_error *error)
{
    table_place place = sync_place(&r->catalog->sync, change->table, -1);

    if (!batcher_flush_all(r->batcher, error) || !order_announce(&r->order, change->table, error))
        return false;
    if (actual)
        fail(error, CF_ERROR_REFUSED, "column %s of table %s does not exist on the target",
             table_column_label(change->table, column), actual->label);
    else if (place.name == change->table->name && place.schema == change->table->schema)
        fail(error, CF_ERROR_REFUSED, "table %s does not exist on the target", change->table->label);
    else
        fail(error, CF_ERROR_REFUSED, "table \"%s.%s\", to which %s is mapped, does not exist on the target",
             place.schema, place.name, change->table->label);
    return fail_in_transaction(r, error);
}

static int first_missing_column(const cf_table *table, const cf_table *actual)
{
    for (int i = 0; i < table->column_count; i++)
        if (!actual || cf_table_find_column(actual, table->columns[i].name) < 0)
            return i;
    return actual ? -1 : 0;
}

static bool follow_alone(table_router *r, const cf_change *change, cf_error *error)
{
    return order_announce(&r->order, change->table, error) && order_follow_events(&r->order, change, error);
}

static bool keep_binding(table_router *r, bound_table *t, cf_error *error)
{
    if (t && map_put(&r->bound, t->target.source->oid, t, error))
        return true;
    binding_free(t);
    return false;
}

static bool bind_table(table_router *r, tracked_table *tracked, const cf_change *change, bool may_mend, cf_error *error)
{
    const cf_table *actual = NULL;
    bool shared;

    if (!catalog_find(r->catalog, change->table, &actual, &shared, error))
        return false;

    int missing = first_missing_column(change->table, actual);
    const tracked_table *rival = actual ? sync_rival(&r->catalog->sync, tracked, actual->oid) : NULL;
    bool done;
    if (may_mend &&
        (missing >= 0 ? options_of(r)->sync_schema : rival && !shared && actual->oid != tracked->target_oid))
        done = follow_alone(r, change, error) && bind_table(r, tracked, change, false, error);
    else if (missing >= 0)
        done = fail_missing(r, change, actual, missing, error);
    else
        done = tracked_bind(&r->catalog->sync, tracked, change->table, actual, error) &&
               keep_binding(r, binding_create(r->catalog->target, change->table, actual, error), error);
    cf_table_release(actual);
    return done;
}

static bound_table *table_of(table_router *r, const cf_change *change, cf_error *error)
{
    bound_table *t = map_get(&r->bound, change->table->oid);

    if (t && table_identical(t->target.source, change->table))
        return t;

    tracked_table *tracked = map_ensure(&r->catalog->sync.tracked, change->table->oid, sizeof *tracked, error);

    if (!tracked)
        return NULL;

    bool changed = tracked->table && !table_identical(tracked->table, change->table);
    return (!changed || follow_alone(r, change, error)) && batcher_await(r->batcher, error) &&
                   bind_table(r, tracked, change, true, error)
               ? map_get(&r->bound, change->table->oid)
               : NULL;
}

static bool check_events(void *router, const cf_change *next, bool *follows, cf_error *error)
{
    table_router *r = router;
    const schema_event *events = BUFFER_ITEMS(&r->order.events, schema_event);
    size_t count = BUFFER_COUNT(&r->order.events, schema_event);
    bool done = batcher_flush_all(r->batcher, error);

    *follows = options_of(r)->sync_schema && !r->skipping;
    /* Of a partitioned table's rewrite, the later partitions' rows have yet to come. */
    for (size_t i = 0; done && i < count; i++) {
        const tracked_table *tracked = map_get(&r->catalog->sync.tracked, events[i].table->oid);

        done = !tracked || truncate_restore_columns(&r->truncator, tracked, error);
    }
    for (size_t i = 0; done && i < count; i++)
        done = check_event(r, &events[i], next, error);
    for (size_t i = 0; done && !*follows && i < count; i++) {
        note_departure(r, &events[i]);
        done = bind_by_name(r, &events[i], error);
    }
    return done;
}

static bool empty_table(void *router, const schema_event *event, cf_error *error)
{
    cf_change change = change_of(router, event);

    return truncate_early(&((table_router *)router)->truncator, &change, error);
}

static bool follow_events(void *router, cf_error *error)
{
    table_router *r = router;
    bool done = sync_follow(&r->catalog->sync, &r->order.events, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&r->order.events, schema_event); i++)
        note_departure(r, &BUFFER_ITEMS(&r->order.events, schema_event)[i]);
    guard_free(&r->catalog->found);
    return done;
}

static bool run_staging(void *router, const target_table *table, const char *sql, cf_error *error)
{
    table_router *r = router;
    target *t = r->catalog->target;

    if (!batcher_flush_all(r->batcher, error))
        return false;
    buffer_string(&t->session.sql, sql);
    return guarded_run(t, table->source, ((const bound_table *)table)->actual, t->as_replica, error) ||
           with_prefix(error, "could not apply the updates of table %s in transaction %u: %s", table->source->label,
                       r->catalog->transaction->xid, error_is(error, "23505") ? "conflict update_exists: " : "");
}

static bool take_change(void *router, const cf_change *change, cf_error *error)
{
    table_router *r = router;

    if (change->op == CF_COMMIT)
        return truncate_end_transaction(&r->truncator, error) && batcher_commit(r->batcher, error);
    if (!change->table || r->skipping)
        return true;

    bound_table *t = table_of(r, change, error);

    if (!t)
        return false;
    if (!op_is_row(change->op))
        return batcher_flush_all(r->batcher, error) && truncate_table(&r->truncator, t, change, error);
    if (r->truncator.kept.size > 0 && (change->op == CF_UPDATE || change->op == CF_DELETE) &&
        !truncate_restore_columns(&r->truncator, map_get(&r->catalog->sync.tracked, change->table->oid), error))
        return false;
    return (!update_is_staged(t, change) || order_stage(&r->order, &t->target, error)) &&
           batcher_add(r->batcher, t, change, error);
}

bool router_take(table_router *r, const cf_change *change, cf_error *error)
{
    const cf_apply_options *options = options_of(r);
    const cf_transaction *t = change->transaction;

    if (change->op != CF_BEGIN)
        return order_take(&r->order, change, error);
    r->skipping = false;
    for (size_t i = 0; i < options->skip_xid_count; i++)
        r->skipping |= options->skip_xids[i] == t->xid;
    if (r->skipping)
        observer_log(&options->observer, "skipping transaction %u at %s", t->xid, cf_lsn_label(t->end_lsn).text);
    return batcher_begin(r->batcher, change, error);
}

bool router_unbind_all(table_router *r, cf_error *error)
{
    const tracked_table *tracked;

    for (size_t at = 0; (tracked = map_next(&r->catalog->sync.tracked, &at));)
        if (tracked->table && !unbind(r, tracked->table->oid, error))
            return false;
    return true;
}

void router_init(table_router *r, target_catalog *catalog, batcher *b)
{
    *r = (table_router){.catalog = catalog,
                        .batcher = b,
                        .truncator = {.catalog = catalog, .batcher = b},
                        .order = {.context = r,
                                  .is_news = is_news,
                                  .check = check_events,
                                  .empty = empty_table,
                                  .follow = follow_events,
                                  .run = run_staging,
                                  .take = take_change}};
}

void router_free(table_router *r)
{
    map_free(&r->bound, binding_free);
    truncator_free(&r->truncator);
    order_free(&r->order);
}
