/* Binds source tables to the target's, and keeps them bound through schema changes. */
#include "apply/tables.h"

#include "apply/added.h"
#include "apply/excluded.h"
#include "apply/firing.h"
#include "apply/scatter.h"
#include "apply/stored_tables.h"
#include "codec/change.h"
#include "codec/table.h"
#include "schema/sync.h"

static const cf_apply_options *options_of(const table_router *r)
{
    return r->catalog->target->options;
}

static bool unbind(table_router *r, uint32_t oid, cf_error *error)
{
    return batcher_release_table(r->batcher, map_remove(&r->bound, oid), error);
}

static cf_change change_of(table_router *r, const schema_event *event)
{
    return (cf_change){.op = event->op,
                       .flags = event->flags,
                       .source = r->catalog->target->source,
                       .transaction = r->catalog->transaction,
                       .table = event->table,
                       .object = event->object};
}

static bool fail_in_transaction(table_router *r, cf_error *error)
{
    batcher_halt(r->batcher);
    return with_detail(error, "This is transaction %u, which ends at %s.", r->catalog->transaction->xid,
                       cf_lsn_label(r->catalog->transaction->end_lsn).text);
}

/* Where nothing is altered, a table that was made anew goes on in its namesake. */
static bool takes_over(table_router *r, const schema_event *event, const tracked_table *tracked, const cf_table *actual)
{
    const schema_sync *sync = &r->catalog->sync;

    return sync->options.checks_only && !tracked->target_oid && !event->previous &&
           sync_rival(sync, tracked, actual->oid) && !sync_merges(sync, event->table, actual->oid, false);
}

static bool leaves_parent(const table_router *r, const schema_event *event, const tracked_table *tracked)
{
    const schema_event *events = BUFFER_ITEMS(&r->order.events, schema_event);

    if (!tracked->table || tracked->table->ancestor_count == 0 || event->op != CF_DROP)
        return tracked->table && tracked->table->ancestor_count > 0 && !table_same_parent(tracked->table, event->table);
    for (size_t i = 0; i < BUFFER_COUNT(&r->order.events, schema_event); i++)
        if (events[i].op == CF_DROP && events[i].table->oid == tracked->table->ancestors[0].oid)
            return false;
    return true;
}

/* A table that was out of the selection during a reseed has no OID to be known by. */
static bool welcome_back(table_router *r, tracked_table *tracked, const cf_table *table, cf_error *error)
{
    const cf_table *actual = NULL;
    bool shared;

    if (tracked->table || r->catalog->sync.claims.count == 0)
        return true;
    if (!catalog_find(r->catalog, table, &actual, &shared, error))
        return false;

    const tracked_table *earlier = actual ? sync_rival(&r->catalog->sync, tracked, actual->oid) : NULL;
    bool done = !earlier || !earlier->has_left || !tracked_is_of_earlier_epoch(earlier) ||
                !table_same_name(earlier->table, table) ||
                (excluded_release_missing(r->catalog, earlier->table, table, actual, error) &&
                 tracked_bind(&r->catalog->sync, tracked, table, actual, error));

    cf_table_release(actual);
    return done;
}

static bool check_event(table_router *r, const schema_event *event, const cf_change *next, cf_error *error)
{
    if (transaction_is_later_snapshot(r->catalog->transaction) && event->op == CF_SCHEMA && !(event->flags & CF_LEFT) &&
        !truncate_expect_copy(&r->truncator, event->table, error))
        return false;

    tracked_table *tracked = sync_track(&r->catalog->sync, event, error);
    bool is_replaced = next->op == CF_REPLACE && schema_event_is_rewritten(&r->order.events, event, next->table);
    cf_change change = change_of(r, event);
    const cf_table *actual = NULL;
    bool shared;

    if (!tracked || !unbind(r, event->table->oid, error))
        return false;
    if (!r->skipping && leaves_parent(r, event, tracked) &&
        !truncate_check_departure(&r->truncator, tracked, &change, error))
        return false;
    if (r->skipping || event->op == CF_DROP || (event->flags & CF_LEFT))
        return true;
    if (transaction_is_later_snapshot(r->catalog->transaction) && !welcome_back(r, tracked, event->table, error))
        return false;
    if ((event->flags & CF_ENTERED) && !is_replaced &&
        batcher_resolve(r->batcher, CF_HISTORY_MISSING, &change, error) == CF_STOP)
        return false;
    if (!excluded_columns_check(r->catalog, tracked, event->table, error))
        return fail_in_transaction(r, error);
    if (is_replaced || transaction_is_any_snapshot(r->catalog->transaction))
        return true;

    if (stale_has(&r->feed->stale, event->table))
        return r->catalog->sync.options.checks_only ||
               !stale_rows_may_not_fit(&r->feed->stale, tracked->table, event->table) ||
               truncate_early(&r->truncator, &change, error);

    bool done = catalog_find(r->catalog, event->table, &actual, &shared, error) &&
                (!actual || shared ||
                 (takes_over(r, event, tracked, actual)
                      ? truncate_require_empty(&r->truncator, actual, &change, error)
                      : !tracked->table || actual->oid != tracked->target_oid ||
                            added_columns_check(r->catalog, r->batcher, tracked, &change, actual, error)));

    cf_table_release(actual);
    return done;
}

