/* The snapshot's file is read as it grows, like a pipe. Only the last commit waits until the spool is ready. */
#include "move/first_load.h"

#include "client/connect.h"
#include "spool/control.h"
#include "spool/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { POLL_MILLISECONDS = 3 };

typedef struct attempt {
    const char *directory;
    const cf_observer *observer;
    load_progress *progress;
    control spool;
    uint64_t spool_id;
    int fd;
} attempt;

static bool fail_stopped(cf_error *error)
{
    return fail(error, CF_ERROR_TEMPORARY, "the load was stopped");
}

/* The file may be renamed between the two tries, and the spool may begin anew before the second look. */
static bool try_to_open(attempt *a, cf_error *error)
{
    bool missing;

    a->spool_id = a->spool.spool_id;
    a->fd = file_open_regular(batch_file(a->directory, 1, BATCH_OPEN).text, O_RDONLY, &missing, error);
    if (a->fd < 0 && missing)
        a->fd = file_open_regular(batch_file(a->directory, 1, BATCH_SEALED).text, O_RDONLY, &missing, error);
    if (a->fd >= 0 || (missing && !a->spool.ready))
        return true;
    return missing && with_hint(error, "The spool's snapshot has been pruned. Begin again with another directory.");
}

/* A new spool has its start only once the files of the one before it are gone. */
static bool await_file(attempt *a, uint64_t abandoned_id, cf_error *error)
{
    while (control_read(a->directory, &a->spool, error)) {
        bool has_begun = a->spool.ready || (a->spool.exists && a->spool.spool_id != abandoned_id && a->spool.start_lsn);

        if (has_begun && !try_to_open(a, error))
            return false;
        if (a->fd >= 0)
            return true;
        if (!observer_sleep(a->observer, POLL_MILLISECONDS))
            return fail_stopped(error);
    }
    return false;
}

static ssize_t read_snapshot(void *context, void *bytes, size_t size)
{
    attempt *a = context;
    struct stat own;
    struct stat sealed;

    for (;;) {
        if (fstat(a->fd, &own) != 0)
            return -1;

        if (a->progress->byte_count == 0 && stat(batch_file(a->directory, 1, BATCH_SEALED).text, &sealed) == 0 &&
            sealed.st_ino == own.st_ino)
            a->progress->byte_count = (uint64_t)sealed.st_size;

        bool is_whole = a->progress->byte_count > 0;
        ssize_t got = own.st_nlink > 0 ? read(a->fd, bytes, size) : -1;

        a->progress->bytes_read += got > 0 ? (uint64_t)got : 0;
        errno = own.st_nlink > 0 ? errno : ENOENT;
        if (got != 0 || is_whole)
            return got;
        if (!observer_sleep(a->observer, POLL_MILLISECONDS)) {
            errno = ECANCELED;
            return -1;
        }
    }
}

static bool await_spool(void *context, cf_error *error)
{
    attempt *a = context;

    while (control_read(a->directory, &a->spool, error)) {
        if (a->spool.spool_id != a->spool_id)
            return fail(error, CF_ERROR_TEMPORARY, "the snapshot has begun again");
        if (a->spool.ready)
            return true;
        if (!observer_sleep(a->observer, POLL_MILLISECONDS))
            return fail_stopped(error);
    }
    return false;
}

static void note_progress(void *context, load_stage stage, uint64_t done, uint64_t total)
{
    load_progress *progress = ((attempt *)context)->progress;

    if (stage == LOAD_ROWS)
        progress->rows = done;
    if (stage == LOAD_INDEXES) {
        progress->indexes_done = done;
        progress->index_count = total;
    }
    progress->stage = stage;
}

static bool load_file(attempt *a, const cf_apply_options *options, cf_error *error)
{
    cf_reader *reader = cf_reader_create(NULL, error);
    load_hooks hooks = {a, await_spool, note_progress};
    cf_apply_result result;

    a->progress->stage = LOAD_SCHEMA;
    a->progress->rows = a->progress->bytes_read = a->progress->byte_count = 0;

    bool done =
        reader &&
        cf_reader_add_callback(reader, read_snapshot, a, batch_file(a->directory, 1, BATCH_SEALED).text, error) &&
        apply_load(reader, options, &hooks, &result, error);

    cf_reader_close(reader);
    return done;
}

bool first_load(const char *directory, uint64_t abandoned_id, const cf_apply_options *options, load_progress *progress,
                cf_error *error)
{
    attempt a = {.directory = directory, .observer = &options->observer, .progress = progress, .fd = -1};
    backoff pauses = {0};
    cf_error ignored;
    bool done;

    while (!(done = await_file(&a, abandoned_id, error) && load_file(&a, options, error)) && a.fd >= 0) {
        bool has_begun_again = control_read(directory, &a.spool, &ignored) && a.spool.spool_id != a.spool_id;

        file_close(&a.fd);
        if (!has_begun_again && (!error_is(error, SQLSTATE_CONNECTION_LOST) || observer_stops(a.observer) ||
                                 !backoff_pause(&pauses, false, a.observer, error->message)))
            break;
    }
    file_close(&a.fd);
    control_free(&a.spool);
    return done || observer_stops(a.observer);
}
