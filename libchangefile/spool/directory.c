/* Naming, listing, removing and locking a spool's files. */
#include "spool/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

/* After the number: the spool's id, the batch's checksum, and the LSN and time of its end. */
#define MARKER_ENDING ".%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64 ".discarding"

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

typedef struct marker_name {
    char text[128];
} marker_name;

static marker_name name_marker(const batch *place)
{
    marker_name name;

    snprintf(name.text, sizeof name.text, "%0*" PRIu64 MARKER_ENDING, NUMBER_DIGITS, place->number, place->spool_id,
             place->base_checksum, place->start_lsn, (uint64_t)place->discarded_time);
    return name;
}

static bool parse_marker(const char *name, batch *place)
{
    char *at;
    uint64_t number = strtoull(name, &at, 10);
    uint64_t fields[4] = {0};

    for (size_t i = 0; i < LENGTH(fields) && *at; i++)
        fields[i] = strtoull(at + 1, &at, 16);
    *place = (batch){.number = number,
                     .spool_id = fields[0],
                     .base_checksum = fields[1],
                     .start_lsn = fields[2],
                     .discarded_time = (cf_time)fields[3],
                     .is_base = true,
                     .discarded = true};
    return strcmp(name, name_marker(place).text) == 0;
}

/* As a second name of the empty lock file, it needs not even an inode. */
bool spool_mark_discarded(const char *directory, const batch *place, cf_error *error)
{
    spool_path path = spool_file(directory, name_marker(place).text);

    if (linkat(AT_FDCWD, spool_file(directory, LOCK_FILE).text, AT_FDCWD, path.text, 0) != 0 && errno != EEXIST)
        return fail_errno(error, "could not create \"%s\"", path.text);
    return file_sync_parent(path.text, error);
}

static bool parse_name(const char *name, batch_entry *entry)
{
    *entry = (batch_entry){strspn(name, "0123456789") == NUMBER_DIGITS ? strtoull(name, NULL, 10) : 0, 0, name};
    if (entry->number == 0)
        return false;
    while (entry->form < BATCH_MARKER && strcmp(name + NUMBER_DIGITS, endings[entry->form]) != 0)
        entry->form++;
    return entry->form != BATCH_MARKER || parse_marker(name, &(batch){0});
}

typedef bool (*name_visitor)(void *context, const char *name, cf_error *error);

static bool each_name(const char *directory, name_visitor visit, void *context, cf_error *error)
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
        going = visit(context, entry->d_name, error);
    }
    if (entries)
        closedir(entries);
    return going;
}

typedef struct batch_walk {
    batch_visitor visit;
    void *context;
} batch_walk;

static bool visit_if_batch(void *context, const char *name, cf_error *error)
{
    const batch_walk *walk = context;
    batch_entry file;

    return !parse_name(name, &file) || walk->visit(walk->context, &file, error);
}

bool each_batch_file(const char *directory, batch_visitor visit, void *context, cf_error *error)
{
    return each_name(directory, visit_if_batch, &(batch_walk){visit, context}, error);
}

static bool is_consumer_name(const char *name, size_t length)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

    return length > 0 && length < sizeof(consumer_name) && strspn(name, allowed) >= length && !strchr("-.", *name);
}

bool consumer_check_name(const char *name, cf_error *error)
{
    if (is_consumer_name(name, strlen(name)))
        return true;
    fail(error, CF_ERROR_USAGE, "invalid name \"%s\" for a consumer", name);
    return with_hint(error,
                     "Use up to %zu ASCII letters, digits and underscores, and after the first also \"-\" and \".\".",
                     sizeof(consumer_name) - 1);
}

spool_path consumer_file(const char *directory, const char *name)
{
    char file[sizeof(consumer_name) + sizeof CONSUMER_ENDING];

    snprintf(file, sizeof file, "%s" CONSUMER_ENDING, name);
    return spool_file(directory, file);
}

static bool note_if_consumer(void *names, const char *file, cf_error *error)
{
    const char *ending = strrchr(file, '.');
    consumer_name name = {0};

    if (!ending || strcmp(ending, CONSUMER_ENDING) != 0 || !is_consumer_name(file, (size_t)(ending - file)))
        return true;
    memcpy(name.text, file, (size_t)(ending - file));
    buffer_append(names, &name, sizeof name);
    return buffer_check(names, error);
}

static int compare_consumers(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(consumer_name));
}

bool spool_list_consumers(const char *directory, buffer *names, cf_error *error)
{
    if (!each_name(directory, note_if_consumer, names, error))
        return false;
    if (names->size > 0)
        qsort(names->data, BUFFER_COUNT(names, consumer_name), sizeof(consumer_name), compare_consumers);
    return true;
}

