/* Apply from start to end: the connection, reconnecting, and patches. */
#include "apply/applier.h"

#include "base/file.h"
#include "history/rewrite.h"
#include "spool/reading.h"

#include <stdlib.h>
#include <unistd.h>

/* False only for another failure than this one. */
static bool set_unless(session *s, const char *sql, const char *refusal, cf_error *error)
{
    return session_run(s, sql, error) || error_is(error, refusal);
}

static bool configure_session(applier *a, cf_error *error)
{
    session *s = &a->session;

    /* A server on Windows cannot watch its clients. */
    if (!session_set_encoding(s, a->source.encoding, error) || !session_run(s, "SET synchronous_commit = off", error) ||
        !set_unless(s, "SET client_connection_check_interval = '1s'", "22023", error))
        return false;
    /* Each statement finds its rows by index, so its cost follows the window and never the table. */
    if (!a->options->fire_triggers &&
        !(session_run(s,
                      "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
                      "SET enable_bitmapscan = off; SET enable_memoize = off; SET enable_material = off;"
                      "SET max_parallel_workers_per_gather = 0",
                      error) &&
          set_unless(s, "SET session_replication_role = replica", SQLSTATE_INSUFFICIENT_PRIVILEGE, error)))
        return false;

    PGresult *result = session_query(s, error,
                                     "SELECT current_setting('session_replication_role') = 'replica', reset_val <> '0'"
                                     " FROM pg_settings WHERE name = 'lock_timeout'",
                                     NULL);

    a->as_replica = result && field_flag(result, 0, 0);
    a->has_lock_timeout = result && field_flag(result, 0, 1);
    PQclear(result);
    return result && trust_find_roles(s, a->options->trust, &a->trusted_roles, error) &&
           session_prepare(s, &trust_query, error);
}

static bool connect_target(applier *a, cf_error *error)
{
    a->follower = (schema_follower){.target = catalog_interface(a), .drop = a->options->drop};
    a->one_transaction = a->source.patch || a->options->dry_run;
    return session_open(&a->session, &(endpoint){a->options->connection, "target", a->observer, 0}, SESSION_LASTING,
                        error) &&
           configure_session(a, error) && mapping_convert(&a->mapping, &a->session, error) && state_open(a, error);
}

static void disconnect_target(applier *a)
{
    known_table *known;

    for (size_t at = 0; (known = map_next(&a->follower.known, &at));)
        table_free(known->apply);
    for (size_t i = 0; i < BUFFER_COUNT(&a->kept, kept_columns); i++) {
        cf_table_release(BUFFER_ITEMS(&a->kept, kept_columns)[i].source);
        cf_table_release(BUFFER_ITEMS(&a->kept, kept_columns)[i].actual);
    }
    session_close(&a->session);
    session_close(&a->side);
    schema_events_clear(&a->events);
    guard_forget_found(a);
    follower_free(&a->follower);
    windows_free(a);
    map_free(&a->emptied, NULL);
    a->kept.size = a->lifted.size = a->statement_count = 0;
    a->target_open = a->in_transaction = a->halted = a->unflushed = false;
    a->pending = (cf_apply_result){0};
    a->result->position = a->stored.end_lsn;
    a->result->position_time = a->stored.time;
}

static bool take_source(applier *a, const cf_source *source, cf_error *error)
{
    a->source = *source;
    buffer_reset(&a->source_selection);
    buffer_string(&a->source_selection, source->selection);
    a->source.selection = buffer_text(&a->source_selection);
    return buffer_check(&a->source_selection, error);
}

/* CF_DONE if the input has nothing at all. */
static cf_step await_source(applier *a, cf_error *error)
{
    cf_reader *reader = a->reader;
    cf_source source;
    cf_step step;

    while ((step = reader_peek_start(reader, &source, &a->first_place, error)) == CF_DONE)
        if ((!a->options->follow && !reader_is_stalled(reader)) || observer_stops(a->observer) ||
            (step = cf_reader_wait(reader, error)) != CF_MORE)
            return step;
    return step == CF_MORE && take_source(a, &source, error) ? CF_MORE : CF_FAILED;
}

static bool resume(applier *a, cf_error *error)
{
    const batch *first = &a->first_place;

    if (a->has_position)
        return reader_resume(a->reader, &a->source, a->stored, error);
    if (!first->discarded || reader_selector(a->reader)->start.given)
        return true;
    fail(error, CF_ERROR_REFUSED, "the spool's beginning was pruned, and the target has no position in what is left");
    return with_facts(error, CF_REASON_NO_BEGINNING, cf_lsn_label(first->start_lsn).text, "");
}

