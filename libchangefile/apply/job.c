/* A job on the target: by the fast path on a thread of its own, and if that fails, in order. */
#include "apply/applier.h"

/* A smaller job is not worth a thread. */
enum { FEWEST_FOR_THREAD = 64, BYTES_FOR_THREAD = 256 * 1024 };

bool target_begin(applier *a, cf_error *error)
{
    if (a->target_open)
        return true;
    a->target_open = true;
    return session_run(&a->session, "BEGIN", error);
}

void target_rollback(applier *a)
{
    cf_error ignored;

    if (a->session.connection && !a->session.lost && PQtransactionStatus(a->session.connection) != PQTRANS_IDLE)
        session_run(&a->session, "ROLLBACK", &ignored);
    a->target_open = false;
    a->pending = (cf_apply_result){0};
}

void count_committed(applier *a)
{
    a->result->transactions += a->pending.transactions;
    a->result->changes += a->pending.changes;
    for (int i = 0; i < CF_CONFLICT_KINDS; i++)
        a->result->conflicts[i] += a->pending.conflicts[i];
    a->pending = (cf_apply_result){0};
}

static void note_value(sequence_link *link, const cf_value *value)
{
    bool is_integer =
        value->cell == CF_INTEGER && value->scale == 0 && value->type != CF_FLOAT4 && value->type != CF_FLOAT8;

    if (is_integer &&
        (!link->touched || (link->descends ? value->integer < link->furthest : value->integer > link->furthest))) {
        link->furthest = value->integer;
        link->touched = true;
    }
}

/* Sequences move with each job, so that none is left behind by a kill. */
static void add_sequences(applier *a, job *j)
{
    buffer tables = {0};
    uint64_t serial = ++a->group_serial;

    for (size_t i = j->first; i < j->end; i++) {
        const entry *e = window_entry(j->window, i);
        apply_table *t = e->table;

        if (t->sequence_count == 0 || !e->new_row)
            continue;
        if (t->grouped_in != serial)
            buffer_append(&tables, &t, sizeof(apply_table *));
        t->grouped_in = serial;
        for (sequence_link *link = t->sequences; link < t->sequences + t->sequence_count; link++)
            note_value(link, &e->new_row[link->column]);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&tables, apply_table *); i++) {
        const apply_table *t = BUFFER_ITEMS(&tables, apply_table *)[i];

        for (sequence_link *link = t->sequences; link < t->sequences + t->sequence_count; link++) {
            buffer_reset(&a->scratch);
            append_integer(&a->scratch, link->furthest);
            if (link->touched)
                steps_add_query(&j->tail, link->advance, buffer_text(&a->scratch), NULL);
            link->touched = false;
        }
    }
    j->tail.memory.failed |= tables.failed;
    buffer_free(&tables);
}

static void make_tail(applier *a, job *j)
{
    steps_reset(&j->tail);
    steps_add(&j->tail, SET_OWN_PATH, 0, ANY_COUNT);
    if (!a->options->dry_run)
        add_sequences(a, j);
    if (j->commits) {
        state_add_tables(a, &j->tail);
        state_add_position(a, &j->tail, j->position);
        steps_add(&j->tail, SET_TARGETS_PATH, 0, ANY_COUNT);
    }
    if (j->commits || j->nested)
        steps_add(&j->tail, j->commits ? "COMMIT" : "RELEASE job", 0, ANY_COUNT);
}

static void *run_job(void *argument)
{
    job *j = argument;

    j->succeeded = steps_run(&j->plan, j->session, &j->outcome);
    j->in_tail = j->succeeded;
    j->succeeded = j->succeeded && steps_run(&j->tail, j->session, &j->outcome);
    return NULL;
}

static void describe_job(applier *a, job *j, window *w, size_t first_transaction, size_t end_transaction,
                         bool completes)
{
    const window_transaction *last = window_transaction_at(w, end_transaction - 1);

    j->window = w;
    j->session = &a->session;
    j->first_transaction = first_transaction;
    j->first = window_transaction_at(w, first_transaction)->first;
    j->end = end_transaction < BUFFER_COUNT(&w->transactions, window_transaction) ? last[1].first
                                                                                  : BUFFER_COUNT(&w->entries, entry);
    j->transaction_count = end_transaction - first_transaction - !completes;
    j->nested = a->target_open;
    j->commits = completes && !a->one_transaction;
    j->position = (position){last->transaction.end_lsn, last->transaction.xid, last->transaction.time, last->timeline};
    a->target_open = !j->commits;
}

