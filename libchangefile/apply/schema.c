/* Schema changes: followed with --sync-schema, and otherwise checked for what would leave the target silently
 * different. */
#include "apply/applier.h"

#include "base/escape.h"
#include "codec/table.h"

static cf_change change_of(applier *a, const schema_event *event)
{
    return (cf_change){.op = event->op,
                       .flags = event->flags,
                       .source = &a->source,
                       .transaction = &a->transaction,
                       .table = event->table};
}

static bool fail_in_transaction(applier *a, cf_error *error)
{
    with_detail(error, "This is transaction %u, which ends at %s.", a->transaction.xid,
                cf_lsn_label(a->transaction.end_lsn).text);
    return hint_at_schema(a, error);
}

/* Once the names are mended by hand, only what was known before tells the tables and columns apart. */
static bool fail_name_taken(applier *a, cf_error *error)
{
    if (!a->one_transaction) {
        target_rollback(a);
        state_save_event_tables(a);
    }
    return fail_in_transaction(a, error);
}

static bool check_table_name(applier *a, const schema_event *event, const known_table *known, const cf_table *actual,
                             bool replaced, cf_error *error)
{
    const known_table *rival = follower_rival(&a->follower, known, actual->oid);
    const cf_table *former = NULL;
    cf_change change = change_of(a, event);

    if (actual->oid == known->target_oid || replaced)
        return true;

    if (follower_merges(&a->follower, event->table, actual->oid, false))
        return true;
    if (rival && !known->target_oid && !event->previous)
        return require_empty(a, actual, &change, error);
    if (!rival && known->target_oid && !table_same_name(known->table, event->table) &&
        !a->follower.target.find_table(a, NULL, known->target_oid, &former, error))
        return false;

    bool taken = rival || former;
    cf_table_release(former);
    if (!taken)
        return true;
    fail(error, CF_ERROR_REFUSED, "table %s has taken a name that stands for another table on the target",
         event->table->label);
    return fail_name_taken(a, error);
}

static bool check_column_names(applier *a, const known_table *known, const cf_table *table, const cf_table *actual,
                               cf_error *error)
{
    for (int i = 0; i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);
        int own = table_column_numbered(actual, known_binding(known, table->columns[i].number));
        int earlier = table_column_numbered(known->table, table->columns[i].number);
        int stands_for = index < 0 ? 0 : known_source_of(known, actual->columns[index].number);
        bool renamed = earlier >= 0 && strcmp(known->table->columns[earlier].name, table->columns[i].name) != 0;

        if (index >= 0 && index != own && (stands_for || (own >= 0 && renamed))) {
            fail(error, CF_ERROR_REFUSED,
                 "column %s of table %s has taken a name that stands for another column on the target",
                 table_column_label(table, i), table->label);
            return fail_name_taken(a, error);
        }
        if (index < 0 && earlier < 0 && value_present(&table->columns[i].added_value)) {
            fail(error, CF_ERROR_REFUSED, "column %s of table %s does not exist on the target",
                 table_column_label(table, i), table->label);
            return fail_in_transaction(a, error);
        }
    }
    return true;
}

/* A column that the target got ahead of time must have, in every row, the value that the source's rows got. */
static bool check_added_value(applier *a, const cf_table *table, int column, const cf_table *actual, cf_error *error)
{
    const cf_column *added = &table->columns[column];
    buffer *sql = &a->session.sql;
    buffer *fix = &a->scratch;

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

    PGresult *result = guarded_query(a, actual, actual, error);
    bool differs = PQntuples(result) > 0;
    PQclear(result);
    if (!differs || !buffer_check(fix, error))
        return result && !fix->failed;

    cf_change change = change_of(a, &(schema_event){.op = CF_SCHEMA, .table = table});
    bool shared;

    if (!table_is_shared(a, table, actual, &shared, error))
        return false;
    if (shared)
        return resolve_conflict(a, CF_TABLE_SHARED, &change, NULL, error) == CF_SKIP;
    if (a->options->sync_schema) {
        buffer_string(sql, buffer_text(fix));
        return guarded_run(a, actual, actual, error);
    }
    fail(error, CF_ERROR_REFUSED,
         "column %s of table %s lacks, on the target, the value that ADD COLUMN gave the source's rows",
         table_column_label(table, column), table->label);
    with_hint(error, "Run this on the target and then apply again:\n%s;", buffer_text(fix));
    return with_reason(error, CF_REASON_SCHEMA_DIFFERS);
}

