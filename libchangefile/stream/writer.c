/* Writes one sealed file to an output. */
#include "stream/writer.h"

#include <stdlib.h>

struct cf_writer {
    cf_output output;
    arena strings;
    file_draft draft;
    sealer sealer;
    first_failure failure;
};

static bool write_frame(void *context, span bytes, bool closing, cf_error *error)
{
    cf_writer *w = context;

    (void)closing;
    if (w->output.path)
        return file_write(w->draft.fd, bytes.data, bytes.size, w->output.path, error);
    return w->output.write(w->output.context, bytes.data, bytes.size) ||
           fail_errno(error, "could not write the output");
}

static bool fail_exists(const char *path, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "file \"%s\" already exists", path);
    return with_reason(error, CF_REASON_OUTPUT_EXISTS);
}

bool output_check(const cf_output *output, cf_error *error)
{
    struct stat status;

    if (!output->path)
        return output->write || fail(error, CF_ERROR_USAGE, "the output has neither a path nor a write function");
    if (lstat(output->path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(error, CF_ERROR_REFUSED, "cannot write to \"%s\": it is not a regular file", output->path);
    return output->overwrite || fail_exists(output->path, error);
}

static bool publish(cf_writer *w, cf_error *error)
{
    const char *path = w->output.path;
    bool taken;

    if (!file_sync(w->draft.fd, path, error) || !draft_link(&w->draft, path, &taken, error))
        return false;
    if (!taken)
        return file_sync_parent(path, error);
    return w->output.overwrite ? draft_replace(&w->draft, path, error) : fail_exists(path, error);
}

cf_writer *writer_create(const cf_output *output, const cf_source *source, const batch *place,
                         const file_access *access, cf_error *error)
{
    cf_writer *w = output_check(output, error) ? allocate(sizeof *w, error) : NULL;

    if (!w)
        return NULL;

    cf_source own = *source;
    own.selection = arena_string(&w->strings, source->selection ? source->selection : "");
    w->draft.fd = -1;
    w->output = *output;
    w->output.path = output->path ? arena_string(&w->strings, output->path) : NULL;
    sealer_init(&w->sealer, write_frame, w);
    if ((!w->strings.failed || fail_memory(error)) &&
        (!output->path || draft_open(&w->draft, output->path, access, error)) &&
        sealer_start(&w->sealer, &own, place, error))
        return w;
    cf_writer_close(w);
    return NULL;
}

cf_writer *cf_writer_create(const cf_output *output, const cf_source *source, cf_error *error)
{
    return writer_create(output, source, NULL, &PRIVATE_ACCESS, error);
}

/* A call that is refused as wrong usage has written nothing. */
static bool stays_sound(cf_writer *w, bool done, const cf_error *error)
{
    return done || (error->code != CF_ERROR_USAGE && keep_failure(&w->failure, false, error));
}

bool writer_write(cf_writer *w, const cf_change *change, cf_error *error)
{
    return has_not_failed(&w->failure, error) && stays_sound(w, sealer_write(&w->sealer, change, error), error);
}

bool writer_splice(cf_writer *w, const spliced_rows *rows, cf_error *error)
{
    return has_not_failed(&w->failure, error) && stays_sound(w, sealer_splice(&w->sealer, rows, error), error);
}

static bool check_row(const cf_table *table, const cf_value *row, cf_error *error)
{
    for (int i = 0; row && i < table->column_count; i++)
        if (!value_is_valid(&row[i], table->columns[i].storage))
            return fail(error, CF_ERROR_USAGE, "cannot write a value that does not fit column %s of table %s",
                        table_column_label(table, i), table->label);
    return true;
}

static bool is_complete(const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    if (change->op == CF_BEGIN)
        return t && t->commit_lsn <= t->end_lsn && !(t->flags & ~(uint32_t)KNOWN_TRANSACTION_FLAGS) &&
               (!t->actor || t->actor->role);
    if (change->op == CF_MESSAGE)
        return change->prefix && (change->content || change->content_size == 0);
    if (change->op == CF_STALE)
        return change->table && change->content;
    if (change->op == CF_COMMIT || change->op == CF_GAP)
        return true;
    if (change->op == CF_OBJECT || change->op == CF_SEQUENCE)
        return !(change->flags & ~(uint32_t)KNOWN_CHANGE_FLAGS) &&
               (change->object || (change->op == CF_OBJECT && change->previous_object));
    return change->op < CF_MESSAGE && change->table && !(change->flags & ~(uint32_t)KNOWN_CHANGE_FLAGS) &&
           (!op_is_row(change->op) || change->op == CF_DELETE || change->new_row);
}

static bool check_change(const cf_writer *w, const cf_change *change, cf_error *error)
{
    const cf_summary *so_far = &w->sealer.summary;

    if (!is_complete(change))
        return fail(error, CF_ERROR_USAGE, "cannot write an incomplete %s", cf_op_name(change->op));
    if (change->op == CF_BEGIN && !w->sealer.source.patch && so_far->transactions > 0 &&
        ((change->transaction->end_lsn <= so_far->last.end_lsn && !(change->transaction->flags & CF_SAMPLE)) ||
         change->transaction->commit_lsn < so_far->last.end_lsn))
        return fail(error, CF_ERROR_USAGE, "cannot write transaction %u: its LSN is not after the last one's",
                    change->transaction->xid);
    return !op_is_row(change->op) ||
           (check_row(change->table, change->old_row, error) && check_row(change->table, change->new_row, error));
}

bool cf_writer_write(cf_writer *w, const cf_change *change, cf_error *error)
{
    return has_not_failed(&w->failure, error) && check_change(w, change, error) && writer_write(w, change, error);
}

bool cf_writer_finish(cf_writer *w, cf_error *error)
{
    return has_not_failed(&w->failure, error) &&
           stays_sound(w, sealer_finish(&w->sealer, error) && (!w->output.path || publish(w, error)), error);
}

const sealer *writer_result(const cf_writer *w)
{
    return &w->sealer;
}

void cf_writer_close(cf_writer *w)
{
    if (!w)
        return;
    draft_close(&w->draft);
    sealer_free(&w->sealer);
    arena_free(&w->strings);
    free(w);
}
