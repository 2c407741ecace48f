/* The steps of a cutover. The follower ends only once all has gone well, so a failure loses nothing. */
#include "apply/sequences.h"
#include "base/clock.h"
#include "base/escape.h"
#include "capture/sampling.h"
#include "client/catalog.h"
#include "move/clone.h"
#include "move/clone_record.h"
#include "move/meeting.h"
#include "move/quiet_source.h"
#include "move/readiness.h"
#include "move/sides.h"
#include "spool/access.h"

#include <changefile/capture.h>

#include <errno.h>
#include <stdio.h>

enum { QUIET_MILLISECONDS = 250, POLL_MILLISECONDS = 5 };

typedef struct cutover {
    const cf_cutover_options *options;
    const cf_observer *observer;
    cf_cutover_result *result;
    cf_clone_options as_clone;
    source_server source;
    source_server target;
    control spool;
    file_access access;
    int lock;
    meeting meeting;
    cf_lsn end; /* the target has all up to here, and nothing is to be written after it */
    cf_selector *selector;
    sampler sequences;
    sequence_values advancing;
} cutover;

static bool has_follower(const cutover *c)
{
    return spool_is_locked(c->as_clone.directory, ROLE_CLONE) || spool_is_locked(c->as_clone.directory, ROLE_WRITER);
}

static bool capture_unless_followed(const cutover *c, cf_error *error)
{
    cf_capture_options once = {.connection = c->as_clone.source,
                               .directory = c->as_clone.directory,
                               .end_now = true,
                               .observer = {c->observer->context, .should_stop = c->observer->should_stop},
                               .trust = c->as_clone.trust};

    return has_follower(c) || cf_capture(&once, error);
}

static bool take_lock(cutover *c, cf_error *error)
{
    const char *directory = c->as_clone.directory;

    return c->lock >= 0 || (access_find(directory, &c->access, error) &&
                            (c->lock = spool_lock(directory, ROLE_CUTOVER, &c->access, c->observer, error)) >= 0);
}

/* What kept the last run from copying a table may have been mended since. */
static bool open_meeting(cutover *c, cf_error *error)
{
    cf_spool_status spool;
    bool has_problem = cf_spool_inspect(c->as_clone.directory, &spool, &(cf_error){0}) && spool.healing_problem.code;

    return (!has_problem || (take_lock(c, error) && capture_unless_followed(c, error))) &&
           meeting_open(&c->meeting, error);
}

static bool check_way_back(cutover *c, cf_error *error)
{
    control there = {0};
    cf_error ignored;
    bool exists = control_read(c->options->way_back, &there, &ignored) && there.ready;
    bool is_taken = exists && !source_is_now(&there.source, &c->target.identity);

    control_free(&there);
    if (is_taken)
        return fail(error, CF_ERROR_REFUSED, "spool \"%s\" is not the target's, so it cannot be the way back",
                    c->options->way_back);
    if (exists && !c->result->was_cut_over) {
        fail(error, CF_ERROR_REFUSED,
             "spool \"%s\" began before this cutover, so it would send the clone's changes back", c->options->way_back);
        return with_hint(error, "Drop its slot, and remove it.");
    }
    if (mkdir(c->options->way_back, S_IRWXU) != 0 && errno != EEXIST)
        return fail_errno(error, "could not create directory \"%s\"", c->options->way_back);

    source_server decoding = {.address = c->target.address};
    bool done = server_connect(&decoding, error);

    server_disconnect(&decoding);
    return done || with_prefix(error, "the target cannot be the source of a way back: ");
}

/* As it is on the way back, after a cutover that made it so. */
static bool check_target_writable(cutover *c, cf_error *error)
{
    PGresult *result =
        session_query(&c->target.sql, error,
                      "SELECT quote_ident(datname) FROM pg_db_role_setting, pg_database d, unnest(setconfig) entry"
                      " WHERE datname = current_database() AND setdatabase = d.oid AND setrole = 0 AND CASE"
                      " WHEN entry ^@ 'default_transaction_read_only=' THEN split_part(entry, '=', 2)::bool END",
                      NULL);
    bool done = result && PQntuples(result) == 0;

    if (result && !done) {
        error_set(error, CF_ERROR_REFUSED, "the target is read-only, so the application could not write there");
        error_add_hint(
            error,
            "Run on the target:\nBEGIN READ WRITE; ALTER DATABASE %s RESET default_transaction_read_only; COMMIT;",
            PQgetvalue(result, 0, 0));
    }
    PQclear(result);
    return done;
}

