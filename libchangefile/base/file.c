/* File operations, retried until they are complete. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AT_CURRENT_POSITION UINT64_MAX

bool file_set_access(int fd, const file_access *access, const char *name, cf_error *error)
{
    struct stat status;

    if (fstat(fd, &status) != 0 || fchmod(fd, access->mode) != 0)
        return fail_errno(error, "could not set the permissions of \"%s\"", name);
    if (!access->has_owner || (status.st_uid == access->owner && status.st_gid == access->group) ||
        fchown(fd, access->owner, access->group) == 0)
        return true;

    /* "chown -R USER" leaves a group that the owner is not in. That is no matter while the group has no rights. */
    return (errno == EPERM && status.st_uid == access->owner && !(access->mode & S_IRWXG)) ||
           fail_errno(error, "could not set the owner and group of \"%s\"", name);
}

static void name_draft(file_draft *draft, const char *path)
{
    snprintf(draft->path, sizeof draft->path, "%s.%016llx.tmp", path, (unsigned long long)cf_time_now());
}

/* A file with no name leaves nothing behind, even after kill -9. Not every file system has them. */
bool draft_open(file_draft *draft, const char *path, const file_access *access, cf_error *error)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    draft->path[0] = '\0';
    draft->fd = open(dirname(copy), O_TMPFILE | O_WRONLY | O_CLOEXEC, access->mode);
    if (draft->fd < 0 && errno == EOPNOTSUPP) {
        name_draft(draft, path);
        draft->fd = open(draft->path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, access->mode);
    }
    return draft->fd >= 0 ? file_set_access(draft->fd, access, path, error)
                          : fail_errno(error, "could not create \"%s\"", path);
}

static int link_unnamed(int fd, const char *path)
{
    char unnamed[64];

    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", fd);
    return linkat(AT_FDCWD, unnamed, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

bool draft_link(file_draft *draft, const char *path, bool *taken, cf_error *error)
{
    int outcome = draft->path[0] ? linkat(AT_FDCWD, draft->path, AT_FDCWD, path, 0) : link_unnamed(draft->fd, path);

    *taken = outcome != 0 && errno == EEXIST;
    return outcome == 0 || *taken || fail_errno(error, "could not create \"%s\"", path);
}

bool draft_replace(file_draft *draft, const char *path, cf_error *error)
{
    if (!draft->path[0]) {
        name_draft(draft, path);
        if (link_unnamed(draft->fd, draft->path) != 0)
            return fail_errno(error, "could not create \"%s\"", draft->path);
    }
    return file_rename(draft->path, path, error);
}

void draft_close(file_draft *draft)
{
    if (draft->path[0])
        unlink(draft->path);
    file_close(&draft->fd);
}

/* It gets its owner before its name, so that a kill cannot leave a file that the owner may not open. */
static int create_for_another(const char *path, const file_access *access, cf_error *error)
{
    file_draft draft;
    bool taken;
    int fd = -1;

    if (draft_open(&draft, path, access, error) && draft_link(&draft, path, &taken, error) &&
        (!taken || draft_replace(&draft, path, error))) {
        fd = draft.fd;
        draft.fd = -1;
    }
    draft_close(&draft);
    return fd;
}

int file_create_as(const char *path, const file_access *access, cf_error *error)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;

    if (access->has_owner && access->owner != geteuid())
        return create_for_another(path, access, error);

    /* An old file is not truncated, since it may have another name in a copy. */
    int fd = open(path, flags, access->mode);
    if (fd < 0 && errno == EEXIST && unlink(path) == 0)
        fd = open(path, flags, access->mode);
    if (fd < 0)
        fail_errno(error, "could not create \"%s\"", path);
    else if (!file_set_access(fd, access, path, error))
        file_close(&fd);
    return fd;
}

static bool fail_irregular(const char *path, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "\"%s\" is not a regular file", path);
    return with_hint(
        error, "Put the file itself there. Only a sealed batch may be a symbolic link, to a file of the link's owner.");
}

bool file_stat_regular(const char *path, struct stat *status, bool *missing, cf_error *error)
{
    bool found = lstat(path, status) == 0;

    *missing = !found && errno == ENOENT;

    /* Old batches may have been moved to another disk. A link must not lend someone else's file, though. */
    struct stat linked;

    if (found && S_ISLNK(status->st_mode) && stat(path, &linked) == 0 && linked.st_uid == status->st_uid)
        *status = linked;
    return found ? S_ISREG(status->st_mode) || fail_irregular(path, error)
                 : fail_errno(error, "could not read \"%s\"", path);
}

int file_open_regular(const char *path, int flags, bool *missing, cf_error *error)
{
    int fd = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;

    *missing = fd < 0 && errno == ENOENT;
    if (fd < 0 ? errno != ELOOP : fstat(fd, &status) != 0)
        fail_errno(error, "could not open \"%s\"", path);
    else if (fd < 0 || !S_ISREG(status.st_mode))
        fail_irregular(path, error);
    else
        return fd;
    file_close(&fd);
    return -1;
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

bool file_write_temporary(void *fd, const void *bytes, size_t size)
{
    cf_error ignored;

    return file_write(*(int *)fd, bytes, size, TEMPORARY_FILE_NAME, &ignored);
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