/* A wait for the server that a stop has ended is no failure. */
static bool was_stopped(const applier *a, const cf_error *error)
{
    return error->code == CF_ERROR_TEMPORARY && error->sqlstate[0] && observer_stops(a->observer);
}

static bool apply_history(applier *a, cf_error *error)
{
    bool has_connected = false;
    backoff pauses = {0};

    for (;;) {
        uint64_t committed = a->result->transactions;
        bool connected = connect_target(a, error);
        bool done = connected && resume(a, error) && apply_changes(a, error);

        disconnect_target(a);
        has_connected |= connected;
        if (done || was_stopped(a, error))
            return true;
        /* The server's passing troubles, and the lock that a lost connection's process still holds. */
        if (error->code != CF_ERROR_TEMPORARY || (connected && !error->sqlstate[0]) || !a->options->follow ||
            !has_connected || !reader_can_rewind(a->reader))
            return false;
        if (!backoff_pause(&pauses, a->result->transactions > committed, a->observer, error->message))
            return true;
        if (!reader_rewind(a->reader, error) || await_source(a, error) == CF_FAILED)
            return false;
    }
}

static bool write_to_file(void *fd, const void *bytes, size_t size)
{
    cf_error ignored;

    return file_write(*(int *)fd, bytes, size, TEMPORARY_FILE_NAME, &ignored);
}

/* A patch is known by its checksum, and that must be known before it is applied. So it is written out first. */
static bool write_patch(applier *a, int fd, uint64_t *checksum, cf_error *error)
{
    cf_rewrite_options options = {.output = {.write = write_to_file, .context = &fd},
                                  .observer = {a->observer->context, NULL, NULL, a->observer->should_stop}};
    rewrite w;
    bool done = rewrite_close(&w, rewrite_open(&w, &options, NULL, error) && filter_into(&w, a->reader, error), error);

    *checksum = w.checksum;
    if (done && a->source.patch && reader_start_count(a->reader) > 1) {
        fail(error, CF_ERROR_USAGE, "cannot apply several patches at once");
        return with_hint(error, "Apply each in a run of its own.");
    }
    return done && (lseek(fd, 0, SEEK_SET) == 0 || fail_errno(error, "could not read " TEMPORARY_FILE_NAME));
}

static bool apply_patch(applier *a, cf_error *error)
{
    int fd = file_temporary(error);
    cf_reader *copy = fd >= 0 ? cf_reader_create(NULL, error) : NULL;
    uint64_t checksum;
    bool is_new = true;
    bool done = copy &&
                (!a->options->follow ||
                 fail(error, CF_ERROR_USAGE, "cannot follow a patch: it is applied as one transaction")) &&
                write_patch(a, fd, &checksum, error) && cf_reader_add_fd(copy, fd, TEMPORARY_FILE_NAME, error);

    a->reader = copy;
    a->result->patch = true;
    done = done && await_source(a, error) == CF_MORE && connect_target(a, error) &&
           state_claim_patch(a, checksum, &is_new, error) && (!is_new || apply_changes(a, error));
    a->result->patch_repeated = done && !is_new;
    disconnect_target(a);
    cf_reader_close(copy);
    file_close(&fd);
    return done;
}

static bool apply(applier *a, cf_error *error)
{
    if (!mapping_parse(&a->mapping, a->options->maps, a->options->map_count, error))
        return false;
    /* What a pipe has given is applied without waiting for more, and a silent one does not hold up a stop. */
    reader_set_impatient(a->reader, true);

    cf_step step = await_source(a, error);
    if (step != CF_MORE)
        return step == CF_DONE;
    if (!a->source.patch && !selector_makes_patch(reader_selector(a->reader)))
        return apply_history(a, error);
    reader_set_impatient(a->reader, false);
    return apply_patch(a, error);
}

bool cf_apply(cf_reader *reader, const cf_apply_options *options, cf_apply_result *result, cf_error *error)
{
    applier *a = allocate(sizeof *a, error);

    *result = (cf_apply_result){0};
    if (!a)
        return false;
    a->options = options;
    a->observer = &options->observer;
    a->result = result;
    a->reader = reader;
    a->window = a->windows;

    bool done = apply(a, error);
    if (done && result->changes > 0 && mapping_unused(&a->mapping))
        observer_log(a->observer, "warning: the mapping \"%s\" matched no table", mapping_unused(&a->mapping));

    buffer *buffers[] = {&a->source_selection, &a->keys[0], &a->keys[1],       &a->keys[2],
                         &a->selection,        &a->events,  &a->kept,          &a->lifted,
                         &a->scratch,          &a->slots,   &a->trusted_roles, &a->database_stamp};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    steps_free(&a->steps);
    mapping_free(&a->mapping);
    free(a);
    return done;
}
