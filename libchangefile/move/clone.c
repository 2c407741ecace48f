/* Runs capture, the load, apply and prune beside each other, and ends all when one fails. */
#include "move/clone.h"

#include "base/clock.h"
#include "move/analyze.h"
#include "move/clone_progress.h"
#include "move/clone_record.h"
#include "move/crew.h"
#include "move/readiness.h"
#include "move/sides.h"
#include "spool/access.h"

#include <changefile/capture.h>
#include <changefile/history.h>

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define CONSUMER_NAME "clone"

enum { POLL_MILLISECONDS = 5, PRUNE_MILLISECONDS = 5000, ROUND_MILLISECONDS = 10000 };

typedef struct cloning {
    cf_clone_options *options; /* a copy, with what the record adds */
    const cf_observer *observer;
    int jobs;
    file_access access;
    clone_record record;
    control spool; /* as it was found */
    cf_label slot;
    bool has_position;
    int lock;

    crew crew;
    member capturing;
    member applying;
    load_progress progress;
    bool has_run; /* it got past its checks */
    bool is_cut_over;
} cloning;

/* A connection copies rows out twice as fast as another takes them in. */
static cf_capture_options capture_options(const cf_clone_options *o, const cf_observer *observer)
{
    return (cf_capture_options){.connection = o->source,
                                .slot = o->slot,
                                .directory = o->directory,
                                .plugin_options = o->plugin_options,
                                .plugin_option_count = o->plugin_option_count,
                                .observer = *observer,
                                .trust = o->trust,
                                .omit_keyless_warning = true,
                                .plugin = o->plugin,
                                .publication = o->publication,
                                .jobs = (jobs_or_cores(o->jobs) + 1) / 2};
}

static cf_apply_options apply_options(const cf_clone_options *o, const cf_observer *observer)
{
    return (cf_apply_options){.connection = o->target,
                              .sync_schema = true,
                              .whole_schema = true,
                              .omit_owners = o->omit_owners,
                              .observer = *observer,
                              .trust = o->trust,
                              .jobs = jobs_or_cores(o->jobs)};
}

static bool apply_spool(const char *directory, const cf_apply_options *options, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    cf_apply_result result;

    if (reader && options->follow)
        cf_reader_follow(reader);

    bool done = reader && cf_reader_add_path(reader, directory, error) && cf_apply(reader, options, &result, error);

    cf_reader_close(reader);
    return done;
}

/* Apply's own advice names options that would give the clone another selection. */
static bool fail_stale(const char *directory, cf_error *error)
{
    cf_spool_status spool;

    if (!cf_spool_inspect(directory, &spool, &(cf_error){0}) || !spool.healing_problem.code)
        return with_reason(error, CF_REASON_NEEDS_SNAPSHOT);
    *error = spool.healing_problem;
    return false;
}

/* A table may have become stale just before the end, so that its snapshot comes only with the next round. */
static bool catch_up(const cf_clone_options *o, const cf_apply_options *applying, cf_error *error)
{
    enum { MOST_ROUNDS = 3 };
    cf_capture_options capturing = capture_options(o, &applying->observer);

    capturing.end_now = true;
    for (int round = 1; cf_capture(&capturing, error); round++) {
        if (observer_stops(&applying->observer) || apply_spool(o->directory, applying, error))
            return true;
        if (error->reason != CF_REASON_STALE_TABLE)
            break;
        if (round == MOST_ROUNDS)
            return fail_stale(o->directory, error);
    }
    return false;
}

bool clone_catch_up(const cf_clone_options *options, const char *name, cf_error *error)
{
    cf_apply_options applying = apply_options(options, &options->observer);

    applying.name = name;
    return catch_up(options, &applying, error);
}

/* Capture and apply connect again by themselves, but only once they have begun. */
static bool outlasts_restart(backoff *pauses, const cf_observer *observer, const cf_error *error)
{
    return error_is(error, SQLSTATE_CONNECTION_LOST) && backoff_pause(pauses, false, observer, error->message);
}

/* If it is not to follow, it still reads the slot now and then, so that a long load keeps no WAL on the source. */
static bool capture(void *context, const cf_observer *observer, cf_error *error)
{
    const cloning *c = context;
    cf_capture_options options = capture_options(c->options, observer);
    backoff pauses = {0};

    options.slot = options.slot || c->spool.exists ? options.slot : c->slot.text;
    options.create_slot = true;
    options.end_now = !c->options->follow;
    while (!observer_stops(observer))
        if (cf_capture(&options, error))
            observer_sleep(observer, ROUND_MILLISECONDS);
        else if (!outlasts_restart(&pauses, observer, error))
            return error_is(error, SQLSTATE_CONNECTION_LOST);
    return true;
}

