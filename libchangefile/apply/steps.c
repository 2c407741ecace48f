#include "apply/steps.h"

#include <stdarg.h>
#include <stdlib.h>

enum {
    LONGEST_PIPELINE = 2000,
    COPY_PIECE = 128 * 1024,
    SMALL_BUFFER = 16 * 1024,
    FITS_SOCKET = 16 * 1024,
    STEP_BYTES = 256
};

step *steps_add(steps *s, const char *sql, int parameter_count, int64_t expected)
{
    size_t count = (size_t)parameter_count;
    step fresh = {
        .sql = sql ? arena_string(&s->memory, sql) : NULL, .parameter_count = parameter_count, .expected = expected};

    fresh.values = arena_zeroed(&s->memory, count, sizeof(char *) + 2 * sizeof(int));
    if (fresh.values) {
        fresh.lengths = (int *)(fresh.values + count);
        fresh.formats = fresh.lengths + count;
        BUFFER_PUSH(&s->list, fresh);
    }
    s->spare = (step){0};
    return fresh.values && !s->list.failed ? &BUFFER_ITEMS(&s->list, step)[BUFFER_COUNT(&s->list, step) - 1]
                                           : &s->spare;
}

void step_set(step *st, int index, span value, bool binary)
{
    if (index >= st->parameter_count)
        return;
    st->values[index] = value.data;
    st->lengths[index] = (int)value.size;
    st->formats[index] = binary;
}

step *steps_add_query(steps *s, const char *sql, ...)
{
    const char *values[16];
    int count = 0;
    va_list arguments;

    va_start(arguments, sql);
    while (count < (int)LENGTH(values) && (values[count] = va_arg(arguments, const char *)))
        count++;
    va_end(arguments);

    step *st = steps_add(s, sql, count, ANY_COUNT);
    for (int i = 0; i < count; i++)
        step_set(st, i, span_of(arena_string(&s->memory, values[i])), false);
    return st;
}

span steps_keep(steps *s, buffer *bytes)
{
    span kept = {buffer_text(bytes), bytes->size};

    s->memory.failed |= bytes->failed;
    if (bytes->size < SMALL_BUFFER) {
        kept.data = arena_text(&s->memory, bytes->data, bytes->size);
        bytes->size = 0;
        return kept;
    }
    BUFFER_PUSH(&s->owned, *bytes);
    if (s->owned.failed)
        buffer_free(bytes);
    *bytes = (buffer){0};
    return kept;
}

static bool send_step(PGconn *connection, step *st)
{
    prepared *p = st->prepared;

    st->prepares = p && !p->ready && !p->sent;
    if (st->query)
        return PQsendQueryPrepared(connection, st->query->name, st->parameter_count, st->values, st->lengths,
                                   st->formats, 0);
    if (!p)
        return PQsendQueryParams(connection, st->sql, st->parameter_count, NULL, st->values, st->lengths, st->formats,
                                 0);
    p->sent = true;
    return (!st->prepares || PQsendPrepare(connection, p->name, p->sql, 0, NULL)) &&
           PQsendQueryPrepared(connection, p->name, st->parameter_count, st->values, st->lengths, st->formats, 0);
}

/* Notes the first failure. Returns whether the statement ran. */
static bool judge(session *connection, PGresult *result, const step *st, int64_t expected, outcome *out, bool *well)
{
    bool ran = PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
    int64_t count = ran && expected != ANY_COUNT ? strtoll(PQcmdTuples(result), NULL, 10) : ANY_COUNT;

    if (*well && (!ran || count != expected)) {
        *well = false;
        out->failed = st;
        out->count = count;

        if (ran)
            fail(&out->error, CF_ERROR_CONFLICT, "a statement changed %lld rows, not %lld", (long long)count,
                 (long long)expected);
        else
            session_fail(connection, result, &out->error);
    }
    PQclear(result);
    return ran;
}

static bool take_result(session *connection, const step *st, int64_t expected, outcome *out, bool *well)
{
    PGresult *result = session_next_result(connection);
    bool has_end = result != NULL;
    bool ran = judge(connection, result, st, expected, out, well);

    if (has_end)
        PQclear(session_next_result(connection));
    return ran;
}

