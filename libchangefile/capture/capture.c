/* Capture from start to end, across connections. */
#include "capture/begin.h"
#include "capture/publication.h"
#include "capture/renew.h"
#include "capture/sampling.h"
#include "capture/stream.h"
#include "capture/timeline.h"

#include <unistd.h>

enum { FIRST_SERVER_WITH_FAILOVER = 170000, DEFAULT_RECEIVE_SECONDS = 60, LONGEST_RECEIVE_SECONDS = 86400 };

typedef struct capture {
    const cf_capture_options *options;
    const cf_observer *observer;
    spool_writer *spool;
    task compressing;
    capture_source source;
    seal_command command;
    streamer streamer;
    healing healing;
    option_list wanted; /* the selection that this run is to have */
    cf_selector *wanted_selector;
    cf_lsn end_lsn; /* 0 for none, or until the present is known */
    bool may_reseed;
    cf_lsn started_at;  /* the spool's end, before this run */
    bool awaits_replay; /* of a standby that is behind the spool */
    arena memory;
} capture;

static bool check_slot_name(const char *name, cf_error *error)
{
    if (!name || (*name && strlen(name) < 64 && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")]))
        return true;
    fail(error, CF_ERROR_USAGE, "\"%s\" is not a valid name for a replication slot", name);
    return with_hint(error, "Use up to 63 lower-case letters, digits and underscores.");
}

static bool choose_slot(capture *c, cf_error *error)
{
    const control *spool = c->spool ? spool_control(c->spool) : &(control){0};

    c->source.slot = c->options->slot ? c->options->slot : spool->exists ? arena_string(&c->memory, spool->slot) : NULL;
    if (!c->source.slot)
        return fail(error, CF_ERROR_USAGE, "no replication slot is named");
    if (!spool->ready || c->options->reseed || strcmp(c->source.slot, spool->slot) == 0)
        return check_slot_name(c->source.slot, error);
    fail(error, CF_ERROR_REFUSED, "spool \"%s\" is fed by replication slot \"%s\", not \"%s\"", c->options->directory,
         spool->slot, c->source.slot);
    return with_hint(error, "Name that slot, or give this one a directory of its own.");
}

static bool choose_plugin(capture *c, cf_error *error)
{
    return source_choose(&c->source, c->options->plugin, c->options->publication,
                         c->spool ? spool_control(c->spool) : &(control){0}, &c->memory, error);
}

static bool choose_selection(capture *c, cf_error *error)
{
    const cf_capture_options *o = c->options;
    const control *spool = spool_control(c->spool);
    const char **text = &c->source.server.identity.selection;

    c->wanted = o->plugin_option_count == 0 && spool->ready && !o->change_selection
                    ? spool_wanted_options(spool, &c->memory)
                    : (option_list){o->plugin_options, o->plugin_option_count};
    return (*text = selection_text(c->wanted, &c->memory, error)) &&
           (c->wanted_selector = selector_of_options(c->wanted, error)) &&
           (!spool->ready || o->change_selection || spool_check_selection(c->spool, *text, error));
}

static void start_compressing(void *compressing, void *(*work)(void *), void *argument)
{
    task_start(compressing, work, argument);
}

static void join_compressing(void *compressing)
{
    while (!task_join(compressing, 1000))
        continue;
}

static bool open_spool(capture *c, cf_error *error)
{
    const cf_capture_options *o = c->options;
    frame_helper helper = {start_compressing, join_compressing, &c->compressing};

    c->spool = spool_open(
        o->directory, &(spool_settings){o->seal_bytes, o->seal_seconds, o->group_access, o->observer, helper}, error);
    c->source.spool = c->spool;
    c->source.directory = o->directory;
    return c->spool && choose_slot(c, error) && choose_plugin(c, error) && choose_selection(c, error);
}

static bool check_failover(const capture *c, cf_error *error)
{
    return !c->options->failover || c->source.server.identity.server_version >= FIRST_SERVER_WITH_FAILOVER ||
           fail(error, CF_ERROR_REFUSED, "failover slots need PostgreSQL 17 or later");
}

/* The sample for the end, which for an end in the past would come from later. */
static bool find_end(capture *c, cf_error *error)
{
    source_server *server = &c->source.server;
    cf_lsn *end = &c->end_lsn;

    if (c->options->end_now && !*end)
        return sampling_take(&c->source, 0, error) && server_find_end(server, end, error);
    return c->options->end_now || c->healing.lsn || *end < server->wal_end || sampling_take(&c->source, *end, error);
}

/* The server may be full, or shutting down. The stream itself shows whether it is gone. */
static bool sample_for_seal(void *context, cf_error *error)
{
    capture *c = context;

    if (sampling_take(&c->source, c->streamer.end_lsn, error))
        return true;
    if (!observer_stops(c->observer))
        observer_log(c->observer, "warning: could not sample the sequences: %s", error->message);
    return true;
}

static bool prepare_source(capture *c, cf_error *error)
{
    capture_source *source = &c->source;

    source->omits_keyless_warning = c->options->omit_keyless_warning;
    selection_free(&source->selection);
    return (source->selection.selector =
                selector_of_options(options_with_holds(c->wanted, &(ledger){0}, &source->selection.memory), error)) &&
           source->type->prepare(source, error);
}

static bool begin_spool(capture *c, cf_error *error)
{
    const cf_capture_options *o = c->options;
    exclusion_check check = {.needs_tables = o->create_slot && !o->no_snapshot && !o->from_slot};

    return selection_check_exclusions(check, c->wanted, &c->source.server.sql, error) &&
           capture_begin(&c->source, c->spool, o, error);
}

/* A snapshot that is held belongs before the end, or the end is the present, which has moved on to it. */
static void aim_stream(capture *c)
{
    if (c->end_lsn && !c->options->end_now && c->healing.lsn > c->end_lsn)
        heal_abandon(&c->healing);
    c->streamer.end_lsn = c->healing.lsn ? c->healing.lsn : c->end_lsn;
    c->streamer.healer = c->healing.lsn || (c->end_lsn && c->end_lsn <= c->source.server.wal_end) || c->options->end_now
                             ? NULL
                             : &c->healing.healer;
}

static bool run_connection(capture *c, bool is_quiet, cf_error *error)
{
    capture_source *source = &c->source;
    source_server *server = &source->server;
    bool has_history = spool_control(c->spool)->ready;
    bool unproven_timeline;
    slot_state slot;

    c->awaits_replay = c->streamer.needs_healing = false;
    if (!server_connect(server, error) || !check_failover(c, error) || !confirming_limit_format(source, error) ||
        (has_history && !spool_check_source(c->spool, &server->identity, error)) ||
        (!c->streamer.has_streamed && !is_quiet && !prepare_source(c, error)) ||
        (!has_history && !begin_spool(c, error)) || !slot_read_own(source, &slot, error))
        return false;
    c->awaits_replay = has_history && !timeline_check_replay(server, c->spool, error);
    if (c->awaits_replay || !timeline_follow(server, c->spool, &slot, &unproven_timeline, error) ||
        !spool_check_slot(c->spool, slot.exists, slot.invalidation[0] ? slot.invalidation : NULL, slot.confirmed,
                          has_history ? server->wal_end : UINT64_MAX, error) ||
        (c->options->failover && !slot.failover && !slot_make_failover(source, error)) ||
        !renew_selection(source, c->spool, c->wanted, error) || !find_end(c, error))
        return false;
    spool_set_server_version(c->spool, server->identity.server_version);
    if (server->on_standby)
        session_close(&server->sql);
    aim_stream(c);
    return stream_run(&c->streamer, (stream_start){slot.confirmed, unproven_timeline, is_quiet}, error) ||
           publication_explain_loss(source, error);
}

static bool reseed(capture *c, cf_error *error)
{
    c->may_reseed = c->streamer.finished = false;
    c->end_lsn = c->options->end_lsn;
    return server_connect(&c->source.server, error) && check_failover(c, error) &&
           confirming_limit_format(&c->source, error) && prepare_source(c, error) &&
           renew_slot(&c->healing, c->wanted, &c->memory, error);
}

static bool connect_or_reseed(capture *c, bool is_quiet, cf_error *error)
{
    const control *spool = spool_control(c->spool);
    bool is_moving = c->may_reseed && spool->ready && strcmp(c->source.slot, spool->slot) != 0;

    if (!is_moving) {
        bool done = run_connection(c, is_quiet, error);

        /* It is never automatic, so it serves only a break that is there at the start. */
        c->may_reseed &= !done && spool->complete_lsn == c->started_at;
        if (!c->may_reseed || !spool->ready ||
            (error->reason != CF_REASON_SPOOL_IS_OVER && error->reason != CF_REASON_OTHER_SOURCE))
            return done;
        observer_log(c->observer, "reseeding, since %s", error->message);
        server_disconnect(&c->source.server);
    }
    return reseed(c, error);
}

/* Between connections. At the present as the end, there is one round, whatever the back-off. */
static bool heal(capture *c, cf_error *error)
{
    healing *h = &c->healing;
    streamer *s = &c->streamer;

    if (observer_stops(c->observer))
        return true;
    if (h->lsn && s->finished) {
        cf_lsn reached = h->lsn;

        if (!heal_finish(h, error))
            return false;
        s->finished = !h->lsn && c->end_lsn && reached >= c->end_lsn;
        return true;
    }

    bool is_last = s->finished && c->options->end_now && healer_is_due(&h->healer, true);

    if ((is_last || (s->needs_healing && !s->finished)) && !heal_prepare(h, is_last, error))
        return false;
    s->finished &= !h->lsn;
    return true;
}

/* Whether the source, and not the spool or its disk, is the cause, and another connection may do better. */
static bool may_pass(const capture *c, const cf_error *error)
{
    return error_is(error, SQLSTATE_CONNECTION_LOST) || error_is(error, "40") || error_is(error, "57014") ||
           c->awaits_replay || (c->streamer.has_streamed && error_is(error, SQLSTATE_OBJECT_IN_USE));
}

static int first_patience(const cf_capture_options *options)
{
    uint32_t seconds = options->receive_seconds ? options->receive_seconds : DEFAULT_RECEIVE_SECONDS;

    return seconds < LONGEST_RECEIVE_SECONDS ? (int)seconds : LONGEST_RECEIVE_SECONDS;
}

static bool run_connections(capture *c, cf_error *error)
{
    const control *spool = spool_control(c->spool);
    source_server *server = &c->source.server;
    backoff pauses = {0};
    bool done = false;

    do {
        cf_lsn before = spool->complete_lsn;

        done = connect_or_reseed(c, done, error);

        bool timed_out = server->replication.given_up == SESSION_TIMED_OUT;

        server_disconnect(server);
        if (c->source.starts_over && !(done = spool_abandon(c->spool, error)))
            return false;
        c->source.starts_over = false;
        if (done && !heal(c, error))
            return false;
        if (done)
            continue;
        heal_abandon(&c->healing);

        cf_error cause = *error;

        if (!spool->ready && observer_stops(c->observer)) {
            observer_log(c->observer, "stopped before the spool was ready; the next start begins it again");
            return true;
        }
        if (!may_pass(c, &cause) || !spool->ready || !spool_abandon(c->spool, error))
            return false;
        if (!observer_stops(c->observer) &&
            (c->options->no_retry || !(c->streamer.has_streamed || (c->awaits_replay && !c->options->end_now))))
            return false;
        /* A walsender may need long for one transaction, and would begin it anew each time. */
        if (spool->complete_lsn > before)
            server->address.patience_seconds = first_patience(c->options);
        else if (timed_out && server->address.patience_seconds < LONGEST_RECEIVE_SECONDS)
            server->address.patience_seconds *= 2;
        if (!command_poll(&c->command, error))
            return false;
        backoff_pause(&pauses, spool->complete_lsn > before, c->observer, cause.message);
    } while (!c->streamer.finished && !observer_stops(c->observer));
    /* An end that lay in the future may be the present by now. */
    if (c->streamer.finished && !c->options->end_now && c->end_lsn > server->wal_end)
        sample_for_seal(c, error);
    if (!sampler_catch_up(&c->source.sequences, error) || !spool_seal(c->spool, error))
        return false;
    observer_log(c->observer, "stopped; the spool is complete up to %s", cf_lsn_label(spool->complete_lsn).text);
    return true;
}

/* What was asked for has failed, where a stale table alone is only a warning. */
static bool check_selection_changed(const capture *c, cf_error *error)
{
    const control *spool = spool_control(c->spool);

    if (!c->options->change_selection || !c->streamer.finished || !spool->selection_is_changing ||
        !spool->healing_problem.code)
        return true;
    problem_to_error(&spool->healing_problem, error);
    return with_detail(error,
                       "Until that is done, the spool takes only what both selections have. Each capture tries again.");
}

static bool run(capture *c, cf_error *error)
{
    const cf_capture_options *o = c->options;

    c->command =
        (seal_command){.text = o->seal_command, .directory = o->directory, .spool = c->spool, .observer = c->observer};
    c->source.sequences = (sampler){.spool = c->spool,
                                    .selector = c->wanted_selector,
                                    .observer = c->observer,
                                    .take = sample_for_seal,
                                    .context = c};
    c->streamer =
        (streamer){.source = &c->source, .spool = c->spool, .command = &c->command, .should_seal = o->should_seal};
    c->healing = (healing){.healer = {.spool = c->spool, .directory = o->directory, .observer = c->observer},
                           .source = &c->source,
                           .trust = o->trust,
                           .jobs = o->jobs};
    c->end_lsn = o->end_lsn;
    c->may_reseed = o->reseed;
    c->started_at = spool_control(c->spool)->complete_lsn;

    bool done = command_begin(&c->command, error) && run_connections(c, error) && command_finish(&c->command, error) &&
                check_selection_changed(c, error);

    command_end(&c->command);
    publication_abandon(&c->source);
    return done;
}

/* With no spool to say so, only capture's own publication shows that a slot of pgoutput is capture's. */
static bool recognize_pgoutput(capture *c, cf_error *error)
{
    capture_source *source = &c->source;
    const char *name = publication_name_for(source->slot, &c->memory);
    slot_state slot;
    bool has_publication;

    if (!(name || fail_memory(error)) || !slot_read(&source->server.sql, source->slot, &slot, error) ||
        !publication_exists(&source->server.sql, name, &has_publication, error))
        return false;
    if (slot.exists && (!slot.in_this_database || strcmp(slot.plugin, pgoutput_source.plugin) != 0))
        return true;
    if (has_publication)
        return source_choose(source, pgoutput_source.plugin, NULL, &(control){0}, &c->memory, error);
    return slot_read_own(source, &slot, error) ||
           (error->reason == CF_REASON_OTHER_PLUGIN &&
            with_facts(error, CF_REASON_MAYBE_SUBSCRIBED, pgoutput_source.plugin, ""));
}

static bool drop_slot(capture *c, cf_error *error)
{
    const control *spool = c->spool ? spool_control(c->spool) : &(control){0};
    capture_source *source = &c->source;
    source_server *server = &source->server;
    slot_state slot;
    cf_time now;

    if (!session_open(&server->sql, &server->address, SESSION_LASTING, error) ||
        !server_identify(server, &now, error) ||
        (spool->exists && !spool_check_source(c->spool, &server->identity, error)) ||
        (!c->spool && !c->options->plugin && !recognize_pgoutput(c, error)) || !slot_read_own(source, &slot, error))
        return false;
    if (slot.exists && spool->ready && slot.confirmed > spool->complete_lsn) {
        fail(error, CF_ERROR_REFUSED, "replication slot \"%s\" is ahead of spool \"%s\", so it may feed another",
             source->slot, c->options->directory);
        return with_facts(error, CF_REASON_OTHERS_SLOT, source->slot, "");
    }
    if ((slot.exists && !slot_drop(source, error)) ||
        (source->owns_publication && !publication_drop(&server->sql, source->publication, error)))
        return false;
    observer_log(c->observer,
                 slot.exists ? "dropped replication slot \"%s\"" : "replication slot \"%s\" does not exist",
                 source->slot);
    return true;
}

static capture capture_of(const cf_capture_options *options)
{
    return (capture){
        .options = options,
        .observer = &options->observer,
        .source = {.observer = &options->observer,
                   .server.address = {options->connection, "source", &options->observer, first_patience(options)}}};
}

static void release(capture *c)
{
    server_disconnect(&c->source.server);
    sampler_free(&c->source.sequences);
    heal_abandon(&c->healing);
    healer_free(&c->healing.healer);
    spool_close(c->spool);
    selection_free(&c->source.selection);
    cf_selector_free(c->wanted_selector);
    arena_free(&c->memory);
}

bool cf_capture(const cf_capture_options *options, cf_error *error)
{
    capture c = capture_of(options);
    bool done = check_slot_name(options->slot, error) && check_slot_name(options->from_slot, error) &&
                task_check_jobs(options->jobs, error) &&
                (options->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) &&
                open_spool(&c, error) && run(&c, error);

    release(&c);
    return done;
}

bool cf_capture_drop_slot(const cf_capture_options *options, cf_error *error)
{
    capture c = capture_of(options);
    bool has_spool = options->directory && access(spool_file(options->directory, CONTROL_FILE).text, F_OK) == 0;
    bool done = (has_spool ? open_spool(&c, error) : choose_slot(&c, error) && choose_plugin(&c, error)) &&
                drop_slot(&c, error);

    release(&c);
    return done;
}
