/* Puts apply's parts together, and feeds them. */
#include "apply/applier.h"

#include "apply/freshness.h"
#include "apply/tables.h"
#include "base/clock.h"
#include "base/file.h"
#include "spool/consumer.h"
#include "spool/hold.h"
#include "stream/reader.h"

#include <stdlib.h>
#include <xxhash.h>

enum { CHANGES_BETWEEN_REPORTS = 4096, DESCRIPTION_MILLISECONDS = 10000, IDLE_SAVE_MILLISECONDS = 1000 };
enum { BUSY_SAVE_MILLISECONDS = 10000, HELD_MILLISECONDS = 5 };

struct applier {
    apply_context *context;
    const cf_observer *observer;
    target target;
    position_store store;
    target_catalog catalog;
    batcher batcher;
    table_router router;
    sequence_values sequences;
    freshness freshness;
    feed feed;
    load load;
    int holds; /* to look for them; -1 unless the input is a spool */
    uint64_t frames_at_look;
    bool has_seen_hold;
    uint32_t epoch;  /* of the tracked tables */
    bool is_cleared; /* the open transaction is in a stale stretch that is known to end */
    bool is_held;    /* by one that is not */
    bool has_read_ahead;
    uint64_t change_count; /* that it has read */
    int64_t saved_at;
    int64_t described_at;
};

applier *applier_open(apply_context *context, cf_error *error)
{
    applier *a = allocate(sizeof *a, error);

    if (!a)
        return NULL;
    a->context = context;
    a->holds = reader_sole_spool(context->reader) ? hold_open(reader_sole_spool(context->reader), error) : -1;
    a->observer = &context->options->observer;
    a->store = (position_store){.state = {.target = &a->target, .sync = &a->catalog.sync}};
    a->freshness.catalog = &a->catalog;
    a->catalog = (target_catalog){.target = &a->target,
                                  .store = &a->store,
                                  .mapping = &context->mapping,
                                  .unfollowed = &context->unfollowed,
                                  .transaction = &a->batcher.open.transaction};

    if (context->patch)
        patch_begin_pass(context->patch, &a->target, &a->batcher.runner.rows);

    bool done = target_open(&a->target, context->options, &context->source, error);

    catalog_init(&a->catalog);
    done = done && mapping_convert(&context->mapping, &a->target.session, error);
    a->store.selection = (target_selection){.selector = reader_selector(context->reader),
                                            .mapping = buffer_text(&context->mapping.text),
                                            .options = context->options};
    if (!done || !buffer_check(&context->mapping.text, error) ||
        !store_open(&a->store, context->spool_id, context->source.patch || context->options->dry_run, error)) {
        applier_close(a);
        return NULL;
    }
    a->epoch = a->store.has_position ? a->store.stored.epoch : context->source.epoch;
    catalog_note_selection(&a->catalog);
    feed_init(&a->feed, context->options, context->reader, &context->drifts, applier_position(a));
    batcher_init(&a->batcher, &a->store, context->result, context->patch, &context->tally);
    a->sequences = (sequence_values){.options = context->options,
                                     .mapping = &context->mapping,
                                     .selects_tables = selector_chooses_tables(reader_selector(context->reader))};
    router_init(&a->router, &a->catalog, &a->batcher, &a->sequences, &a->feed);
    a->load = (load){.hooks = context->load,
                     .batcher = &a->batcher,
                     .describer = &a->catalog.describer,
                     .spool_id = context->spool_id};
    if (context->load && !a->store.has_position)
        catalog_note_load(&a->catalog, &a->load);
    if (!a->catalog.load || load_open(&a->load, error))
        return a;
    applier_close(a);
    return NULL;
}

void applier_close(applier *a)
{
    if (!a)
        return;
    if (a->store.has_position) {
        a->context->result->position = a->store.stored.end_lsn;
        a->context->result->epoch = a->store.stored.epoch;
        a->context->result->position_time = a->store.stored.time;
    }
    load_close(&a->load);
    file_close(&a->holds);
    feed_free(&a->feed);
    freshness_free(&a->freshness);
    if (a->context->patch)
        patch_end_pass(a->context->patch);
    router_free(&a->router);
    sequences_free(&a->sequences);
    batcher_free(&a->batcher);
    catalog_free(&a->catalog);
    store_close(&a->store);
    target_close(&a->target);
    free(a);
}

