/* When a window is full, and which of its transactions go together. */
#include "apply/batcher.h"

#include "apply/conflict.h"
#include "codec/change.h"

/* Windows start small, so that the server has work early. */
enum { FIRST_WINDOW = 1024 * 1024, LARGEST_WINDOW = 24 * 1024 * 1024 };

/* Each table in a window costs a few statements, so many tables want a large one. */
enum { ROOM_FOR_TABLE = 128 * 1024 };

static size_t fixed_limit(const batcher *b)
{
    return b->runner.target->options->window_bytes;
}

void batcher_init(batcher *b, position_store *store, cf_apply_result *result, patch *p, tally *counts)
{
    b->runner = (job_runner){.target = store->state.target, .store = store, .result = result, .patch = p};
    b->one_transaction = b->target_open = target_in_transaction(store->state.target);
    b->runner.tally = b->one_transaction ? counts : NULL;
    b->window = b->windows;
    b->limit = fixed_limit(b) ? fixed_limit(b) : FIRST_WINDOW;
    for (size_t i = 0; i < LENGTH(b->windows); i++) {
        b->windows[i].source = store->state.target->source;
        b->jobs[i].runner = &b->runner;
    }
}

void batcher_free(batcher *b)
{
    for (size_t i = 0; i < LENGTH(b->windows); i++) {
        window_free(&b->windows[i]);
        job_free(&b->jobs[i]);
    }
    rows_free(&b->runner.rows);
    lanes_close(&b->runner.lanes);
}

bool batcher_await(batcher *b, cf_error *error)
{
    bool done = !b->running || job_finish(b->running, error);

    b->running = NULL;
    b->halted |= !done;
    return done;
}

/* A job can be spread only from a position, so the first transaction goes ahead to store one. */
static bool needs_position(const batcher *b)
{
    return b->runner.target->options->jobs > 1 && !b->runner.store->has_position && !b->one_transaction && !b->joins;
}

static bool submit_job(batcher *b, size_t first_transaction, size_t end_transaction, job_ending ending, cf_error *error)
{
    if (needs_position(b) && !batcher_await(b, error))
        return false;

    job *j = b->running == b->jobs ? b->jobs + 1 : b->jobs;

    job_plan(j, b->window, first_transaction, end_transaction, b->target_open, ending);
    b->target_open = ending != ENDS_WITH_COMMIT;
    if (!batcher_await(b, error))
        return false;
    if (!job_note_patch(j, error)) {
        batcher_halt(b);
        return false;
    }
    job_start(j);
    b->running = j;
    return job_is_running(j) || batcher_await(b, error);
}

static bool submit(batcher *b, bool with_open, cf_error *error)
{
    const window *w = b->window;
    size_t whole = b->whole_count;

    with_open = with_open && whole < BUFFER_COUNT(&w->transactions, window_transaction) &&
                window_transaction_at(w, whole)->first < BUFFER_COUNT(&w->entries, entry);
    if (whole == 0 && !with_open)
        return true;
    b->whole_count = 0;
    if ((whole > 0 &&
         !submit_job(b, 0, whole, b->one_transaction || b->joins ? ENDS_WHOLE : ENDS_WITH_COMMIT, error)) ||
        (with_open && !submit_job(b, whole, whole + 1, ENDS_INSIDE, error)))
        return false;
    /* The other window's job is done, since this one's had to wait for it. */
    b->window = w == b->windows ? b->windows + 1 : b->windows;
    window_clear(b->window);
    return !b->in_transaction || window_begin(b->window, b->open, error);
}

static bool submit_full(batcher *b, cf_error *error)
{
    if (!fixed_limit(b))
        b->limit = b->limit * 2 < LARGEST_WINDOW ? b->limit * 2 : LARGEST_WINDOW;
    return submit(b, true, error);
}

bool batcher_begin(batcher *b, const cf_change *begin, cf_error *error)
{
    b->open = (window_transaction){transaction_without_texts(begin->transaction), begin->source->timeline,
                                   begin->source->epoch, 0};
    b->in_transaction = true;
    return unfinished_begin(&b->runner.store->unfinished, begin, error) && window_begin(b->window, b->open, error);
}

