/* Locking, loading and saving a position, and claiming a patch. */
#include "apply/store.h"

#include "apply/keys.h"
#include "apply/stored_parts.h"
#include "apply/stored_tables.h"
#include "base/escape.h"
#include "codec/value.h"

#include <stdlib.h>

enum { LOCK_ATTEMPTS = 100, LOCK_PAUSE_MILLISECONDS = 50 };

/* The lock also waits out a killed applier's server process, whose last commit may still be on its way. */
static bool take_lock(position_store *s, cf_error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        PGresult *result = session_query(&s->state.target->session, error, "SELECT pg_try_advisory_lock($1::int8)",
                                         keys_lock_number(s->state.keys, s->state.target->source->patch).text, NULL);
        bool taken = result && field_flag(result, 0, 0);

        PQclear(result);
        if (taken || !result)
            return taken;
        if (!observer_sleep(&s->state.target->options->observer, LOCK_PAUSE_MILLISECONDS))
            break;
    }
    fail(error, CF_ERROR_TEMPORARY, "another process is applying this source to the target under the name \"%s\"",
         buffer_text(&s->state.keys[2]));
    return with_hint(error, "Stop that one, or wait for it to end.");
}

static bool fail_partial_schema(position_store *s, cf_error *error)
{
    buffer name = {0};

    fail(error, CF_ERROR_REFUSED, "cannot follow the whole schema from here: the target has not followed it so far");
    escape_literal(&name, span_of(buffer_text(&s->state.keys[2])));
    with_hint(error,
              "Begin with an empty target. Or, if this one has the source's whole schema as of its position, run this "
              "and apply again:\n"
              "UPDATE changefile.positions SET has_whole_schema = true WHERE (system_identifier, database_oid, name) = "
              "(%s, %s, %s);",
              buffer_text(&s->state.keys[0]), buffer_text(&s->state.keys[1]), buffer_text(&name));
    buffer_free(&name);
    return false;
}

enum { END_LSN, XID, TIME, TIMELINE, EPOCH, BEGAN, WHOLE_SCHEMA, SELECTION, INPUT, OWN, LEFT_OUT, VERSION, SPOOL_ID };

static const char *text_or_null(const PGresult *result, int field)
{
    return PQgetisnull(result, 0, field) ? NULL : PQgetvalue(result, 0, field);
}

static bool fail_other_epochs(position_store *s, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the position \"%s\" on the target lies after a reseed of another spool",
         buffer_text(&s->state.keys[2]));
    with_hint(error, "Give the same input as before.");
    return with_reason(error, CF_REASON_OTHER_POSITION);
}

/* A table is left out from now on, also if no transaction follows. */
static bool store_exclusions(position_store *s, cf_error *error)
{
    const target_selection *selection = &s->selection;
    buffer list = {0};

    buffer_printf(&list, "%s%s", selection->now.left_out,
                  *selection->now.left_out && selection->returning.size ? "," : "");
    append_ascii(&list, buffer_text(&s->selection.returning));

    PGresult *result =
        !buffer_check(&list, error)
            ? NULL
            : session_query(&s->state.target->session, error,
                            "UPDATE ONLY changefile.positions SET (selection, input_selection,"
                            " own_selection, left_out, selection_version, spool_id)"
                            " = ($4, $5, $6, $7, $8, $9) WHERE " KEY_MATCHES,
                            KEY_VALUES(s->state.keys), selection->now.whole, selection->now.input, selection->now.own,
                            buffer_text(&list), number_label(selection->now.version).text,
                            number_label(selection->now.spool_id).text, NULL);

    PQclear(result);
    buffer_free(&list);
    return result != NULL;
}

static bool resume_selection(position_store *s, const PGresult *row, cf_error *error)
{
    uint64_t spool_id = s->selection.now.spool_id;
    stored_selection stored = {.whole = PQgetvalue(row, 0, SELECTION),
                               .input = text_or_null(row, INPUT),
                               .own = text_or_null(row, INPUT) ? text_or_null(row, OWN) : NULL,
                               .left_out = PQgetvalue(row, 0, LEFT_OUT),
                               .version = (uint32_t)field_number(row, 0, VERSION),
                               .spool_id = strtoull(PQgetvalue(row, 0, SPOOL_ID), NULL, 10)};

    if (s->stored.epoch > 0 && selection_is_of_other_spool(&stored, spool_id))
        return fail_other_epochs(s, error);
    return target_selection_resume(&s->selection, &stored, s->state.target->source, buffer_text(&s->state.keys[2]),
                                   error) &&
           ((stored.own && strcmp(stored.whole, s->selection.now.whole) == 0) || store_exclusions(s, error));
}

/* Locking the row waits out a killed applier's other connections, whose commits may still be on their way. */
static bool load_position(position_store *s, cf_error *error)
{
    // clang-format off
    static const char query[] =
        "SELECT end_lsn, xid, " SQL_TIME("commit_time") ", timeline, epoch, began_with_snapshot, has_whole_schema,"
        " selection, input_selection, own_selection, left_out, selection_version, spool_id,"
        " " STORED_PARTS_COLUMNS " FROM ONLY changefile.positions WHERE " KEY_MATCHES " FOR UPDATE";
    // clang-format on
    PGresult *result = session_query(&s->state.target->session, error, query, KEY_VALUES(s->state.keys), NULL);
    bool done = result || state_hint_at_grant(&s->state, true, error);

    s->has_position = PQntuples(result) > 0;
    s->began_with_snapshot = s->has_position && field_flag(result, 0, BEGAN);
    if (s->has_position) {
        s->stored = (position){field_lsn(result, 0, END_LSN), (uint32_t)field_number(result, 0, XID),
                               (cf_time)field_number(result, 0, TIME), (uint32_t)field_number(result, 0, TIMELINE),
                               (uint32_t)field_number(result, 0, EPOCH)};
        done = resume_selection(s, result, error) && stored_parts_read(&s->unfinished, result, s->stored, error);
    }
    s->has_whole_schema =
        s->has_position ? field_flag(result, 0, WHOLE_SCHEMA) : s->state.target->options->whole_schema;
    PQclear(result);
    return done && (s->has_whole_schema || !s->state.target->options->whole_schema || fail_partial_schema(s, error));
}

