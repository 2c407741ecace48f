/* In steps: peek at a stretch of the WAL, make it durable in the spool, and only then move the slot. */
#include "capture/backlog.h"

#include "capture/copy.h"
#include "capture/intake.h"
#include "capture/slot.h"
#include "codec/change.h"
#include "codec/value.h"

#define MEGABYTES(count) ((cf_lsn)(count) << 20)
#define SHORTEST_BACKLOG MEGABYTES(8)
#define PROBE MEGABYTES(4)
#define STEP MEGABYTES(1024)

enum { FIELD_HEADER_SIZE = 6, SCHEDULE_BYTES = 64 * 1024, FLUSH_ATTEMPTS = 200, FLUSH_PAUSE_MILLISECONDS = 5 };

enum { CELL_WEIGHT = 8, HEAVY_ROW = 200 };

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

/* Before these releases, advancing a slot could give up catalog rows that an open transaction needs. */
static bool advances_safely(uint32_t version)
{
    static const uint32_t first_safe[] = {140018, 150013, 160009, 170005};

    for (size_t i = 0; i < LENGTH(first_safe); i++)
        if (version / 10000 == first_safe[i] / 10000)
            return version >= first_safe[i];
    return true;
}

static bool is_worth_a_look(const streamer *s, cf_lsn confirmed)
{
    const source_server *server = &s->source->server;

    return server->wal_end > confirmed + SHORTEST_BACKLOG && !server->on_standby &&
           advances_safely(server->identity.server_version) && s->source->newest_format == CF_FORMAT_VERSION;
}

