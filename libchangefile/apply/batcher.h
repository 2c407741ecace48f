/* Gathers changes into windows and cuts those into jobs. One job runs while the next window fills. */
#ifndef APPLY_BATCHER_H
#define APPLY_BATCHER_H

#include "apply/job.h"

typedef struct batcher {
    job_runner runner;
    bool one_transaction; /* on the target, for all of the input: a patch or a dry run */
    bool joins;           /* the same, up to the source's next commit that does not go on */
    bool target_open;     /* once the jobs so far are done */
    bool halted;          /* after a failure: what is held must not be committed */
    bool in_transaction;  /* of the source */
    window_transaction open;
    window windows[2];
    window *window;
    size_t whole_count; /* of its transactions */
    size_t limit;
    job jobs[2];
    job *running;
} batcher;

/* It must not move afterwards. If the target's transaction is open, all goes into that one. `p` may be NULL. */
void batcher_init(batcher *b, position_store *store, cf_apply_result *result, patch *p, tally *counts);
void batcher_free(batcher *b);

bool batcher_begin(batcher *b, const cf_change *begin, cf_error *error);
bool batcher_add(batcher *b, bound_table *t, const cf_change *change, cf_error *error);
/* With `goes_on`, the target's transaction takes the next one too. */
bool batcher_commit(batcher *b, bool goes_on, cf_error *error);

/* After each of these the connection is free. The first only waits for the running job. */
bool batcher_await(batcher *b, cf_error *error);
/* Commits the whole transactions that are held, and gives up any open one. */
bool batcher_flush_whole(batcher *b, cf_error *error);
/* Also runs what there is of the open one, and leaves the target's transaction open. */
bool batcher_flush_all(batcher *b, cf_error *error);

/* For a change that the caller applies itself, in the open transaction. */
cf_resolution batcher_resolve(batcher *b, cf_conflict_kind kind, const cf_change *change, cf_error *error);
bool batcher_note_emptying(batcher *b, bound_table *t, const cf_change *change, cf_error *error);
void batcher_count_left_out(batcher *b, cf_conflict_kind kind, const cf_change *change);
void batcher_count_change(batcher *b);
uint64_t batcher_change_count(const batcher *b);
/* Of one that no window holds. It is freed. */
bool batcher_release_table(batcher *b, bound_table *t, cf_error *error);

/* After a failure that leaves the open transaction unsound: rolls it back, and commits nothing more. */
void batcher_halt(batcher *b);
/*
 * Commits the whole transactions that are held, also if reading has failed, and gives the outcome of both. Unless the
 * input `is_whole`, what must be one transaction is rolled back.
 */
bool batcher_finish(batcher *b, bool went_well, bool is_whole, cf_error *error);
/* After a failure: the table that refused a value for no reason that its types show; or NULL. */
const cf_table *batcher_refusing_table(const batcher *b);

#endif