const position *applier_position(const applier *a)
{
    return a->store.has_position ? &a->store.stored : NULL;
}

bool applier_has_read_ahead(const applier *a)
{
    return a->has_read_ahead;
}

drift applier_drift(const applier *a)
{
    return a->batcher.runner.drift;
}

bool applier_claim_patch(applier *a, uint64_t checksum, bool *is_new, cf_error *error)
{
    const buffer *rules = &a->context->mapping.text;

    /* Under another mapping it is another patch. */
    return store_claim_patch(
        &a->store, rules->size ? XXH3_64bits_withSeed(rules->data, rules->size, checksum) : checksum, is_new, error);
}

static bool check_source(const cf_source *expected, const cf_source *source, cf_error *error)
{
    bool same_database = source_same_database(source, expected);

    if (same_database && source->patch == expected->patch)
        return true;
    fail(error, CF_ERROR_REFUSED, "the input goes on with %s",
         same_database ? "a patch" : "another database's changes");
    return with_hint(error, "Apply each in a run of its own.");
}

/* The transactions before it are stored with the selection that they had. */
static bool follow_selection(applier *a, const cf_source *source, cf_error *error)
{
    if (target_selection_is_current(&a->store.selection, source))
        return true;
    if (!batcher_flush_whole(&a->batcher, error) ||
        !target_selection_follow(&a->store.selection, source, reader_place(a->context->reader)->spool_id, error))
        return false;
    catalog_note_selection(&a->catalog);
    return true;
}

static bool fail_no_objects(const cf_transaction *t, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED,
         "cannot follow the whole schema: the input at %s is in format 1, which has only tables",
         cf_lsn_label(t->end_lsn).text);
    with_hint(error, "Capture a new spool, with this release's plugin on the source.");
    return with_reason(error, CF_REASON_NO_OBJECTS);
}

static bool fail_nothing_to_compare(cf_error *error)
{
    fail(error, CF_ERROR_USAGE,
         "cannot merge: only a patch from undo has the values that its rows are expected to hold");
    return with_reason(error, CF_REASON_CANNOT_MERGE);
}

static bool route_numbered(void *context, const cf_change *change, uint32_t ordinal, cf_error *error)
{
    applier *a = context;

    a->context->patch->ordinal = ordinal;
    return (!observer_stops(a->observer) ||
            fail(error, CF_ERROR_TEMPORARY, "stopped before the end; nothing was changed")) &&
           router_take(&a->router, change, error);
}

static bool flush(void *context, cf_error *error)
{
    return batcher_flush_all(&((applier *)context)->batcher, error);
}

/* Rows may pass each other, but not a change to their tables or the end of their transaction. */
static bool ends_reordering(const cf_change *change)
{
    return change->op == CF_COMMIT || patch_change_is_ddl(change);
}

static bool take_for_patch(applier *a, const cf_change *change, cf_error *error)
{
    patch *p = a->context->patch;
    verdict earlier = verdict_of(&p->verdicts, (uint32_t)a->change_count);

    if (a->change_count > UINT32_MAX)
        return fail(error, CF_ERROR_REFUSED, "cannot apply a patch of more than %u changes", UINT32_MAX);
    if (!moves_take(&p->moves, change, (uint32_t)a->change_count, error))
        return false;
    if (earlier.left_out) {
        batcher_count_left_out(&a->batcher, earlier.kind, change);
        return true;
    }
    if (a->context->options->fire_triggers && a->batcher.in_transaction && ends_reordering(change) &&
        !waiting_sweep(&p->waiting, &(sweeper){a, route_numbered, flush}, change, error))
        return false;
    p->ordinal = (uint32_t)a->change_count;
    return router_take(&a->router, change, error);
}

/* An undo describes its tables only to have them checked, and changes none but those that it brings back. */
static bool take_from_undo(applier *a, const cf_change *change, cf_error *error)
{
    if (change->op == CF_SCHEMA || change->op == CF_OBJECT)
        return freshness_take(&a->freshness, change, error) && (!change->flags || take_for_patch(a, change, error));
    return (!freshness_is_due(&a->freshness) ||
            (batcher_await(&a->batcher, error) && freshness_check(&a->freshness, error))) &&
           take_for_patch(a, change, error);
}

