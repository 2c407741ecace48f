/* A piece that fails for any cause is left to the leader, which gets past the cause or reports it. */
#include "capture/copy_helper.h"

#include "base/escape.h"
#include "stream/sealed.h"

#include <stdlib.h>

enum { MESSAGES_BYTES = 256 * 1024, LOOK_MILLISECONDS = 50 };

struct copy_helper {
    const helper_brief *brief;
    int number;
    task task;
    cf_observer observer;
    session sql;
    const cf_table *locked; /* as the pieces name it */

    /* Of the present piece. */
    const cf_table *table; /* a copy, since threads cannot share the count of its references */
    copy_form form;
    buffer messages;
    encoder encoder;
    row_tally tally;
    bool owes_tally;
    copy_parser parser;
};

static bool should_stop(void *context)
{
    const copy_helper *h = context;

    return queue_is_stopped(h->brief->queue);
}

static bool put(const copy_helper *h, parcel contents, cf_error *error)
{
    return queue_put(h->brief->queue, h->number, &contents, error);
}

static bool put_frame(void *context, span bytes, bool closing, cf_error *error)
{
    copy_helper *h = context;

    (void)closing;
    h->owes_tally = true;
    return put(h, (parcel){.kind = PARCEL_FRAME, .bytes = bytes}, error);
}

static bool put_encoded(copy_helper *h, cf_error *error)
{
    bool done = encoder_cut(&h->encoder, error) && put(h, (parcel){.kind = PARCEL_TALLY, .tally = h->tally}, error);

    h->tally = (row_tally){0};
    h->owes_tally = false;
    return done;
}

static bool encode_row(void *context, span message, cf_error *error)
{
    copy_helper *h = context;
    const cf_value *row = copy_parse_row(&h->parser, h->table, h->form, message, error);

    if (!row || !encoder_write(&h->encoder, &(cf_change){.op = CF_ROW, .table = h->table, .new_row = row}, error))
        return false;
    h->tally.rows++;
    h->tally.bytes += row_size(row, h->table->column_count);

    bool ends_block = h->owes_tally || h->encoder.weight >= h->brief->budget.block_weight;

    return (!ends_block || put_encoded(h, error)) && copy_may_go_on(&h->observer, error);
}

static bool put_messages(copy_helper *h, cf_error *error)
{
    parcel contents = {.kind = PARCEL_MESSAGES, .form = h->form, .bytes = buffer_span(&h->messages)};

    h->messages.size = 0;
    return buffer_check(&h->messages, error) && (contents.bytes.size == 0 || put(h, contents, error));
}

static bool gather_row(void *context, span message, cf_error *error)
{
    copy_helper *h = context;
    uint32_t size = (uint32_t)message.size;

    BUFFER_PUSH(&h->messages, size);
    buffer_append(&h->messages, message.data, message.size);
    return h->messages.size < MESSAGES_BYTES || (put_messages(h, error) && copy_may_go_on(&h->observer, error));
}

static bool choose_form(copy_helper *h, const copy_piece *piece, cf_error *error)
{
    bool is_trusted;

    if (range_is_whole(piece->pages))
        return copy_guard_choose_form(h->brief->guard, &h->observer, piece->table, &h->form, error);
    h->form = copy_best_form(piece->table);
    return copy_guard_ask(h->brief->guard, &h->observer, piece->table, &is_trusted, error) &&
           (is_trusted || fail(error, CF_ERROR_REFUSED, "table %s has new code", piece->table->label));
}

/* No lock holds a schema's name. This divides by zero if the table's name has come to mean another. */
static void append_name_check(buffer *sql, const cf_table *table)
{
    buffer name = {0};

    escape_regclass(&name, table->schema, table->name);
    buffer_string(sql, "SELECT 1 OPERATOR(pg_catalog./) (");
    escape_literal(sql, buffer_span(&name));
    buffer_printf(sql, "::pg_catalog.regclass::pg_catalog.oid OPERATOR(pg_catalog.=) '%u')::pg_catalog.int4;",
                  table->oid);
    sql->failed |= name.failed;
    buffer_free(&name);
}

/*
 * A lock would queue behind DDL that waits for the leader, which waits for us: a deadlock that the server cannot see.
 * It is kept from range to range, so that such DDL does not take the rest of the table from us.
 */