static void report_departure(table_router *r, const schema_event *event)
{
    const tracked_table *tracked = event->op == CF_DROP ? map_get(&r->catalog->sync.tracked, event->table->oid) : NULL;

    if (event->flags & CF_LEFT)
        observer_log(&options_of(r)->observer, "warning: table %s has left the selection, and gets no more changes",
                     event->table->label);
    else if (tracked && tracked->target_oid && !r->catalog->sync.options.drops)
        observer_log(&options_of(r)->observer, "table %s was dropped on the source, and is kept on the target",
                     event->table->label);
}

static bool is_news(void *router, const cf_change *change)
{
    const table_router *r = router;

    if (change->op == CF_OBJECT)
        return !r->skipping;

    const tracked_table *tracked = map_get(&r->catalog->sync.tracked, change->table->oid);
    bool differs = tracked && tracked->table ? tracked->gone || !table_identical(tracked->table, change->table)
                                             : !r->catalog->sync.options.checks_only || change->previous;

    /* A table that is only being described is looked at when its first row comes. */
    return differs || change->flags || change->op == CF_DROP || transaction_is_any_snapshot(change->transaction);
}

static bool fail_unfit(table_router *r, const cf_table *table, const cf_table *actual, int column, cf_error *error)
{
    table_place place = sync_place(&r->catalog->sync, table, -1);

    if (actual)
        fail(error, CF_ERROR_REFUSED, "column %s of table %s %s on the target", table_column_label(table, column),
             actual->label,
             cf_table_find_column(actual, table->columns[column].name) < 0 ? "does not exist" : "is generated only");
    else if (place.name == table->name && place.schema == table->schema)
        fail(error, CF_ERROR_REFUSED, "table %s does not exist on the target", table->label);
    else
        fail(error, CF_ERROR_REFUSED, "table \"%s.%s\", to which %s is mapped, does not exist on the target",
             place.schema, place.name, table->label);
    router_hint_at_table(r, table, error);
    return fail_in_transaction(r, error);
}

/* A column that only the target generates would throw the source's values away. */
static int first_unfit_column(const cf_table *table, const cf_table *actual)
{
    for (int i = 0; actual && i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);

        if (index < 0 || (actual->columns[index].generated && !table->columns[i].generated))
            return i;
    }
    return actual ? -1 : 0;
}

static bool follow_alone(table_router *r, const cf_change *change, cf_error *error)
{
    return order_announce(&r->order, change->table, error) && order_follow_events(&r->order, change, error);
}

static bool keep_binding(table_router *r, const cf_table *source, const cf_table *actual, cf_error *error)
{
    scatter parts;
    bound_table *t = scatter_find(r->catalog->target, actual, &parts, error)
                         ? binding_create(r->catalog->target, source, parts.root ? parts.root : actual, error)
                         : NULL;

    cf_table_release(parts.root);
    if (t && map_put(&r->bound, source->oid, t, error)) {
        t->scattered_over = parts.leaf_count;
        return true;
    }
    binding_free(t);
    return false;
}