static bool load_and_analyze(void *context, const cf_observer *observer, cf_error *error)
{
    cloning *c = context;
    cf_apply_options options = apply_options(c->options, observer);

    if (!c->has_position && !first_load(c->options->directory, c->spool.spool_id, &options, &c->progress, error))
        return false;
    if (!observer_stops(observer) &&
        !analyze_new_tables(&(endpoint){c->options->target, "target", observer, 0}, c->jobs, error) &&
        !observer_stops(observer))
        observer_log(observer, "warning: %s", error->message);
    return true;
}

static bool keep_up(void *context, const cf_observer *observer, cf_error *error)
{
    const cloning *c = context;
    cf_apply_options options = apply_options(c->options, observer);

    options.consumer = CONSUMER_NAME;
    options.follow = c->options->follow;
    if (!options.follow)
        return catch_up(c->options, &options, error);
    for (backoff pauses = {0}; !apply_spool(c->options->directory, &options, error);)
        if (!outlasts_restart(&pauses, observer, error))
            return error_is(error, SQLSTATE_CONNECTION_LOST);
    return true;
}

static bool has_consumer(const cloning *c)
{
    struct stat status;

    return stat(consumer_file(c->options->directory, CONSUMER_NAME).text, &status) == 0;
}

/* Only once the consumer is there, since that is what keeps the files that the target needs. */
static void prune(const cloning *c)
{
    cf_prune_options options = {.directory = c->options->directory, .before = "FFFFFFFF/FFFFFFFF", .discard = true};
    cf_prune_result result;
    cf_error error;

    if (has_consumer(c) && !spool_is_locked(options.directory, ROLE_CUTOVER) && !cf_prune(&options, &result, &error))
        observer_log(c->observer, "warning: could not prune the spool: %s", error.message);
}

static bool should_end(cloning *c)
{
    c->is_cut_over |= cutover_is_recorded(c->options->directory);
    return c->is_cut_over || observer_stops(c->observer);
}

/* Until the work is done or is to end, or capture has failed. */
static bool supervise(cloning *c, bool (*work)(void *, const cf_observer *, cf_error *), cf_error *error)
{
    progress_teller teller = {.observer = c->observer};
    int64_t pruned_at = clock_milliseconds();

    if (!member_start(&c->applying, &c->crew, work, c, error))
        return false;
    while (!task_join(&c->applying.task, POLL_MILLISECONDS) && !should_end(c) &&
           (member_is_running(&c->capturing) || !c->capturing.has_failed)) {
        crew_relay(&c->crew, c->observer);
        if (work == load_and_analyze && !c->has_position)
            progress_tell(&teller, &c->progress, c->capturing.total);
        if (work == keep_up && clock_milliseconds() - pruned_at >= PRUNE_MILLISECONDS) {
            prune(c);
            pruned_at = clock_milliseconds();
        }
    }

    bool done = member_stop(&c->applying, error);

    crew_relay(&c->crew, c->observer);
    return (member_is_running(&c->capturing) || member_stop(&c->capturing, error)) && done;
}

static bool run(cloning *c, cf_error *error)
{
    bool follows = c->options->follow;

    c->has_run = true;
    c->capturing.is_quiet = true;
    if ((follows || !c->has_position) && !member_start(&c->capturing, &c->crew, capture, c, error))
        return false;
    if (!supervise(c, load_and_analyze, error) || (!follows && !member_stop(&c->capturing, error)))
        return false;
    if (should_end(c))
        return true;
    observer_log(c->observer,
                 follows ? "the target is loaded; following the source" : "the target is loaded; catching up");
    c->applying.is_quiet = !follows;
    if (!supervise(c, keep_up, error))
        return false;
    prune(c);
    return true;
}

static bool fail_other_directory(const cloning *c, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the target is a clone of this source already, and \"%s\" is not its spool",
         c->options->directory);
    return with_hint(error, "Give the directory that it was cloned with, or begin again with an empty database.");
}

static bool check_spool(const cloning *c, const cf_source *source, cf_error *error)
{
    if (!c->spool.ready)
        return !c->has_position || fail_other_directory(c, error);
    if (source_is_now(&c->spool.source, source))
        return true;
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" is of another database than the source", c->options->directory);
    return with_hint(error, "Give this clone a directory of its own.");
}

