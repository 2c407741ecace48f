/* Finding the owner and mode of a spool's files, and opening them to the group. */
#include "spool/access.h"

#include "spool/directory.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct model {
    const char *directory;
    uint64_t number; /* of the batch file that `status` is of; 0 for none */
    struct stat status;
} model;

static bool note_if_first(void *context, const batch_entry *entry, cf_error *error)
{
    model *m = context;
    struct stat status;
    bool missing;

    if (m->number > 0 && m->number <= entry->number)
        return true;
    if (!file_stat_regular(spool_file(m->directory, entry->name).text, &status, &missing, error))
        return missing;
    m->number = entry->number;
    m->status = status;
    return true;
}

bool access_find(const char *directory, file_access *access, cf_error *error)
{
    model m = {.directory = directory};
    bool missing;
    bool has_control = file_stat_regular(spool_file(directory, CONTROL_FILE).text, &m.status, &missing, error);

    if (!has_control && !(missing && each_batch_file(directory, note_if_first, &m, error)))
        return false;
    *access = PRIVATE_ACCESS;
    if (has_control || m.number > 0)
        *access = (file_access){access->mode | (m.status.st_mode & S_IRGRP), true, m.status.st_uid, m.status.st_gid};
    return true;
}

/* Only a trial can tell: root may be squashed, a directory may hand down its group, a mount may fix the owner. */
bool access_check(const char *directory, const file_access *access, cf_error *error)
{
    file_draft trial;

    if (!access->has_owner || (access->owner == geteuid() && access->group == getegid()))
        return true;

    bool able = draft_open(&trial, spool_file(directory, LOCK_FILE).text, access, error);
    draft_close(&trial);
    if (able || error_is(error, SQLSTATE_DISK_FULL))
        return true;
    if (error->code != CF_ERROR_REFUSED)
        return false;

    cf_error cause = *error;
    fail(error, CF_ERROR_REFUSED, "cannot make files in spool \"%s\" that belong to its owner, user %u and group %u",
         directory, (unsigned)access->owner, (unsigned)access->group);
    with_detail(error, "%s", cause.message);
    return with_hint(error,
                     "Run this as that user, in that group, or as root. \"chown -R %u:%u\" makes the spool yours.",
                     (unsigned)geteuid(), (unsigned)getegid());
}

typedef struct opening {
    const char *directory;
    const file_access *access;
    const cf_observer *observer;
} opening;

static bool open_file(const opening *o, spool_path path, cf_error *error)
{
    const file_access *wanted = o->access;
    struct stat status;
    bool missing;

    if (!file_stat_regular(path.text, &status, &missing, error))
        return missing;
    if ((status.st_mode & S_IRGRP) && (!wanted->has_owner || status.st_gid == wanted->group))
        return true;

    int fd = file_open_regular(path.text, O_RDONLY, &missing, error);
    bool done = fd >= 0 ? fstat(fd, &status) == 0 || fail_errno(error, "could not read \"%s\"", path.text) : missing;

    /* A file of another user may be a hard link to anything. */
    if (wanted->has_owner && status.st_uid != wanted->owner) {
        observer_log(o->observer, "warning: \"%s\" stays closed to the group, since it is not the spool's owner's",
                     path.text);
        done = true;
    } else if (done && fd >= 0) {
        file_access opened = *wanted;

        opened.mode = (status.st_mode & ACCESSPERMS) | S_IRGRP;
        done = file_set_access(fd, &opened, path.text, error);
    }
    file_close(&fd);
    return done;
}

static bool open_batch_file(void *context, const batch_entry *entry, cf_error *error)
{
    const opening *o = context;

    return open_file(o, spool_file(o->directory, entry->name), error);
}

static bool open_consumers(const opening *o, cf_error *error)
{
    buffer names = {0};
    bool done = spool_list_consumers(o->directory, &names, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&names, consumer_name); i++)
        done = open_file(o, consumer_file(o->directory, BUFFER_ITEMS(&names, consumer_name)[i].text), error);
    buffer_free(&names);
    return done;
}

static bool open_directory(const opening *o, cf_error *error)
{
    const mode_t rights = S_IRGRP | S_IXGRP;
    int fd = open(o->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    bool done = (fd >= 0 && fstat(fd, &status) == 0) || fail_errno(error, "could not open \"%s\"", o->directory);

    if (done && (status.st_mode & rights) != rights) {
        file_access opened = *o->access;

        opened.mode = (status.st_mode & ALLPERMS) | rights;
        opened.owner = status.st_uid;
        done = file_set_access(fd, &opened, o->directory, error);
    }
    file_close(&fd);
    return done;
}

bool access_open_to_group(const char *directory, const file_access *access, const cf_observer *observer,
                          cf_error *error)
{
    opening o = {directory, access, observer};

    return open_directory(&o, error) && each_batch_file(directory, open_batch_file, &o, error) &&
           open_consumers(&o, error) && open_file(&o, spool_file(directory, LOCK_FILE), error) &&
           open_file(&o, spool_file(directory, CONTROL_FILE), error);
}
