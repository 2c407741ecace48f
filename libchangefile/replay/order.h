/*
 * The order in which changes reach a target, for apply and for scripts. Schema changes that come together are followed
 * together, after the rows that a rewrite replaces have gone. The updates of a net effect could collide, so they leave
 * their table for a staging table, and all come back at once.
 */
#ifndef REPLAY_ORDER_H
#define REPLAY_ORDER_H

#include "replay/shape.h"
#include "schema/sync.h"

/* Zeros, with the context and the functions set. */
typedef struct replay_order {
    void *context;
    schema_sync *sync;
    bool (*is_news)(void *context, const cf_change *schema_change);
    /* `next` is the change that ends the run of events. Clears `*alters` if no DDL is going to be run for them. */
    bool (*check)(void *context, const cf_change *next, bool *alters, cf_error *error);
    bool (*empty)(void *context, const schema_event *event, cf_error *error);
    bool (*follow)(void *context, const cf_change *next, cf_error *error);
    /* After all the changes that have been taken. */
    bool (*run)(void *context, const target_table *table, const char *sql, cf_error *error);
    bool (*take)(void *context, const cf_change *change, cf_error *error);

    buffer events; /* of schema_event */
    buffer staged; /* of target_table * */
    buffer sql;
} replay_order;

bool order_take(replay_order *o, const cf_change *change, cf_error *error);
/* Adds an event for the table of a change that none has announced. */
bool order_announce(replay_order *o, const cf_table *table, cf_error *error);
bool order_follow_events(replay_order *o, const cf_change *next, cf_error *error);
/* Before an update goes to the table's staging table. */
bool order_stage(replay_order *o, target_table *table, cf_error *error);
void order_free(replay_order *o);

#endif
