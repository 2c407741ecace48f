/* spool_cut, spool_stop and spool_drop. */
#include "worker/commands.h"

#include "report.h"

#include "base/clock.h"
#include "spool/reading.h"

#include "access/htup_details.h"
#include "access/xlog_internal.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include <signal.h>
#include <sys/stat.h>

enum { LAUNCH_GRACE_MILLISECONDS = 3000, OTHER_WRITER_GRACE_MILLISECONDS = 5000 };

bool home_is_alive(home *h)
{
    int64_t deadline = clock_milliseconds() + LAUNCH_GRACE_MILLISECONDS;

    /* A worker that this run of the server has seen is not about to be started. */
    while (!h->running && launcher_is_registered && h->control.worker_wanted && clock_milliseconds() < deadline &&
           (!h->note.sqlstate || h->note.server_started != PgStartTime)) {
        home_pause();
        home_refresh(h);
    }
    return h->running;
}

spool_writer *home_open_writer(home *h)
{
    cf_error error;

    h->writer =
        spool_open(h->directory, &(spool_settings){.group_access = (data_directory_mode & S_IRGRP) != 0}, &error);
    report_unless(h->writer != NULL, &error);
    return h->writer;
}

void home_close_writer(home *h)
{
    spool_close(h->writer);
    h->writer = NULL;
    home_refresh(h);
}

void home_set_wanted(home *h, bool wanted)
{
    cf_error error;

    home_open_writer(h)->control.worker_wanted = wanted;
    h->note.sqlstate = h->note.pid = 0;
    report_unless(spool_save_control(h->writer, &error) && note_write(h->directory, &h->note, &error), &error);
    home_close_writer(h);
}

bool drop_own_slot(const char *name, const control *c)
{
    const ReplicationSlot *slot = SearchNamedReplicationSlot(name, true);

    if (slot && !home_owns_slot(c, slot))
        return false;

    /* Whoever uses it now is not the worker, so that is an error rather than a wait. */
    if (slot)
        ReplicationSlotDrop(name, true);
    return true;
}

/* The end of the last record. The insert position may lie beyond a page's header, where no record ends. */
static XLogRecPtr record_end(XLogRecPtr lsn)
{
    if (XLogSegmentOffset(lsn, wal_segment_size) == SizeOfXLogLongPHD)
        return lsn - SizeOfXLogLongPHD;
    return lsn % XLOG_BLCKSZ == SizeOfXLogShortPHD ? lsn - SizeOfXLogShortPHD : lsn;
}

static void signal_worker(const home *h, int signal)
{
    int pid = home_worker_pid(h);

    /* Another server may share the directory. */
    if (pid && BackendPidGetProc(pid))
        kill(pid, signal);
}

/* A session is the writer only for a moment. Any other writer that is no worker would be waited for without end. */
static void pause_for_worker(const home *h, int64_t *seen_at)
{
    if (h->worker_pid)
        *seen_at = clock_milliseconds();
    else if (clock_milliseconds() - *seen_at > OTHER_WRITER_GRACE_MILLISECONDS)
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
                errmsg("spool \"%s\" is written by a process that is not its worker", h->name),
                errhint("Stop any changecat capture into \"%s\". A worker from before an upgrade is in "
                        "pg_stat_activity: end it with pg_terminate_backend, then call pgrepack_fmt.spool_start.",
                        h->directory));
    home_pause();
}

static void cut(home *h, XLogRecPtr upto)
{
    int64_t seen_at = clock_milliseconds();
    int asked = 0;

    /* Asynchronous commits are not flushed yet, and the worker reads only what is. */
    if (!RecoveryInProgress())
        XLogFlush(record_end(GetXLogInsertRecPtr()));
    for (; !h->control.ready || h->control.sealed_lsn < upto; home_refresh(h)) {
        if (!home_is_alive(h))
            home_report_failure(h);
        if (asked != h->worker_pid && h->note.phase == PHASE_STREAMING) {
            signal_worker(h, SIGUSR2);
            asked = h->worker_pid;
        }
        pause_for_worker(h, &seen_at);
    }
}

