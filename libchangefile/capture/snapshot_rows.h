/* The rows of a snapshot's tables, from the leader's own connection or from helpers, in the order of their pages. */
#ifndef CAPTURE_SNAPSHOT_ROWS_H
#define CAPTURE_SNAPSHOT_ROWS_H

#include "capture/copy_helper.h"

/* Zeros, with the first six set. Everything here is for the caller's thread. */
typedef struct snapshot_rows {
    source_server *server; /* its session holds the snapshot */
    const cf_observer *observer;
    spool_writer *spool;
    copy_guard *guard;
    change_sink sink;
    void *sink_context;

    cf_progress progress;
    buffer pieces;
    helper_brief brief;
    copy_helper *helpers[CF_MAX_JOBS];
    int helper_count;
    int failed_helpers;

    /* Of the present table. */
    const cf_table *table;
    copy_form form;
    uint64_t rows_to_skip;
    copy_parser parser;
} snapshot_rows;

/*
 * Has up to `jobs` helpers begin with the tables, which are locked. It must come before the savepoint "locked", and
 * rows_copy must then be called for each of them in turn.
 */
bool rows_start_helpers(snapshot_rows *r, const buffer *tables, int jobs, const cf_transaction *transaction,
                        cf_error *error);

/* During other work, so that helpers that wait for room do not give up. */
void rows_note_progress(snapshot_rows *r);

/* After the table's REPLACE. */
bool rows_copy(snapshot_rows *r, const cf_table *table, cf_error *error);

/* Ends the helpers, and frees all but `progress`. It may be called again. */
void rows_end(snapshot_rows *r);

#endif
