/* What waits, and for what. */
#include "replay/order.h"

#include "codec/change.h"
#include "codec/object.h"
#include "replay/statement.h"

static bool run(replay_order *o, target_table *table, bool stages, cf_error *error)
{
    buffer_reset(&o->sql);
    (stages ? statement_create_staging : statement_unstage)(&o->sql, table);
    table->has_staged_rows = stages;
    buffer_text(&o->sql);
    return buffer_check(&o->sql, error) && o->run(o->context, table, o->sql.data, error);
}

bool order_stage(replay_order *o, target_table *table, cf_error *error)
{
    if (table->has_staged_rows)
        return true;
    buffer_append(&o->staged, &table, sizeof(target_table *));
    return buffer_check(&o->staged, error) && run(o, table, true, error);
}

bool order_announce(replay_order *o, const cf_table *table, cf_error *error)
{
    return schema_events_add(&o->events, &(cf_change){.op = CF_SCHEMA, .table = table}, error);
}

static bool loses_its_rows(const replay_order *o, const schema_event *event, const cf_change *replace)
{
    if (transaction_is_later_snapshot(replace->transaction))
        return event->op == CF_SCHEMA && !(event->flags & CF_LEFT);
    return replace->transaction->flags & CF_SNAPSHOT ? event->op == CF_SCHEMA && event->previous
                               : schema_event_is_rewritten(&o->events, event, replace->table);
}

bool order_follow_events(replay_order *o, const cf_change *next, cf_error *error)
{
    const schema_event *events = BUFFER_ITEMS(&o->events, schema_event);
    bool alters = true;
    bool done = !o->check || o->check(o->context, next, &alters, error);
    bool rewrites = alters && next->op == CF_REPLACE;

    /* The old values may not fit the new types. */
    for (size_t i = 0; done && rewrites && i < BUFFER_COUNT(&o->events, schema_event); i++)
        done = !loses_its_rows(o, &events[i], next) || o->empty(o->context, &events[i], error);
    done = done && o->follow(o->context, next, error);
    schema_events_clear(&o->events);
    return done;
}

bool order_take(replay_order *o, const cf_change *change, cf_error *error)
{
    bool is_due = sync_is_due(o->sync, change);

    if (o->staged.size > 0 && (change->op != CF_UPDATE || is_due)) {
        for (size_t i = 0; i < BUFFER_COUNT(&o->staged, target_table *); i++)
            if (!run(o, BUFFER_ITEMS(&o->staged, target_table *)[i], false, error))
                return false;
        o->staged.size = 0;
    }
    if (change->starts_run && change->source->format >= 2 && o->events.size > 0 &&
        !order_follow_events(o, change, error))
        return false;
    if (change->op == CF_SCHEMA || change->op == CF_DROP || change->op == CF_OBJECT)
        return change_keeps_definition(change) || !o->is_news(o->context, change) ||
               schema_events_add(&o->events, change, error);
    return ((o->events.size == 0 && !is_due) || order_follow_events(o, change, error)) &&
           o->take(o->context, change, error);
}

void order_free(replay_order *o)
{
    schema_events_clear(&o->events);
    buffer_free(&o->events);
    buffer_free(&o->staged);
    buffer_free(&o->sql);
}
