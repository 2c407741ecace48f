/* Apply from start to end: waiting for input, reconnecting, and patches. */
#include "apply/applier.h"
#include "apply/apply_load.h"

#include "base/file.h"
#include "client/connect.h"
#include "history/rewrite.h"
#include "spool/consumer.h"
#include "spool/reading.h"
#include "stream/reader.h"

#include <stdlib.h>
#include <unistd.h>

typedef struct apply_run {
    apply_context context;
    const cf_observer *observer;
    buffer selection; /* the source's */
    batch first_place;
    cf_apply_options for_undo;
} apply_run;

/* CF_DONE if the input has nothing at all. */
static cf_step await_source(apply_run *r, cf_error *error)
{
    cf_reader *reader = r->context.reader;
    cf_source source;
    cf_step step;

    while ((step = reader_peek_start(reader, &source, &r->first_place, error)) == CF_DONE)
        if ((!r->context.options->follow && !reader_is_stalled(reader)) || observer_stops(r->observer) ||
            (step = cf_reader_wait(reader, error)) != CF_MORE)
            return step;
    if (step != CF_MORE)
        return step;
    buffer_reset(&r->selection);
    buffer_string(&r->selection, source.selection);
    r->context.source = source;
    r->context.spool_id = r->first_place.spool_id;
    r->context.source.selection = buffer_text(&r->selection);
    return buffer_check(&r->selection, error) ? CF_MORE : CF_FAILED;
}

static bool resume(apply_run *r, const position *stored, cf_error *error)
{
    if (stored)
        return reader_resume(r->context.reader, &r->context.source, *stored, error);
    if (!r->first_place.discarded || reader_selector(r->context.reader)->start.given)
        return true;
    fail(error, CF_ERROR_REFUSED, "the spool's beginning was pruned, and the target has no position in what is left");
    return with_facts(error, CF_REASON_NO_BEGINNING, cf_lsn_label(r->first_place.start_lsn).text, "");
}

/* A wait for the server that a stop has ended is no failure. */
static bool was_stopped(const apply_run *r, const cf_error *error)
{
    return error->code == CF_ERROR_TEMPORARY && error->sqlstate[0] && observer_stops(r->observer);
}

static bool start_over(apply_run *r, cf_error *error)
{
    if (r->context.options->dry_run) {
        *r->context.result = (cf_apply_result){0};
        tally_free(&r->context.tally);
    }
    r->context.lookahead.next = 0;
    return reader_rewind(r->context.reader, error) && await_source(r, error) != CF_FAILED;
}

/* Whether to go on past the conflict in `error`. A dry run, and a caller that resolves conflicts, have the last word.
 */
static bool passes_drift(apply_run *r, drift d, const position *stored, const cf_error *error)
{
    apply_context *c = &r->context;
    const drift *last = c->drifts.size ? BUFFER_ITEMS(&c->drifts, drift) + BUFFER_COUNT(&c->drifts, drift) - 1 : NULL;
    cf_error ignored;

    if (!d.table_oid || c->options->dry_run || c->options->resolve || !reader_can_rewind(c->reader) ||
        (last && last->table_oid == d.table_oid && !comes_before(last->at, d.at)) || !start_over(r, &ignored) ||
        !resume(r, stored, &ignored) || !drift_is_mended(d, c->reader, r->observer))
        return false;
    BUFFER_PUSH(&c->drifts, d);
    lookahead_free(&c->lookahead);
    c->lookahead = (lookahead){0};
    observer_log(r->observer, "%s; going on, since a later snapshot replaces that table's rows", error->message);
    return !c->drifts.failed;
}

static bool apply_history(apply_run *r, cf_error *error)
{
    bool has_connected = false;
    backoff pauses = {0};

    for (;;) {
        uint64_t committed = r->context.result->transactions;
        applier *a = applier_open(&r->context, error);
        bool connected = a != NULL;
        bool done = connected && resume(r, applier_position(a), error) && applier_run(a, error);

        bool has_read_ahead = done && applier_has_read_ahead(a);
        drift conflict = connected && !done ? applier_drift(a) : (drift){0};
        position stored = connected && applier_position(a) ? *applier_position(a) : (position){0};

        applier_close(a);
        has_connected |= connected;
        has_read_ahead |= passes_drift(r, conflict, stored.end_lsn ? &stored : NULL, error);
        if (has_read_ahead && !start_over(r, error))
            return false;
        if (has_read_ahead)
            continue;
        if (done || was_stopped(r, error))
            return true;
        /* The server's passing troubles, and the lock that a lost connection's process still holds. */
        if (error->code != CF_ERROR_TEMPORARY || (connected && !error->sqlstate[0]) || !r->context.options->follow ||
            !has_connected || !reader_can_rewind(r->context.reader))
            return false;
        if (!backoff_pause(&pauses, r->context.result->transactions > committed, r->observer, error->message))
            return true;
        if (!start_over(r, error))
            return false;
    }
}

/* An undo follows no schema change, but for the tables that it brings back, with all that it knows of them. */
static void note_undo(apply_run *r, const cf_change *change)
{
    if (!change->source->patch || !(change->transaction->flags & CF_GUARDED))
        return;
    if (!r->context.is_undo) {
        r->for_undo = *r->context.options;
        r->for_undo.sync_schema = r->for_undo.whole_schema = r->for_undo.drop = false;
        r->context.options = &r->for_undo;
        r->context.is_undo = true;
    }
    r->for_undo.sync_schema |= change->op == CF_SCHEMA && (change->flags & CF_CREATED);
    r->for_undo.whole_schema |= change->op == CF_OBJECT && (change->flags & CF_CREATED) && !r->for_undo.map_count;
}