static bool bind_table(table_router *r, tracked_table *tracked, const cf_change *change, bool may_mend, cf_error *error)
{
    schema_sync *sync = &r->catalog->sync;
    const cf_table *actual = NULL;
    bool shared;

    if (!catalog_find(r->catalog, change->table, &actual, &shared, error))
        return false;

    int unfit = first_unfit_column(change->table, actual);
    const tracked_table *rival = actual ? sync_rival(sync, tracked, actual->oid) : NULL;
    bool done;
    if (may_mend && (unfit >= 0 ? !sync->options.checks_only : rival && !shared && actual->oid != tracked->target_oid))
        done = follow_alone(r, change, error) && bind_table(r, tracked, change, false, error);
    else if (unfit >= 0)
        done = batcher_flush_all(r->batcher, error) && fail_unfit(r, change->table, actual, unfit, error);
    else
        done =
            tracked_bind(sync, tracked, change->table, actual, error) && keep_binding(r, change->table, actual, error);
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
                   bind_table(r, tracked, change, !(change->transaction->flags & CF_GUARDED), error)
               ? map_get(&r->bound, change->table->oid)
               : NULL;
}

static bool check_events(void *router, const cf_change *next, bool *alters, cf_error *error)
{
    table_router *r = router;
    const schema_event *events = BUFFER_ITEMS(&r->order.events, schema_event);
    size_t count = BUFFER_COUNT(&r->order.events, schema_event);
    bool done = (!r->catalog->load || load_end_rows(r->catalog->load, error)) && batcher_flush_all(r->batcher, error) &&
                truncate_end_command(&r->truncator, next, error);

    *alters = !r->catalog->sync.options.checks_only && !r->skipping;
    if (done && next->op == CF_REPLACE && transaction_is_any_snapshot(next->transaction) && !r->skipping)
        done = absent_settle(&r->absentees, &r->order.events, error);
    /* Of a partitioned table's rewrite, the later partitions' rows have yet to come. */
    for (size_t i = 0; done && i < count; i++) {
        const tracked_table *tracked =
            events[i].op == CF_OBJECT ? NULL : map_get(&r->catalog->sync.tracked, events[i].table->oid);

        done = !tracked || keeper_restore(&r->truncator.keeper, tracked, error);
    }
    for (size_t i = 0; done && i < count; i++) {
        cf_change change = change_of(r, &events[i]);

        done = events[i].op == CF_OBJECT ? firing_check(r->catalog, &change, error)
                                         : check_event(r, &events[i], next, error);
    }
    return done;
}

static bool empty_table(void *router, const schema_event *event, cf_error *error)
{
    cf_change change = change_of(router, event);

    /* Rows that a first snapshot meets are a conflict. */
    return (change.transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) == CF_SNAPSHOT ||
           truncate_early(&((table_router *)router)->truncator, &change, error);
}

static bool pass_over_events(table_router *r, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&r->order.events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(&r->order.events, schema_event)[i];
        tracked_table *tracked = map_get(&r->catalog->sync.tracked, event->table->oid);

        if (event->op == CF_DROP || (event->flags & CF_LEFT))
            tracked_set_gone(&r->catalog->sync, tracked, event);
        else if (!tracked_bind_by_name(&r->catalog->sync, tracked, event->table, error))
            return false;
    }
    return true;
}

static bool follow_events(void *router, const cf_change *next, cf_error *error)
{
    table_router *r = router;
    const buffer *events = &r->order.events;
    uint64_t earlier = r->catalog->statement_count;

    if (r->skipping ? pass_over_events(r, error) : sync_follow(&r->catalog->sync, events, next, error)) {
        for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++)
            report_departure(r, &BUFFER_ITEMS(events, schema_event)[i]);
        return r->catalog->statement_count == earlier || router_unbind_all(r, error);
    }

    /* Once names are mended by hand, only what was known before tells the tables and columns apart. */
    fail_in_transaction(r, error);
    if (error->reason == CF_REASON_SCHEMA_DIFFERS && !r->batcher->one_transaction && !r->batcher->joins &&
        r->batcher->open.epoch == r->catalog->store->stored.epoch)
        stored_tables_save(&r->catalog->store->state, events);
    return false;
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

/* A sample has the names of its place in the stream, so all before it must be there. */
static bool commit(table_router *r, bool is_sample, cf_error *error)
{
    if (r->catalog->load && !load_finish(r->catalog->load, error))
        return false;
    if (sequences_are_waiting(r->sequences) &&
        !((is_sample ? batcher_flush_whole : batcher_flush_all)(r->batcher, error) &&
          sequences_advance(r->sequences, &r->catalog->target->session, error)))
        return false;
    return is_sample ||
           (truncate_end_transaction(&r->truncator, error) && batcher_commit(r->batcher, feed_goes_on(r->feed), error));
}

