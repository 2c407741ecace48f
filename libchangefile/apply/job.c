/* A job's requests, and what is tried when they fail. */
#include "apply/job.h"

#include "apply/ordered.h"
#include "codec/value.h"

/* A smaller job is not worth a thread. */
enum { FEWEST_FOR_THREAD = 64, BYTES_FOR_THREAD = 256 * 1024, BYTES_FOR_SPREAD = 512 * 1024 };

void runner_rollback(job_runner *r)
{
    target_rollback(r->target);
    r->pending = (cf_apply_result){0};
}

void runner_count_commit(job_runner *r)
{
    r->result->transactions += r->pending.transactions;
    r->result->changes += r->pending.changes;
    r->result->skipped += r->pending.skipped;
    r->result->merged += r->pending.merged;
    r->result->kept_values += r->pending.kept_values;
    r->result->would_stop |= r->pending.would_stop;
    for (int i = 0; i < CF_CONFLICT_KINDS; i++)
        r->result->conflicts[i] += r->pending.conflicts[i];
    r->pending = (cf_apply_result){0};
}

/* Sequences move with each job, so that none is left behind by a kill. */
static void queue_sequence(job *j, const group *g, const sequence_link *link)
{
    const cf_value *furthest = NULL;
    buffer text = {0};

    for (size_t i = 0; i < g->count; i++) {
        const cf_value *row = window_entry(j->window, g->entries[i])->new_row;
        const cf_value *value = row ? &row[link->column] : NULL;

        if (value && value->cell == CF_INTEGER && value->scale == 0 && value->type != CF_FLOAT4 &&
            value->type != CF_FLOAT8 &&
            (!furthest || (link->descends ? value->integer < furthest->integer : value->integer > furthest->integer)))
            furthest = value;
    }
    if (!furthest)
        return;
    append_integer(&text, furthest->integer);
    pipeline_add_query(&j->tail, link->advance, buffer_text(&text), NULL);
    j->tail.memory.failed |= text.failed;
    buffer_free(&text);
}

static void make_tail(job *j)
{
    const group *groups = BUFFER_ITEMS(&j->groups, group);

    pipeline_reset(&j->tail);
    pipeline_add(&j->tail, SET_OWN_PATH, 0, ANY_COUNT);
    for (size_t i = 0; !j->runner->target->options->dry_run && i < BUFFER_COUNT(&j->groups, group); i++)
        for (int link = 0; link < groups[i].table->sequence_count; link++)
            queue_sequence(j, &groups[i], &groups[i].table->sequences[link]);
    if (j->commits) {
        store_queue(j->runner->store, &j->tail, j->position);
        pipeline_add(&j->tail, SET_TARGETS_PATH, 0, ANY_COUNT);
    }
    if (j->commits || j->nested)
        pipeline_add(&j->tail, j->commits ? "COMMIT" : "RELEASE job", 0, ANY_COUNT);
}

static guard guard_of(const job *j)
{
    guard tables = {0};

    state_guard(&tables, j->first);
    for (size_t i = 0; i < BUFFER_COUNT(&j->groups, group); i++) {
        const group *g = &BUFFER_ITEMS(&j->groups, group)[i];

        guard_add_table(&tables, g->table->target.source, g->table->actual, g->entries[0]);
        for (int link = 0; link < g->table->sequence_count; link++)
            guard_add_sequence(&tables, g->table->sequences[link].place, g->entries[0]);
    }
    return tables;
}

static bool plan_share(job *j, const buffer *groups, pipeline *plan)
{
    guard tables = guard_of(j);

    pipeline_reset(plan);
    pipeline_add(plan, j->nested ? "SAVEPOINT job" : "BEGIN", 0, ANY_COUNT);
    if (j->is_spread)
        pipeline_add(plan, SET_PARTS_PATIENCE, 0, ANY_COUNT);
    guard_queue(&tables, j->runner->target, plan);
    pipeline_add(plan, SET_TARGETS_PATH, 0, ANY_COUNT);
    if (!plan_groups(&j->runner->rows, j->window, groups, &j->updates, plan))
        return false;
    /* A deferred check must not fail, or wait for another part, once the parts have begun to commit. */
    if (j->is_spread)
        pipeline_add(plan, "SET CONSTRAINTS ALL IMMEDIATE", 0, ANY_COUNT);
    return true;
}

static bool plan_shares(job *j)
{
    int last = j->runner->target->options->jobs - 1;
    buffer shares[CF_MAX_JOBS] = {{0}};
    cf_error ignored;
    bool done = split_choose(&j->spread.split, j->window, &j->groups, last + 1, &ignored);

    if (done)
        spread_share_out(&j->spread, j->window, &j->groups, shares, &j->memory);
    for (int i = 0; i <= last; i++) {
        done = done && !j->memory.failed && plan_share(j, &shares[i], i == last ? &j->plan : &j->spread.parts[i].plan);
        buffer_free(&shares[i]);
    }
    return done;
}