static bool open_sides(cutover *c, cf_error *error)
{
    const cf_compare_options *o = &c->options->compare;

    c->result->was_cut_over = cutover_is_recorded(o->directory);
    if (!side_open(&c->source, o->source, "source", c->observer, error) ||
        !side_open(&c->target, o->target, "target", c->observer, error) ||
        !sides_check_spool(o->directory, &c->source, &c->target, &c->as_clone.omit_owners, error) ||
        !check_target_writable(c, error) || (c->options->way_back && !check_way_back(c, error)) ||
        (c->result->was_cut_over ? !cf_spool_inspect(o->directory, &c->meeting.spool, error)
                                 : !open_meeting(c, error)) ||
        !sides_check_spool(o->directory, &c->source, &c->target, &c->as_clone.omit_owners, error))
        return false;
    c->result->omit_owners = c->as_clone.omit_owners;
    escape_identifier(&c->source.sql.sql, c->source.identity.database);
    snprintf(c->result->source_name, sizeof c->result->source_name, "%s", buffer_text(&c->source.sql.sql));
    buffer_reset(&c->source.sql.sql);
    memcpy(c->result->slot, c->meeting.spool.slot, sizeof c->result->slot);
    return take_lock(c, error) && control_read(o->directory, &c->spool, error) &&
           (c->selector = selector_of_options(spool_wanted_options(&c->spool, &c->spool.memory), error)) &&
           session_set_encoding(&c->target.sql, c->source.identity.encoding, error);
}

static bool report_uncarried(cutover *c, cf_error *error)
{
    buffer kinds = {0};
    bool done =
        readiness_report_uncarried(&c->as_clone, spool_wanted_options(&c->spool, &c->spool.memory), &kinds, error) &&
        buffer_check(&kinds, error);

    snprintf(c->result->uncarried, sizeof c->result->uncarried, "%s", buffer_text(&kinds));
    buffer_free(&kinds);
    return done;
}

static bool stop_writers(cutover *c, cf_error *error)
{
    if (c->options->make_read_only && !(c->result->made_read_only = source_make_read_only(&c->source, error)))
        return false;
    return (!c->options->make_read_only || source_end_sessions(&c->source, error)) &&
           source_check_no_writers(&c->source, &c->result->other_sessions, error);
}

static bool capture_present(cutover *c, cf_lsn *present, cf_error *error)
{
    /* A look may have passed DDL's commit before that was visible. A commit record after it calls for another. */
    bool needs_look = c->meeting.spool.source.from_pgoutput && !c->source.on_standby;

    return (!needs_look || session_run(&c->source.sql, "SELECT pg_current_xact_id()", error)) &&
           server_find_end(&c->source, present, error) && capture_unless_followed(c, error) &&
           meeting_hold(&c->meeting, *present, error) && meeting_await_spool(&c->meeting, *present, error);
}

static bool check_unwritten(cutover *c, cf_error *error)
{
    char what[400];
    cf_transaction write;
    cf_lsn present;
    bool done = source_check_no_writers(&c->source, &c->result->other_sessions, error) &&
                capture_present(c, &present, error) &&
                meeting_find_write(&c->meeting, c->end, present, &write, what, sizeof what, error);

    meeting_release(&c->meeting);
    if (done && !write.end_lsn && c->meeting.spool.schema_lsn > c->end) {
        fail(error, CF_ERROR_REFUSED, "the source is still being written: its schema has changed");
        return fail_still_written(error);
    }
    if (!done || !write.end_lsn)
        return done;
    fail(error, CF_ERROR_REFUSED, "the source is still being written: transaction %u changed %s at %s", write.xid, what,
         cf_time_label(write.time).text);
    return fail_still_written(error);
}

