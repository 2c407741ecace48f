/* Requests to libpq in pipeline mode, and their results. */
#include "apply/pipeline.h"

#include <stdarg.h>
#include <stdlib.h>

enum {
    LONGEST_PIPELINE = 2000,
    COPY_PIECE = 128 * 1024,
    SMALL_BUFFER = 16 * 1024,
    FITS_SOCKET = 16 * 1024,
    REQUEST_BYTES = 256
};

request *pipeline_add(pipeline *s, const char *sql, int parameter_count, int64_t expected)
{
    size_t count = (size_t)parameter_count;
    request fresh = {
        .sql = sql ? arena_string(&s->memory, sql) : NULL, .parameter_count = parameter_count, .expected = expected};

    fresh.values = arena_zeroed(&s->memory, count, sizeof(char *) + 2 * sizeof(int));
    if (fresh.values) {
        fresh.lengths = (int *)(fresh.values + count);
        fresh.formats = fresh.lengths + count;
        BUFFER_PUSH(&s->list, fresh);
    }
    s->spare = (request){0};
    return fresh.values && !s->list.failed ? &BUFFER_ITEMS(&s->list, request)[BUFFER_COUNT(&s->list, request) - 1]
                                           : &s->spare;
}

void request_set(request *rq, int index, span value, bool binary)
{
    if (index >= rq->parameter_count)
        return;
    rq->values[index] = value.data;
    rq->lengths[index] = (int)value.size;
    rq->formats[index] = binary;
}

request *pipeline_add_query(pipeline *s, const char *sql, ...)
{
    const char *values[16];
    int count = 0;
    va_list arguments;

    va_start(arguments, sql);
    while (count < (int)LENGTH(values) && (values[count] = va_arg(arguments, const char *)))
        count++;
    va_end(arguments);

    request *rq = pipeline_add(s, sql, count, ANY_COUNT);
    for (int i = 0; i < count; i++)
        request_set(rq, i, span_of(arena_string(&s->memory, values[i])), false);
    return rq;
}

span pipeline_keep(pipeline *s, buffer *bytes)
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

static bool send_request(target *t, request *rq, cf_error *error)
{
    PGconn *c = t->session.connection;
    cf_label numbered = rq->number ? number_label(rq->number) : (cf_label){""};
    const char *name = rq->query ? rq->query->name : numbered.text;

    rq->prepares = rq->number && !map_get(&t->prepared, rq->number);
    if (rq->prepares && !map_put(&t->prepared, rq->number, t, error))
        return false;
    return ((!rq->prepares || PQsendPrepare(c, name, rq->sql, 0, NULL)) &&
            (*name ? PQsendQueryPrepared(c, name, rq->parameter_count, rq->values, rq->lengths, rq->formats, 0)
                   : PQsendQueryParams(c, rq->sql, rq->parameter_count, NULL, rq->values, rq->lengths, rq->formats,
                                       0))) ||
           session_fail(&t->session, NULL, error);
}

void pipeline_deallocate(target *t, uint64_t number)
{
    if (map_remove(&t->prepared, number))
        buffer_printf(&t->session.sql, "DEALLOCATE \"%s\";", number_label(number).text);
}

/* Notes the first failure. Returns whether the statement ran. */
static bool judge(session *connection, PGresult *result, const request *rq, int64_t expected, outcome *out, bool *well)
{
    bool ran = PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
    int64_t count = ran && expected != ANY_COUNT ? strtoll(PQcmdTuples(result), NULL, 10) : ANY_COUNT;
    bool answers = *well && rq->answer;

    if (*well && (!ran || count != expected)) {
        *well = false;
        out->failed = rq;
        out->count = count;

        if (ran)
            fail(&out->error, CF_ERROR_CONFLICT, "a statement changed %lld rows, not %lld", (long long)count,
                 (long long)expected);
        else
            session_fail(connection, result, &out->error);
    }
    PQclear(answers ? *rq->answer : result);
    if (answers)
        *rq->answer = result;
    return ran;
}

static bool take_result(session *connection, const request *rq, int64_t expected, outcome *out, bool *well)
{
    PGresult *result = session_next_result(connection);
    bool has_end = result != NULL;
    bool ran = judge(connection, result, rq, expected, out, well);

    if (has_end)
        PQclear(session_next_result(connection));
    return ran;
}