static bool copy_patch(apply_run *r, rewrite *w, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    while ((step = rewrite_read(w, r->context.reader, &change, error)) == CF_MORE && rewrite_write(w, change, error)) {
        r->context.patch->has_ddl |= patch_change_is_ddl(change);
        note_undo(r, change);
    }
    return step == CF_DONE;
}

/* A patch is known by its checksum, and that must be known before it is applied. So it is written out first. */
static bool write_patch(apply_run *r, int fd, uint64_t *checksum, cf_error *error)
{
    cf_rewrite_options options = {.output = {.write = file_write_temporary, .context = &fd},
                                  .observer = {r->observer->context, NULL, NULL, r->observer->should_stop}};
    rewrite w;
    bool done = rewrite_close(&w, rewrite_open(&w, &options, NULL, error) && copy_patch(r, &w, error), error);

    *checksum = w.checksum;
    if (done && r->context.source.patch && reader_start_count(r->context.reader) > 1) {
        fail(error, CF_ERROR_USAGE, "cannot apply several patches at once");
        return with_hint(error, "Apply each in a run of its own.");
    }
    return done;
}

/* From its start, in place of any earlier reading. */
static bool read_copy(apply_run *r, int fd, cf_error *error)
{
    cf_reader_close(r->context.reader);
    if (!(r->context.reader = cf_reader_create(NULL, error)))
        return false;
    cf_reader_want_objects(r->context.reader);
    return (lseek(fd, 0, SEEK_SET) == 0 || fail_errno(error, "could not read " TEMPORARY_FILE_NAME)) &&
           cf_reader_add_fd(r->context.reader, fd, TEMPORARY_FILE_NAME, error) && await_source(r, error) == CF_MORE;
}

static bool run_pass(apply_run *r, int fd, uint64_t checksum, cf_error *error)
{
    applier *a = NULL;
    bool is_new = true;

    tally_free(&r->context.tally);

    bool done = read_copy(r, fd, error) && (a = applier_open(&r->context, error)) &&
                applier_claim_patch(a, checksum, &is_new, error) && (!is_new || applier_run(a, error));

    r->context.result->patch_repeated = done && !is_new;
    applier_close(a);
    return done;
}

static bool apply_patch(apply_run *r, cf_error *error)
{
    int fd = file_temporary(error);
    uint64_t checksum = 0;
    patch p = {0};

    patch_init(&p);
    r->context.patch = &p;

    bool done = fd >= 0 &&
                (!r->context.options->follow ||
                 fail(error, CF_ERROR_USAGE, "cannot follow a patch: it is applied as one transaction")) &&
                write_patch(r, fd, &checksum, error);

    r->context.reader = NULL;
    r->context.result->patch = true;
    while (done && (done = run_pass(r, fd, checksum, error)) && p.violations.count > 0)
        done = read_copy(r, fd, error) && patch_judge_violations(&p, r->context.reader, r->context.options, error);
    r->context.result->would_stop |= p.would_stop;
    r->context.patch = NULL;
    patch_free(&p);
    cf_reader_close(r->context.reader);
    file_close(&fd);
    return done;
}

static bool open_consumer(apply_run *r, cf_error *error)
{
    const char *name = r->context.options->consumer;

    if (name && selector_makes_patch(reader_selector(r->context.reader)))
        return fail(error, CF_ERROR_USAGE, "a consumer cannot apply a patch, which has no position");
    return !name || r->context.options->dry_run ||
           (r->context.consumer = consumer_open_mirror(r->context.reader, name, r->observer, error)) != NULL;
}

static bool apply(apply_run *r, cf_error *error)
{
    cf_reader *reader = r->context.reader;

    /* What a pipe has given is applied without waiting for more, and a silent one does not hold up a stop. */
    reader_set_impatient(reader, true);

    cf_step step = await_source(r, error);
    if (step != CF_MORE)
        return step == CF_DONE;
    if (!r->context.source.patch && !selector_makes_patch(reader_selector(reader)))
        return apply_history(r, error);
    reader_set_impatient(reader, false);
    return apply_patch(r, error);
}

bool apply_load(cf_reader *reader, const cf_apply_options *options, const load_hooks *hooks, cf_apply_result *result,
                cf_error *error)
{
    apply_run r = {.context = {.options = options, .result = result, .reader = reader, .load = hooks},
                   .observer = &options->observer};

    *result = (cf_apply_result){0};

    cf_reader_want_objects(reader);

    bool done = (!options->whole_schema || options->map_count == 0 ||
                 fail(error, CF_ERROR_USAGE,
                      "cannot follow the whole schema under a mapping: definitions have the source's names")) &&
                task_check_jobs(options->jobs, error) &&
                mapping_parse(&r.context.mapping, options->maps, options->map_count, error) &&
                open_consumer(&r, error) && apply(&r, error);

    cf_consumer_close(r.context.consumer);
    lookahead_free(&r.context.lookahead);
    buffer_free(&r.context.drifts);

    /* A dry run that a stale table holds has counts too. */
    if (result->transactions > 0 && !tally_report(&r.context.tally, options, done ? error : &(cf_error){0}))
        done = false;
    tally_free(&r.context.tally);
    if (done && result->changes > 0 && mapping_unused(&r.context.mapping))
        observer_log(r.observer, "warning: the mapping \"%s\" matched no table", mapping_unused(&r.context.mapping));
    unfollowed_sum_up(&r.context.unfollowed, result->unfollowed, sizeof result->unfollowed);
    buffer_free(&r.selection);
    mapping_free(&r.context.mapping);
    return done;
}

bool cf_apply(cf_reader *reader, const cf_apply_options *options, cf_apply_result *result, cf_error *error)
{
    return apply_load(reader, options, NULL, result, error);
}
