/* In steps: peek at a stretch of the WAL, make it durable in the spool, and only then move the slot. */
#include "capture/backlog.h"

#include "capture/copy.h"
#include "capture/intake.h"
#include "capture/slot.h"

#define MEGABYTES(count) ((cf_lsn)(count) << 20)
#define SHORTEST_BACKLOG MEGABYTES(8)
#define SHORTEST_TO_LEAVE_A_STREAM MEGABYTES(64)
#define MOST_TO_READ_AGAIN MEGABYTES(1024)

enum { FLUSH_ATTEMPTS = 200, FLUSH_PAUSE_MILLISECONDS = 5, FIELD_HEADER_SIZE = 6, SCHEDULE_BYTES = 64 * 1024 };

typedef struct backlog {
    streamer *streamer;
    session reader; /* its own, since sequences are sampled meanwhile */
    intake in;
    slot_state slot;
    cf_lsn upto;     /* of the step, or 0 if there is none to take */
    cf_time now;     /* the server's */
    bool is_present; /* nothing had committed after `upto` by then */
    bool is_refused;
} backlog;

static bool is_possible(const streamer *s)
{
    return !s->source->server.on_standby && s->source->type->peek_bytes(s->source) > 0;
}

/* The functions read only what is flushed. An end that is about to be is waited for. */
static bool find_flushed(backlog *b, cf_lsn *flushed, cf_error *error)
{
    const streamer *s = b->streamer;

    for (int attempt = 1;; attempt++) {
        PGresult *result = session_query(
            &s->source->server.sql, error,
            "SELECT " SQL_TIME("clock_timestamp()") ", pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn()", NULL);

        if (!result)
            return false;

        cf_lsn inserted = field_lsn(result, 0, 2);

        b->now = (cf_time)field_number(result, 0, 0);
        *flushed = field_lsn(result, 0, 1);
        b->is_present = inserted <= *flushed;
        PQclear(result);
        if (s->end_lsn <= *flushed || s->end_lsn > inserted || attempt == FLUSH_ATTEMPTS ||
            !observer_sleep(s->source->observer, FLUSH_PAUSE_MILLISECONDS))
            return true;
    }
}

/* Each call reads again from the slot's restart position, which a long transaction holds back. */
static bool plan_step(backlog *b, cf_error *error)
{
    const streamer *s = b->streamer;
    cf_lsn flushed;

    b->upto = 0;
    if (!slot_read_own(s->source, &b->slot, error) || !find_flushed(b, &flushed, error))
        return false;

    cf_lsn step = s->source->type->peek_bytes(s->source);
    cf_lsn from = b->slot.confirmed;
    cf_lsn goal = s->end_lsn && s->end_lsn < flushed ? s->end_lsn : flushed;

    if (!b->slot.exists || from > spool_control(s->spool)->complete_lsn || goal <= from + SHORTEST_BACKLOG ||
        from >= b->slot.restart + MOST_TO_READ_AGAIN)
        return true;
    b->upto = goal - from > step + step / 2 ? from + step : goal;
    b->is_present &= b->upto == flushed;
    return true;
}

/* The plugin's options go in the encoding that they would have in a stream. */
static bool open_reader(backlog *b, cf_error *error)
{
    const source_server *server = &b->streamer->source->server;
    session *s = &b->reader;

    if (!session_open(s, &server->address, SESSION_LASTING, error) ||
        !session_set_encoding(s, PQparameterStatus(server->replication.connection, "client_encoding"), error))
        return false;
    buffer_printf(&s->sql, "SET statement_timeout = %d", server->address.patience_seconds * 500);
    return session_run_buffer(s, error);
}

/* After a kill or a stream, the slot may be in use for a moment. A COPY would say so only once it has begun. */
static bool ask_for_step(backlog *b, cf_error *error)
{
    capture_source *source = b->streamer->source;

    b->is_refused = b->slot.active && !source->type->confirm(source, b->slot.confirmed, error);
    if (!source->type->prepare_peek(source, b->in.source_state, b->slot.confirmed, b->upto, &b->reader, error))
        return false;
    b->is_refused = b->is_refused || !session_run_buffer(&b->reader, error);
    b->streamer->has_streamed |= !b->is_refused;
    return true;
}

static bool take_row(backlog *b, span row, cf_error *error)
{
    streamer *s = b->streamer;

    if (s->source->type->peeks_in_binary) {
        if (copy_is_trailer(COPY_BINARY, row) || (b->is_refused = row.size <= FIELD_HEADER_SIZE))
            return true;
        row = (span){row.data + FIELD_HEADER_SIZE, row.size - FIELD_HEADER_SIZE};
    }
    return s->finished ||
           (spool_set_format(s->spool, CF_FORMAT_VERSION, error) && intake_take(&b->in, row, b->now, error));
}

