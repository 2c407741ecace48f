/* What a spool's history says of its tables at its end: which are stale, and which columns are held out. */
#ifndef SPOOL_LEDGER_H
#define SPOOL_LEDGER_H

#include "base/map.h"
#include "codec/message.h"

#include <changefile/spool.h>

/* Zeros are an empty one. */
typedef struct ledger {
    map stale;          /* OID to cf_stale_table */
    map held;           /* OID to a buffer of uint64_t, as held_column gives them */
    buffer news;        /* of the open transaction */
    map news_of;        /* the OIDs that it has made stale */
    bool forgets_holds; /* at the next snapshot, but for those that it describes */
} ledger;

/* A transaction counts from its commit. Taking some again, and then all after them, gives the same. */
bool ledger_take(ledger *l, const cf_change *change, cf_error *error);

/* Most rows say nothing. */
static inline bool ledger_meet(ledger *l, const cf_change *change, cf_error *error)
{
    return (op_is_row(change->op) && change->table->key_count > 0) || ledger_take(l, change, error);
}

/* The message points into the ledger and the arena. */
void ledger_to_message(const ledger *l, Chg__Control *message, arena *memory);
bool ledger_from_message(ledger *l, const Chg__Control *message, cf_error *error);
void ledger_free(ledger *l);

#endif
