/*
 * A consumer is a reader of a spool whose position the spool keeps, under a name. Prune keeps every transaction that it
 * has not confirmed. Only the owner of the spool's files, and root, can use one.
 */
#ifndef CHANGEFILE_CONSUMER_H
#define CHANGEFILE_CONSUMER_H

#include <changefile/reader.h>

typedef struct cf_consumer cf_consumer;

/* A place between two transactions of a spool. Zeros are its beginning. */
typedef struct cf_position {
    uint32_t epoch;
    cf_lsn lsn; /* where the transaction before it ends */
    uint32_t xid;
    cf_time time;

    /* The library's own. */
    uint32_t timeline;
    uint64_t batch;
    uint64_t samples;
    bool is_before_start;
} cf_position;

/*
 * Makes the reader go on from the consumer's position. Its only input must be a spool, nothing must have been read from
 * it, and it must outlive the consumer. A name has up to 63 ASCII letters, digits, "_", "-" and ".", begins with
 * neither of the last two, and is open in one place at a time. `observer` may be NULL.
 *
 * A new name is registered at the spool's beginning, for which this waits until a running prune has ended. A selector's
 * CF_START moves a consumer only forwards. If the spool has not reached it yet, it is kept for later readers.
 */
CF_API cf_consumer *cf_consumer_open(cf_reader *reader, const char *name, const cf_observer *observer, cf_error *error);

/*
 * The position after the last transaction that the reader has handed out whole, or has left out. Ask after any
 * cf_reader_next that did not fail, and keep the answer until the work for all before it is safe.
 */
CF_API cf_position cf_consumer_reached(const cf_consumer *consumer);

/* Stores such a position durably. That takes a few fsyncs if it has moved, so do it about once a second. */
CF_API bool cf_consumer_confirm(cf_consumer *consumer, const cf_position *position, cf_error *error);

/* It confirms nothing. */
CF_API void cf_consumer_close(cf_consumer *consumer);

/* Removes a consumer that is not running, so that prune keeps nothing more for it. */
CF_API bool cf_consumer_forget(const char *directory, const char *name, cf_error *error);

typedef struct cf_consumer_status {
    char name[64];
    bool running;
    cf_position position;
    uint64_t lag_bytes; /* of the source's WAL, from the position to the spool's end; 0 if it lacks no transaction */
    double lag_seconds; /* since the first transaction that it lacks */
    cf_error problem;   /* why it cannot go on, and so has no lag; its code is 0 if it can */
} cf_consumer_status;

/* Calls `visit` for each, in the order of their names. */
CF_API bool cf_spool_list_consumers(const char *directory,
                                    void (*visit)(void *context, const cf_consumer_status *consumer), void *context,
                                    cf_error *error);

#endif
