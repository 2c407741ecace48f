/* Leaves a reserve on the disk of the server's data or WAL. */
#include "worker/disk_space.h"

#include "access/xlog_internal.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

static bool on_same_disk(const struct stat *directory, const char *path)
{
    struct stat other;

    return stat(path, &other) == 0 && other.st_dev == directory->st_dev;
}

void check_disk_space(worker *w)
{
    const uint64 most_reserved = (uint64)1024 * 1024 * 1024;
    struct statvfs disk;
    struct stat directory;

    w->checked_size = spool_open_file_size(w->writer);
    if (stat(w->spool->directory, &directory) != 0 || statvfs(w->spool->directory, &disk) != 0 ||
        !(on_same_disk(&directory, XLOGDIR) || on_same_disk(&directory, ".")))
        return;

    uint64 reserve = Min(most_reserved, (uint64)disk.f_blocks * disk.f_frsize / 10);
    if ((uint64)disk.f_bavail * disk.f_frsize < reserve)
        ereport(ERROR, errcode(ERRCODE_DISK_FULL),
                errmsg("cannot write to spool \"%s\": its disk is nearly full", w->spool->name),
                errdetail("The server's own files are on that disk, so the last %llu MB are left to them.",
                          (unsigned long long)(reserve >> 20)),
                errhint("Free some space or prune the spool, then resume it with pgrepack_fmt.spool_start."));
}
