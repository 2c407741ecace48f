/* Writes what the helpers have made of a table, and copies what they have left of it. */
#include "capture/snapshot_rows.h"

#include <stdlib.h>

enum { ROWS_BETWEEN_REPORTS = 4096 };

bool rows_start_helpers(snapshot_rows *r, const buffer *tables, int jobs, const cf_transaction *transaction,
                        cf_error *error)
{
    session *sql = &r->server->sql;

    /* The savepoint gives back the locks on TOAST tables. */
    if (!session_run(sql, "SAVEPOINT planning", error) ||
        !copy_plan(&(copy_planner){sql, r->guard, r->spool, r->observer, jobs}, tables, &r->pieces, error) ||
        !session_run(sql, "ROLLBACK TO planning; RELEASE planning", error))
        return false;

    size_t pieces = BUFFER_COUNT(&r->pieces, copy_piece);
    int count = pieces < (size_t)jobs ? (int)pieces : jobs;

    if (count < 2)
        return true;
    r->brief = (helper_brief){
        .server = r->server, .guard = r->guard, .transaction = *transaction, .budget = copy_budget_for(jobs)};
    if (!(r->brief.exported = session_query(sql, error, HELPER_EXPORT_SQL, NULL)) ||
        !(r->brief.queue = queue_create(&r->pieces, count, r->brief.budget, error)))
        return false;
    for (; r->helper_count < count; r->helper_count++)
        r->helpers[r->helper_count] = helper_start(&r->brief, r->helper_count);
    return true;
}

static void report_failed_helpers(snapshot_rows *r)
{
    cf_error cause;
    int failed = queue_failures(r->brief.queue, r->failed_helpers, &cause);

    if (failed > r->failed_helpers)
        observer_log(r->observer, "warning: the snapshot goes on with %d of %d jobs: %s",
                     failed < r->helper_count ? r->helper_count - failed : 1, r->helper_count, cause.message);
    r->failed_helpers = failed;
}

void rows_end(snapshot_rows *r)
{
    if (r->brief.queue) {
        queue_stop(r->brief.queue);
        for (int i = 0; i < r->helper_count; i++)
            helper_end(r->helpers[i]);
        report_failed_helpers(r);
    }
    queue_free(r->brief.queue);
    PQclear(r->brief.exported);
    r->brief = (helper_brief){0};
    buffer_free(&r->pieces);
    copy_parser_free(&r->parser);
}

void rows_note_progress(snapshot_rows *r)
{
    if (r->brief.queue)
        queue_note_progress(r->brief.queue);
}

static bool report_progress(snapshot_rows *r, cf_error *error)
{
    rows_note_progress(r);
    r->progress.done = r->progress.changes;
    if (r->observer->progress)
        r->observer->progress(r->observer->context, &r->progress);
    return copy_may_go_on(r->observer, error);
}

static bool take_row(void *context, span message, cf_error *error)
{
    snapshot_rows *r = context;
    bool is_long = message.size > UINT16_MAX;

    if (r->rows_to_skip > 0)
        return (--r->rows_to_skip % ROWS_BETWEEN_REPORTS != 0 && !is_long) || report_progress(r, error);

    const cf_value *row = copy_parse_row(&r->parser, r->table, r->form, message, error);

    return row && ((++r->progress.changes % ROWS_BETWEEN_REPORTS != 0 && !is_long) || report_progress(r, error)) &&
           r->sink(r->sink_context, &(cf_change){.op = CF_ROW, .table = r->table, .new_row = row}, error);
}

/* A plain COPY has no ranges, so the rows that are written already are read again and passed over. */
static bool copy_rest(snapshot_rows *r, uint64_t rows_written, cf_error *error)
{
    session *sql = &r->server->sql;

    if (!copy_guard_choose_form(r->guard, r->observer, r->table, &r->form, error))
        return false;
    /* The savepoint gives back the locks on indexes and TOAST tables. */
    buffer_string(&sql->sql, rows_written ? "ROLLBACK TO locked;" COPY_IN_ORDER_SQL : "ROLLBACK TO locked;");
    copy_append_statement(&sql->sql, r->table, r->form, (page_range){0});
    r->rows_to_skip = rows_written;
    if (!session_run_buffer(sql, error))
        return copy_hint_at_access(sql, error);
    return copy_receive(sql, r->table, r->form, take_row, r, error) &&
           (!rows_written || session_run(sql, "ROLLBACK TO locked", error));
}

static bool take_messages(snapshot_rows *r, span bytes, cf_error *error)
{
    uint32_t size;

    for (size_t at = 0; at < bytes.size; at += sizeof size + size) {
        memcpy(&size, bytes.data + at, sizeof size);
        if (!take_row(r, (span){bytes.data + at + sizeof size, size}, error))
            return false;
    }
    return true;
}

static bool take_parcel(snapshot_rows *r, const parcel *p, cf_error *error)
{
    if (p->kind == PARCEL_MESSAGES) {
        r->form = p->form;
        return take_messages(r, p->bytes, error);
    }
    r->progress.changes += p->tally.rows;
    return spool_splice(r->spool, &(spliced_rows){r->table, p->bytes, p->tally}, error) && report_progress(r, error);
}

static bool collect(snapshot_rows *r, bool *is_whole, cf_error *error)
{
    uint32_t version = spool_table_version(r->spool, r->table);
    bool lacks_tally = false;

    for (;;) {
        parcel *next = NULL;
        queue_answer answer = queue_next(r->brief.queue, r->table, version, &next);

        report_failed_helpers(r);
        *is_whole = answer == QUEUE_DONE;
        /* Once it is a piece's turn, only a lack of memory or a stalled disk parts a frame from its tally. */
        if (answer == QUEUE_DONE || answer == QUEUE_YOURS)
            return !lacks_tally ||
                   fail(error, CF_ERROR_TEMPORARY, "a job broke off inside a row of table %s", r->table->label);

        bool done = next ? take_parcel(r, next, error) : copy_may_go_on(r->observer, error);

        lacks_tally = next ? next->kind == PARCEL_FRAME : lacks_tally;
        free(next);
        if (!done)
            return false;
    }
}

bool rows_copy(snapshot_rows *r, const cf_table *table, cf_error *error)
{
    copy_queue *queue = r->brief.queue;
    uint64_t rows_before = r->progress.changes;
    bool is_whole = false;

    r->table = table;
    r->rows_to_skip = 0;
    if (queue) {
        bool done = collect(r, &is_whole, error);

        queue_pass(queue, table);
        if (!done)
            return false;
    }
    return is_whole || copy_rest(r, r->progress.changes - rows_before, error);
}
