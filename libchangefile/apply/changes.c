/* The reader's changes, one after another, on one connection. */
#include "apply/applier.h"

#include "base/clock.h"

enum { CHANGES_BETWEEN_REPORTS = 4096, DESCRIPTION_MILLISECONDS = 10000, IDLE_SAVE_MILLISECONDS = 1000 };

static bool begin(applier *a, const cf_change *change, cf_error *error)
{
    const cf_source *source = change->source;

    if (!source_same_database(source, &a->source) || source->patch != a->source.patch ||
        strcmp(source->selection, a->source.selection) != 0) {
        fail(error, CF_ERROR_REFUSED, "the input goes on with %s",
             !source_same_database(source, &a->source) ? "another database's changes"
             : source->patch != a->source.patch        ? "a patch"
                                                       : "another selection");
        with_hint(error, "Apply each in a run of its own.");
        return with_reason(error, CF_REASON_OTHER_POSITION);
    }
    a->transaction = *change->transaction;
    a->transaction.origin = NULL;
    a->in_transaction = true;
    a->skipping = false;
    for (size_t i = 0; i < a->options->skip_xid_count; i++)
        a->skipping |= a->options->skip_xids[i] == a->transaction.xid;
    if (a->skipping)
        observer_log(a->observer, "skipping transaction %u at %s", a->transaction.xid,
                     cf_lsn_label(a->transaction.end_lsn).text);
    a->began_with_snapshot |= !a->has_position && (a->transaction.flags & CF_SNAPSHOT);
    return window_begin(a, error);
}

static bool start_lifting(applier *a, apply_table *t, cf_error *error)
{
    if (!flush_all(a, error))
        return false;
    t->holds_lifted = true;
    buffer_append(&a->lifted, &t, sizeof(apply_table *));
    statement_create_holding(&a->session.sql, &t->target);
    return guarded_run(a, t->target.source, t->actual, error) && buffer_check(&a->lifted, error);
}

static bool settle_lifted(applier *a, cf_error *error)
{
    if (!flush_all(a, error))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&a->lifted, apply_table *); i++) {
        apply_table *t = BUFFER_ITEMS(&a->lifted, apply_table *)[i];

        t->holds_lifted = false;
        statement_settle(&a->session.sql, &t->target);
        if (!guarded_run(a, t->target.source, t->actual, error))
            return with_prefix(error, "could not apply the updates of table %s in transaction %u: %s",
                               t->target.source->label, a->transaction.xid,
                               error_is(error, "23505") ? "conflict update_exists: " : "");
    }
    a->lifted.size = 0;
    return true;
}

static bool take_table_change(applier *a, const cf_change *change, cf_error *error)
{
    apply_table *t = schema_table(a, change, error);

    if (!t)
        return false;
    if (!op_is_row(change->op))
        return flush_all(a, error) && empty_table(a, t, change, error);
    if (a->kept.size > 0 && (change->op == CF_UPDATE || change->op == CF_DELETE) &&
        !restore_kept_columns(a, map_get(&a->follower.known, change->table->oid), error))
        return false;
    return (t->holds_lifted || !update_is_lifted(t, change) || start_lifting(a, t, error)) &&
           window_add(a, t, change, error);
}

static bool take(applier *a, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN)
        return begin(a, change, error);
    if (a->lifted.size > 0 && change->op != CF_UPDATE && !settle_lifted(a, error))
        return false;
    if (change->op == CF_SCHEMA || change->op == CF_DROP)
        return schema_note(a, change, error);
    if (a->events.size > 0 && !schema_settle(a, change, error))
        return false;
    if (change->op == CF_COMMIT) {
        if (a->emptied.count > 0)
            map_free(&a->emptied, NULL);
        return restore_kept_columns(a, NULL, error) && window_commit(a, error);
    }
    if (change->op == CF_GAP && !a->options->accept_gaps) {
        fail_gap(change->transaction, error);
        error->reason = CF_REASON_MARKED_GAP;
        return false;
    }
    if (change->op == CF_GAP)
        observer_log(a->observer, "warning: going on past the gap between %s and %s",
                     cf_lsn_label(a->transaction.commit_lsn).text, cf_lsn_label(a->transaction.end_lsn).text);
    return !change->table || a->skipping || take_table_change(a, change, error);
}