/* Until the load is done, another target may take the spool over, and the options may change. */
static bool record_target(cloning *c, const cf_source *target, cf_error *error)
{
    c->options->omit_owners |= c->has_position && c->record.omit_owners;
    c->record.omit_owners = c->options->omit_owners;
    c->record.target = clone_target_label(target);
    return clone_record_write(c->options->directory, &c->record, &c->access, error);
}

static bool survey(cloning *c, cf_error *error)
{
    const cf_clone_options *o = c->options;
    source_server source = {0};
    source_server target = {0};
    cf_target_status position;
    readiness needs = {.options = o, .spool = &c->spool, .jobs = c->jobs, .needs_snapshot = !c->spool.ready};
    bool done = side_open(&source, o->source, "source", c->observer, error) &&
                side_open(&target, o->target, "target", c->observer, error);
    const cf_source *identity = c->spool.ready ? &c->spool.source : &source.identity;

    done = done && cf_target_inspect(o->target, identity, NULL, &position, error) &&
           load_mark_is_there(&target.sql, identity, &needs.is_half_loaded, error);
    server_disconnect(&source);
    server_disconnect(&target);
    c->has_position = done && position.has_position;
    c->slot = side_slot_name("clone", &target);
    needs.slot = o->slot ? o->slot : c->spool.exists ? c->spool.slot : c->slot.text;
    needs.may_own_slot = c->spool.exists && strcmp(needs.slot, c->spool.slot) == 0;
    needs.selection = o->plugin_option_count == 0 && c->spool.ready
                          ? spool_wanted_options(&c->spool, &c->spool.memory)
                          : (option_list){o->plugin_options, o->plugin_option_count};
    return done && check_spool(c, &source.identity, error) &&
           (!(c->has_position || has_consumer(c)) ||
            clone_check_target(o->directory, &c->record, &target.identity, error)) &&
           (c->has_position || readiness_check(&needs, error)) && record_target(c, &target.identity, error);
}

/* Clone discards the files that it has applied, so it takes no spool that was made for another purpose. */
static bool take_directory(cloning *c, cf_error *error)
{
    const char *directory = c->options->directory;

    if (mkdir(directory, S_IRWXU) != 0 && errno != EEXIST)
        return fail_errno(error, "could not create directory \"%s\"", directory);
    if (!file_sync_parent(directory, error) || !access_find(directory, &c->access, error) ||
        !access_check(directory, &c->access, error) ||
        (c->lock = spool_lock(directory, ROLE_CLONE, &c->access, c->observer, error)) < 0 ||
        !control_read(directory, &c->spool, error) || !clone_record_read(directory, &c->record, error))
        return false;
    if (c->spool.exists && !c->record.exists) {
        fail(error, CF_ERROR_REFUSED, "spool \"%s\" was not made by a clone, which discards what it has applied",
             directory);
        return with_hint(error, "Give the clone a directory of its own.");
    }
    return !cutover_is_recorded(directory) || fail_cut_over(directory, "so the target may be in use", error);
}

static void tell_result(cloning *c, bool done, cf_clone_result *result)
{
    cf_error ignored;

    result->was_cut_over = c->is_cut_over;
    result->is_caught_up = done && !c->options->follow && !should_end(c);
    if (c->has_run && control_read(c->options->directory, &c->spool, &ignored) && c->spool.ready)
        snprintf(result->slot, sizeof result->slot, "%s", c->spool.slot);
}

bool cf_clone(const cf_clone_options *options, cf_clone_result *result, cf_error *error)
{
    cloning *c = allocate(sizeof *c, error);
    cf_clone_options own = *options;

    *result = (cf_clone_result){0};
    if (!c)
        return false;
    c->options = &own;
    c->observer = &options->observer;
    c->jobs = jobs_or_cores(options->jobs);
    c->crew = (crew)CREW_INIT;
    c->lock = -1;

    bool done = (options->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) &&
                task_check_jobs(options->jobs, error) && take_directory(c, error) && survey(c, error) && run(c, error);

    done = member_stop(&c->capturing, done ? error : &(cf_error){0}) && done;
    crew_relay(&c->crew, c->observer);
    tell_result(c, done, result);
    /* Where only its publication was lost, the slot still keeps WAL. */
    if (!done && error->reason == CF_REASON_SPOOL_IS_OVER && !error_is(error, SQLSTATE_UNDEFINED_OBJECT))
        result->slot[0] = '\0';
    file_close(&c->lock);
    crew_free(&c->crew);
    control_free(&c->spool);
    free(c);
    return done;
}
