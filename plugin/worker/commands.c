/* spool_cut, spool_stop and spool_drop. */
#include "worker/commands.h"

#include "report.h"
#include "worker/launcher.h"
#include "worker/wal_end.h"

#include "base/clock.h"
#include "spool/reading.h"

#include "access/htup_details.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include <signal.h>
#include <sys/stat.h>

enum { LAUNCH_GRACE_MILLISECONDS = 3000, OTHER_WRITER_GRACE_MILLISECONDS = 5000 };

bool worker_spool_is_alive(worker_spool *spool)
{
    int64_t deadline = clock_milliseconds() + LAUNCH_GRACE_MILLISECONDS;

    /* A worker that this run of the server has seen is not about to be started. */
    while (!spool->running && launcher_is_registered && spool->control.worker_wanted &&
           clock_milliseconds() < deadline && (!spool->note.sqlstate || spool->note.server_started != PgStartTime)) {
        pause_briefly();
        worker_spool_refresh(spool);
    }
    return spool->running;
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

static void signal_worker(const worker_spool *spool, int signal)
{
    int pid = worker_spool_worker_pid(spool);

    /* Another server may share the directory. */
    if (pid && BackendPidGetProc(pid))
        kill(pid, signal);
}

/* A session is the writer only for a moment. Any other writer that is no worker would be waited for without end. */
static void pause_for_worker(const worker_spool *spool, int64_t *seen_at)
{
    if (spool->worker_pid)
        *seen_at = clock_milliseconds();
    else if (clock_milliseconds() - *seen_at > OTHER_WRITER_GRACE_MILLISECONDS)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("spool \"%s\" is written by a process that is not its worker", spool->name),
                errhint("Stop any changecat capture into \"%s\". A worker from before an upgrade is in "
                        "pg_stat_activity: end it with pg_terminate_backend, then call pgrepack_fmt.spool_start.",
                        spool->directory));
    pause_briefly();
}

/* Sequences move without any WAL, so only the worker's answer shows that a cut at the present has them. */
static bool owes_answer(const worker_spool *spool, int64_t asked_at)
{
    return spool->worker_pid && spool->note.cut_asked_at > 0 && spool->note.cut_asked_at < asked_at;
}

static void cut(worker_spool *spool, XLogRecPtr upto, bool at_present)
{
    int64_t seen_at = clock_milliseconds();
    int64_t asked_at = at_present ? seen_at : 0;
    int asked = 0;

    flush_wal();
    for (; !spool->control.ready || spool->control.sealed_lsn < upto || owes_answer(spool, asked_at);
         worker_spool_refresh(spool)) {
        if (!worker_spool_is_alive(spool))
            worker_spool_report_failure(spool);
        if (asked != spool->worker_pid && spool->note.phase == PHASE_STREAMING) {
            signal_worker(spool, SIGUSR2);
            asked = spool->worker_pid;
        }
        pause_for_worker(spool, &seen_at);
    }
}

static void free_ends(void *ends)
{
    sealed_ends_free(ends);
}

/* The first sealed file that reaches `upto`, or else the last. */
static Datum batch_reaching(FunctionCallInfo fcinfo, const worker_spool *spool, XLogRecPtr upto)
{
    sealed_ends *ends = palloc0(sizeof *ends);
    listing files;
    TupleDesc layout;
    cf_error error;
    uint64_t size;

    release_with_context(CurrentMemoryContext, free_ends, ends);
    report_unless(spool_list(spool->directory, &files, &error), &error);
    if (files.last == 0 || !spool->control.ready)
        PG_RETURN_NULL();

    uint64_t number = files.first;
    for (uint64_t last = files.last; number < last;) {
        uint64_t middle = (number + last) / 2;

        report_unless(batch_read_ends(spool->directory, &files, middle, ends, &size, &error), &error);
        if (Max(ends->footer->last_end_lsn, ends->footer->sampled_lsn) >= upto)
            last = middle;
        else
            number = middle + 1;
    }
    report_unless(batch_read_ends(spool->directory, &files, number, ends, &size, &error), &error);

    XLogRecPtr end =
        Max(ends->footer->last_end_lsn, number == spool->control.sealed_number ? spool->control.sealed_lsn : upto);
    Datum values[] = {Int64GetDatum((int64)number),
                      CStringGetTextDatum(
                          batch_file(spool->directory, number, number == files.base ? BATCH_BASE : BATCH_SEALED).text),
                      LSNGetDatum(ends->place.start_lsn ? ends->place.start_lsn : ends->footer->first_commit_lsn),
                      LSNGetDatum(end)};
    get_call_result_type(fcinfo, NULL, &layout);
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(layout), values, (bool[lengthof(values)]){false}));
}

static XLogRecPtr wal_written(void)
{
    return RecoveryInProgress() ? compat_wal_end(NULL) : GetXLogInsertRecPtr();
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_cut);

Datum pgrepack_fmt_spool_cut(PG_FUNCTION_ARGS)
{
    worker_spool *spool = worker_spool_open(fcinfo);
    XLogRecPtr end = wal_written();
    XLogRecPtr upto = PG_ARGISNULL(1) ? end : PG_GETARG_LSN(1);

    if (upto > end)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot cut spool \"%s\" at %s: that is beyond the end of WAL, %s", spool->name,
                       cf_lsn_label(upto).text, cf_lsn_label(end).text));
    upto = Min(upto, record_end(end));
    cut(spool, upto, PG_ARGISNULL(1));
    return batch_reaching(fcinfo, spool, upto);
}

static void end_worker(worker_spool *spool)
{
    for (int64_t seen_at = clock_milliseconds(); spool->running; worker_spool_refresh(spool)) {
        signal_worker(spool, SIGTERM);
        pause_for_worker(spool, &seen_at);
    }
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_stop);

Datum pgrepack_fmt_spool_stop(PG_FUNCTION_ARGS)
{
    lock_name(name_argument(fcinfo));

    worker_spool *spool = worker_spool_open(fcinfo);
    if (worker_spool_is_alive(spool))
        cut(spool, record_end(wal_written()), true);
    end_worker(spool);
    worker_spool_set_wanted(spool, false);
    unlock_name(spool->name);
    return batch_reaching(fcinfo, spool, spool->control.sealed_lsn);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_drop);

Datum pgrepack_fmt_spool_drop(PG_FUNCTION_ARGS)
{
    lock_name(name_argument(fcinfo));

    worker_spool *spool = worker_spool_open(fcinfo);
    bool deletes = (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1)) || spool->note.session_pid;
    if (worker_spool_is_alive(spool) && !deletes && spool->control.ready)
        cut(spool, record_end(wal_written()), true);
    end_worker(spool);
    if (!spool->note.dropped && !drop_own_slot(spool->name, &spool->control))
        ereport(WARNING, errmsg("replication slot \"%s\" was not dropped", spool->name),
                errdetail("It is not the one that was made for the spool, or something else has read from it."),
                errhint("It keeps WAL. If nothing needs it, drop it with pg_drop_replication_slot."));
    spool->note.dropped = true;
    if (deletes || !spool->control.ready)
        worker_spool_delete(spool->directory);
    else
        worker_spool_set_wanted(spool, false);
    unlock_name(spool->name);
    PG_RETURN_VOID();
}