static bool note_file(void *context, const batch_entry *entry, cf_error *error)
{
    listing *files = context;
    uint64_t number = entry->number;
    uint64_t *greatest = entry->form == BATCH_OPEN ? &files->last_open : &files->last;

    (void)error;
    *greatest = number > *greatest ? number : *greatest;
    if ((entry->form == BATCH_BASE || entry->form == BATCH_MARKER) && number > files->base)
        files->base = number;
    if (entry->form == BATCH_MARKER && number > files->marked.number)
        parse_marker(entry->name, &files->marked);
    if (entry->form == BATCH_SEALED && (files->first == 0 || number < files->first))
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

typedef struct sweep {
    const char *directory;
    sweep_rule goes;
    uint64_t limit;
    uint64_t bytes;
    uint64_t unshared_bytes;
} sweep;

static bool takes(const sweep *s, const batch_entry *entry)
{
    return !s->goes || s->goes(entry->number, entry->form, s->limit);
}

static bool add_size(void *context, const batch_entry *entry, cf_error *error)
{
    sweep *s = context;
    struct stat status;

    (void)error;
    if (takes(s, entry) && lstat(spool_file(s->directory, entry->name).text, &status) == 0) {
        s->bytes += (uint64_t)status.st_size;
        s->unshared_bytes += status.st_nlink == 1 ? (uint64_t)status.st_size : 0;
    }
    return true;
}

static sweep measure(sweep s)
{
    cf_error ignored;

    each_batch_file(s.directory, add_size, &s, &ignored);
    return s;
}

uint64_t spool_size(const char *directory)
{
    return measure((sweep){.directory = directory}).bytes;
}

uint64_t spool_sweep_gain(const char *directory, sweep_rule goes, uint64_t limit)
{
    return measure((sweep){.directory = directory, .goes = goes, .limit = limit}).unshared_bytes;
}

static bool sweep_file(void *context, const batch_entry *entry, cf_error *error)
{
    const sweep *s = context;

    return !takes(s, entry) || file_remove(spool_file(s->directory, entry->name).text, error);
}

bool spool_sweep(const char *directory, sweep_rule goes, uint64_t limit, cf_error *error)
{
    return each_batch_file(directory, sweep_file, &(sweep){.directory = directory, .goes = goes, .limit = limit},
                           error);
}

static bool remove_consumers(const char *directory, cf_error *error)
{
    buffer names = {0};
    bool done = spool_list_consumers(directory, &names, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&names, consumer_name); i++)
        done = file_remove(consumer_file(directory, BUFFER_ITEMS(&names, consumer_name)[i].text).text, error);
    buffer_free(&names);
    return done;
}

bool spool_delete(const char *directory, cf_error *error)
{
    static const char *const names[] = {CONTROL_DRAFT_FILE, CONTROL_FILE, LOCK_FILE, REQUEST_FILE};

    if (!spool_sweep(directory, NULL, 0, error) || !remove_consumers(directory, error))
        return false;
    for (size_t i = 0; i < LENGTH(names); i++)
        if (!file_remove(spool_file(directory, names[i]).text, error))
            return false;
    rmdir(directory);
    return true;
}

/* Each role locks a byte of its own, and so does each consumer. */
static struct flock lock_of(off_t byte)
{
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
}

static off_t consumer_byte(const char *name)
{
    uint64_t half = UINT64_C(1) << (sizeof(off_t) * CHAR_BIT - 3);

    return (off_t)(half + XXH3_64bits(name, strlen(name)) % half);
}

/* CF_DONE if another process keeps it. */
static cf_step take_lock(int fd, const char *directory, off_t byte, const cf_observer *observer, cf_error *error)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        struct flock lock = lock_of(byte);

        if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
            return CF_MORE;
        if (errno != EAGAIN && errno != EACCES) {
            fail_errno(error, "could not lock spool \"%s\"", directory);
            return CF_FAILED;
        }
        if (!observer_sleep(observer, LOCK_PAUSE_MILLISECONDS))
            break;
    }
    return CF_DONE;
}

/* A file that another process has just made is left in place, since that one may have locked it. */
static bool create_lock_file(const char *path, const file_access *access, cf_error *error)
{
    file_draft draft;
    bool taken;
    bool done = draft_open(&draft, path, access, error) && draft_link(&draft, path, &taken, error);

    draft_close(&draft);
    return done;
}

static int open_lock_file(const char *directory, const file_access *access, cf_error *error)
{
    spool_path path = spool_file(directory, LOCK_FILE);
    bool missing;
    int fd = file_open_regular(path.text, O_RDWR, &missing, error);

    return missing && create_lock_file(path.text, access, error) ? file_open_regular(path.text, O_RDWR, &missing, error)
                                                                 : fd;
}

int spool_lock(const char *directory, spool_role role, const file_access *access, const cf_observer *observer,
               cf_error *error)
{
    static const char *const doings[] = {[ROLE_WRITER] = "writing",
                                         [ROLE_PRUNER] = "pruning",
                                         [ROLE_REQUESTER] = "waiting for a snapshot in",
                                         [ROLE_CLONE] = "cloning with",
                                         [ROLE_CUTOVER] = "cutting over with"};
    int fd = open_lock_file(directory, access, error);
    cf_step step = fd >= 0 ? take_lock(fd, directory, role, observer, error) : CF_FAILED;

    if (step == CF_DONE) {
        fail(error, CF_ERROR_TEMPORARY, "spool \"%s\" is locked: another process is %s it", directory, doings[role]);
        with_hint(error, "Stop that one, or wait for it to end.");
    }
    if (step != CF_MORE)
        file_close(&fd);
    return fd;
}

int spool_lock_consumer(const char *directory, const char *name, const file_access *access, const cf_observer *observer,
                        cf_error *error)
{
    int fd = open_lock_file(directory, access, error);
    cf_step step = fd >= 0 ? take_lock(fd, directory, consumer_byte(name), observer, error) : CF_FAILED;

    if (step == CF_DONE) {
        fail(error, CF_ERROR_TEMPORARY, "consumer \"%s\" of spool \"%s\" is running", name, directory);
        with_hint(error, "Stop it, or wait for it to end. Each reader needs a name of its own.");
    }
    if (step != CF_MORE)
        file_close(&fd);
    return fd;
}

static bool is_locked(const char *directory, off_t byte)
{
    struct flock lock = lock_of(byte);
    cf_error ignored;
    bool missing;
    int fd = file_open_regular(spool_file(directory, LOCK_FILE).text, O_RDONLY, &missing, &ignored);
    bool locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    file_close(&fd);
    return locked;
}

bool spool_is_locked(const char *directory, spool_role role)
{
    return is_locked(directory, role);
}

bool spool_consumer_is_locked(const char *directory, const char *name)
{
    return is_locked(directory, consumer_byte(name));
}
