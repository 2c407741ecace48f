/* Turns pgoutput's messages into changes. A transaction waits for its commit, and for a look that has seen that. */
#ifndef CAPTURE_PGOUTPUT_CHANGES_H
#define CAPTURE_PGOUTPUT_CHANGES_H

#include "capture/pgoutput_hold.h"
#include "capture/watch.h"

/* Zeros, with the first four set. */
typedef struct pgoutput_changes {
    catalog_watch *watch;
    cf_selector *selector;
    const cf_source *source;
    cf_lsn last_lsn; /* of the spool: what ends there or before is only named */

    transaction_hold held; /* where the messages go */
    bool needs_whole;      /* a failure is one that goes away if open transactions are not sent */

    held_transaction giving;
    bool is_giving;
    bool takes_changes;
    bool has_begun;
    size_t doubtful_marked;
    map marked; /* the tables that are stale in this transaction */
    buffer origin;
    map layouts; /* OID to relation_layout */
    buffer out;  /* of cf_change */
    size_t out_at;
    row_room room;
} pgoutput_changes;

cf_step changes_next(pgoutput_changes *p, const cf_change **change, cf_error *error);
void changes_free(pgoutput_changes *p);

#endif
