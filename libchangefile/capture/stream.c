/* The replication protocol: messages from the slot into the spool, and confirmations back. */
#include "capture/stream.h"

#include "base/clock.h"
#include "capture/backlog.h"
#include "capture/intake.h"
#include "spool/schedule.h"

#include <unistd.h>

enum {
    DATA_HEADER_SIZE = 25,
    KEEPALIVE_SIZE = 18,
    SMALL_MESSAGE = 1024,
    REPORT_MILLISECONDS = 1000,
    GATHER_MICROSECONDS = 1000,
    LAGGING_GATHER_MICROSECONDS = 150,
    BACKLOG_LOOK_MILLISECONDS = 2000,
    HOLD_MILLISECONDS = 2,
    GOODBYE_MILLISECONDS = 1000,
    LAST_SAMPLE_MILLISECONDS = 1000,
};

typedef struct stream {
    streamer *streamer;
    capture_source *source;
    intake in;
    session *session;
    spool_writer *spool;
    int64_t reported_at;
    int64_t backlog_looked_at;
    bool small_messages;
    bool reply_wanted; /* by the server */
    bool asked;        /* by us */
    int64_t stops_at;  /* 0 until the observer says to stop */
    cf_lsn last_keepalive;
} stream;

static bool report(stream *st, bool ask, cf_error *error)
{
    char message[34] = {'r'};
    spool_progress reached = spool_reached(st->spool);
    cf_lsn flushed;

    if (!feedback_choose(&st->streamer->feedback, reached, st->in.unproven_timeline, &flushed, error))
        return false;
    store_be64(message + 1, reached.received_lsn);
    store_be64(message + 9, flushed);
    store_be64(message + 17, flushed);
    store_be64(message + 25, (uint64_t)cf_time_now());
    message[33] = (char)ask;
    st->asked |= ask;
    st->reply_wanted = false;
    st->reported_at = clock_milliseconds();
    return (PQputCopyData(st->session->connection, message, sizeof message) >= 0 &&
            PQflush(st->session->connection) >= 0) ||
           session_fail(st->session, NULL, error);
}

static bool take_keepalive(stream *st, const char *message, cf_error *error)
{
    cf_lsn lsn = load_be64(message + 1);

    /* Unasked, the server speaks when it has caught up. An answer shows that only if nothing has moved. */
    bool caught_up = lsn == st->last_keepalive || (!st->asked && !message[17]);
    st->last_keepalive = lsn;
    st->asked = false;
    st->reply_wanted |= message[17] != 0;
    return intake_reach(&st->in, lsn, caught_up ? (cf_time)load_be64(message + 9) : 0, error);
}

static bool take_message(stream *st, span message, cf_error *error)
{
    if (message.data[0] == 'w' && message.size > DATA_HEADER_SIZE)
        return intake_take(&st->in, (span){message.data + DATA_HEADER_SIZE, message.size - DATA_HEADER_SIZE},
                           (cf_time)load_be64(message.data + 17), error);
    if (message.data[0] == 'k' && message.size == KEEPALIVE_SIZE)
        return take_keepalive(st, message.data, error);
    return fail(error, CF_ERROR_REFUSED, "the source sent an unknown replication message");
}

static bool fail_ended(stream *st, cf_error *error)
{
    PGresult *result = session_next_result(st->session);

    session_fail(st->session, result, error);
    if (PQresultStatus(result) != PGRES_FATAL_ERROR && !st->session->given_up) {
        fail(error, CF_ERROR_TEMPORARY, "the source ended the stream");
        error_set_state(error, SQLSTATE_CONNECTION_LOST);
    }
    PQclear(result);
    return false;
}

static void note_end(streamer *s)
{
    s->finished |= s->end_lsn && spool_reached(s->spool).received_lsn >= s->end_lsn && !spool_in_transaction(s->spool);
}

/* Takes all that libpq holds. */
static bool take_messages(stream *st, cf_error *error)
{
    streamer *s = st->streamer;

    while (!s->finished) {
        char *message;
        int size = PQgetCopyData(st->session->connection, &message, true);

        if (size <= 0)
            return size == 0 || fail_ended(st, error);

        bool taken = take_message(st, (span){message, (size_t)size}, error);
        PQfreemem(message);
        if (!taken)
            return false;
        st->in.heard_at = -1;
        st->small_messages = size < SMALL_MESSAGE;
        note_end(s);
    }
    return true;
}

static bool sync_and_report(stream *st, cf_error *error)
{
    streamer *s = st->streamer;
    int64_t now = clock_milliseconds();
    bool synced = false;

    if (!intake_run_schedule(&st->in, st->reply_wanted, &synced, error))
        return false;

    bool due = now - st->reported_at >= REPORT_MILLISECONDS;
    return (!(synced || due || st->reply_wanted) || report(st, due, error)) && command_poll(s->command, error);
}

