#include "stream/writer.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct cf_writer {
    cf_output output;
    arena strings;
    int fd;
    char draft_path[PATH_MAX]; /* empty while the file has no name */
    sealer sealer;
};

static bool write_frame(void *context, span bytes, bool closing, cf_error *error)
{
    cf_writer *w = context;

    (void)closing;
    if (w->output.path)
        return file_write(w->fd, bytes.data, bytes.size, w->output.path, error);
    return w->output.write(w->output.context, bytes.data, bytes.size) ||
           fail_errno(error, "could not write the output");
}

static bool fail_exists(const char *path, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "file \"%s\" already exists", path);
    return with_hint(error, "Choose another name, or give --force to overwrite it.");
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

static void name_draft(cf_writer *w)
{
    snprintf(w->draft_path, sizeof w->draft_path, "%s.%016llx.tmp", w->output.path, (unsigned long long)cf_time_now());
}

/* A file with no name leaves nothing behind, even after kill -9. Not every file system has them. */
static bool create_draft(cf_writer *w, mode_t mode, cf_error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s", w->output.path);
    w->fd = open(dirname(path), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (w->fd < 0 && errno == EOPNOTSUPP) {
        name_draft(w);
        w->fd = open(w->draft_path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    }
    return (w->fd >= 0 && fchmod(w->fd, mode) == 0) || fail_errno(error, "could not create \"%s\"", w->output.path);
}

static bool publish(cf_writer *w, cf_error *error)
{
    const char *path = w->output.path;
    char unnamed[64];

    if (!file_sync(w->fd, path, error))
        return false;
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", w->fd);
    if (linkat(AT_FDCWD, w->draft_path[0] ? w->draft_path : unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0)
        return file_sync_parent(path, error);
    if (errno != EEXIST)
        return fail_errno(error, "could not create \"%s\"", path);
    if (!w->output.overwrite)
        return fail_exists(path, error);
    if (!w->draft_path[0]) {
        name_draft(w);
        if (linkat(AT_FDCWD, unnamed, AT_FDCWD, w->draft_path, AT_SYMLINK_FOLLOW) != 0)
            return fail_errno(error, "could not create \"%s\"", w->draft_path);
    }
    return file_rename(w->draft_path, path, error);
}

cf_writer *writer_create(const cf_output *output, const cf_source *source, const batch *place, mode_t mode,
                         cf_error *error)
{
    cf_writer *w = output_check(output, error) ? allocate(sizeof *w, error) : NULL;

    if (!w)
        return NULL;

    cf_source own = *source;
    own.selection = arena_string(&w->strings, source->selection ? source->selection : "");
    w->fd = -1;
    w->output = *output;
    w->output.path = output->path ? arena_string(&w->strings, output->path) : NULL;
    sealer_init(&w->sealer, write_frame, w);
    if ((!w->strings.failed || fail_memory(error)) && (!output->path || create_draft(w, mode, error)) &&
        sealer_start(&w->sealer, &own, place, error))
        return w;
    cf_writer_close(w);
    return NULL;
}

cf_writer *cf_writer_create(const cf_output *output, const cf_source *source, cf_error *error)
{
    return writer_create(output, source, NULL, S_IRUSR | S_IWUSR, error);
}

bool writer_write(cf_writer *w, const cf_change *change, cf_error *error)
{
    return sealer_write(&w->sealer, change, error);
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
        return t && t->commit_lsn <= t->end_lsn && !(t->flags & ~(uint32_t)KNOWN_TRANSACTION_FLAGS);
    if (change->op == CF_MESSAGE)
        return change->prefix && (change->content || change->content_size == 0);
    if (change->op == CF_COMMIT || change->op == CF_GAP)
        return true;
    return change->op < CF_MESSAGE && change->table && !(change->flags & ~(uint32_t)KNOWN_CHANGE_FLAGS) &&
           (!op_is_row(change->op) || change->op == CF_DELETE || change->new_row);
}

bool cf_writer_write(cf_writer *w, const cf_change *change, cf_error *error)
{
    const cf_summary *so_far = &w->sealer.summary;

    if (!is_complete(change))
        return fail(error, CF_ERROR_USAGE, "cannot write an incomplete %s", cf_op_name(change->op));
    if (change->op == CF_BEGIN && !w->sealer.source.patch && so_far->transactions > 0 &&
        (change->transaction->end_lsn <= so_far->last.end_lsn ||
         change->transaction->commit_lsn < so_far->last.end_lsn))
        return fail(error, CF_ERROR_USAGE, "cannot write transaction %u: its LSN is not after the last one's",
                    change->transaction->xid);
    if (op_is_row(change->op) &&
        (!check_row(change->table, change->old_row, error) || !check_row(change->table, change->new_row, error)))
        return false;
    return writer_write(w, change, error);
}

bool cf_writer_finish(cf_writer *w, cf_error *error)
{
    return sealer_finish(&w->sealer, error) && (!w->output.path || publish(w, error));
}

const sealer *writer_result(const cf_writer *w)
{
    return &w->sealer;
}

void cf_writer_close(cf_writer *w)
{
    if (!w)
        return;
    if (w->draft_path[0])
        unlink(w->draft_path);
    file_close(&w->fd);
    sealer_free(&w->sealer);
    arena_free(&w->strings);
    free(w);
}