static bool check_added_values(applier *a, const known_table *known, const cf_table *table, const cf_table *actual,
                               cf_error *error)
{
    for (int i = 0; i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);

        if (value_present(&table->columns[i].added_value) &&
            table_column_numbered(known->table, table->columns[i].number) < 0 && index >= 0 &&
            !actual->columns[index].generated && !known_source_of(known, actual->columns[index].number) &&
            !check_added_value(a, table, i, actual, error))
            return false;
    }
    return true;
}

static bool is_replaced_next(const schema_event *event, const cf_change *next)
{
    return next->op == CF_REPLACE && schema_event_is_rewritten(event, next->table);
}

static bool check_event(applier *a, const schema_event *event, const cf_change *next, cf_error *error)
{
    known_table *known = follower_know(&a->follower, event, error);
    bool replaced = is_replaced_next(event, next) || (a->transaction.flags & CF_SNAPSHOT);
    bool syncs = a->options->sync_schema;
    cf_change change = change_of(a, event);
    const cf_table *actual = NULL;
    bool shared;

    if (!known || !table_unbind(a, known, error))
        return false;
    if (a->skipping || event->op == CF_DROP || (event->flags & CF_LEFT))
        return true;
    if ((event->flags & CF_ENTERED) && !is_replaced_next(event, next) &&
        resolve_conflict(a, CF_HISTORY_MISSING, &change, NULL, error) == CF_STOP)
        return false;
    if (!catalog_find(a, event->table, &actual, &shared, error))
        return false;

    bool same = actual && !shared && !replaced && known->table && actual->oid == known->target_oid;

    bool done = (!actual || shared || syncs || check_table_name(a, event, known, actual, replaced, error)) &&
                (!same || ((syncs || check_column_names(a, known, event->table, actual, error)) &&
                           check_added_values(a, known, event->table, actual, error)));
    cf_table_release(actual);
    return done;
}

/* The old values may not fit the new types, so the rows go before the DDL. */
static bool empty_before_rewrite(applier *a, const schema_event *event, cf_error *error)
{
    known_table *known = map_get(&a->follower.known, event->table->oid);
    cf_change change = change_of(a, event);
    const cf_table *actual = NULL;
    bool shared;

    if (!known->target_oid || event->table->partition_strategy)
        return true;

    bool done = a->follower.target.find_table(a, NULL, known->target_oid, &actual, error) &&
                (!actual || (table_is_shared(a, event->table, actual, &shared, error) &&
                             (shared || prepare_rewrite(a, known, actual, false, &change, error))));
    cf_table_release(actual);
    return done;
}

static bool bind_by_name(applier *a, const schema_event *event, cf_error *error)
{
    known_table *known = map_get(&a->follower.known, event->table->oid);
    const cf_table *actual = NULL;
    bool shared;

    if (event->op == CF_DROP || (event->flags & CF_LEFT))
        return true;

    bool done = catalog_find(a, event->table, &actual, &shared, error) &&
                known_bind(&a->follower, known, event->table, actual, error);
    cf_table_release(actual);
    return done;
}

static void note_departure(applier *a, const schema_event *event)
{
    known_table *known = map_get(&a->follower.known, event->table->oid);

    if (event->op != CF_DROP && !(event->flags & CF_LEFT))
        return;
    if (event->op != CF_DROP)
        observer_log(a->observer, "warning: table %s has left the selection, and gets no more changes",
                     event->table->label);
    else if (!(a->options->sync_schema && a->options->drop) && known->target_oid)
        observer_log(a->observer, "table %s was dropped on the source, and is kept on the target", event->table->label);
    known_set_gone(&a->follower, known);
}

