/* Takes each change to the target's table. Schema changes are followed, or else checked for what would go wrong. */
#ifndef APPLY_TABLES_H
#define APPLY_TABLES_H

#include "apply/absent.h"
#include "apply/feed.h"
#include "apply/sequences.h"
#include "apply/truncate.h"
#include "replay/order.h"

typedef struct table_router {
    target_catalog *catalog;
    batcher *batcher;
    truncator truncator;
    absentees absentees;
    replay_order order;
    sequence_values *sequences;
    const feed *feed;
    map bound;     /* source OID to bound_table */
    bool skipping; /* the open transaction */
} table_router;

/* It must not move afterwards. */
void router_init(table_router *r, target_catalog *catalog, batcher *b, sequence_values *sequences, const feed *f);
void router_free(table_router *r);
bool router_take(table_router *r, const cf_change *change, cf_error *error);
/* After the CF_BEGIN of a new epoch's first transaction. Tables are bound anew by name from there on. */
bool router_forget_tables(table_router *r, cf_error *error);
/* Between transactions, with nothing held: the target's tables may have been altered. */
bool router_unbind_all(table_router *r, cf_error *error);

/* After a failure: adds the statements that would give the target the table's columns and labels. */
void router_hint_at_table(table_router *r, const cf_table *table, cf_error *error);

#endif