static bool await_target(cutover *c, cf_error *error)
{
    int64_t began_at = clock_milliseconds();
    cf_target_status target;
    bool has_more;

    if (!capture_present(c, &c->end, error))
        return false;
    c->end = c->meeting.spool.schema_lsn > c->end ? c->meeting.spool.schema_lsn : c->end;
    meeting_release(&c->meeting);
    if (!cf_target_inspect(c->as_clone.target, &c->meeting.spool.source, c->meeting.name, &target, error) ||
        (!has_follower(c) && !target.applier_running && !clone_catch_up(&c->as_clone, c->meeting.name, error)) ||
        !meeting_await_target(&c->meeting, c->end, &has_more, error))
        return false;

    /* So a source that is written is found out before the comparison, which may be long. */
    int64_t waited = clock_milliseconds() - began_at;

    observer_sleep(c->observer, waited < QUIET_MILLISECONDS ? (int)(QUIET_MILLISECONDS - waited) : 0);
    return check_unwritten(c, error);
}

static bool read_sequences(cutover *c, cf_error *error)
{
    return sampler_list(&c->sequences, session_ask_catalog, &c->source.sql, error) &&
           sampling_read(&c->source.sql, &c->sequences, error);
}

static bool gather_sequence(void *context, const cf_change *bare, cf_error *error)
{
    cutover *c = context;
    cf_change change = *bare;

    change.source = &c->spool.source;
    return sequences_gather(&c->advancing, &change, error);
}

static bool commit_on_target(cutover *c, cf_error *error)
{
    return session_run(&c->target.sql,
                       "BEGIN READ WRITE; SET LOCAL synchronous_commit = on;"
                       " SELECT pg_logical_emit_message(true, 'changecat', 'cutover'); COMMIT",
                       error);
}

/* The follower's commits do not wait for the disk. This one does, and so makes them all durable. */
static bool set_sequences(cutover *c, cf_error *error)
{
    cf_apply_options options = {.observer = *c->observer};
    mapping none = {0};

    c->sequences = (sampler){.encoding = c->source.identity.encoding, .selector = c->selector, .observer = c->observer};
    c->advancing = (sequence_values){.options = &options, .mapping = &none, .sets_cycling = true};

    bool done = read_sequences(c, error) && sampler_write_all(&c->sequences, gather_sequence, c, error) &&
                sequences_advance(&c->advancing, &c->target.sql, error) && commit_on_target(c, error);

    sequences_free(&c->advancing);
    return done;
}

static bool check_sequences_unmoved(cutover *c, cf_error *error)
{
    bool has_moved;

    if (!read_sequences(c, error) || !sampler_find_news(&c->sequences, &has_moved, error))
        return false;
    if (has_moved)
        fail(error, CF_ERROR_REFUSED, "the source is still being written: a sequence has moved");
    return !has_moved || fail_still_written(error);
}

static bool compare_at_rest(cutover *c, cf_error *error)
{
    cf_compare_options options = c->options->compare;

    options.is_at_rest = true;
    return cf_compare(&options, &c->result->compared, error);
}

/* A write explains a difference, so that is looked for first. */
static bool compare(cutover *c, cf_error *error)
{
    uint64_t *differences = &c->result->compared.differences;

    if (!compare_at_rest(c, error) || !check_unwritten(c, error) || !check_sequences_unmoved(c, error))
        return false;
    return *differences == 0 ||
           fail(error, CF_ERROR_CONFLICT, "the target is not the same as the source: %llu difference%s",
                (unsigned long long)*differences, *differences == 1 ? "" : "s");
}

/* The application may be on either side by now. While the slot is there, it shows a write during the comparison. */
static bool confirm(cutover *c, cf_error *error)
{
    PGresult *slot = session_query(&c->source.sql, error, "SELECT FROM pg_replication_slots WHERE slot_name = $1",
                                   c->result->slot, NULL);
    bool has_slot = PQntuples(slot) > 0;
    bool done = slot && (!has_slot || server_find_end(&c->source, &c->end, error)) && compare_at_rest(c, error);

    PQclear(slot);
    if (!has_slot)
        c->result->slot[0] = '\0';
    if (done && c->result->compared.differences > 0)
        return fail_cut_over(c->as_clone.directory, "and one of the two sides has been written since", error);
    return done && stop_writers(c, error) && (!has_slot || check_unwritten(c, error));
}