static bool take_for_load(table_router *r, bound_table *t, const cf_change *change, cf_error *error)
{
    load *l = r->catalog->load;

    if (change->op == CF_ROW)
        return load_row(l, t, change, error);
    if (!load_begin_table(l, error) || !batcher_flush_all(r->batcher, error))
        return false;
    return l->has_rows ||
           ((load_has_leftovers(l, t->actual) ? truncate_leftovers : truncate_table)(&r->truncator, t, change, error) &&
            load_claim_table(l, t->actual, error));
}

static bool take_change(void *router, const cf_change *change, cf_error *error)
{
    table_router *r = router;

    if (change->op != CF_TRUNCATE && !truncate_end_command(&r->truncator, change, error))
        return false;
    if (change->op == CF_SEQUENCE)
        return sequences_gather(r->sequences, change, error);
    if (change->op == CF_COMMIT)
        return commit(r, change->transaction->flags & CF_SAMPLE, error);
    if (!change->table || r->skipping)
        return true;
    if (change->op == CF_STALE)
        return fail_incomplete(change, error);

    bound_table *t = table_of(r, change, error);

    if (!t)
        return false;
    if (r->catalog->load)
        return take_for_load(r, t, change, error);
    if (!op_is_row(change->op))
        return batcher_flush_all(r->batcher, error) && batcher_note_emptying(r->batcher, t, change, error) &&
               truncate_table(&r->truncator, t, change, error);
    if (keeper_has_any(&r->truncator.keeper) && (change->op == CF_UPDATE || change->op == CF_DELETE) &&
        !keeper_restore(&r->truncator.keeper, map_get(&r->catalog->sync.tracked, change->table->oid), error))
        return false;
    return (!update_is_staged(t, change) || order_stage(&r->order, &t->target, error)) &&
           batcher_add(r->batcher, t, change, error);
}

bool router_take(table_router *r, const cf_change *change, cf_error *error)
{
    const cf_apply_options *options = options_of(r);
    const cf_transaction *t = change->transaction;

    r->catalog->sync.goes_on = feed_goes_on(r->feed);
    if (change->op != CF_BEGIN)
        return order_take(&r->order, change, error);
    r->skipping = false;
    absent_clear(&r->absentees);
    if (t->flags & CF_SAMPLE)
        return true;
    r->skipping = options_skip(options, t);
    if (r->skipping)
        observer_log(&options->observer, "skipping transaction %u at %s", t->xid, cf_lsn_label(t->end_lsn).text);
    return batcher_begin(r->batcher, change, error);
}

static bool is_left_out(void *selector, const cf_table *table)
{
    return !selector_takes_name(selector, table);
}

bool router_forget_tables(table_router *r, cf_error *error)
{
    position_store *store = r->catalog->store;

    return batcher_flush_all(r->batcher, error) && router_unbind_all(r, error) &&
           (!r->feed->has_missed_history || absent_remember(&r->absentees, error)) &&
           keeper_remember_bindings(&r->truncator.keeper, error) && stored_tables_forget(&store->state, error) &&
           sync_forget_source(&r->catalog->sync, is_left_out, store->selection.selector, error);
}

bool router_unbind_all(table_router *r, cf_error *error)
{
    map bound = r->bound;
    bound_table *t;
    bool done = true;

    r->bound = (map){0};
    for (size_t at = 0; (t = map_next(&bound, &at));) {
        if (done)
            done = batcher_release_table(r->batcher, t, error);
        else
            binding_free(t);
    }
    map_free(&bound, NULL);
    return done;
}

void router_hint_at_table(table_router *r, const cf_table *table, cf_error *error)
{
    cf_error ignored;

    schema_events_clear(&r->order.events);
    if (order_announce(&r->order, table, &ignored))
        sync_hint(&r->catalog->sync, &r->order.events, error);
}

void router_init(table_router *r, target_catalog *catalog, batcher *b, sequence_values *sequences, const feed *f)
{
    *r = (table_router){.sequences = sequences,
                        .feed = f,
                        .catalog = catalog,
                        .batcher = b,
                        .truncator = {.catalog = catalog, .batcher = b, .keeper = {.catalog = catalog, .batcher = b}},
                        .absentees = {.catalog = catalog},
                        .order = {.context = r,
                                  .sync = &catalog->sync,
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
    absent_clear(&r->absentees);
    order_free(&r->order);
}