static bool make_plan(job *j)
{
    /* A trigger may look at any table, and so must see every change in its turn. */
    if (j->runner->target->options->ordered_only || j->window->fires)
        return false;
    return j->is_spread ? plan_shares(j) : plan_share(j, &j->groups, &j->plan);
}

/* A later run must be able to read the same changes again, from a position that is there. */
static bool may_spread(const job *j)
{
    job_runner *r = j->runner;
    const cf_apply_options *options = r->target->options;

    return options->jobs > 1 && options->skip_xid_count == 0 && j->commits && !j->nested && r->store->has_position &&
           !r->store->unfinished.end && j->position.epoch == r->store->stored.epoch &&
           (j->window->bytes >= BYTES_FOR_SPREAD || options->window_bytes) && j->end > j->first + 1 &&
           !window_has_summary(j->window) && lanes_are_worth_trying(&r->lanes);
}

static void describe(job *j, size_t end_transaction, job_ending ending)
{
    const window *w = j->window;
    const window_transaction *last = window_transaction_at(w, end_transaction - 1);

    j->first = window_transaction_at(w, j->first_transaction)->first;
    j->end = end_transaction < BUFFER_COUNT(&w->transactions, window_transaction) ? last[1].first
                                                                                  : BUFFER_COUNT(&w->entries, entry);
    j->transaction_count = end_transaction - j->first_transaction - (ending == ENDS_INSIDE);
    j->commits = ending == ENDS_WITH_COMMIT;
    j->position = (position){last->transaction.end_lsn, last->transaction.xid, last->transaction.time, last->timeline,
                             last->epoch};
    arena_reset(&j->memory);
    window_group(w, j->first, j->end, &j->groups, &j->memory);
    j->groups.size *= !j->memory.failed;
}

void job_plan(job *j, window *w, size_t first_transaction, size_t end_transaction, bool nested, job_ending ending)
{
    j->window = w;
    j->first_transaction = first_transaction;
    j->nested = nested;
    j->updates = UPDATE_IN_PLACE;
    describe(j, end_transaction, ending);
    j->is_spread = may_spread(j);
    j->planned = !j->memory.failed && make_plan(j);
    j->is_spread &= j->planned;
}

static void *run_job(void *argument)
{
    job *j = argument;

    j->succeeded = pipeline_run(&j->plan, j->runner->target, &j->outcome);
    j->in_tail = j->succeeded && !j->is_spread;
    if (j->in_tail)
        j->succeeded = pipeline_run(&j->tail, j->runner->target, &j->outcome);
    return NULL;
}

bool job_note_patch(job *j, cf_error *error)
{
    patch *p = j->runner->patch;

    if (!p)
        return true;
    /* The plan was made before the last job's conflicts were known. */
    j->planned &= p->marks.count == 0 && !waiting_has_any(&p->waiting);
    for (size_t i = 0; i < BUFFER_COUNT(&j->groups, group); i++)
        if (!journal_note_group(&p->journal, j->window, &BUFFER_ITEMS(&j->groups, group)[i], error))
            return false;
    return true;
}

void job_start(job *j)
{
    if (j->is_spread && !spread_start(&j->spread, &j->runner->lanes, j->runner->target)) {
        j->is_spread = false;
        j->updates = UPDATE_IN_PLACE;
        j->planned &= make_plan(j);
    }
    make_tail(j);
    if (j->planned && (j->is_spread || j->end - j->first >= FEWEST_FOR_THREAD || j->window->bytes >= BYTES_FOR_THREAD))
        task_start(&j->task, run_job, j);
    else if (j->planned)
        run_job(j);
}

static void note_done(const job *j)
{
    job_runner *r = j->runner;

    r->pending.transactions += j->transaction_count;
    r->pending.changes += j->end - j->first;
    for (size_t i = j->first; (r->tally || !j->planned) && i < j->end; i++) {
        const entry *e = window_entry(j->window, i);

        r->pending.changes -= e->fate == ENTRY_WAITS;
        r->pending.skipped += e->fate == ENTRY_SKIPPED;
        if (r->tally && e->fate != ENTRY_WAITS)
            tally_add(r->tally, e->table->target.source, e->fate == ENTRY_APPLIED ? e->done : CF_COMMIT, e->resolution);
    }
    if (j->commits) {
        runner_count_commit(r);
        store_note_commit(r->store, j->position);
    }
}

/* The lock is what a role without rights meets first. */
static bool pass_guard(const job *j, size_t *stopped_at, cf_error *error)
{
    guard tables = guard_of(j);

    if (guard_pass(&tables, j->runner->target, stopped_at, error))
        return true;

    const char *denied = error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) ? strstr(error->message, "for table ") : NULL;

    for (size_t i = 0; denied && !error->hint[0] && i < BUFFER_COUNT(&j->groups, group); i++) {
        const group *g = &BUFFER_ITEMS(&j->groups, group)[i];

        if (strcmp(denied + strlen("for table "), g->table->actual->name) == 0) {
            target_hint_at_privileges(j->runner->target, g->table->actual, error);
            *stopped_at = g->entries[0];
        }
    }
    return false;
}