/* With `moves_only`, the selection stays: the present one may belong to a transaction that was rolled back. */
static void queue_position(position_store *s, pipeline *p, position at, bool moves_only)
{
#define UPSERT                                                                                                         \
    "INSERT INTO changefile.positions (system_identifier, database_oid, name, selection, end_lsn, xid, commit_time,"   \
    " timeline, began_with_snapshot, has_whole_schema, epoch, input_selection, own_selection, left_out,"               \
    " selection_version, spool_id) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)"     \
    " ON CONFLICT (system_identifier, database_oid, name) DO UPDATE"                                                   \
    " SET (end_lsn, xid, commit_time, timeline, has_whole_schema, epoch) = ($5, $6, $7, $8, $10, $11),"                \
    " window_end = CASE WHEN positions.window_end > $5 AND positions.epoch = $11 THEN positions.window_end END"
    const stored_selection *selection = &s->selection.now;
    cf_value time = value_of_integer(CF_TIMESTAMPTZ, at.time);
    buffer text = {0};

    value_append_text(&text, &time);
    pipeline_add_query(p,
                       moves_only ? UPSERT
                                  : UPSERT ", (selection, input_selection, own_selection, left_out, selection_version,"
                                           " spool_id) = ($4, $12, $13, $14, $15, $16)",
                       KEY_VALUES(s->state.keys), selection->whole, cf_lsn_label(at.end_lsn).text,
                       number_label(at.xid).text, buffer_text(&text), number_label(at.timeline).text,
                       s->began_with_snapshot ? "t" : "f", s->has_whole_schema ? "t" : "f", number_label(at.epoch).text,
                       selection->input, selection->own, selection->left_out, number_label(selection->version).text,
                       number_label(selection->spool_id).text, NULL);
    p->memory.failed |= text.failed;
    buffer_free(&text);
}

bool store_claim_patch(position_store *s, uint64_t identity, bool *is_new, cf_error *error)
{
    PGresult *result =
        session_query(&s->state.target->session, error,
                      "INSERT INTO changefile.patches VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING 1",
                      KEY_VALUES(s->state.keys), number_label(identity).text, NULL);

    *is_new = PQntuples(result) > 0;
    PQclear(result);
    return result || state_hint_at_grant(&s->state, true, error);
}

static bool run_and_free(position_store *s, pipeline *p, bool commits, cf_error *error)
{
    outcome out;

    if (commits)
        pipeline_add(p, "COMMIT", 0, ANY_COUNT);

    bool done = pipeline_run(p, s->state.target, &out);

    if (!done)
        *error = out.error;
    pipeline_free(p);
    return done;
}

bool store_open(position_store *s, uint64_t spool_id, bool stays_open, cf_error *error)
{
    const target *t = s->state.target;
    pipeline p = {0};

    if (!target_selection_begin(&s->selection, t->source, spool_id, error) ||
        !keys_make(s->state.keys, t->source, t->options->name, error) || !take_lock(s, error) ||
        !session_run(&s->state.target->session, "BEGIN", error) || !state_create(&s->state, error) ||
        !state_pass_guard(&s->state, error))
        return false;
    s->state.sync->tracks_changes = !t->source->patch;
    if (!t->source->patch &&
        !(state_upgrade(&s->state, error) && load_position(s, error) && stored_tables_load(&s->state, error)))
        return false;
    /* What a restore or an upgrade has made out of date is stored anew. */
    stored_tables_queue(&s->state, &p);
    return run_and_free(s, &p, !stays_open, error);
}

void store_close(position_store *s)
{
    target_selection_free(&s->selection);
    state_free(&s->state);
    unfinished_free(&s->unfinished);
}

void store_note_begin(position_store *s, const cf_transaction *t)
{
    s->began_with_snapshot |= !s->has_position && (t->flags & CF_SNAPSHOT);
}

void store_note_object(position_store *s)
{
    s->has_whole_schema &= s->state.target->options->whole_schema;
}

static void move_to(position_store *s, position at)
{
    s->stored = at;
    if (at.end_lsn >= s->unfinished.end || at.epoch != s->unfinished.epoch)
        unfinished_free(&s->unfinished);
}

void store_note_commit(position_store *s, position at)
{
    move_to(s, at);
    s->has_position = s->unflushed = true;
}

bool store_flush(position_store *s, position at, cf_error *error)
{
    pipeline p = {0};

    if (!s->has_position || (at.end_lsn == s->stored.end_lsn && !s->unflushed))
        return true;
    if (!session_run(&s->state.target->session, "BEGIN; SET LOCAL synchronous_commit TO DEFAULT", error) ||
        !state_pass_guard(&s->state, error))
        return false;
    queue_position(s, &p, at, true);
    if (!run_and_free(s, &p, true, error))
        return false;
    move_to(s, at);
    s->unflushed = false;
    return true;
}

void store_queue(position_store *s, pipeline *p, position at)
{
    stored_tables_queue(&s->state, p);
    queue_position(s, p, at, false);
}