static bool begin_in_history(applier *a, const cf_change *begin, cf_error *error)
{
    bool is_new_epoch = begin->source->epoch != a->epoch && !(begin->transaction->flags & CF_SAMPLE);

    if (a->feed.has_missed_history && !a->feed.is_promoted && !a->context->has_told_of_missed_history) {
        a->context->has_told_of_missed_history = true;
        observer_log(a->observer,
                     "warning: the input lacks what followed the target's position, as after a prune, and goes on with "
                     "the snapshot at %s: only the tables that are loaded anew from it will be right",
                     cf_position_label(begin->source->epoch, begin->transaction->end_lsn).text);
    }
    a->is_cleared = lookahead_clears(&a->context->lookahead, a->feed.since);
    a->catalog.sync.joins_transactions = a->is_cleared || a->batcher.joins;
    a->epoch = is_new_epoch ? begin->source->epoch : a->epoch;
    return (!a->feed.skipping || unfinished_check_skip(&a->store.unfinished, begin, error)) &&
           router_take(&a->router, begin, error) && (!is_new_epoch || router_forget_tables(&a->router, error));
}

/* Input that cannot be read ahead is trusted to end the stretch, unless it is a stream, which may have no end. */
static bool commit_in_history(applier *a, const cf_change *commit, cf_error *error)
{
    cf_reader *reader = a->context->reader;

    if (a->is_cleared || !stale_has_any(&a->feed.stale) || backfill_is_coming(&a->feed.backfill))
        return router_take(&a->router, commit, error);
    a->is_held = reader_can_rewind(reader);
    return a->is_held ||
           (reader_is_in_sealed_file(reader) ? router_take(&a->router, commit, error) : feed_fail(&a->feed, error));
}

static bool take_for_history(applier *a, const cf_change *change, cf_error *error)
{
    return change->op == CF_BEGIN    ? begin_in_history(a, change, error)
           : change->op == CF_COMMIT ? commit_in_history(a, change, error)
                                     : router_take(&a->router, change, error);
}

static bool take(applier *a, const cf_change *change, cf_error *error)
{
    const cf_transaction *t = change->transaction;

    if (change->op == CF_BEGIN) {
        if (!check_source(&a->context->source, change->source, error) || !follow_selection(a, change->source, error))
            return false;
        if (a->context->options->whole_schema && change->source->format < 2)
            return fail_no_objects(t, error);
        if (a->context->options->on_conflict == CF_MERGE && !(change->source->patch && (t->flags & CF_GUARDED)))
            return fail_nothing_to_compare(error);
        store_note_begin(&a->store, t);
    } else if (change->op == CF_OBJECT) {
        store_note_object(&a->store);
    } else if (change->op == CF_GAP && transaction_is_reseed(t)) {
        observer_log(a->observer, "the spool was reseeded: going on past the gap, and replacing all rows as of %s",
                     cf_position_label(change->source->epoch, t->end_lsn).text);
    } else if (change->op == CF_GAP && !a->context->options->accept_gaps) {
        fail_gap(change, error);
        error->reason = CF_REASON_MARKED_GAP;
        return false;
    } else if (change->op == CF_GAP) {
        observer_log(a->observer, "warning: going on past the gap between %s and %s", cf_lsn_label(t->commit_lsn).text,
                     cf_lsn_label(t->end_lsn).text);
    }
    a->change_count++;
    if (!a->context->patch)
        return take_for_history(a, change, error);
    return a->context->is_undo ? take_from_undo(a, change, error) : take_for_patch(a, change, error);
}

/* With `may_move`, the position also moves over transactions that held nothing selected. */
static bool save_progress(applier *a, bool may_move, cf_error *error)
{
    position last = reader_position(a->context->reader);
    bool moves = may_move && !feed_goes_on(&a->feed) && last.epoch == a->store.stored.epoch &&
                 last.end_lsn > a->store.stored.end_lsn && reader_is_past_start(a->context->reader);

    return a->batcher.one_transaction ||
           (store_flush(&a->store, moves ? last : a->store.stored, error) &&
            (!a->context->consumer || consumer_mirror(a->context->consumer, applier_position(a), error)));
}

