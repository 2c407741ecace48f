/* Cuts a snapshot's tables into the pieces that its helpers copy. */
#ifndef CAPTURE_COPY_PLAN_H
#define CAPTURE_COPY_PLAN_H

#include "capture/copy_guard.h"
#include "spool/writer.h"

typedef struct copy_piece {
    const cf_table *table;
    uint32_t version; /* that the file will give the table */
    page_range pages;
    bool is_small; /* too small for frames of its own */
} copy_piece;

/* One helper's share of the memory, so that all of them together take about as much however many they are. */
typedef struct copy_budget {
    size_t range_bytes;     /* on the source's disk */
    size_t block_weight;    /* as an encoder counts it */
    size_t far_ahead_bytes; /* with more that the leader has not taken, it begins no further piece */
    size_t most_held_bytes; /* and with more than this it waits in the midst of one */
} copy_budget;

copy_budget copy_budget_for(int jobs);

typedef struct copy_planner {
    session *sql; /* it has the tables locked */
    copy_guard *guard;
    const spool_writer *spool;
    const cf_observer *observer;
    int jobs;
} copy_planner;

/* Appends to `pieces`, in the order of the tables and their pages. A table may get none, and is then the leader's. */
bool copy_plan(const copy_planner *planner, const buffer *tables, buffer *pieces, cf_error *error);

#endif