bool schema_settle(applier *a, const cf_change *next, cf_error *error)
{
    const schema_event *events = BUFFER_ITEMS(&a->events, schema_event);
    size_t count = BUFFER_COUNT(&a->events, schema_event);
    bool syncs = a->options->sync_schema && !a->skipping;
    bool done = flush_all(a, error);

    /* Of a partitioned table's rewrite, the later partitions' rows have yet to come. */
    for (size_t i = 0; done && i < count; i++) {
        const known_table *known = map_get(&a->follower.known, events[i].table->oid);
        done = !known || restore_kept_columns(a, known, error);
    }
    for (size_t i = 0; done && i < count; i++)
        done = check_event(a, &events[i], next, error);
    for (size_t i = 0; done && syncs && !(a->transaction.flags & CF_SNAPSHOT) && i < count; i++)
        done = !is_replaced_next(&events[i], next) || empty_before_rewrite(a, &events[i], error);
    for (size_t i = 0; done && !syncs && i < count; i++) {
        note_departure(a, &events[i]);
        done = bind_by_name(a, &events[i], error);
    }
    done = done && (!syncs || follow_events(&a->follower, &a->events, error));
    for (size_t i = 0; done && syncs && i < count; i++)
        note_departure(a, &events[i]);
    schema_events_clear(&a->events);
    guard_forget_found(a);
    return done;
}

bool schema_note(applier *a, const cf_change *change, cf_error *error)
{
    const known_table *known = map_get(&a->follower.known, change->table->oid);
    bool is_news = known && known->table ? known->gone || !table_identical(known->table, change->table)
                                         : a->options->sync_schema || change->previous;

    /* A table that is only being described is looked at when its first row comes. */
    return !(is_news || change->flags || change->op == CF_DROP) || schema_events_add(&a->events, change, error);
}

static bool fail_missing(applier *a, const cf_change *change, const cf_table *actual, int column, cf_error *error)
{
    table_place place = follower_place(&a->follower, change->table, -1);

    if (!flush_all(a, error) ||
        !schema_events_add(&a->events, &(cf_change){.op = CF_SCHEMA, .table = change->table}, error))
        return false;
    if (actual)
        fail(error, CF_ERROR_REFUSED, "column %s of table %s does not exist on the target",
             table_column_label(change->table, column), actual->label);
    else if (place.name == change->table->name && place.schema == change->table->schema)
        fail(error, CF_ERROR_REFUSED, "table %s does not exist on the target", change->table->label);
    else
        fail(error, CF_ERROR_REFUSED, "table \"%s.%s\", to which %s is mapped, does not exist on the target",
             place.schema, place.name, change->table->label);
    return fail_in_transaction(a, error);
}

static int first_missing_column(const cf_table *table, const cf_table *actual)
{
    for (int i = 0; i < table->column_count; i++)
        if (!actual || cf_table_find_column(actual, table->columns[i].name) < 0)
            return i;
    return actual ? -1 : 0;
}

static bool settle_alone(applier *a, const cf_change *change, cf_error *error)
{
    return schema_events_add(&a->events, &(cf_change){.op = CF_SCHEMA, .table = change->table}, error) &&
           schema_settle(a, change, error);
}

static bool bind_table(applier *a, known_table *known, const cf_change *change, bool may_mend, cf_error *error)
{
    const cf_table *actual = NULL;
    bool shared;

    if (!catalog_find(a, change->table, &actual, &shared, error))
        return false;

    int missing = first_missing_column(change->table, actual);
    const known_table *rival = actual ? follower_rival(&a->follower, known, actual->oid) : NULL;
    bool done;
    if (may_mend && (missing >= 0 ? a->options->sync_schema : rival && !shared && actual->oid != known->target_oid))
        done = settle_alone(a, change, error) && bind_table(a, known, change, false, error);
    else if (missing >= 0)
        done = fail_missing(a, change, actual, missing, error);
    else
        done = known_bind(&a->follower, known, change->table, actual, error) &&
               (known->apply = table_bind(a, change->table, actual, error));
    cf_table_release(actual);
    return done;
}

apply_table *schema_table(applier *a, const cf_change *change, cf_error *error)
{
    known_table *known = map_ensure(&a->follower.known, change->table->oid, sizeof *known, error);

    if (!known || (known->apply && known->apply->target.source == change->table))
        return known ? known->apply : NULL;
    if (known->apply && table_identical(known->apply->target.source, change->table))
        return known->apply;

    bool changed = known->table && !table_identical(known->table, change->table);
    return (!changed || settle_alone(a, change, error)) && job_await(a, error) &&
                   bind_table(a, known, change, true, error)
               ? known->apply
               : NULL;
}