/* The functions read only what is flushed. An end that is about to be is waited for. */
static bool find_flushed(backlog *b, cf_lsn *flushed, cf_error *error)
{
    const streamer *s = b->streamer;

    for (int attempt = 1;; attempt++) {
        PGresult *result = session_query(
            &s->source->server.sql, error,
            "SELECT " SQL_TIME(
                "clock_timestamp()") ", pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn(),"
                                     " has_function_privilege('pg_replication_slot_advance(name, pg_lsn)', 'EXECUTE')",
            NULL);

        if (!result)
            return false;

        cf_lsn inserted = field_lsn(result, 0, 2);

        b->now = (cf_time)field_number(result, 0, 0);
        *flushed = field_lsn(result, 0, 1);
        b->is_present = inserted <= *flushed;
        b->is_refused = !field_flag(result, 0, 3);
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

    cf_lsn from = b->slot.confirmed;
    cf_lsn goal = s->end_lsn && s->end_lsn < flushed ? s->end_lsn : flushed;

    if (b->is_refused || !b->slot.exists || from > spool_control(s->spool)->complete_lsn ||
        goal <= from + SHORTEST_BACKLOG || from >= b->slot.restart + STEP)
        return true;
    b->upto = goal - from > STEP + STEP / 2 ? from + STEP : goal;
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
    buffer_printf(&s->sql, "SET work_mem = '64MB'; SET statement_timeout = %d", server->address.patience_seconds * 500);
    return session_run_buffer(s, error);
}

static bool append_peek(backlog *b, cf_lsn upto, const char *most_rows, cf_error *error)
{
    capture_source *source = b->streamer->source;

    buffer_printf(&b->reader.sql, " FROM pg_logical_slot_peek_binary_changes('%s', '%s', %s", source->slot,
                  cf_lsn_label(upto).text, most_rows);

    bool done = source->type->append_arguments(source, &b->reader.sql, error);

    buffer_char(&b->reader.sql, ')');
    return done;
}

/* The message in a row of the COPY. It has no data if the row is the trailer, or NULL. */
static span message_in(const char *bytes, int size, bool is_first)
{
    int skipped = (is_first ? copy_header_size(COPY_BINARY) : 0) + FIELD_HEADER_SIZE;

    return size > skipped ? (span){bytes + skipped, (size_t)(size - skipped)} : (span){0};
}

typedef struct row_weights {
    uint64_t count;
    uint64_t sum;
} row_weights;

static bool weigh(const source_type *type, void *state, span message, row_weights *weights, cf_error *error)
{
    const cf_change *change;
    cf_step step = type->load(state, message, error) ? CF_MORE : CF_FAILED;

    while (step == CF_MORE && (step = type->next(state, &change, error)) == CF_MORE) {
        if (!op_is_row(change->op))
            continue;
        weights->count++;
        weights->sum +=
            row_size(change->new_row, change->table->column_count) + (size_t)change->table->column_count * CELL_WEIGHT;
    }
    return step == CF_DONE;
}

/* The functions save time for each row. A stream lets us pack while the server decodes, which wins on heavy rows. */
static bool probe(backlog *b, cf_error *error)
{
    const source_type *type = b->streamer->source->type;
    row_weights weights = {0};
    char *bytes;

    b->is_refused = !open_reader(b, error);
    if (b->is_refused)
        return true;
    buffer_string(&b->reader.sql, "COPY (SELECT data");
    if (!append_peek(b, b->slot.confirmed + PROBE, "8", error))
        return false;
    buffer_string(&b->reader.sql, ") TO STDOUT (FORMAT binary)");
    b->is_refused = !session_run_buffer(&b->reader, error);

    void *state = type->open(error);
    bool done = state != NULL;

    for (int row = 0, size; done && !b->is_refused && (size = session_next_row(&b->reader, &bytes)) >= 0; row++) {
        span message = message_in(bytes, size, row == 0);

        done = !message.data || weigh(type, state, message, &weights, error);
        PQfreemem(bytes);
    }
    if (state)
        type->close(state);
    b->is_refused =
        !done || b->is_refused || !session_end_copy(&b->reader, error) || weights.sum > weights.count * HEAVY_ROW;
    return done;
}

/* The slot is free between calls. The subquery runs after the function, and gives NULL if someone has moved it. */
static bool ask_for_step(backlog *b, cf_error *error)
{
    session *s = &b->reader;

    buffer_printf(&s->sql,
                  "COPY (SELECT CASE WHEN (SELECT confirmed_flush_lsn = '%s' FROM pg_replication_slots"
                  " WHERE slot_name = '%s') THEN data END",
                  cf_lsn_label(b->slot.confirmed).text, b->streamer->source->slot);
    if (!append_peek(b, b->upto, "NULL", error))
        return false;
    buffer_string(&s->sql, ") TO STDOUT (FORMAT binary)");
    b->is_refused = !session_run_buffer(s, error);
    return true;
}

static bool take_row(backlog *b, span row, cf_error *error)
{
    if (b->is_refused || b->streamer->finished || copy_is_trailer(COPY_BINARY, row))
        return true;
    b->is_refused = row.size <= FIELD_HEADER_SIZE;
    return b->is_refused ||
           (spool_set_format(b->streamer->spool, CF_FORMAT_VERSION, error) &&
            intake_take(&b->in, (span){row.data + FIELD_HEADER_SIZE, row.size - FIELD_HEADER_SIZE}, b->now, error));
}

static bool take_rows(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;
    size_t unscheduled = 0;
    char *bytes;
    bool synced;

    for (int skipped = copy_header_size(COPY_BINARY), size; (size = session_next_row(&b->reader, &bytes)) >= 0;
         skipped = 0) {
        bool taken = take_row(b, (span){bytes + skipped, size > skipped ? (size_t)(size - skipped) : 0}, error);

        PQfreemem(bytes);
        if (!taken)
            return false;
        if ((unscheduled += (size_t)size) < SCHEDULE_BYTES)
            continue;
        if (!intake_run_schedule(&b->in, false, &synced, error) || !command_poll(s->command, error))
            return false;
        b->is_refused |= observer_stops(s->source->observer);
        if (b->is_refused)
            return true;
        unscheduled *= spool_in_transaction(s->spool);
    }
    b->is_refused |= !session_end_copy(&b->reader, error);
    return true;
}

/* A step that gave no rows has not shown that the slot stood still. */
static bool close_step(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;
    slot_state after;

    s->finished &= !b->is_refused;
    if (b->is_refused)
        return !spool_in_transaction(s->spool) || spool_abandon(s->spool, error);
    if (!slot_read_own(s->source, &after, error))
        return false;
    b->is_refused = !s->finished && after.confirmed != b->slot.confirmed;
    if (b->is_refused || s->finished)
        return true;
    s->finished = b->upto == s->end_lsn;
    return spool_set_format(s->spool, CF_FORMAT_VERSION, error) &&
           spool_advance(s->spool, b->upto, b->is_present ? b->now : 0, error);
}

/* The restart position follows only over what was confirmed before, so a second call spares the next reader a step. */
static bool confirm_step(backlog *b, cf_error *error)
{
    streamer *s = b->streamer;

    if (!sampler_catch_up(&s->source->sequences, error) || !spool_sync(s->spool, error))
        return false;

    cf_lsn durable = spool_reached(s->spool).durable_lsn;

    return slot_advance(s->source, durable, error) && (s->finished || slot_advance(s->source, durable, error));
}

static bool take_step(backlog *b, cf_error *error)
{
    bool done = intake_open(&b->in, b->slot.confirmed, error) && ask_for_step(b, error) &&
                (b->is_refused || take_rows(b, error)) && close_step(b, error) &&
                (b->is_refused || confirm_step(b, error));

    intake_close(&b->in);
    return done;
}

bool backlog_read(streamer *s, cf_lsn *confirmed, cf_error *error)
{
    backlog b = {.streamer = s, .in.streamer = s};
    capture_source *source = s->source;

    if (!is_worth_a_look(s, *confirmed))
        return true;

    bool done = plan_step(&b, error) && (!b.upto || probe(&b, error));

    if (b.is_refused)
        b.upto = 0;
    if (done && b.upto)
        observer_log(source->observer, "catching up from slot \"%s\" at %s", source->slot,
                     cf_lsn_label(b.slot.confirmed).text);
    while (done && b.upto && (done = take_step(&b, error)) && !b.is_refused) {
        s->has_streamed = true;
        s->needs_healing = !s->finished && s->healer && healer_is_due(s->healer, false);
        if (s->finished || s->needs_healing || observer_stops(source->observer))
            break;
        done = plan_step(&b, error);
    }
    session_close(&b.reader);
    if (!done || s->finished || observer_stops(source->observer))
        return done;
    done = slot_read_own(source, &b.slot, error) &&
           spool_check_slot(s->spool, b.slot.exists, b.slot.invalidation[0] ? b.slot.invalidation : NULL,
                            b.slot.confirmed, UINT64_MAX, error);
    *confirmed = b.slot.confirmed;
    return done;
}
