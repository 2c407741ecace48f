#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define AT_CURRENT_POSITION UINT64_MAX

int file_create(const char *path, mode_t mode, cf_error *error)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);

    if (fd < 0 || fchmod(fd, mode) != 0) {
        fail_errno(error, "could not create \"%s\"", path);
        file_close(&fd);
    }
    return fd;
}

bool file_write_at(int fd, const void *bytes, size_t size, uint64_t offset, const char *name, cf_error *error)
{
    for (size_t done = 0; done < size;) {
        const char *from = (const char *)bytes + done;
        ssize_t written = offset == AT_CURRENT_POSITION ? write(fd, from, size - done)
                                                        : pwrite(fd, from, size - done, (off_t)(offset + done));

        if (written < 0 && errno != EINTR)
            return fail_errno(error, "could not write to \"%s\"", name);
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

bool file_write(int fd, const void *bytes, size_t size, const char *name, cf_error *error)
{
    return file_write_at(fd, bytes, size, AT_CURRENT_POSITION, name, error);
}

ssize_t file_read_at(int fd, void *bytes, size_t size, uint64_t offset, const char *name, cf_error *error)
{
    size_t done = 0;

    while (done < size) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));

        if (got == 0)
            break;
        if (got < 0 && errno != EINTR) {
            fail_errno(error, "could not read \"%s\"", name);
            return -1;
        }
        done += got > 0 ? (size_t)got : 0;
    }
    return (ssize_t)done;
}

bool file_sync(int fd, const char *name, cf_error *error)
{
    return fsync(fd) == 0 || fail_errno(error, "could not fsync \"%s\"", name);
}

bool file_sync_parent(const char *path, cf_error *error)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "could not open directory \"%s\"", directory);

    /* Some file systems cannot sync a directory, and need not. The server passes over the same errors. */
    bool synced =
        fsync(fd) == 0 || errno == EINVAL || errno == EBADF || fail_errno(error, "could not fsync \"%s\"", directory);
    close(fd);
    return synced;
}

bool file_rename(const char *from, const char *to, cf_error *error)
{
    if (rename(from, to) != 0)
        return fail_errno(error, "could not rename \"%s\" to \"%s\"", from, to);
    return file_sync_parent(to, error);
}

bool file_remove(const char *path, cf_error *error)
{
    return unlink(path) == 0 || errno == ENOENT || fail_errno(error, "could not remove \"%s\"", path);
}

int file_temporary(cf_error *error)
{
    const char *setting = getenv("TMPDIR");
    const char *directory = setting && *setting ? setting : "/tmp";
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/changefile-XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        fail_errno(error, "could not create a temporary file in \"%s\"", directory);
        with_hint(error, "TMPDIR chooses the directory.");
        return -1;
    }
    unlink(path);
    return fd;
}

void file_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
