/* Tables that join apply's own selection, taken from the input: their history so far, folded into a snapshot. */
#ifndef APPLY_BACKFILL_H
#define APPLY_BACKFILL_H

#include "replay/stale.h"
#include "stream/position.h"

/* Zeros, with the first two set. The input must be one that can be read again. */
typedef struct backfill {
    cf_reader *input;
    const cf_observer *observer;
    map wanted; /* OIDs */
    int fd;
    cf_reader *folded; /* while its changes are handed out */
    cf_transaction transaction;
    cf_source source;
    cf_change change;
} backfill;

bool backfill_want(backfill *b, const cf_table *table, cf_error *error);
/* Wants the tables that the list names at that position. Each is stale until it has been given. */
bool backfill_want_named(backfill *b, const char *names, position at, stale_tables *stale, cf_error *error);

/* Folds the wanted tables' history up to that position. Where the input does not allow that, nothing is given. */
bool backfill_prepare(backfill *b, const cf_source *source, position at, cf_error *error);

/* A later snapshot at that position, which has a CF_REPLACE only for the tables whose whole history was there. */
cf_step backfill_next(backfill *b, const cf_change **change, cf_error *error);

static inline bool backfill_is_coming(const backfill *b)
{
    return b->wanted.count > 0 || b->folded;
}

void backfill_free(backfill *b);

#endif