static bool run_pipeline(session *connection, step *first, step *end, outcome *out)
{
    PGconn *c = connection->connection;
    bool well = PQenterPipelineMode(c);

    for (step *st = first; well && st < end; st++)
        well = send_step(c, st);
    if (!well || !PQpipelineSync(c))
        return session_fail(connection, NULL, &out->error);
    for (step *st = first; st < end && PQstatus(c) == CONNECTION_OK; st++) {
        if (st->prepares) {
            st->prepared->ready = take_result(connection, st, ANY_COUNT, out, &well);
            st->prepared->sent = false;
        }
        take_result(connection, st, st->expected, out, &well);
    }
    PQclear(session_next_result(connection));
    if (PQexitPipelineMode(c) && PQstatus(c) == CONNECTION_OK)
        return well;
    out->count = ANY_COUNT;
    return session_fail(connection, NULL, &out->error);
}

static bool run_copy(session *connection, const step *st, outcome *out)
{
    PGconn *c = connection->connection;
    PGresult *result = PQexec(c, st->sql);
    span data = st->copy_data;
    bool well = true;

    if (PQresultStatus(result) != PGRES_COPY_IN)
        return judge(connection, result, st, ANY_COUNT, out, &well);
    PQclear(result);
    for (size_t at = 0; at < data.size; at += COPY_PIECE)
        if (PQputCopyData(c, data.data + at, data.size - at < COPY_PIECE ? (int)(data.size - at) : COPY_PIECE) != 1)
            break;
    PQputCopyEnd(c, NULL);
    take_result(connection, st, st->expected, out, &well);
    return well;
}

typedef struct run {
    steps *steps;
    session *connection;
    outcome *result;
    bool well;
} run;

static void *run_all(void *argument)
{
    run *r = argument;
    step *all = BUFFER_ITEMS(&r->steps->list, step);
    size_t count = BUFFER_COUNT(&r->steps->list, step);

    for (size_t first = 0, end; r->well && first < count; first = end) {
        for (end = first + 1; !all[first].copy_data.data && end < count && !all[end].copy_data.data &&
                              !all[end - 1].is_gate && end - first < LONGEST_PIPELINE;)
            end++;
        r->well = all[first].copy_data.data ? run_copy(r->connection, all + first, r->result)
                                            : run_pipeline(r->connection, all + first, all + end, r->result);
    }
    return NULL;
}

/* Sending blocks while the server does not read, and a COPY blocks anyway. */
static bool may_block(const steps *s)
{
    size_t bytes = 0;

    for (size_t i = 0; bytes < FITS_SOCKET && i < BUFFER_COUNT(&s->list, step); i++) {
        const step *st = &BUFFER_ITEMS(&s->list, step)[i];

        bytes += st->copy_data.data ? FITS_SOCKET : STEP_BYTES + (st->sql ? strlen(st->sql) : 0);
        for (int parameter = 0; parameter < st->parameter_count; parameter++)
            bytes += (size_t)st->lengths[parameter];
    }
    return bytes >= FITS_SOCKET;
}

bool steps_run(steps *s, session *connection, outcome *result)
{
    run r = {s, connection, result, true};
    task sending;

    result->failed = NULL;
    result->count = ANY_COUNT;
    if (s->list.failed || s->memory.failed || s->owned.failed)
        return fail_memory(&result->error);
    if (pthread_equal(connection->owner, pthread_self()) && may_block(s)) {
        task_start(&sending, run_all, &r);
        session_await_task(connection, &sending);
    } else {
        run_all(&r);
    }
    return r.well;
}

void steps_reset(steps *s)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->owned, buffer); i++)
        buffer_free(&BUFFER_ITEMS(&s->owned, buffer)[i]);
    buffer_reset(&s->owned);
    buffer_reset(&s->list);
    arena_reset(&s->memory);
}

void steps_free(steps *s)
{
    steps_reset(s);
    buffer_free(&s->owned);
    buffer_free(&s->list);
    arena_free(&s->memory);
}