static void free_ends(void *ends)
{
    sealed_ends_free(ends);
}

/* The first sealed file that reaches `upto`, or else the last. */
static Datum batch_reaching(FunctionCallInfo fcinfo, const home *h, XLogRecPtr upto)
{
    sealed_ends *ends = palloc0(sizeof *ends);
    listing files;
    TupleDesc layout;
    cf_error error;
    uint64_t size;

    release_with_context(CurrentMemoryContext, free_ends, ends);
    report_unless(spool_list(h->directory, &files, &error), &error);
    if (files.last == 0 || !h->control.ready)
        PG_RETURN_NULL();

    uint64_t number = files.first;
    for (uint64_t last = files.last; number < last;) {
        uint64_t middle = (number + last) / 2;

        report_unless(batch_read_ends(h->directory, &files, middle, ends, &size, &error), &error);
        if (ends->footer->last_end_lsn >= upto)
            last = middle;
        else
            number = middle + 1;
    }
    report_unless(batch_read_ends(h->directory, &files, number, ends, &size, &error), &error);

    XLogRecPtr end = Max(ends->footer->last_end_lsn, number == h->control.sealed_number ? h->control.sealed_lsn : upto);
    Datum values[] = {
        Int64GetDatum((int64)number),
        CStringGetTextDatum(batch_file(h->directory, number, number == files.base ? BATCH_BASE : BATCH_SEALED).text),
        LSNGetDatum(ends->place.start_lsn ? ends->place.start_lsn : ends->footer->first_commit_lsn), LSNGetDatum(end)};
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
    home *h = home_open(fcinfo);
    XLogRecPtr end = wal_written();
    XLogRecPtr upto = PG_ARGISNULL(1) ? end : PG_GETARG_LSN(1);

    if (upto > end)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot cut spool \"%s\" at %s: that is beyond the end of WAL, %s", h->name,
                       cf_lsn_label(upto).text, cf_lsn_label(end).text));
    upto = Min(upto, record_end(end));
    cut(h, upto);
    return batch_reaching(fcinfo, h, upto);
}

static void end_worker(home *h)
{
    for (int64_t seen_at = clock_milliseconds(); h->running; home_refresh(h)) {
        signal_worker(h, SIGTERM);
        pause_for_worker(h, &seen_at);
    }
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_stop);

Datum pgrepack_fmt_spool_stop(PG_FUNCTION_ARGS)
{
    lock_name(name_argument(fcinfo));

    home *h = home_open(fcinfo);
    if (home_is_alive(h))
        cut(h, record_end(wal_written()));
    end_worker(h);
    home_set_wanted(h, false);
    unlock_name(h->name);
    return batch_reaching(fcinfo, h, h->control.sealed_lsn);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_drop);

Datum pgrepack_fmt_spool_drop(PG_FUNCTION_ARGS)
{
    lock_name(name_argument(fcinfo));

    home *h = home_open(fcinfo);
    bool deletes = (!PG_ARGISNULL(1) && PG_GETARG_BOOL(1)) || h->note.session_pid;
    if (home_is_alive(h) && !deletes && h->control.ready)
        cut(h, record_end(wal_written()));
    end_worker(h);
    if (!h->note.dropped && !drop_own_slot(h->name, &h->control))
        ereport(WARNING, errmsg("replication slot \"%s\" was not dropped", h->name),
                errdetail("It is not the one that was made for the spool, or something else has read from it."),
                errhint("It keeps WAL. If nothing needs it, drop it with pg_drop_replication_slot."));
    h->note.dropped = true;
    if (deletes || !h->control.ready)
        home_delete(h->directory);
    else
        home_set_wanted(h, false);
    unlock_name(h->name);
    PG_RETURN_VOID();
}
