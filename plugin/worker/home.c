#include "worker/home.h"

#include "report.h"

#include "base/file.h"

#include "common/file_perm.h"
#include "common/hashfn.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTE_FILE "worker"
#define CLAIM_FILE "worker.lock"

enum { PAUSE_MILLISECONDS = 2, OWN_LOCK_SPACE = 0xCF };

char *spool_directory_setting;

const char *spools_root(void)
{
    char *root = is_absolute_path(spool_directory_setting) ? pstrdup(spool_directory_setting)
                                                           : psprintf("%s/%s", DataDir, spool_directory_setting);

    canonicalize_path(root);
    return root;
}

static bool is_valid_name(const char *name)
{
    return *name && strlen(name) < NAMEDATALEN && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

static int compare_names(const ListCell *a, const ListCell *b)
{
    return strcmp(lfirst(a), lfirst(b));
}

List *spool_names(void)
{
    const char *root = spools_root();
    DIR *entries = AllocateDir(root);
    List *names = NIL;

    if (!entries && errno == ENOENT)
        return NIL;
    for (const struct dirent *entry; (entry = ReadDir(entries, root));)
        if (is_valid_name(entry->d_name) && access(psprintf("%s/%s/" NOTE_FILE, root, entry->d_name), F_OK) == 0)
            names = lappend(names, pstrdup(entry->d_name));
    FreeDir(entries);
    list_sort(names, compare_names);
    return names;
}

static LOCKTAG tag_of(const char *name)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, InvalidOid, 0, hash_bytes((const unsigned char *)name, (int)strlen(name)),
                         OWN_LOCK_SPACE);
    return tag;
}

void lock_name(const char *name)
{
    LOCKTAG tag = tag_of(name);

    LockAcquire(&tag, ExclusiveLock, false, false);
}

void unlock_name(const char *name)
{
    LOCKTAG tag = tag_of(name);

    LockRelease(&tag, ExclusiveLock, false);
}

/* Unlike the writer's lock, a classic one names its process. It goes when that closes any descriptor of the file. */
bool home_claim(const home *h)
{
    spool_path path = spool_file(h->directory, CLAIM_FILE);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);

    if (fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return true;
    if (fd >= 0 && (errno == EAGAIN || errno == EACCES))
        return false;
    ereport(ERROR, errcode_for_file_access(), errmsg("could not lock \"%s\": %m", path.text));
}

int home_worker_pid(const home *h)
{
    struct flock lock = {.l_type = F_WRLCK};
    int fd = open(spool_file(h->directory, CLAIM_FILE).text, O_RDONLY | O_CLOEXEC);
    bool held = fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    file_close(&fd);
    return held ? Max(lock.l_pid, 0) : 0;
}

/* A spool records where its slot starts before the slot is made lasting, and confirms only what it has recorded. */
bool home_owns_slot(const control *c, const ReplicationSlot *slot)
{
    XLogRecPtr confirmed = slot->data.confirmed_flush;

    return slot->data.database == MyDatabaseId && strcmp(NameStr(slot->data.plugin), PLUGIN_NAME) == 0 &&
           strcmp(NameStr(slot->data.name), c->slot) == 0 && c->start_lsn != 0 && confirmed >= c->start_lsn &&
           confirmed <= c->complete_lsn;
}

/* It is synced, since a spool that forgot its from_slot would begin at another place. */
bool note_write(const char *directory, const worker_note *note, cf_error *error)
{
    spool_path path = spool_file(directory, NOTE_FILE);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);
    bool done = fd >= 0 ? file_write(fd, note, sizeof *note, path.text, error) && file_sync(fd, path.text, error)
                        : fail_errno(error, "could not create \"%s\"", path.text);

    file_close(&fd);
    return done;
}

static void read_note(const char *directory, worker_note *note)
{
    int fd = open(spool_file(directory, NOTE_FILE).text, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, note, sizeof *note) != sizeof *note)
        *note = (worker_note){0};
    note->from_slot[sizeof note->from_slot - 1] = '\0';
    note->message[sizeof note->message - 1] = note->detail[sizeof note->detail - 1] =
        note->hint[sizeof note->hint - 1] = '\0';
    file_close(&fd);
}

