/*
 * Preloaded into changecat, this makes the FAULT_AT'th operation of one FAULT_KIND go wrong:
 *   io     a write, fsync, rename, link or unlink fails
 *   alloc  an allocation by the program's own code fails
 *   power  the machine loses power just before such a file operation: in FAULT_DIRECTORY, what was not fsynced is gone
 *   torn   the same, but names are kept, and files keep half of what was not fsynced
 * When that happens it creates the file FAULT_MARK, with a line for the operation and one for each caller. Nothing goes
 * wrong once that exists. Under the kind "unsyncable", every fsync of a directory gives EINVAL.
 *
 * With FAULT_PLAN it is for a server. It then acts only in a spool's worker, and only on files in FAULT_DIRECTORY. Each
 * worker reads its kind and its place from the file FAULT_PLAN.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

extern void *__libc_malloc(size_t size);
extern void *__libc_calloc(size_t count, size_t size);
extern void *__libc_realloc(void *memory, size_t size);

enum { MOST_FILES = 256, MOST_CALLERS = 32 };

/* What a directory or file would hold after a loss of power. An open descriptor keeps a removed file's bytes. */
typedef struct durable_name {
    char name[256];
    int fd;
} durable_name;

static char kind[16];
static const char *mark;
static const char *plan;
static const char *directory;
static long countdown;
static uintptr_t program_start;
static uintptr_t program_end;
static durable_name names[MOST_FILES];
static size_t name_count;
static struct {
    ino_t inode;
    off_t size;
} synced[MOST_FILES];
static size_t synced_count;

/* A copy, since a server writes its process title over the environment. */
static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value ? strdup(value) : otherwise;
}

static void note_synced(int fd)
{
    struct stat status;

    if (fstat(fd, &status) == 0 && synced_count < MOST_FILES) {
        /* Held open, its inode number cannot come round again. */
        fcntl(fd, F_DUPFD_CLOEXEC, 100);
        synced[synced_count].inode = status.st_ino;
        synced[synced_count++].size = status.st_size;
    }
}

static void note_names(bool with_contents)
{
    DIR *entries = directory ? opendir(directory) : NULL;

    name_count = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries)) && name_count < MOST_FILES;) {
        if (entry->d_name[0] == '.')
            continue;
        snprintf(names[name_count].name, sizeof names->name, "%s", entry->d_name);
        names[name_count++].fd = openat(dirfd(entries), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (with_contents)
            note_synced(names[name_count - 1].fd);
    }
    if (entries)
        closedir(entries);
}

static void lose_power(bool torn)
{
    int folder = open(directory, O_RDONLY);
    DIR *entries = opendir(directory);

    if (torn)
        note_names(false);
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        unlinkat(folder, entry->d_name, 0);
    for (size_t i = 0; i < name_count; i++) {
        struct stat status;
        off_t size = 0;

        fstat(names[i].fd, &status);
        for (size_t j = 0; j < synced_count; j++)
            size = synced[j].inode == status.st_ino ? synced[j].size : size;
        size += torn ? (status.st_size - size) / 2 : 0;
        syscall(SYS_sendfile, openat(folder, names[i].name, O_WRONLY | O_CREAT, 0600), names[i].fd, &(off_t){0}, size);
    }
    _exit(99);
}

static bool leave_mark(const char *operation)
{
    int fd = open(mark, O_WRONLY | O_CREAT | O_EXCL, 0600);
    void *callers[MOST_CALLERS];

    if (fd < 0)
        return false;
    dprintf(fd, "%s\n", operation);
    backtrace_symbols_fd(callers, backtrace(callers, MOST_CALLERS), fd);
    close(fd);
    return true;
}

static bool is_due(const char *operation)
{
    return __atomic_sub_fetch(&countdown, 1, __ATOMIC_RELAXED) == 0 && leave_mark(operation);
}

/* A background worker's entry begins with its name. */
static bool is_spool_worker(void)
{
    static const char name[] = "pgrepack_fmt worker";
    const char *const *entry = dlsym(RTLD_DEFAULT, "MyBgworkerEntry");

    return entry && *entry && strncmp(*entry, name, strlen(name)) == 0;
}