/* Waits for the server to take the last confirmation and to let go of the slot. */
static void say_goodbye(stream *st)
{
    PGconn *connection = st->session->connection;
    int64_t deadline = clock_milliseconds() + GOODBYE_MILLISECONDS;
    cf_error ignored;

    if (!report(st, false, &ignored) || PQputCopyEnd(connection, NULL) != 1 || PQflush(connection) < 0)
        return;
    for (int size = 0; clock_milliseconds() < deadline && (size >= 0 || PQisBusy(connection));) {
        char *message = NULL;

        size = size < 0 ? size : PQgetCopyData(connection, &message, true);
        PQfreemem(message);
        if ((size == 0 || (size < 0 && PQisBusy(connection))) && !session_await(st->session, 10, &ignored))
            return;
    }
}

static bool leave(stream *st, cf_error *error)
{
    streamer *s = st->streamer;
    bool ends = s->finished || observer_stops(st->source->observer);

    if ((!spool_in_transaction(st->spool) && !sampler_catch_up(&st->source->sequences, error)) ||
        !(ends || spool_in_transaction(st->spool) ? spool_abandon : spool_sync)(st->spool, error))
        return false;
    say_goodbye(st);
    if (feedback_settle(&s->feedback, spool_reached(st->spool).durable_lsn, error))
        return true;
    if (ends)
        observer_log(st->source->observer, "warning: could not move the slot: %s", error->message);
    return ends;
}

/* A stop seals, and that seal too waits a moment for its sample. */
static bool is_time_to_stop(stream *st)
{
    if (!observer_stops(st->source->observer))
        return false;
    if (!st->stops_at) {
        st->stops_at = clock_milliseconds() + LAST_SAMPLE_MILLISECONDS;
        st->in.seal_wanted = !spool_in_transaction(st->spool);
    }
    return clock_milliseconds() >= st->stops_at || !(st->in.seal_wanted || sampler_owes_seal(&st->source->sequences));
}

static bool has_fallen_behind(stream *st)
{
    if (!st->in.lagging || st->in.unproven_timeline || spool_in_transaction(st->spool) ||
        clock_milliseconds() - st->backlog_looked_at < BACKLOG_LOOK_MILLISECONDS)
        return false;
    st->backlog_looked_at = clock_milliseconds();
    st->in.lagging = false; /* until the next transaction says so again */
    return backlog_has_grown(st->streamer);
}

static bool run(stream *st, cf_error *error)
{
    streamer *s = st->streamer;

    for (;;) {
        if (!take_messages(st, error) || !intake_release(&st->in, error))
            return false;
        note_end(s);
        s->needs_healing = s->healer && !st->stops_at && !spool_in_transaction(st->spool) &&
                           !st->in.unproven_timeline && healer_is_due(s->healer, false);
        if (s->finished || s->needs_healing || is_time_to_stop(st) || has_fallen_behind(st) ||
            feedback_needs_new_connection(&s->feedback, spool_in_transaction(st->spool)))
            return leave(st, error);
        if (!sync_and_report(st, error))
            return false;

        if (st->stops_at && is_time_to_stop(st))
            return leave(st, error);

        /* Waking for each small message costs the server more than sending it does. */
        if (st->small_messages && !intake_is_in_transaction(&st->in))
            usleep(st->in.lagging ? LAGGING_GATHER_MICROSECONDS : GATHER_MICROSECONDS);
        if (!session_await(st->session, intake_holds(&st->in) ? HOLD_MILLISECONDS : spool_wait_milliseconds(st->spool),
                           error))
            return false;
    }
}

/* In an older format, changes to the spool's objects go missing, which only a synchronous standby must accept. */
static bool follow_format(const streamer *s, cf_error *error)
{
    int own = spool_control(s->spool)->source.format;
    int offered = s->source->server.identity.format;

    if (offered >= own || offered == s->source->newest_format)
        return spool_set_format(s->spool, offered, error);
    fail(error, CF_ERROR_REFUSED, "the spool has format %d, and the source's plugin has only format %d", own, offered);
    return with_hint(error, "Install the newer plugin on the source, or start a new spool in another directory.");
}

bool stream_run(streamer *s, stream_start start, cf_error *error)
{
    capture_source *source = s->source;
    stream st = {.streamer = s,
                 .source = source,
                 .session = &source->server.replication,
                 .spool = s->spool,
                 .in = {.streamer = s, .unproven_timeline = start.unproven_timeline}};

    s->finished = s->end_lsn && start.confirmed >= s->end_lsn;
    if (!s->finished && !start.unproven_timeline && !backlog_read(s, &start.confirmed, error))
        return false;
    if (s->finished || s->needs_healing || observer_stops(source->observer))
        return true;

    bool done = intake_open(&st.in, start.confirmed, error) && source->type->start(source, st.in.source_state, error);

    if (done) {
        if (!start.is_quiet)
            observer_log(source->observer, "streaming from slot \"%s\" at %s", source->slot,
                         cf_lsn_label(start.confirmed).text);
        s->has_streamed = true;
        st.reported_at = st.backlog_looked_at = clock_milliseconds();
        feedback_start(&s->feedback, source, start.confirmed);
        done = follow_format(s, error) && run(&st, error);
        feedback_end(&s->feedback);
    }
    intake_close(&st.in);
    if (!done && source->type->take_failure)
        source->type->take_failure(source, error);
    return done;
}
