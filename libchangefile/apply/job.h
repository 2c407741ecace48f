/*
 * A stretch of a window on its way to the target: whole source transactions, or a part of one. It takes the fast path,
 * on a thread of its own if it is large, and goes in order if that fails.
 */
#ifndef APPLY_JOB_H
#define APPLY_JOB_H

#include "apply/drift.h"
#include "apply/patch.h"
#include "apply/plan.h"
#include "apply/spread.h"
#include "apply/tally.h"

/* One connection, and what its jobs share. */
typedef struct job_runner {
    target *target;
    position_store *store;
    cf_apply_result *result;
    cf_apply_result pending; /* what the target's open transaction holds */
    patch *patch;            /* or NULL */
    tally *tally;            /* NULL unless all is one transaction */
    row_writer rows;
    lanes lanes;
    const cf_table
        *refusing_table; /* after a failure: the table that refused a value, as for want of an enum's label */
    drift drift;         /* after a failure: the row's, if it was a conflict */
} job_runner;

/* Zeros, with the runner set. It can be used again. */
typedef struct job {
    job_runner *runner;
    window *window;
    size_t first; /* entries */
    size_t end;
    size_t first_transaction;
    size_t transaction_count; /* that it completes */
    bool nested;              /* the target's transaction is open already */
    bool commits;
    position position;
    buffer groups;
    arena memory;

    bool planned;
    bool is_spread;
    spread spread;
    collisions updates;
    pipeline plan;
    pipeline tail; /* sequences, the tables' state and the position */
    task task;
    bool succeeded;
    bool in_tail; /* its plan went through */
    outcome outcome;
} job;

typedef enum job_ending { ENDS_INSIDE, ENDS_WHOLE, ENDS_WITH_COMMIT } job_ending;

/* This needs no connection, so it can be done while another job runs. */
void job_plan(job *j, window *w, size_t first_transaction, size_t end_transaction, bool nested, job_ending ending);
/* With the connection free, before it starts. */
bool job_note_patch(job *j, cf_error *error);
void job_start(job *j);
static inline bool job_is_running(const job *j)
{
    return j->task.running;
}
/* Waits for it. After a failure, the whole transactions before the failing one are committed. */
bool job_finish(job *j, cf_error *error);
void job_free(job *j);

void runner_rollback(job_runner *r);
void runner_count_commit(job_runner *r);

#endif
