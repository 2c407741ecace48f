/*
 * When a spool needs a later snapshot, and of which tables: the one policy, for capture and the worker.
 *
 * A round goes from healer_open to healer_close. In each attempt its user makes a temporary slot, brings the spool up
 * to where that starts, calls healer_begin, copies, and calls healer_commit or healer_cancel.
 */
#ifndef SPOOL_HEALER_H
#define SPOOL_HEALER_H

#include "spool/selection.h"
#include "spool/succession.h"

/* Zeros, with the first three set. All its memory hangs from the struct, so its user may leave by longjmp. */
typedef struct healer {
    spool_writer *spool;
    const char *directory;
    const cf_observer *observer;

    /* From healer_begin on. */
    cf_source source;
    cf_transaction transaction;
    cf_selector *selector;  /* what the snapshot takes, with the held columns */
    cf_selector *decoding;  /* what the files before it took */
    cf_selector *requested; /* or NULL */
    map doubted;            /* its user may add the OIDs of tables that DDL has changed unseen */
    bool forgets_holds;
    succession succession; /* it has a selector while it gathers the run */
    uint64_t copied;
    uint64_t given_up;
    cf_error first_cause; /* of that */
    arena memory;

    /* By clock_milliseconds. */
    int64_t opened_at;
    int64_t rests_until;
    int64_t retries_at; /* what has failed */
    int64_t looked_at;
    int failures;
    int timeouts;
    uint64_t request_id; /* 0 if none waits */
    buffer request;
} healer;

/* Whether its writer takes a snapshot without being asked. */
static inline bool spool_needs_healing(const control *c)
{
    return c->selection_is_changing || c->schema_is_behind ||
           ((c->snapshot || control_has_pgoutput(c)) && c->ledger.stale.count > 0);
}

/* With `at_once`, whatever the back-off. It is cheap. */
bool healer_is_due(healer *h, bool at_once);
bool healer_has_work(const healer *h); /* inside a round: the stream may have ended what it was for */
void healer_open(healer *h);

/* How long the stream may wait for open transactions, or for a table's lock. */
int healer_patience_seconds(const healer *h);

/* `mishap` is NULL, or why the round ends early. That is recorded, and only the spool's own failure is returned. */
bool healer_close(healer *h, const cf_error *mishap, cf_error *error);

/* Writes the transaction's beginning. With `present`, which may be NULL, it is a reseed from that database. */
bool healer_begin(healer *h, cf_lsn lsn, cf_time time, const cf_source *present, cf_error *error);

typedef enum healer_verdict {
    HEALER_PASSES, /* the table stays out of the snapshot */
    HEALER_COPIES,
    HEALER_RELEASES, /* it gets a CF_SCHEMA with CF_LEFT, without the columns that `decoding` excludes */
} healer_verdict;

/* False spares the table's description. */
bool healer_may_concern(const healer *h, uint32_t oid);
/* It needs only the table's OID, names and ancestors. */
healer_verdict healer_judge(healer *h, const cf_table *description);
/* Once all tables are judged. */
bool healer_check_request(healer *h, cf_error *error);

/* Whether the snapshot has all objects that the selection takes, and not only those of the tables that it copies. */
bool healer_takes_all_objects(const healer *h);

/* A change_sink. The changes need no source or transaction. */
bool healer_write(void *context, const cf_change *change, cf_error *error);

/* Whether the table alone is to blame for a failure to copy it, and may stay stale while the snapshot goes on. */
bool healer_may_give_up(healer *h, const cf_table *table, const cf_error *cause);
bool healer_give_up(healer *h, const cf_table *table, const cf_error *cause, cf_error *error);

/* After the last table. If not, healer_commit throws the snapshot away, so it must get no samples. */
bool healer_has_news(const healer *h);

bool healer_commit(healer *h, cf_error *error);
void healer_cancel(healer *h); /* it may be called at any time */
void healer_free(healer *h);

#endif