bool batcher_add(batcher *b, bound_table *t, const cf_change *change, cf_error *error)
{
    bool is_done = false;

    if (b->runner.store->unfinished.end && !unfinished_has_done(&b->runner.store->unfinished, change, &is_done, error))
        return false;
    if (is_done)
        return true;
    if (!t->was_batched && !fixed_limit(b))
        b->limit = b->limit + ROOM_FOR_TABLE < LARGEST_WINDOW ? b->limit + ROOM_FOR_TABLE : LARGEST_WINDOW;
    t->was_batched = true;
    /* A transaction is split only if it would make the window much too large. */
    return window_add(b->window, t, change, b->runner.patch ? b->runner.patch->ordinal : 0, error) &&
           (b->window->bytes < b->limit + (fixed_limit(b) ? b->limit : LARGEST_WINDOW) / 2 || submit_full(b, error));
}

bool batcher_commit(batcher *b, bool goes_on, cf_error *error)
{
    /* Those before it commit by themselves. */
    if (goes_on && !b->joins && !batcher_flush_all(b, error))
        return false;
    b->joins = goes_on;
    b->in_transaction = false;
    b->whole_count = BUFFER_COUNT(&b->window->transactions, window_transaction);
    if (b->window->bytes >= b->limit)
        return submit_full(b, error);
    if (needs_position(b) && !b->running)
        return submit(b, false, error);
    /* The rest of a split transaction commits alone, and so does one whose deferred triggers must fire. */
    return !((b->target_open && !b->one_transaction && !b->joins) ||
             (b->window->fires && b->runner.target->options->fire_triggers)) ||
           submit(b, false, error);
}

bool batcher_flush_whole(batcher *b, cf_error *error)
{
    b->in_transaction = false;
    return submit(b, false, error) && batcher_await(b, error);
}

bool batcher_flush_all(batcher *b, cf_error *error)
{
    if (!submit(b, true, error) || !batcher_await(b, error))
        return false;

    bool was_open = b->target_open;

    b->target_open = true;
    return was_open || session_run(&b->runner.target->session, "BEGIN", error);
}

cf_resolution batcher_resolve(batcher *b, cf_conflict_kind kind, const cf_change *change, cf_error *error)
{
    if (b->runner.tally)
        tally_add(b->runner.tally, change->table, CF_COMMIT, true);
    return conflict_resolve(b->runner.target->options, &b->runner.pending, kind, change, "", NULL, error);
}

void batcher_count_left_out(batcher *b, cf_conflict_kind kind, const cf_change *change)
{
    b->runner.pending.changes++;
    b->runner.pending.skipped++;
    b->runner.pending.conflicts[kind]++;
    tally_add(b->runner.tally, change->table, CF_COMMIT, true);
}

bool batcher_note_emptying(batcher *b, bound_table *t, const cf_change *change, cf_error *error)
{
    patch *p = b->runner.patch;

    if (b->runner.tally)
        tally_add(b->runner.tally, change->table, change->op, false);
    return !p || journal_note_emptying(&p->journal, t, p->ordinal, error);
}

void batcher_count_change(batcher *b)
{
    b->runner.pending.changes++;
}

uint64_t batcher_change_count(const batcher *b)
{
    return b->runner.result->changes + b->runner.pending.changes;
}

bool batcher_release_table(batcher *b, bound_table *t, cf_error *error)
{
    return rows_release_table(&b->runner.rows, b->runner.target, t, error);
}

void batcher_halt(batcher *b)
{
    b->halted = true;
    runner_rollback(&b->runner);
}

bool batcher_finish(batcher *b, bool went_well, bool is_whole, cf_error *error)
{
    target *t = b->runner.target;
    cf_error earlier;

    /* If one of the transactions before a failure fails too, that came first. A running job owns the connection. */
    if (!b->halted && (b->running || !t->session.lost) && !batcher_flush_whole(b, &earlier)) {
        *error = earlier;
        went_well = false;
    }
    batcher_await(b, &earlier);
    if (went_well && b->one_transaction && is_whole) {
        went_well =
            t->options->dry_run ||
            session_run(&t->session, SET_TARGETS_PATH "; SET LOCAL synchronous_commit TO DEFAULT; COMMIT", error);
        if (went_well)
            runner_count_commit(&b->runner);
    }
    runner_rollback(&b->runner);
    return went_well;
}

const cf_table *batcher_refusing_table(const batcher *b)
{
    return b->runner.refusing_table;
}
