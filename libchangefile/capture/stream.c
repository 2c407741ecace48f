/* The replication protocol: frames from the slot into the spool, and confirmations back. */
#include "capture/capture.h"

#include "base/clock.h"
#include "codec/decoder.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    DATA_HEADER_SIZE = 25,
    KEEPALIVE_SIZE = 18,
    SMALL_MESSAGE = 1024,
    FLUSH_MILLISECONDS = 10, /* how long a transaction may stay unseen by followers */
    LAGGING_FLUSH_MILLISECONDS = 50,
    SYNC_MILLISECONDS = 1000,
    IDLE_SYNC_MILLISECONDS = 3000,
    LAGGING_MICROSECONDS = 500000,
    GATHER_MICROSECONDS = 1000,
    LAGGING_GATHER_MICROSECONDS = 150,
    GOODBYE_MILLISECONDS = 1000,
    APART_MILLISECONDS = 30000, /* of work, before a connection is left so that the slot can move */
};

typedef struct stream {
    capture *capture;
    session *session;
    spool_writer *spool;
    int64_t flushed_at;
    int64_t synced_at;
    int64_t reported_at;
    int64_t heard_at;
    bool lagging;
    bool small_messages;
    bool reply_wanted; /* by the server */
    bool asked;        /* by us */
    bool seal_wanted;
    cf_lsn last_keepalive;
    confirming confirming;
    int64_t looked_at;
    cf_lsn looked_at_lsn; /* what was durable and what was received, when that was last found out */
    cf_lsn looked_at_received;
    cf_lsn confirmed;
    int64_t owed_since; /* when the spool got ahead of a slot that can only be moved apart; or 0 */
    decoder decoder;
} stream;