static bool keep_schedule(backlog *b, cf_error *error)
{
    bool synced;

    b->is_refused |= observer_stops(b->streamer->source->observer);
    return intake_release(&b->in, error) && intake_run_schedule(&b->in, false, &synced, error) &&
           command_poll(b->streamer->command, error);
}

static bool take_messages(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;
    int skipped = s->source->type->peeks_in_binary ? copy_header_size(COPY_BINARY) : 0;
    size_t unscheduled = 0;
    char *bytes;

    for (int size; !b->is_refused && (size = session_next_row(&b->reader, &bytes)) >= 0; skipped = 0) {
        bool taken = take_row(b, (span){bytes + skipped, size > skipped ? (size_t)(size - skipped) : 0}, error);

        PQfreemem(bytes);
        unscheduled += (size_t)size;
        if (!taken || (unscheduled >= SCHEDULE_BYTES && !keep_schedule(b, error)))
            return false;
        if (unscheduled >= SCHEDULE_BYTES && !spool_in_transaction(s->spool))
            unscheduled = 0;
    }
    b->is_refused = b->is_refused || !session_end_copy(&b->reader, error);
    while (!b->is_refused && !s->finished && intake_holds(&b->in)) {
        observer_sleep(s->source->observer, FLUSH_PAUSE_MILLISECONDS);
        if (!keep_schedule(b, error))
            return false;
    }
    return true;
}

/* A binary COPY with no rows has not shown that the slot stood still. */
static bool close_step(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;
    slot_state after = b->slot;

    if (s->source->type->peeks_in_binary && !b->is_refused && !slot_read_own(s->source, &after, error))
        return false;
    b->is_refused |= after.confirmed != b->slot.confirmed;
    s->finished &= !b->is_refused;
    if (b->is_refused)
        return !spool_in_transaction(s->spool) || spool_abandon(s->spool, error);
    if (s->finished)
        return true;
    s->finished = b->upto == s->end_lsn;
    return spool_set_format(s->spool, CF_FORMAT_VERSION, error) &&
           spool_advance(s->spool, b->upto, b->is_present ? b->now : 0, error);
}

static bool confirm_step(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;

    return sampler_catch_up(&s->source->sequences, error) && spool_sync(s->spool, error) &&
           s->source->type->confirm(s->source, spool_reached(s->spool).durable_lsn, error);
}

static bool take_step(backlog *b, cf_error *error)
{
    bool done = intake_open(&b->in, b->slot.confirmed, error) && ask_for_step(b, error) &&
                (b->is_refused || take_messages(b, error)) && close_step(b, error) &&
                (b->is_refused || confirm_step(b, error));

    intake_close(&b->in);
    return done;
}

bool backlog_read(streamer *s, cf_lsn *confirmed, cf_error *error)
{
    backlog b = {.streamer = s, .in.streamer = s};
    capture_source *source = s->source;

    if (!is_possible(s) || source->server.wal_end <= *confirmed + SHORTEST_BACKLOG)
        return true;

    bool done = plan_step(&b, error);

    b.is_refused |= done && b.upto && !open_reader(&b, error);
    b.upto = b.is_refused ? 0 : b.upto;
    if (done && b.upto)
        observer_log(source->observer, "catching up from slot \"%s\" at %s", source->slot,
                     cf_lsn_label(b.slot.confirmed).text);
    while (done && b.upto && (done = take_step(&b, error)) && !b.is_refused) {
        s->needs_healing = !s->finished && s->healer && healer_is_due(s->healer, false);
        if (s->finished || s->needs_healing || observer_stops(source->observer))
            break;
        done = plan_step(&b, error);
    }
    session_close(&b.reader);
    s->only_streams = b.is_refused;
    if (!done || s->finished || observer_stops(source->observer))
        return done;
    done = slot_read_own(source, &b.slot, error) &&
           spool_check_slot(s->spool, b.slot.exists, b.slot.invalidation[0] ? b.slot.invalidation : NULL,
                            b.slot.confirmed, UINT64_MAX, error);
    *confirmed = b.slot.confirmed;
    return done;
}

bool backlog_has_grown(streamer *s)
{
    source_server *server = &s->source->server;
    backlog b = {.streamer = s};
    cf_error ignored;

    if (!is_possible(s) || s->only_streams)
        return false;
    if (!server->sql.connection && !server_open_sql(server, &ignored)) {
        session_close(&server->sql);
        return false;
    }
    return plan_step(&b, &ignored) && b.upto > spool_reached(s->spool).received_lsn + SHORTEST_TO_LEAVE_A_STREAM;
}
