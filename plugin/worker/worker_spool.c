/* Finding, locking, checking and removing a worker's spool, and the note in its directory. */
#include "worker/worker_spool.h"

#include "report.h"

#include "base/file.h"
#include "codec/change.h"

#include "commands/dbcommands.h"
#include "common/file_perm.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "pgstat.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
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
bool worker_spool_claim(const worker_spool *spool)
{
    spool_path path = spool_file(spool->directory, CLAIM_FILE);
    int fd = open(path.text, O_WRONLY | O_CREAT | O_CLOEXEC, pg_file_create_mode);

    if (fd >= 0 && fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return true;
    if (fd >= 0 && (errno == EAGAIN || errno == EACCES))
        return false;
    ereport(ERROR, errcode_for_file_access(), errmsg("could not lock \"%s\": %m", path.text));
}

int worker_spool_worker_pid(const worker_spool *spool)
{
    struct flock lock = {.l_type = F_WRLCK};
    int fd = open(spool_file(spool->directory, CLAIM_FILE).text, O_RDONLY | O_CLOEXEC);
    bool claimed = fd >= 0 && fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;

    file_close(&fd);
    return claimed ? Max(lock.l_pid, 0) : 0;
}

bool slot_has_our_plugin(const ReplicationSlot *slot)
{
    return slot->data.database == MyDatabaseId && strcmp(NameStr(slot->data.plugin), PLUGIN_NAME) == 0;
}

void report_foreign_slot(const char *name)
{
    cf_error error;

    error_set(&error, CF_ERROR_REFUSED, "replication slot \"%s\" is not this spool's", name);
    error_set_reason(&error, CF_REASON_OTHERS_SLOT, name, "");
    report_error(&error);
}

/* A spool records where its slot starts before the slot is made lasting, and confirms only what it has recorded. */
bool worker_spool_owns_slot(const control *c, const ReplicationSlot *slot)
{
    XLogRecPtr confirmed = slot->data.confirmed_flush;

    return slot_has_our_plugin(slot) && strcmp(NameStr(slot->data.name), c->slot) == 0 && c->start_lsn != 0 &&
           confirmed >= c->start_lsn && confirmed <= c->complete_lsn;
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

    *note = (worker_note){0};
    if (fd < 0 || read(fd, note, sizeof *note) < (ssize_t)offsetof(worker_note, cut_asked_at))
        *note = (worker_note){0};
    note->from_slot[sizeof note->from_slot - 1] = '\0';
    note->message[sizeof note->message - 1] = note->detail[sizeof note->detail - 1] =
        note->hint[sizeof note->hint - 1] = '\0';
    file_close(&fd);
}

void worker_spool_refresh(worker_spool *spool)
{
    cf_error error;

    /* In this order, a worker that has ended is seen with all that it wrote. */
    spool->worker_pid = worker_spool_worker_pid(spool);
    spool->running = spool->worker_pid || spool_is_locked(spool->directory, ROLE_WRITER);
    read_note(spool->directory, &spool->note);
    report_unless(control_read(spool->directory, &spool->control, &error), &error);
}

static void release(void *spool)
{
    control_free(&((worker_spool *)spool)->control);
    spool_close(((worker_spool *)spool)->writer);
}

worker_spool *worker_spool_find(const char *name)
{
    worker_spool *spool = palloc0(sizeof *spool);

    spool->name = name;
    spool->directory = psprintf("%s/%s", spools_root(), name);
    release_with_context(CurrentMemoryContext, release, spool);
    worker_spool_refresh(spool);
    return spool;
}

spool_writer *worker_spool_open_writer(worker_spool *spool)
{
    cf_error error;

    spool->writer =
        spool_open(spool->directory, &(spool_settings){.group_access = (data_directory_mode & S_IRGRP) != 0}, &error);
    report_unless(spool->writer != NULL, &error);
    return spool->writer;
}

void worker_spool_close_writer(worker_spool *spool)
{
    spool_close(spool->writer);
    spool->writer = NULL;
    worker_spool_refresh(spool);
}

void worker_spool_set_wanted(worker_spool *spool, bool wanted)
{
    spool_writer *writer = worker_spool_open_writer(spool);
    cf_error error;

    spool->note.sqlstate = spool->note.pid = 0;
    report_unless(spool_record_worker(writer, spool_control(writer)->worker_role, wanted, &error) &&
                      note_write(spool->directory, &spool->note, &error),
                  &error);
    worker_spool_close_writer(spool);
}

bool drop_own_slot(const char *name, const control *c)
{
    const ReplicationSlot *slot = SearchNamedReplicationSlot(name, true);

    if (slot && !worker_spool_owns_slot(c, slot))
        return false;

    /* Whoever uses it now is not the worker, so that is an error rather than a wait. */
    if (slot)
        ReplicationSlotDrop(name, true);
    return true;
}

void worker_spool_set_phase(worker_spool *spool, worker_phase phase)
{
    cf_error error;

    spool->note.phase = phase;
    report_unless(note_write(spool->directory, &spool->note, &error), &error);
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

bool worker_spool_is_of_this_database(const worker_spool *spool)
{
    return source_present_oid(&spool->control.source) == MyDatabaseId &&
           source_present_system(&spool->control.source) == GetSystemIdentifier();
}

bool worker_spool_may_be_restored(const worker_spool *spool)
{
    const cf_source *own = &spool->control.source;

    return spool->control.ready && !spool->running && !worker_spool_is_of_this_database(spool) &&
           strcmp(own->database, get_database_name(MyDatabaseId)) == 0 &&
           strcmp(own->encoding, GetDatabaseEncodingName()) == 0;
}

void worker_spool_check_access(const worker_spool *spool)
{
    cf_error error;

    if (!worker_spool_is_of_this_database(spool)) {
        error_set(&error, CF_ERROR_REFUSED, "spool \"%s\" belongs to another database", spool->name);
        error_add_hint(&error, "Connect to that one. If it is gone, remove the directory \"%s\".", spool->directory);
        error_set_reason(&error, worker_spool_may_be_restored(spool) ? CF_REASON_OTHER_SOURCE : CF_REASON_NONE, "", "");
        report_error(&error);
    }
    if (!has_privs_of_role(GetUserId(), spool->control.worker_role))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("permission denied for spool \"%s\"", spool->name),
                errdetail("It belongs to the role that started it."));
}

worker_spool *worker_spool_open(FunctionCallInfo fcinfo)
{
    worker_spool *spool = worker_spool_find(name_argument(fcinfo));

    if (!spool->control.exists || worker_spool_is_orphan(spool))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("spool \"%s\" does not exist", spool->name),
                errhint("The view pgrepack_fmt.spools lists those that do."));
    worker_spool_check_access(spool);
    return spool;
}

