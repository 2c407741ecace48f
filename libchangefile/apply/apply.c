/* Apply from start to end: the connection, reconnecting, and patches. */
#include "apply/applier.h"

#include "base/file.h"
#include "history/rewrite.h"
#include "spool/reading.h"

#include <stdlib.h>
#include <unistd.h>

static bool configure_session(applier *a, cf_error *error)
{
    session *s = &a->session;

    /* Each statement finds its rows by index, so its cost follows the window and never the table. */
    if (!session_set_encoding(s, a->source.encoding, error) ||
        !session_run(s, "SET synchronous_commit = off; SET client_connection_check_interval = '1s'", error) ||
        (!a->options->fire_triggers &&
         !session_run(s,
                      "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;"
                      "SET enable_bitmapscan = off; SET enable_memoize = off; SET enable_material = off;"
                      "SET max_parallel_workers_per_gather = 0",
                      error)))
        return false;
    if (!a->options->fire_triggers && !session_run(s, "SET session_replication_role = replica", error) &&
        !session_state_is(s, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return false;

    PGresult *result = session_query(s, error, "SHOW session_replication_role", NULL);
    a->as_replica = result && strcmp(PQgetvalue(result, 0, 0), "replica") == 0;
    PQclear(result);
    return result != NULL;
}

static bool connect_target(applier *a, cf_error *error)
{
    a->follower = (schema_follower){.target = catalog_interface(a), .drop = a->options->drop};
    a->one_transaction = a->source.patch || a->options->dry_run;
    return session_open(&a->session, a->options->connection, "target", false, error) && configure_session(a, error) &&
           mapping_convert(&a->mapping, &a->session, error) && state_open(a, error);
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
    cf_step step;

    while ((step = reader_peek_start(reader, error)) == CF_DONE)
        if ((!a->options->follow && !reader_is_stalled(reader)) || observer_stops(a->observer) ||
            (step = cf_reader_wait(reader, error)) != CF_MORE)
            return step;
    return step == CF_MORE && take_source(a, &reader->ends.source, error) ? CF_MORE : CF_FAILED;
}

static bool resume(applier *a, cf_error *error)
{
    const batch *first = &a->reader->ends.place;

    if (a->has_position)
        return continuity_resume(&a->reader->continuity, &a->source, a->stored, error);
    if (!first->discarded || a->reader->selector->start.given)
        return true;
    fail(error, CF_ERROR_REFUSED,
         "the spool's beginning was discarded, and the target has no position in what is left");
    return with_hint(error, "If the target has the source's rows as of %s, give --start %s.",
                     cf_lsn_label(first->start_lsn).text, cf_lsn_label(first->start_lsn).text);
}

static bool apply_history(applier *a, cf_error *error)
{
    bool has_connected = false;

    for (int failures = 0;;) {
        bool connected = connect_target(a, error);
        bool done = connected && resume(a, error) && apply_changes(a, error);

        /* A deadlock, or a lost connection's lock, passes too. */
        bool may_pass = a->session.lost ||
                        (!done && error->code == CF_ERROR_TEMPORARY && (!connected || a->session.state[0] == '4'));
        disconnect_target(a);
        has_connected |= connected;
        failures *= !connected;
        if (done || !may_pass || !a->options->follow || !has_connected || a->reader->has_other_inputs)
            return done;
        if (!pause_before_retry(a->observer, error->message, &failures))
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
    if (done && a->source.patch && a->reader->decoder.start_count > 1) {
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

    cf_step step = await_source(a, error);
    if (step != CF_MORE)
        return step == CF_DONE;
    if (a->source.patch || selector_makes_patch(a->reader->selector))
        return apply_patch(a, error);

    /* What a pipe has given is applied without waiting for more. */
    for (size_t i = a->reader->first_input; i < BUFFER_COUNT(&a->reader->inputs, input *); i++)
        BUFFER_ITEMS(&a->reader->inputs, input *)[i]->impatient = true;
    return apply_history(a, error);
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

    buffer *buffers[] = {&a->source_selection, &a->keys[0], &a->keys[1], &a->keys[2], &a->selection,
                         &a->events,           &a->kept,    &a->lifted,  &a->scratch, &a->slots};
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    steps_free(&a->steps);
    mapping_free(&a->mapping);
    free(a);
    return done;
}