static bool run_pipeline(target *t, request *first, request *end, outcome *out)
{
    session *connection = &t->session;
    PGconn *c = connection->connection;

    for (const request *rq = first; rq < end; rq++)
        if (rq->query && !session_prepare(connection, rq->query, &out->error))
            return false;

    bool well = PQenterPipelineMode(c) || session_fail(connection, NULL, &out->error);

    for (request *rq = first; well && rq < end; rq++)
        well = send_request(t, rq, &out->error);
    connection->lost |= !well; /* it is left in the middle of a pipeline */
    if (!well || !PQpipelineSync(c))
        return well && session_fail(connection, NULL, &out->error);
    for (request *rq = first; rq < end && PQstatus(c) == CONNECTION_OK; rq++) {
        if (rq->prepares && !take_result(connection, rq, ANY_COUNT, out, &well))
            map_remove(&t->prepared, rq->number);
        take_result(connection, rq, rq->expected, out, &well);
    }
    PQclear(session_next_result(connection));
    if (PQexitPipelineMode(c) && PQstatus(c) == CONNECTION_OK)
        return well;
    out->count = ANY_COUNT;
    return session_fail(connection, NULL, &out->error);
}

static bool run_copy(session *connection, const request *rq, outcome *out)
{
    PGconn *c = connection->connection;
    PGresult *result = PQexec(c, rq->sql);
    span data = rq->copy_data;
    bool well = true;

    if (PQresultStatus(result) != PGRES_COPY_IN)
        return judge(connection, result, rq, ANY_COUNT, out, &well);
    PQclear(result);
    for (size_t at = 0; at < data.size; at += COPY_PIECE)
        if (PQputCopyData(c, data.data + at, data.size - at < COPY_PIECE ? (int)(data.size - at) : COPY_PIECE) != 1)
            break;
    PQputCopyEnd(c, NULL);
    take_result(connection, rq, rq->expected, out, &well);
    return well;
}

typedef struct run {
    pipeline *pipeline;
    target *target;
    outcome *result;
    bool well;
} run;

static void *run_all(void *argument)
{
    run *r = argument;
    request *all = BUFFER_ITEMS(&r->pipeline->list, request);
    size_t count = BUFFER_COUNT(&r->pipeline->list, request);

    for (size_t first = 0, end; r->well && first < count; first = end) {
        for (end = first + 1; !all[first].copy_data.data && end < count && !all[end].copy_data.data &&
                              !all[end - 1].is_gate && end - first < LONGEST_PIPELINE;)
            end++;
        r->well = all[first].copy_data.data ? run_copy(&r->target->session, all + first, r->result)
                                            : run_pipeline(r->target, all + first, all + end, r->result);
    }
    return NULL;
}

/* Sending blocks while the server does not read, and a COPY blocks anyway. */
static bool may_block(const pipeline *s)
{
    size_t bytes = 0;

    for (size_t i = 0; bytes < FITS_SOCKET && i < BUFFER_COUNT(&s->list, request); i++) {
        const request *rq = &BUFFER_ITEMS(&s->list, request)[i];

        bytes += rq->copy_data.data ? FITS_SOCKET : REQUEST_BYTES + (rq->sql ? strlen(rq->sql) : 0);
        for (int parameter = 0; parameter < rq->parameter_count; parameter++)
            bytes += (size_t)rq->lengths[parameter];
    }
    return bytes >= FITS_SOCKET;
}

bool pipeline_run(pipeline *s, target *t, outcome *result)
{
    run r = {s, t, result, true};
    task sending;

    result->failed = NULL;
    result->count = ANY_COUNT;
    if (s->list.failed || s->memory.failed || s->owned.failed)
        return fail_memory(&result->error);
    if (pthread_equal(t->session.owner, pthread_self()) && may_block(s)) {
        task_start(&sending, run_all, &r);
        session_await_task(&t->session, &sending);
    } else {
        run_all(&r);
    }
    return r.well;
}

void pipeline_reset(pipeline *s)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->owned, buffer); i++)
        buffer_free(&BUFFER_ITEMS(&s->owned, buffer)[i]);
    buffer_reset(&s->owned);
    buffer_reset(&s->list);
    arena_reset(&s->memory);
}

void pipeline_free(pipeline *s)
{
    pipeline_reset(s);
    buffer_free(&s->owned);
    buffer_free(&s->list);
    arena_free(&s->memory);
}