/* A run that was killed may have left its last commit off the disk. */
static bool tell_consumer(applier *a, cf_error *error)
{
    a->store.unflushed |= a->context->consumer != NULL;
    return !a->context->consumer || save_progress(a, false, error);
}

/* A consumer moves also while the input never pauses. */
static bool save_if_overdue(applier *a, cf_error *error)
{
    if (!a->context->consumer || a->batcher.in_transaction || feed_goes_on(&a->feed) ||
        clock_milliseconds() - a->saved_at < BUSY_SAVE_MILLISECONDS)
        return true;
    a->saved_at = clock_milliseconds();
    return batcher_flush_whole(&a->batcher, error) && save_progress(a, false, error);
}

static void report_progress(applier *a)
{
    cf_reader_counts counts = cf_reader_count(a->context->reader);
    uint64_t changes = batcher_change_count(&a->batcher);

    if (a->observer->progress)
        a->observer->progress(a->observer->context, &(cf_progress){changes, counts.bytes, counts.total_bytes});
}

/* CF_MORE if there may be more to read. */
static cf_step pause_at_end(applier *a, cf_error *error)
{
    int64_t now = clock_milliseconds();
    bool idle = !a->batcher.in_transaction && !feed_goes_on(&a->feed);

    if (stale_has_any(&a->feed.stale) && !reader_is_stalled(a->context->reader)) {
        a->is_held = reader_can_rewind(a->context->reader);
        return a->is_held || feed_fail(&a->feed, error) ? CF_DONE : CF_FAILED;
    }
    if (idle && !batcher_flush_whole(&a->batcher, error))
        return CF_FAILED;
    if (!a->context->options->follow && !reader_is_stalled(a->context->reader))
        return CF_DONE;
    if (idle && !a->batcher.one_transaction && now - a->saved_at >= IDLE_SAVE_MILLISECONDS) {
        a->saved_at = now;
        if (!save_progress(a, true, error))
            return CF_FAILED;
        if (now - a->described_at >= DESCRIPTION_MILLISECONDS) {
            a->described_at = now;
            if (!router_unbind_all(&a->router, error))
                return CF_FAILED;
        }
    }
    return observer_stops(a->observer) ? CF_DONE : cf_reader_wait(a->context->reader, error);
}

/* A hold is there before any transaction that it is meant to stop, so one look after each frame finds it. */
static bool wait_while_held(applier *a, const cf_transaction *t, cf_error *error)
{
    uint64_t frames = cf_reader_count(a->context->reader).frames;

    /* The snapshot that ends a stale stretch belongs to it, though nothing is stale once that has begun. */
    if (a->holds < 0 || a->batcher.one_transaction || a->batcher.joins || feed_goes_on(&a->feed) ||
        (t->flags & CF_SAMPLE))
        return true;
    if (frames != a->frames_at_look)
        a->has_seen_hold = hold_lies_in(a->holds, 0, UINT64_MAX);
    a->frames_at_look = frames;
    if (!a->has_seen_hold || !hold_lies_in(a->holds, 0, t->end_lsn))
        return true;
    if (!batcher_flush_whole(&a->batcher, error))
        return false;
    while (hold_lies_in(a->holds, 0, t->end_lsn) && observer_sleep(a->observer, HELD_MILLISECONDS))
        continue;
    return true;
}

static bool read_changes(applier *a, cf_error *error)
{
    const cf_change *change;

    a->saved_at = a->described_at = clock_milliseconds();
    for (uint64_t count = 1; !a->is_held; count++) {
        cf_step step = a->context->patch ? cf_reader_next(a->context->reader, &change, error)
                                         : feed_next(&a->feed, &change, error);

        if (step == CF_FAILED && error->code == CF_ERROR_TEMPORARY && observer_stops(a->observer))
            return true;
        if (step == CF_MORE && change->op == CF_BEGIN && !wait_while_held(a, change->transaction, error))
            return false;
        if (step == CF_MORE ? !take(a, change, error) : step == CF_FAILED)
            return false;
        if (step == CF_MORE && change->op == CF_COMMIT && !save_if_overdue(a, error))
            return false;
        if (step == CF_DONE || count % CHANGES_BETWEEN_REPORTS == 0)
            report_progress(a);
        if (step == CF_DONE && (step = pause_at_end(a, error)) != CF_MORE)
            return step == CF_DONE;
        if (count % CHANGES_BETWEEN_REPORTS == 0 && observer_stops(a->observer))
            return true;
    }
    return true;
}