static bool begin_copy(copy_helper *h, const copy_piece *piece, cf_error *error)
{
    buffer *sql = &h->sql.sql;

    if (h->locked != piece->table) {
        buffer_string(sql, "ROLLBACK TO unlocked; LOCK TABLE ONLY ");
        escape_qualified(sql, piece->table->schema, piece->table->name);
        buffer_string(sql, " IN ACCESS SHARE MODE NOWAIT;");
    }
    h->locked = piece->table;
    append_name_check(sql, piece->table);
    copy_append_statement(sql, piece->table, h->form, piece->pages);
    return session_run_buffer(&h->sql, error);
}

static bool copy_piece_rows(copy_helper *h, const copy_piece *piece, cf_error *error)
{
    if (!choose_form(h, piece, error) || !begin_copy(h, piece, error))
        return false;
    buffer_reset(&h->messages);
    if (piece->is_small)
        return copy_receive(&h->sql, piece->table, h->form, gather_row, h, error) && put_messages(h, error);
    cf_table_release(h->table);
    h->tally = (row_tally){0};
    h->owes_tally = false;
    return (h->table = table_unpack(table_definition(piece->table), piece->table->encoding, error)) &&
           encoder_join(&h->encoder, &h->brief->transaction, h->table, piece->version, error) &&
           copy_receive(&h->sql, h->table, h->form, encode_row, h, error) && put_encoded(h, error);
}

static bool import_snapshot(copy_helper *h, cf_error *error)
{
    const helper_brief *brief = h->brief;
    endpoint address = brief->server->address;

    address.observer = &h->observer;
    if (!session_open(&h->sql, &address, SESSION_LASTING, error) ||
        !session_set_encoding(&h->sql, brief->server->identity.encoding, error))
        return false;
    copy_append_import(&h->sql.sql, PQgetvalue(brief->exported, 0, 0));
    /* The timeout is for the locks on indexes and TOAST tables, which cannot be asked for with NOWAIT. */
    buffer_string(&h->sql.sql, COPY_IN_ORDER_SQL "SET LOCAL lock_timeout = '200ms'; SAVEPOINT unlocked;"
                                                 "SELECT pg_postmaster_start_time()");

    PGresult *result = session_query_buffer(&h->sql, error);
    bool done = result && (strcmp(PQgetvalue(result, 0, 0), PQgetvalue(brief->exported, 0, 1)) == 0 ||
                           fail(error, CF_ERROR_TEMPORARY, "a connection has reached another server"));

    PQclear(result);
    h->sql.patience_seconds = 0;
    return done;
}

static void *help(void *context)
{
    copy_helper *h = context;
    copy_queue *queue = h->brief->queue;
    cf_error error;
    bool is_sound = import_snapshot(h, &error);

    for (const copy_piece *piece; is_sound && (piece = queue_take_piece(queue, h->number));) {
        bool is_whole = copy_piece_rows(h, piece, &error);

        queue_end_piece(queue, h->number, is_whole);
        if (is_whole && !queue_is_far_ahead(queue, h->number))
            continue;
        /* No lock may be held while we wait for the leader. */
        h->locked = NULL;
        is_sound = !h->sql.lost && session_run(&h->sql, "ROLLBACK TO unlocked", is_whole ? &error : &(cf_error){0});
    }
    queue_leave(queue, h->number, is_sound || should_stop(h) ? NULL : &error);
    session_close(&h->sql);
    encoder_free(&h->encoder);
    cf_table_release(h->table);
    buffer_free(&h->messages);
    copy_parser_free(&h->parser);
    return NULL;
}

copy_helper *helper_start(const helper_brief *brief, int number)
{
    cf_error error;
    copy_helper *h = allocate(sizeof *h, &error);

    if (h) {
        h->brief = brief;
        h->number = number;
        h->observer = (cf_observer){.should_stop = should_stop, .context = h};
        sealer_init_encoder(&h->encoder, put_frame, h);
        if (task_try_start(&h->task, help, h))
            return h;
        fail(&error, CF_ERROR_TEMPORARY, "could not start a thread");
    }
    queue_leave(brief->queue, number, &error);
    free(h);
    return NULL;
}

void helper_end(copy_helper *h)
{
    while (h && !task_join(&h->task, LOOK_MILLISECONDS))
        continue;
    free(h);
}