/*
 * Commits do not wait for the disk, since the position is in each. This one does, and so makes all before it durable.
 * It also moves the position over transactions that held nothing selected.
 */
static bool save_progress(applier *a, bool may_move, cf_error *error)
{
    position last = reader_position(a->reader);
    bool moves = may_move && last.end_lsn > a->stored.end_lsn && reader_is_past_start(a->reader);
    outcome out;

    if (a->one_transaction || !a->has_position || !(moves || a->unflushed))
        return true;
    if (!session_run(&a->session, "BEGIN; SET LOCAL synchronous_commit TO DEFAULT", error) ||
        !guard_job(a, NULL, NULL, error))
        return false;
    steps_reset(&a->steps);
    state_add_position(a, &a->steps, moves ? last : a->stored);
    steps_add(&a->steps, "COMMIT", 0, ANY_COUNT);
    if (!steps_run(&a->steps, &a->session, &out)) {
        *error = out.error;
        return false;
    }
    a->stored = moves ? last : a->stored;
    a->unflushed = false;
    return true;
}

/* The target's tables may be altered while a follower runs. */
static bool forget_descriptions(applier *a, cf_error *error)
{
    known_table *known;

    a->described_at = clock_milliseconds();
    for (size_t at = 0; (known = map_next(&a->follower.known, &at));)
        if (!table_unbind(a, known, error))
            return false;
    return true;
}

static void report_progress(applier *a, uint64_t changes)
{
    cf_reader_counts counts = cf_reader_count(a->reader);

    if (a->observer->progress)
        a->observer->progress(a->observer->context, &(cf_progress){changes, counts.bytes, counts.total_bytes});
}

/* CF_MORE if there may be more to read. */
static cf_step pause_at_end(applier *a, int64_t *saved_at, cf_error *error)
{
    int64_t now = clock_milliseconds();

    if (!a->in_transaction && !flush_whole(a, error))
        return CF_FAILED;
    if (!a->options->follow && !reader_is_stalled(a->reader))
        return CF_DONE;
    if (!a->in_transaction && !a->one_transaction && now - *saved_at >= IDLE_SAVE_MILLISECONDS) {
        *saved_at = now;
        if (!save_progress(a, true, error) ||
            (now - a->described_at >= DESCRIPTION_MILLISECONDS && !forget_descriptions(a, error)))
            return CF_FAILED;
    }
    return observer_stops(a->observer) ? CF_DONE : cf_reader_wait(a->reader, error);
}

static bool read_changes(applier *a, cf_error *error)
{
    int64_t saved_at = a->described_at = clock_milliseconds();
    const cf_change *change;

    for (uint64_t count = 1;; count++) {
        cf_step step = cf_reader_next(a->reader, &change, error);

        if (step == CF_MORE ? !take(a, change, error) : step == CF_FAILED)
            return false;
        if (step == CF_DONE || count % CHANGES_BETWEEN_REPORTS == 0)
            report_progress(a, a->result->changes + a->pending.changes);
        if (step == CF_DONE && (step = pause_at_end(a, &saved_at, error)) != CF_MORE)
            return step == CF_DONE;
        if (count % CHANGES_BETWEEN_REPORTS == 0 && observer_stops(a->observer))
            return true;
    }
}

bool apply_changes(applier *a, cf_error *error)
{
    bool done = read_changes(a, error);
    bool cut_short = a->in_transaction || observer_stops(a->observer);
    cf_error earlier;

    /* Whatever went wrong, the transactions before it belong on the target. If one of those fails, that came first. */
    if (!a->halted && !a->session.lost && !flush_whole(a, &earlier)) {
        *error = earlier;
        done = false;
    }
    job_await(a, &earlier);
    if (done && a->one_transaction && !cut_short) {
        if (!a->options->dry_run &&
            !session_run(&a->session, SET_TARGETS_PATH "; SET LOCAL synchronous_commit TO DEFAULT; COMMIT", error))
            return false;
        count_committed(a);
    }
    target_rollback(a);
    return a->session.lost ? done : save_progress(a, done && !cut_short, done ? error : &earlier) && done;
}
