/* The background worker that decodes WAL straight into a spool. */
#ifndef PLUGIN_WORKER_WORKER_H
#define PLUGIN_WORKER_WORKER_H

#include "producer.h"
#include "worker/home.h"

#include "spool/writer.h"

#include <signal.h>

typedef struct worker {
    home *home;
    spool_writer *spool;
    producer *producer;
    uint64 checked_offset; /* of the open file, when the free space was last looked at */

    /* A temporary spool holds its tables, and so may drop all other tables' records unread. */
    bool skips_others;
    map held_tables; /* OID to held_table */
    map held_files;  /* by compat_file_key */
} worker;

extern volatile sig_atomic_t cut_requested;

void worker_set_phase(worker *w, worker_phase phase);

/* Stops the worker before it fills a disk that the server needs. */
void worker_check_space(worker *w);

/* In begin.c: makes the slot and the snapshot, and the spool ready. */
void worker_begin(worker *w);

/* In held.c. */
void hold_table(worker *w, const description *d);
void watch_held_tables(void *context, Oid oid, const description *selected);

/* Does all that the record needs if it only changes rows of a table that is not held. */
bool skip_record(const worker *w, LogicalDecodingContext *decoding);

/* In stream.c. It never returns. */
void worker_stream(worker *w);

#endif