static void note_done(applier *a, const job *j)
{
    a->pending.transactions += j->transaction_count;
    a->pending.changes += j->end - j->first;
    if (!j->commits)
        return;
    count_committed(a);
    a->stored = j->position;
    a->has_position = a->unflushed = true;
}

static bool undo_attempt(applier *a, const job *j, cf_error *error)
{
    return session_run(&a->session, j->nested ? "ROLLBACK TO job; RELEASE job" : "ROLLBACK", error);
}

/* The lock is what a role without rights meets first. */
static bool guard_with_hint(applier *a, const job *j, size_t *stopped_at, cf_error *error)
{
    if (guard_job(a, j, stopped_at, error))
        return true;
    for (size_t i = j->first; error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE) && !error->hint[0] && i < j->end; i++) {
        const cf_table *actual = window_entry(j->window, i)->table->actual;
        const char *named = strstr(error->message, "for table ");

        if (named && strcmp(named + strlen("for table "), actual->name) == 0) {
            hint_at_privileges(a, actual, error);
            *stopped_at = i;
        }
    }
    return false;
}

static bool run_in_order(applier *a, job *j, size_t *stopped_at, cf_error *error)
{
    *stopped_at = j->first;
    if (!session_run(&a->session, j->nested ? "SAVEPOINT job" : "BEGIN", error) ||
        !guard_with_hint(a, j, stopped_at, error) || !run_ordered(a, j->window, j->first, j->end, stopped_at, error))
        return false;
    *stopped_at = j->first;
    if (steps_run(&j->tail, &a->session, &j->outcome))
        return true;
    *error = j->outcome.error;
    return with_prefix(error, "could not commit up to transaction %u at %s: ", j->position.xid,
                       cf_lsn_label(j->position.end_lsn).text);
}

/* Commits the transactions before the one that failed. The first error is the one to report. */
static void save_whole_transactions(applier *a, job *j, size_t stopped_at)
{
    size_t failed = stopped_at < j->end ? window_entry(j->window, stopped_at)->transaction : j->first_transaction;
    cf_error ignored;

    target_rollback(a);
    if (j->nested || !j->commits || failed == j->first_transaction || a->session.lost)
        return;
    describe_job(a, j, j->window, j->first_transaction, failed, true);
    make_tail(a, j);
    if (run_in_order(a, j, &stopped_at, &ignored))
        note_done(a, j);
}

static bool is_worth_another_way(const applier *a, const job *j)
{
    return !a->session.lost && !j->in_tail && j->outcome.failed &&
           j->outcome.failed != BUFFER_ITEMS(&j->plan.list, step);
}

static bool finish_job(applier *a, job *j, cf_error *error)
{
    size_t stopped_at;

    for (bool first = true; j->planned && !j->succeeded; first = false) {
        bool collided = error_is(&j->outcome.error, "23505") || error_is(&j->outcome.error, "23P01") ||
                        j->outcome.count != ANY_COUNT;

        *error = j->outcome.error;
        if (!is_worth_another_way(a, j) || !undo_attempt(a, j, error))
            return false;
        j->planned = first && collided && j->may_move && plan_job(a, j, true);
        if (j->planned) {
            task_start(&j->task, run_job, j);
            session_await_task(&a->session, &j->task);
        }
    }
    a->result->ordered_windows += !j->planned;
    if (!j->planned && !run_in_order(a, j, &stopped_at, error)) {
        save_whole_transactions(a, j, stopped_at);
        return false;
    }
    note_done(a, j);
    return true;
}

bool job_await(applier *a, cf_error *error)
{
    job *j = a->running;

    if (!j)
        return true;
    a->running = NULL;
    session_await_task(&a->session, &j->task);

    bool done = finish_job(a, j, error);
    steps_reset(&j->plan);
    a->halted |= !done;
    return done;
}

bool job_submit(applier *a, window *w, size_t first_transaction, size_t end_transaction, bool completes,
                cf_error *error)
{
    job *j = a->running == a->jobs ? a->jobs + 1 : a->jobs;

    describe_job(a, j, w, first_transaction, end_transaction, completes);
    j->planned = plan_job(a, j, false);
    if (!job_await(a, error))
        return false;
    make_tail(a, j);
    a->running = j;
    if (j->planned && (j->end - j->first >= FEWEST_FOR_THREAD || w->bytes >= BYTES_FOR_THREAD))
        task_start(&j->task, run_job, j);
    else if (j->planned)
        run_job(j);
    return j->task.running || job_await(a, error);
}