static bool start_replication(capture *c, cf_error *error)
{
    session *s = &c->replication;

    for (int attempt = 1;; attempt++) {
        /* The frames are packed anew here, so the server is spared their compression on a local socket. */
        buffer_printf(&s->sql, "START_REPLICATION SLOT \"%s\" LOGICAL 0/0 (\"format-version\" '%d'%s", c->slot,
                      CF_FORMAT_VERSION, PQhost(s->connection)[0] == '/' ? ", compression 'none'" : "");
        for (size_t i = 0; i < c->plugin_option_count; i++) {
            buffer_printf(&s->sql, ", \"%s\" '", c->plugin_options[i].name);
            for (const char *at = c->plugin_options[i].value; *at; at++)
                buffer_append(&s->sql, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
            buffer_char(&s->sql, '\'');
        }
        buffer_char(&s->sql, ')');
        /* From here on only reports are sent, and a frozen server must not hold one up. */
        if (session_run_buffer(s, error))
            return PQsetnonblocking(s->connection, true) == 0 || session_fail(s, NULL, error);
        if (!waits_for_slot(c, error, attempt))
            return hint_at_setup(error);
    }
}

static cf_lsn durable_lsn(const stream *st)
{
    cf_lsn complete = st->spool->control.complete_lsn;

    return complete < st->spool->received_lsn ? complete : st->spool->received_lsn;
}

/* The position to report as flushed, which is 0 if none may be. An idle source is not asked again. */
static bool choose_confirmation(stream *st, cf_lsn *lsn, cf_error *error)
{
    cf_lsn durable = durable_lsn(st);

    bool looks = durable != st->looked_at_lsn || st->spool->received_lsn != st->looked_at_received ||
                 st->confirming == CONFIRM_UNKNOWN;

    if (looks && !confirming_look(st->capture, &st->confirming, error))
        return false;
    if (looks)
        st->looked_at = clock_milliseconds();
    else if (clock_milliseconds() - st->looked_at >= SYNC_MILLISECONDS * 2)
        confirming_rest(st->capture);
    st->looked_at_lsn = durable;
    st->looked_at_received = st->spool->received_lsn;
    *lsn = st->confirming == CONFIRM_AS_USUAL && !st->capture->unproven_timeline ? durable : 0;
    st->confirmed = *lsn > st->confirmed ? *lsn : st->confirmed;
    if (st->confirming != CONFIRM_APART || st->capture->unproven_timeline || durable <= st->confirmed)
        st->owed_since = 0;
    else if (st->owed_since == 0)
        st->owed_since = clock_milliseconds();
    return true;
}

static bool report(stream *st, bool ask, cf_error *error)
{
    char message[34] = {'r'};
    cf_lsn flushed;

    if (!choose_confirmation(st, &flushed, error))
        return false;
    store_be64(message + 1, st->spool->received_lsn);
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

static bool note_proof(stream *st, const cf_change *change, cf_error *error)
{
    capture *c = st->capture;

    c->unproven_timeline = change->op != CF_COMMIT || change->transaction->end_lsn < st->spool->last.end_lsn;
    return c->unproven_timeline || spool_change_timeline(st->spool, c->source.timeline, st->spool->last.end_lsn, error);
}

static bool take_frame(stream *st, span bytes, cf_time sent_at, cf_error *error)
{
    capture *c = st->capture;
    const cf_change *change = &st->decoder.change;
    frame f;
    frame_state state = frame_parse(bytes, &f);
    cf_step step;

    if (state != FRAME_WHOLE ? !frame_fail(state, &f, error) : !decoder_load(&st->decoder, &f, error))
        return with_prefix(error, "the source sent a bad frame: ");
    while ((step = decoder_next(&st->decoder, error)) == CF_MORE) {
        if (change->op == CF_BEGIN) {
            st->lagging = sent_at - change->transaction->time > LAGGING_MICROSECONDS && change->transaction->time != 0;
            if (c->end_lsn && change->transaction->end_lsn > c->end_lsn) {
                c->finished = true;
                return spool_advance(st->spool,
                                     c->end_lsn < change->transaction->commit_lsn ? c->end_lsn
                                                                                  : change->transaction->commit_lsn,
                                     0, error);
            }
        }
        if (!spool_write(st->spool, change, error) || (c->unproven_timeline && !note_proof(st, change, error)))
            return false;
    }
    return step == CF_DONE;
}

static bool take_keepalive(stream *st, const char *message, cf_error *error)
{
    cf_lsn lsn = load_be64(message + 1);

    /* Unasked, the server speaks when it has caught up. An answer shows that only if nothing has moved. */
    bool caught_up = lsn == st->last_keepalive || (!st->asked && !message[17]);
    st->last_keepalive = lsn;
    st->asked = false;
    st->reply_wanted |= message[17] != 0;
    return spool_in_transaction(st->spool) ||
           spool_advance(st->spool, lsn, caught_up ? (cf_time)load_be64(message + 9) : 0, error);
}

static bool take_message(stream *st, span message, cf_error *error)
{
    if (message.data[0] == 'w' && message.size > DATA_HEADER_SIZE)
        return take_frame(st, (span){message.data + DATA_HEADER_SIZE, message.size - DATA_HEADER_SIZE},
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

/* Takes all that libpq holds. */
static bool take_messages(stream *st, cf_error *error)
{
    capture *c = st->capture;

    while (!c->finished) {
        char *message;
        int size = PQgetCopyData(st->session->connection, &message, true);

        if (size <= 0)
            return size == 0 || fail_ended(st, error);

        bool taken = take_message(st, (span){message, (size_t)size}, error);
        PQfreemem(message);
        if (!taken)
            return false;
        st->heard_at = -1;
        st->small_messages = size < SMALL_MESSAGE;
        c->finished |= c->end_lsn && st->spool->received_lsn >= c->end_lsn && !spool_in_transaction(st->spool);
    }
    return true;
}

/* Between transactions: lets followers see, makes durable, and seals, as each falls due. */
static bool tend_spool(stream *st, int64_t now, bool *synced, cf_error *error)
{
    spool_writer *spool = st->spool;
    bool holds = encoder_holds_changes(&spool->sealer.encoder);
    bool has_news = holds || (spool->fd >= 0 && spool->whole_size > spool->control.durable_size);

    *synced = st->seal_wanted || spool_seal_is_due(spool) || st->reply_wanted ||
              now - st->synced_at >= (has_news ? SYNC_MILLISECONDS : IDLE_SYNC_MILLISECONDS);
    if (*synced) {
        bool seals = st->seal_wanted || spool_seal_is_due(spool);

        st->seal_wanted = false;
        st->synced_at = st->flushed_at = now;
        return seals ? spool_seal(spool, error) : spool_sync(spool, error);
    }

    /* While catching up, large frames matter more than prompt ones. */
    if (!holds || now - (st->lagging ? st->heard_at : st->flushed_at) <
                      (st->lagging ? LAGGING_FLUSH_MILLISECONDS : FLUSH_MILLISECONDS))
        return true;
    st->flushed_at = now;
    return spool_flush(spool, error);
}

static bool tend(stream *st, cf_error *error)
{
    capture *c = st->capture;
    int64_t now = clock_milliseconds();
    bool synced = false;

    st->heard_at = st->heard_at < 0 ? now : st->heard_at;
    st->seal_wanted |= c->options->should_seal && c->options->should_seal(c->observer->context);
    if (!spool_in_transaction(st->spool) && !tend_spool(st, now, &synced, error))
        return false;

    bool due = now - st->reported_at >= SYNC_MILLISECONDS;
    return (!(synced || due || st->reply_wanted) || report(st, due, error)) && command_tend(c, false, error);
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

static bool must_leave(const stream *st)
{
    return st->confirming == CONFIRM_NOT_HERE ||
           (st->owed_since && clock_milliseconds() - st->owed_since >= APART_MILLISECONDS &&
            !spool_in_transaction(st->spool));
}

static bool leave(stream *st, cf_error *error)
{
    capture *c = st->capture;
    bool ends = c->finished || observer_stops(c->observer);

    if (!(ends || spool_in_transaction(st->spool) ? spool_abandon : spool_sync)(st->spool, error))
        return false;
    say_goodbye(st);
    if (!st->owed_since || confirm_apart(c, durable_lsn(st), error))
        return true;
    if (ends)
        observer_log(c->observer, "warning: could not move the slot: %s", error->message);
    return ends;
}

static bool run(stream *st, cf_error *error)
{
    capture *c = st->capture;

    for (;;) {
        if (!take_messages(st, error))
            return false;
        if (c->finished || observer_stops(c->observer) || must_leave(st))
            return leave(st, error);
        if (!tend(st, error))
            return false;

        /* Waking for each small message costs the server more than sending it does. */
        if (!spool_in_transaction(st->spool) && st->small_messages)
            usleep(st->lagging ? LAGGING_GATHER_MICROSECONDS : GATHER_MICROSECONDS);
        if (!session_await(st->session,
                           encoder_holds_changes(&st->spool->sealer.encoder) ? FLUSH_MILLISECONDS / 2 : 200, error))
            return false;
    }
}

bool capture_stream(capture *c, cf_lsn confirmed, cf_error *error)
{
    stream *st = allocate(sizeof *st, error);

    if (!st)
        return false;
    st->capture = c;
    st->session = &c->replication;
    st->spool = c->spool;
    st->confirmed = confirmed;
    st->synced_at = st->reported_at = clock_milliseconds();

    bool done = spool_resume(c->spool, confirmed, error) && start_replication(c, error);
    if (done) {
        c->spool->order.behind |= c->unproven_timeline;
        if (!c->is_quiet)
            observer_log(c->observer, "streaming from slot \"%s\" at %s", c->slot, cf_lsn_label(confirmed).text);
        c->has_streamed = true;

        done = run(st, error);
    }
    decoder_free(&st->decoder);
    free(st);
    return done;
}
