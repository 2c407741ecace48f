/* The worker's process, from its start to the stream. */
#include "callbacks.h"
#include "report.h"
#include "settings.h"
#include "worker/begin.h"
#include "worker/sampling.h"
#include "worker/stream.h"

#include "access/xact.h"
#include "access/xlog_internal.h"
#include "commands/dbcommands.h"
#include "nodes/makefuncs.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

enum { BYTES_BETWEEN_SPACE_CHECKS = 4 * 1024 * 1024 };

static uint64 checked_size; /* of the open file, when the free space was last looked at */

/* Hooks take no argument of ours. */
static worker this_worker;
static emit_log_hook_type next_log_hook;

static void note_error(ErrorData *data)
{
    worker_note *note = &this_worker.spool->note;
    cf_error ignored;

    if (data->elevel >= ERROR) {
        note->sqlstate = data->sqlerrcode;
        strlcpy(note->message, data->message ? data->message : "", sizeof note->message);
        strlcpy(note->detail, data->detail ? data->detail : "", sizeof note->detail);
        strlcpy(note->hint, data->hint ? data->hint : "", sizeof note->hint);
        note_write(this_worker.spool->directory, note, &ignored);
    }
    if (next_log_hook)
        next_log_hook(data);
}

static bool on_same_disk(const struct stat *directory, const char *path)
{
    struct stat other;

    return stat(path, &other) == 0 && other.st_dev == directory->st_dev;
}

/* Stops the worker before it fills a disk that the server needs. */
static void check_space(worker *w)
{
    const uint64 most_reserved = (uint64)1024 * 1024 * 1024;
    struct statvfs disk;
    struct stat directory;

    checked_size = spool_open_file_size(w->writer);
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

static bool write_change(void *context, const cf_change *change, cf_error *error)
{
    worker *w = context;

    if (unlikely(spool_open_file_size(w->writer) - checked_size > BYTES_BETWEEN_SPACE_CHECKS))
        check_space(w);
    return sampler_meet(&w->sequences, change, error) && spool_write(w->writer, change, error);
}

static void open_spool(worker *w)
{
    worker_spool *spool = w->spool;

    spool->note.pid = MyProcPid;
    spool->note.server_started = PgStartTime;
    spool->note.sqlstate = 0;
    spool->note.cut_asked_at = 1;
    next_log_hook = emit_log_hook;
    emit_log_hook = note_error;
    if (!worker_spool_claim(spool)) {
        /* The note is the other's. */
        emit_log_hook = next_log_hook;
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("spool \"%s\" already has a worker", spool->name));
    }
    w->writer = worker_spool_open_writer(spool);
    worker_spool_set_phase(w->spool, PHASE_STARTING);
}

static void connect_as_owner(worker *w)
{
    const control *c = spool_control(w->writer);
    const worker_note *note = &w->spool->note;

    /* As one of its session's lock group, it never blocks that session. */
    if (note->session_pid && !BecomeLockGroupMember(note->session, note->session_pid))
        ereport(ERROR, errmsg("the session of temporary spool \"%s\" has ended", w->spool->name));
    BackgroundWorkerInitializeConnectionByOid(c->source.database_oid, InvalidOid, 0);
    SetConfigOption("row_security", "off", PGC_USERSET, PGC_S_OVERRIDE);
    SetConfigOption("lock_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);
    if (GetConfigOption("transaction_timeout", true, false))
        SetConfigOption("transaction_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);
    StartTransactionCommand();
    SetCurrentRoleId(c->worker_role, superuser_arg(c->worker_role));
    compat_check_replication_right();
    CheckLogicalDecodingRequirements();
    MemoryContextSwitchTo(TopMemoryContext);

    List *options = list_make1(makeDefElem("format-version", (Node *)makeString(CppAsString2(CF_FORMAT_VERSION)), -1));
    for (size_t i = 0; i < c->option_count; i++)
        options = lappend(options, makeDefElem(pstrdup(c->options[i].name),
                                               (Node *)makeString(utf8_to_server(c->options[i].value)), -1));
    hosted_producer = w->producer = producer_create(options, get_database_name(MyDatabaseId), write_change, w);
    CommitTransactionCommand();
    MemoryContextSwitchTo(TopMemoryContext);
    settings_pin();
}

extern PGDLLEXPORT void pgrepack_fmt_worker_main(Datum argument);

void pgrepack_fmt_worker_main(Datum argument)
{
    worker *w = &this_worker;

    (void)argument;
    pqsignal(SIGTERM, die);
    pqsignal(SIGUSR2, worker_request_cut);
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    BackgroundWorkerUnblockSignals();
    w->spool = worker_spool_find(MyBgworkerEntry->bgw_extra);
    if (!w->spool->control.exists)
        return;
    open_spool(w);
    connect_as_owner(w);
    sampling_begin(w);
    check_space(w);
    if (!spool_control(w->writer)->ready)
        worker_begin(w);
    worker_stream(w);
}
