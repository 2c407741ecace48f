#include "spool/directory.h"

#include "base/file.h"
#include "spool/control.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE "lock"

enum { NUMBER_DIGITS = 10, LOCK_ATTEMPTS = 100, LOCK_PAUSE_MILLISECONDS = 50 };

static const char *const endings[] = {[BATCH_SEALED] = ".chg", [BATCH_OPEN] = OPEN_ENDING, [BATCH_BASE] = ".base.chg"};

spool_path spool_file(const char *directory, const char *name)
{
    size_t length = strlen(directory);
    spool_path path;

    snprintf(path.text, sizeof path.text, "%s%s%s", directory, length && directory[length - 1] == '/' ? "" : "/", name);
    return path;
}

spool_path batch_file(const char *directory, uint64_t number, batch_form form)
{
    char name[48];

    snprintf(name, sizeof name, "%0*llu%s", NUMBER_DIGITS, (unsigned long long)number, endings[form]);
    return spool_file(directory, name);
}

typedef bool (*batch_visitor)(void *context, uint64_t number, batch_form form, cf_error *error);

static bool each_batch_file(const char *directory, batch_visitor visit, void *context, cf_error *error)
{
    DIR *entries = opendir(directory);
    bool going = entries || fail_errno(error, "could not open directory \"%s\"", directory);

    while (going) {
        errno = 0;

        const struct dirent *entry = readdir(entries);
        if (!entry) {
            going = errno == 0 || fail_errno(error, "could not read directory \"%s\"", directory);
            break;
        }

        uint64_t number = strspn(entry->d_name, "0123456789") == NUMBER_DIGITS ? strtoull(entry->d_name, NULL, 10) : 0;
        for (size_t form = 0; going && number > 0 && form < LENGTH(endings); form++)
            if (strcmp(entry->d_name + NUMBER_DIGITS, endings[form]) == 0)
                going = visit(context, number, (batch_form)form, error);
    }
    if (entries)
        closedir(entries);
    return going;
}

static bool note_file(void *context, uint64_t number, batch_form form, cf_error *error)
{
    listing *files = context;
    uint64_t *greatest = form == BATCH_OPEN ? &files->last_open : &files->last;

    (void)error;
    *greatest = number > *greatest ? number : *greatest;
    if (form == BATCH_BASE && number > files->base)
        files->base = number;
    if (form == BATCH_SEALED && (files->first == 0 || number < files->first))
        files->first = number;
    return true;
}

bool spool_list(const char *directory, listing *result, cf_error *error)
{
    *result = (listing){0};
    if (!each_batch_file(directory, note_file, result, error))
        return false;
    if (result->base > 0)
        result->first = result->base;
    return true;
}

typedef struct tally {
    const char *directory;
    uint64_t bytes;
} tally;

static bool add_size(void *context, uint64_t number, batch_form form, cf_error *error)
{
    tally *t = context;
    struct stat status;

    (void)error;
    if (stat(batch_file(t->directory, number, form).text, &status) == 0)
        t->bytes += (uint64_t)status.st_size;
    return true;
}

uint64_t spool_size(const char *directory)
{
    tally t = {directory, 0};
    cf_error ignored;

    each_batch_file(directory, add_size, &t, &ignored);
    return t.bytes;
}

typedef struct sweep {
    const char *directory;
    bool (*goes)(uint64_t number, batch_form form, uint64_t limit);
    uint64_t limit;
} sweep;

static bool sweep_file(void *context, uint64_t number, batch_form form, cf_error *error)
{
    const sweep *s = context;

    return (s->goes && !s->goes(number, form, s->limit)) ||
           file_remove(batch_file(s->directory, number, form).text, error);
}

bool spool_sweep(const char *directory, bool (*goes)(uint64_t number, batch_form form, uint64_t limit), uint64_t limit,
                 cf_error *error)
{
    return each_batch_file(directory, sweep_file, &(sweep){directory, goes, limit}, error);
}

bool spool_delete(const char *directory, cf_error *error)
{
    static const char *const names[] = {CONTROL_DRAFT_FILE, CONTROL_FILE, LOCK_FILE};

    if (!spool_sweep(directory, NULL, 0, error))
        return false;
    for (size_t i = 0; i < LENGTH(names); i++)
        if (!file_remove(spool_file(directory, names[i]).text, error))
            return false;
    rmdir(directory);
    return true;
}

/* Each role locks a byte of its own. */
static struct flock lock_of(spool_role role)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = role, .l_len = 1};
}

static bool take_lock(int fd, const char *directory, spool_role role, const cf_observer *observer, cf_error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        struct flock lock = lock_of(role);

        if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
            return true;
        if (errno != EAGAIN && errno != EACCES)
            return fail_errno(error, "could not lock spool \"%s\"", directory);
        if (!observer_sleep(observer, LOCK_PAUSE_MILLISECONDS))
            break;
    }
    fail(error, CF_ERROR_TEMPORARY, "spool \"%s\" is locked: another process is %s it", directory,
         role == ROLE_WRITER ? "writing" : "pruning");
    return with_hint(error, "Stop that one, or wait for it to end.");
}

int spool_lock(const char *directory, spool_role role, mode_t mode, const cf_observer *observer, cf_error *error)
{
    spool_path path = spool_file(directory, LOCK_FILE);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, mode);

    if (fd < 0)
        fail_errno(error, "could not open \"%s\"", path.text);
    else if (!take_lock(fd, directory, role, observer, error))
        file_close(&fd);
    else if (role == ROLE_WRITER)
        fchmod(fd, mode);
    return fd;
}

bool spool_is_locked(const char *directory, spool_role role)
{
    struct flock lock = lock_of(role);
    int fd = open(spool_file(directory, LOCK_FILE).text, O_RDONLY | O_CLOEXEC);
    bool locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    file_close(&fd);
    return locked;
}
