/* The changes of a history as a target takes them: without the rows of stale tables, and with any backfill. */
#ifndef APPLY_FEED_H
#define APPLY_FEED_H

#include "apply/backfill.h"
#include "apply/drift.h"

#include <changefile/apply.h>

typedef struct feed {
    const cf_apply_options *options;
    cf_reader *reader;
    const buffer *drifts; /* of drift: those that a later snapshot mends */
    stale_tables stale;
    backfill backfill;
    map postponed;   /* the OIDs of the tables whose changes in this transaction are left to the backfill */
    epoch_lsn since; /* the first of the transactions that go together with the last change */
    bool has_position;
    uint32_t epoch;
    bool skipping;              /* the open transaction */
    bool has_missed_history;    /* it is a first snapshot, which stands for pruned history that the target lacks */
    bool is_promoted;           /* it is a first snapshot that stands for a reseed */
    cf_transaction transaction; /* then */
    cf_change change;
} feed;

/* `from` is the target's position, or NULL. */
void feed_init(feed *f, const cf_apply_options *options, cf_reader *reader, const buffer *drifts, const position *from);
/* Before reading: the tables of that list have been left out up to the position, and come first. */
bool feed_take_back(feed *f, const char *names, const cf_source *source, position from, cf_error *error);
cf_step feed_next(feed *f, const cf_change **change, cf_error *error);
void feed_free(feed *f);

/* Whether a target that took the changes so far would lack something that the source had. */
static inline bool feed_goes_on(const feed *f)
{
    return stale_has_any(&f->stale) || backfill_is_coming(&f->backfill);
}

/* For an input that ends while a table is stale. */
bool feed_fail(const feed *f, cf_error *error);

bool options_skip(const cf_apply_options *options, const cf_transaction *t);

#endif