static bool mute_tables(const job *j, bool mutes, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&j->groups, group); i++)
        if (!binding_mute(j->runner->target, BUFFER_ITEMS(&j->groups, group)[i].table, mutes, error))
            return false;
    return true;
}

static bool run_in_order(job *j, size_t *stopped_at, cf_error *error)
{
    job_runner *r = j->runner;
    ordered_run run = {.target = r->target,
                       .rows = &r->rows,
                       .counts = &r->pending,
                       .window = j->window,
                       .patch = r->patch,
                       .stopped_at = j->first};
    bool done = (!j->memory.failed || fail_memory(error)) &&
                session_run(&r->target->session, j->nested ? "SAVEPOINT job" : "BEGIN", error) &&
                mute_tables(j, true, error) && pass_guard(j, &run.stopped_at, error) &&
                ordered_apply(&run, j->first, j->end, error) && mute_tables(j, false, error);

    ordered_free(&run);
    r->refusing_table = run.refusing_table ? run.refusing_table : r->refusing_table;
    *stopped_at = done ? j->first : run.stopped_at;
    if (!done || pipeline_run(&j->tail, r->target, &j->outcome))
        return done;
    *error = j->outcome.error;
    return with_prefix(error, "could not commit up to transaction %u at %s: ", j->position.xid,
                       cf_lsn_label(j->position.end_lsn).text);
}

/* Commits the transactions before the one that failed. The first error is the one to report. */
static void save_whole_transactions(job *j, size_t stopped_at)
{
    size_t failed = stopped_at < j->end ? window_entry(j->window, stopped_at)->transaction : j->first_transaction;
    cf_error ignored;

    runner_rollback(j->runner);
    if (j->nested || !j->commits || failed == j->first_transaction || j->runner->target->session.lost)
        return;
    describe(j, failed, ENDS_WITH_COMMIT);
    make_tail(j);
    if (run_in_order(j, &stopped_at, &ignored))
        note_done(j);
}

/* If a part has failed, the job begins again on one connection, which finds the cause. */
static bool finish_parts(job *j, cf_error *error)
{
    job_runner *r = j->runner;

    session_await_task(&r->target->session, &j->task);
    j->is_spread = false;
    if (spread_await(&j->spread, &r->lanes, j->succeeded)) {
        if (!spread_commit(&j->spread, r->store, j->position.end_lsn, error))
            return false;
        j->in_tail = true;
        j->succeeded = pipeline_run(&j->tail, r->target, &j->outcome);
        return true;
    }
    if (r->target->session.lost && !j->succeeded)
        return true;
    target_rollback(r->target);
    j->updates = UPDATE_IN_PLACE;
    if ((j->planned = make_plan(j)))
        task_start(&j->task, run_job, j);
    return true;
}

static void note_conflict(job *j, size_t stopped_at, cf_error *error)
{
    if (error->reason != CF_REASON_CONFLICT || stopped_at >= j->end)
        return;

    const entry *e = window_entry(j->window, stopped_at);
    const window_transaction *t = window_transaction_at(j->window, e->transaction);

    j->runner->drift = (drift){e->table->target.source->oid, {t->epoch, t->transaction.end_lsn}};

    cf_change change = entry_change(j->window, e);

    if (unfinished_holds(&j->runner->store->unfinished, &change)) {
        error->facts[1][0] = '\0';
        with_detail(
            error,
            "The transaction cannot be skipped: an earlier run with several jobs may have applied a part of it.");
    }
}

bool job_finish(job *j, cf_error *error)
{
    session *s = &j->runner->target->session;
    size_t stopped_at;

    if (j->is_spread && !finish_parts(j, error))
        return false;
    for (session_await_task(s, &j->task); j->planned && !j->succeeded; session_await_task(s, &j->task)) {
        const outcome *out = &j->outcome;
        bool collided = outcome_collided(out) || out->count != ANY_COUNT;
        bool may_go_otherwise =
            !s->lost && !j->in_tail && out->failed && out->failed != BUFFER_ITEMS(&j->plan.list, request);

        *error = out->error;
        if (!may_go_otherwise || !session_run(s, j->nested ? "ROLLBACK TO job; RELEASE job" : "ROLLBACK", error))
            return false;
        j->planned = collided && j->updates == MAY_COLLIDE;
        j->updates = MOVE_INSTEAD;
        if (j->planned && (j->planned = make_plan(j)))
            task_start(&j->task, run_job, j);
    }
    pipeline_reset(&j->plan);
    j->runner->result->ordered_windows += !j->planned;
    if (!j->planned && !run_in_order(j, &stopped_at, error)) {
        note_conflict(j, stopped_at, error);
        save_whole_transactions(j, stopped_at);
        return false;
    }
    note_done(j);
    return true;
}

void job_free(job *j)
{
    pipeline_free(&j->plan);
    pipeline_free(&j->tail);
    spread_free(&j->spread);
    buffer_free(&j->groups);
    arena_free(&j->memory);
}
