/* Reads an input, and keeps what a pipe cannot give twice. */
#include "stream/input.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATIENCE_MILLISECONDS = 10 };

input *input_create(const char *name, cf_error *error)
{
    input *in = allocate(sizeof *in + strlen(name) + 1, error);

    if (in) {
        in->fd = in->spill_fd = -1;
        memcpy(in->name, name, strlen(name) + 1);
    }
    return in;
}

bool input_use_fd(input *in, int fd, cf_error *error)
{
    struct stat status;

    in->fd = fd;
    if (fstat(fd, &status) != 0)
        return fail_errno(error, "could not read \"%s\"", in->name);
    in->seekable = S_ISREG(status.st_mode);
    in->base = in->seekable && !in->by_path ? (uint64_t)lseek(fd, 0, SEEK_CUR) : 0;
    in->size = in->seekable && (uint64_t)status.st_size > in->base ? (uint64_t)status.st_size - in->base : 0;
    return true;
}

bool input_open(input *in, cf_error *error)
{
    if (!in->by_path || in->fd >= 0)
        return true;

    int fd = open(in->name, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        return input_use_fd(in, fd, error);

    int cause = errno;
    fail_errno(error, "could not open \"%s\"", in->name);
    if (cause == ENOENT && in->number > 0) {
        error->code = CF_ERROR_TEMPORARY;
        with_hint(error, "The spool may have been pruned meanwhile. Run the command again.");
    }
    errno = cause;
    return false;
}

static ssize_t read_pipe(input *in, void *bytes, size_t size, cf_error *error)
{
    while (!in->closed) {
        if (!in->read &&
            poll(&(struct pollfd){in->fd, POLLIN, 0}, 1, in->impatient ? PATIENCE_MILLISECONDS : -1) <= 0) {
            if (in->impatient)
                break;
            continue;
        }

        ssize_t got = in->read ? in->read(in->context, bytes, size) : read(in->fd, bytes, size);
        if (got > 0)
            return got;
        in->closed = got == 0;
        if (got < 0 && errno != EINTR) {
            fail_errno(error, "could not read \"%s\"", in->name);
            return -1;
        }
    }
    return 0;
}

ssize_t input_read(input *in, uint64_t offset, void *bytes, size_t size, bool keep, cf_error *error)
{
    if (in->memory.data) {
        size = offset >= in->memory.size ? 0 : size < in->memory.size - offset ? size : in->memory.size - offset;
        if (size > 0)
            memcpy(bytes, in->memory.data + offset, size);
        return (ssize_t)size;
    }
    if (!input_open(in, error))
        return -1;
    if (in->seekable)
        return file_read_at(in->fd, bytes, size, in->base + offset, in->name, error);
    if (offset < in->consumed)
        return file_read_at(in->spill_fd, bytes, size < in->consumed - offset ? size : in->consumed - offset,
                            offset - in->spill_from, TEMPORARY_FILE_NAME, error);

    ssize_t got = read_pipe(in, bytes, size, error);
    if (got <= 0)
        return got;
    if (keep && ((in->spill_fd < 0 && (in->spill_fd = file_temporary(error)) < 0) ||
                 !file_write_at(in->spill_fd, bytes, (size_t)got, offset - in->spill_from, TEMPORARY_FILE_NAME, error)))
        return -1;
    in->consumed += (uint64_t)got;
    if (!keep)
        in->spill_from = in->consumed;
    return got;
}

void input_free(input *in)
{
    if (!in)
        return;
    if (in->by_path)
        file_close(&in->fd);
    file_close(&in->spill_fd);
    free(in->owned);
    free(in);
}

bool input_check_batch(const input *in, const batch *place, cf_error *error)
{
    if (in->number == 0 || (place->number == in->number && (!in->spool_id || place->spool_id == in->spool_id)))
        return true;
    if (place->number == 0 || (in->spool_id && place->spool_id != in->spool_id))
        return fail_damaged(error, "file does not belong to this spool");
    return fail_damaged(error, "file holds batch %llu, not batch %llu", (unsigned long long)place->number,
                        (unsigned long long)in->number);
}

bool input_fail_at(const input *in, uint64_t offset, cf_error *error)
{
    if (error->code == CF_ERROR_DAMAGED && !error->hint[0]) {
        with_hint(error, "Restore the file from a copy.");
        with_reason(error, CF_REASON_DAMAGED);
    }
    return with_prefix(error, "\"%s\" at offset %llu: ", in->name, (unsigned long long)offset);
}