void worker_spool_check_slot_is_kept(const worker_spool *spool)
{
    if (spool->note.dropped || (spool->note.session_pid && !spool->running))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot resume spool \"%s\": its slot is gone", spool->name),
                errhint("Choose another name, or remove its files with spool_drop and delete_files => true.%s",
                        spool->note.session_pid ? "" : " Or spool_start with reseed => true goes on in them."));
}

void require_primary(void)
{
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot start a spool on a standby"),
                errhint("\"changecat capture\" works there, from PostgreSQL 16."));
    CheckLogicalDecodingRequirements();
}

void worker_spool_forget_termination(const char *directory)
{
    worker_note note;
    cf_error ignored;

    read_note(directory, &note);
    if (note.sqlstate != ERRCODE_ADMIN_SHUTDOWN)
        return;
    note.sqlstate = 0;
    note_write(directory, &note, &ignored);
}

void worker_spool_report_failure(const worker_spool *spool)
{
    const worker_note *note = &spool->note;

    if (!note->sqlstate)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the worker of spool \"%s\" is not running", spool->name),
                errhint("pgrepack_fmt.spool_start resumes it."));
    ereport(ERROR, errcode(note->sqlstate), errmsg("%s", note->message),
            note->detail[0] ? errdetail("%s", note->detail) : 0, note->hint[0] ? errhint("%s", note->hint) : 0,
            errcontext("worker of spool \"%s\"", spool->name));
}

void worker_spool_empty(const char *directory)
{
    cf_error error;

    /* The note goes last: it keeps the directory from going with the rest, and marks an orphan to the end. */
    if (access(directory, F_OK) == 0 &&
        !(spool_delete(directory, &error) && file_remove(spool_file(directory, CLAIM_FILE).text, &error) &&
          file_remove(spool_file(directory, NOTE_FILE).text, &error)))
        ereport(WARNING, errmsg("%s", error.message));
}

void worker_spool_delete(const char *directory)
{
    worker_spool_empty(directory);
    rmdir(directory);
}

bool worker_spool_is_orphan(const worker_spool *spool)
{
    return spool->note.session_pid && !spool->running &&
           (spool->note.server_started != PgStartTime ||
            BackendPidGetProc(spool->note.session_pid) != spool->note.session);
}

void worker_spool_delete_orphan(worker_spool *spool)
{
    LOCKTAG tag = tag_of(spool->name);

    /* Since it was found, a new spool may have taken its place, or be about to. */
    if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
        return;
    worker_spool_refresh(spool);
    if (worker_spool_is_orphan(spool))
        worker_spool_delete(spool->directory);
    unlock_name(spool->name);
}

bool worker_spool_is_of_this_session(const char *directory)
{
    worker_note note;

    read_note(directory, &note);
    return note.session_pid == MyProcPid;
}

void pause_briefly(void)
{
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, PAUSE_MILLISECONDS, PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
}