/* The record is what tells the clone to end. */
static bool end_follower(cutover *c, cf_error *error)
{
    const char *directory = c->as_clone.directory;
    bool is_clone = spool_is_locked(directory, ROLE_CLONE);
    bool done = cutover_record(directory, &c->access, error);

    while (done && spool_is_locked(directory, ROLE_CLONE))
        done = observer_sleep(c->observer, POLL_MILLISECONDS) ||
               fail(error, CF_ERROR_TEMPORARY, "stopped while waiting for the clone to end");
    c->result->other_follower = !is_clone && has_follower(c);
    return done;
}

/* The target lacks the columns that the clone has left out. */
static bool select_way_back(cutover *c, buffer *options, cf_error *error)
{
    option_list forward = spool_wanted_options(&c->spool, &c->spool.memory);

    for (size_t i = 0; i < forward.count; i++)
        if (strcmp(forward.items[i].name, "exclude-columns") != 0)
            buffer_append(options, &forward.items[i], sizeof forward.items[i]);
    return buffer_check(options, error);
}

/* Its first transaction gives the old side a position, even if the application never writes. */
static bool start_way_back(cutover *c, cf_error *error)
{
    cf_label slot = side_slot_name("back", &c->source);
    buffer selection = {0};
    bool done = select_way_back(c, &selection, error);
    cf_capture_options options = {.connection = c->as_clone.target,
                                  .slot = slot.text,
                                  .directory = c->options->way_back,
                                  .create_slot = true,
                                  .no_snapshot = true,
                                  .plugin = source_type_for(c->spool.publication)->plugin,
                                  .plugin_options = BUFFER_ITEMS(&selection, cf_plugin_option),
                                  .plugin_option_count = BUFFER_COUNT(&selection, cf_plugin_option),
                                  .end_now = true,
                                  .observer = {c->observer->context, .should_stop = c->observer->should_stop}};

    done = done && cf_capture(&options, error) && commit_on_target(c, error);
    buffer_free(&selection);
    if (!done)
        return with_prefix(error, "could not start the way back: ");
    snprintf(c->result->way_back_slot, sizeof c->result->way_back_slot, "%s", slot.text);
    return true;
}

static bool drop_slot(cutover *c, cf_error *error)
{
    cf_capture_options options = {
        .connection = c->as_clone.source, .directory = c->as_clone.directory, .observer = *c->observer};

    if (!cf_capture_drop_slot(&options, error))
        return with_prefix(error, "could not drop the slot: ");
    c->result->slot[0] = '\0';
    return true;
}

static bool run(cutover *c, cf_error *error)
{
    const cf_cutover_options *o = c->options;

    c->result->is_safe = open_sides(c, error) && report_uncarried(c, error) &&
                         (c->result->was_cut_over ? confirm(c, error)
                                                  : stop_writers(c, error) && await_target(c, error) &&
                                                        set_sequences(c, error) && compare(c, error)) &&
                         (!o->way_back || start_way_back(c, error));
    return c->result->is_safe && end_follower(c, error) &&
           (!o->drop_slot || !c->result->slot[0] || drop_slot(c, error));
}

bool cf_cutover(const cf_cutover_options *options, cf_cutover_result *result, cf_error *error)
{
    const cf_compare_options *o = &options->compare;
    cutover c = {
        .options = options,
        .observer = &o->observer,
        .result = result,
        .as_clone = {.source = o->source,
                     .target = o->target,
                     .directory = o->directory,
                     .jobs = o->jobs,
                     .trust = o->trust,
                     .omit_owners = o->omit_owners,
                     .observer = o->observer,
                     .report_finding = options->report_finding},
        .lock = -1,
        .meeting = {.directory = o->directory, .target = o->target, .name = o->name, .observer = &o->observer}};

    *result = (cf_cutover_result){0};

    bool done = (o->directory || fail(error, CF_ERROR_USAGE, "no spool directory is named")) && run(&c, error);

    meeting_release(&c.meeting);
    file_close(&c.lock);
    sampler_free(&c.sequences);
    cf_selector_free(c.selector);
    control_free(&c.spool);
    server_disconnect(&c.source);
    server_disconnect(&c.target);
    return done;
}