/* A dry run commits nothing to go on from, so it reads ahead before it begins. */
static bool run_history(applier *a, cf_error *error)
{
    apply_context *context = a->context;
    buffer *returning = &a->store.selection.returning;

    a->is_held = context->options->dry_run && !context->lookahead.has_looked && reader_can_rewind(context->reader);
    return (returning->size == 0 ||
            feed_take_back(&a->feed, buffer_text(returning), &context->source, a->store.stored, error)) &&
           (!backfill_is_coming(&a->feed.backfill) || unfinished_check_backfill(&a->store.unfinished, error)) &&
           read_changes(a, error);
}

static bool run_patch(applier *a, cf_error *error)
{
    patch *p = a->context->patch;

    /*
     * What the server would check after each of our statements, it checked only after each of the source's. But it
     * refuses DDL on a table whose checks are pending.
     */
    return (p->has_ddl || session_run(&a->target.session, "SET CONSTRAINTS ALL DEFERRED", error)) &&
           read_changes(a, error) &&
           (a->batcher.in_transaction || observer_stops(a->observer) ||
            (journal_complete(&p->journal, a->catalog.statement_count > 0, error) &&
             violations_find(&p->journal, &p->violations, error) &&
             (p->violations.count > 0 || moves_find_halves(&p->moves, &p->verdicts, &p->violations, error))));
}

/* For the constraints that are no conflicts: old rows were not made for the table as it is now. */
static void hint_at_constraint(cf_error *error)
{
    if (error_is(error, "23502") || error_is(error, "23514"))
        with_hint(error, "The old row does not fit a newer constraint. Drop that, write the patch again and apply it; "
                         "then mend the rows, and add the constraint again.");
    else if (error_is(error, "23503"))
        with_hint(error, "A parent has gone since the table was dropped. Bring it back first, as with an undo of its "
                         "delete, and apply again.");
}

bool applier_run(applier *a, cf_error *error)
{
    patch *p = a->context->patch;
    bool done = p ? run_patch(a, error) : tell_consumer(a, error) && run_history(a, error);
    bool is_violated = done && p && p->violations.count > 0;
    bool is_whole = !is_violated && (!a->batcher.in_transaction || a->is_held) && !observer_stops(a->observer);
    cf_error later;

    done = batcher_finish(&a->batcher, done, is_whole, error);
    /* The next pass may connect before this session has ended. */
    if (is_violated)
        return done && session_run(&a->target.session, "SELECT pg_advisory_unlock_all()", error);
    if (!a->target.session.lost && !save_progress(a, done && is_whole && !a->is_held, done ? error : &later))
        done = false;
    if (done && a->is_held) {
        cf_step step = lookahead_run(&a->context->lookahead, &a->feed, error);

        a->has_read_ahead = step == CF_MORE;
        done = step != CF_FAILED;
    }
    if (done && is_whole && !a->is_held && !a->batcher.one_transaction)
        done = unfinished_check_gone(&a->store.unfinished, error);
    if (!done && batcher_refusing_table(&a->batcher))
        router_hint_at_table(&a->router, batcher_refusing_table(&a->batcher), error);
    if (!done && a->feed.has_missed_history && error->reason == CF_REASON_CONFLICT &&
        strcmp(error->facts[0], cf_conflict_name(CF_TABLE_NOT_EMPTY)) == 0)
        error->reason = CF_REASON_BEHIND_SNAPSHOT;
    if (!done && a->context->is_undo && error->reason == CF_REASON_SCHEMA_DIFFERS) {
        error->hint[0] = '\0';
        error->reason = CF_REASON_STALE_PATCH;
    }
    if (!done && a->context->is_undo && !error->hint[0] && error->reason == CF_REASON_NONE)
        hint_at_constraint(error);
    if (!done && error->reason == CF_REASON_TABLE_IN_THE_WAY && error->facts[0][0] && !a->context->result->patch)
        error->reason = CF_REASON_CANNOT_REPLAY;
    return done;
}