static void arm_worker(void)
{
    FILE *file = fopen(plan, "re");

    if (!file)
        return;
    if (fscanf(file, "%15s %ld", kind, &countdown) == 2)
        note_names(true);
    fclose(file);
}

static bool is_watched(const char *path)
{
    if (!plan)
        return true;

    size_t length = strlen(directory);
    if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/') || !is_spool_worker())
        return false;
    if (!*kind)
        arm_worker();
    return true;
}

static bool is_watched_descriptor(int fd)
{
    char link[32];
    char path[PATH_MAX] = "";

    if (!plan)
        return fd > STDERR_FILENO;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && is_watched(path);
}

static bool is_kind(const char *name)
{
    return strcmp(kind, name) == 0;
}

static bool file_operation_fails(const char *operation, int cause)
{
    if (!(is_kind("io") || is_kind("power") || is_kind("torn")) || !is_due(operation))
        return false;
    if (!is_kind("io"))
        lose_power(is_kind("torn"));
    errno = cause;
    return true;
}

static bool allocation_fails(const char *operation, const void *caller)
{
    bool fails =
        (uintptr_t)caller >= program_start && (uintptr_t)caller < program_end && is_kind("alloc") && is_due(operation);

    errno = fails ? ENOMEM : errno;
    return fails;
}

static int note_program(struct dl_phdr_info *info, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_LOAD && (info->dlpi_phdr[i].p_flags & PF_X)) {
            program_start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
            program_end = program_start + info->dlpi_phdr[i].p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    directory = setting("FAULT_DIRECTORY", NULL);
    mark = setting("FAULT_MARK", "");
    plan = setting("FAULT_PLAN", NULL);
    if (plan)
        return;
    note_names(true);
    dl_iterate_phdr(note_program, NULL);

    const char *at = getenv("FAULT_AT");
    const char *chosen = getenv("FAULT_KIND");

    countdown = at ? strtol(at, NULL, 10) : 0;
    snprintf(kind, sizeof kind, "%s", chosen ? chosen : "");
}

void *malloc(size_t size)
{
    return allocation_fails("malloc", __builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return allocation_fails("calloc", __builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return allocation_fails("realloc", __builtin_return_address(0)) ? NULL : __libc_realloc(memory, size);
}

/* A full disk takes half of the last write. */
ssize_t write(int fd, const void *bytes, size_t size)
{
    bool fails = is_watched_descriptor(fd) && file_operation_fails("write", ENOSPC);
    ssize_t written = syscall(SYS_write, fd, bytes, fails ? size / 2 : size);

    return fails ? -1 : written;
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    bool fails = is_watched_descriptor(fd) && file_operation_fails("write", ENOSPC);

    return fails ? -1 : syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int fsync(int fd)
{
    struct stat status;
    struct stat own;

    if (!is_watched_descriptor(fd))
        return (int)syscall(SYS_fsync, fd);
    if (file_operation_fails("fsync", EIO) || fstat(fd, &status) != 0)
        return -1;
    if (S_ISDIR(status.st_mode) && is_kind("unsyncable")) {
        leave_mark("fsync");
        errno = EINVAL;
        return -1;
    }
    if (!S_ISDIR(status.st_mode))
        note_synced(fd);
    else if (directory && stat(directory, &own) == 0 && own.st_ino == status.st_ino)
        note_names(false);
    return 0;
}

int rename(const char *from, const char *to)
{
    return is_watched(to) && file_operation_fails("rename", EIO) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int linkat(int from_directory, const char *from, int to_directory, const char *to, int flags)
{
    bool fails = is_watched(to) && file_operation_fails("link", ENOSPC);

    return fails ? -1 : (int)syscall(SYS_linkat, from_directory, from, to_directory, to, flags);
}

int unlink(const char *path)
{
    return is_watched(path) && file_operation_fails("unlink", EIO) ? -1 : unlinkat(AT_FDCWD, path, 0);
}