void home_refresh(home *h)
{
    cf_error error;

    /* In this order, a worker that has ended is seen with all that it wrote. */
    h->worker_pid = home_worker_pid(h);
    h->running = h->worker_pid || spool_is_locked(h->directory, ROLE_WRITER);
    read_note(h->directory, &h->note);
    report_unless(control_read(h->directory, &h->control, &error), &error);
}

static void release(void *h)
{
    control_free(&((home *)h)->control);
    spool_close(((home *)h)->writer);
}

home *home_find(const char *name)
{
    home *h = palloc0(sizeof *h);

    h->name = name;
    h->directory = psprintf("%s/%s", spools_root(), name);
    release_with_context(CurrentMemoryContext, release, h);
    home_refresh(h);
    return h;
}

const char *name_argument(FunctionCallInfo fcinfo)
{
    const char *name = PG_ARGISNULL(0) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(0));

    compat_check_replication_right();
    if (!is_valid_name(name))
        ereport(ERROR, errcode(ERRCODE_INVALID_NAME), errmsg("\"%s\" is not a valid name for a spool", name),
                errhint("It also names a replication slot: use up to 63 lower-case letters, digits and underscores."));
    return name;
}

void home_check_access(const home *h)
{
    if (h->control.source.database_oid != MyDatabaseId || h->control.source.system_identifier != GetSystemIdentifier())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("spool \"%s\" belongs to another database", h->name),
                errhint("Connect to that one. If it is gone, remove the directory \"%s\".", h->directory));
    if (!has_privs_of_role(GetUserId(), h->control.worker_role))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("permission denied for spool \"%s\"", h->name),
                errdetail("It belongs to the role that started it."));
}

home *home_open(FunctionCallInfo fcinfo)
{
    home *h = home_find(name_argument(fcinfo));

    if (!h->control.exists || home_is_orphan(h))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("spool \"%s\" does not exist", h->name),
                errhint("The view pgrepack_fmt.spools lists those that do."));
    home_check_access(h);
    return h;
}

void home_report_failure(const home *h)
{
    const worker_note *note = &h->note;

    if (!note->sqlstate)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the worker of spool \"%s\" is not running", h->name),
                errhint("pgrepack_fmt.spool_start resumes it."));
    ereport(ERROR, errcode(note->sqlstate), errmsg("%s", note->message),
            note->detail[0] ? errdetail("%s", note->detail) : 0, note->hint[0] ? errhint("%s", note->hint) : 0,
            errcontext("worker of spool \"%s\"", h->name));
}

void home_empty(const char *directory)
{
    cf_error error;

    /* The note goes last: it keeps the directory from going with the rest, and marks an orphan to the end. */
    if (access(directory, F_OK) == 0 &&
        !(spool_delete(directory, &error) && file_remove(spool_file(directory, CLAIM_FILE).text, &error) &&
          file_remove(spool_file(directory, NOTE_FILE).text, &error)))
        ereport(WARNING, errmsg("%s", error.message));
}

void home_delete(const char *directory)
{
    home_empty(directory);
    rmdir(directory);
}

bool home_is_orphan(const home *h)
{
    return h->note.session_pid && !h->running &&
           (h->note.server_started != PgStartTime || BackendPidGetProc(h->note.session_pid) != h->note.session);
}

void home_delete_orphan(home *h)
{
    LOCKTAG tag = tag_of(h->name);

    /* Since it was found, a new spool may have taken its place, or be about to. */
    if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
        return;
    home_refresh(h);
    if (home_is_orphan(h))
        home_delete(h->directory);
    unlock_name(h->name);
}

bool home_is_of_this_session(const char *directory)
{
    worker_note note;

    read_note(directory, &note);
    return note.session_pid == MyProcPid;
}

void home_pause(void)
{
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MILLISECONDS, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}
