/* A signal asks for a cut, and a file for a snapshot. The control file answers both. */
#include "worker/asking.h"

#include "report.h"
#include "worker/launcher.h"
#include "worker/wal_end.h"

#include "base/clock.h"
#include "spool/healer.h"
#include "spool/request.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/timestamp.h"

#include <signal.h>

enum { LAUNCH_GRACE_MILLISECONDS = 3000, OTHER_WRITER_GRACE_MILLISECONDS = 5000, BLOCKING_CHECK_MILLISECONDS = 1000 };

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

/* False if it has not got the signal, as before it has connected. */
static bool signal_worker(const worker_spool *spool, int signal)
{
    int pid = worker_spool_worker_pid(spool);

    /* Another server may share the directory. */
    return pid && BackendPidGetProc(pid) && kill(pid, signal) == 0;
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

bool ask_for_cut(worker_spool *spool, XLogRecPtr upto, bool at_present)
{
    int64_t seen_at = clock_milliseconds();
    int64_t asked_at = at_present ? seen_at : 0;
    int asked = 0;

    flush_wal();
    for (; !spool->control.ready || spool->control.sealed_lsn < upto || owes_answer(spool, asked_at);
         worker_spool_refresh(spool)) {
        if (!worker_spool_is_alive(spool))
            return false;
        if (asked != spool->worker_pid && spool->note.phase == PHASE_STREAMING && signal_worker(spool, SIGUSR2))
            asked = spool->worker_pid;
        pause_for_worker(spool, &seen_at);
    }
    return true;
}

void cut_at_present(worker_spool *spool)
{
    if (!ask_for_cut(spool, record_end(wal_written()), true))
        worker_spool_report_failure(spool);
}

static bool has_no_writes(const char *action, cf_error *error)
{
    if (GetTopTransactionIdIfAny() == InvalidTransactionId)
        return true;
    fail(error, CF_ERROR_REFUSED, "cannot %s in a transaction that has performed writes", action);
    error_set_state(error, unpack_sql_state(ERRCODE_ACTIVE_SQL_TRANSACTION));
    return with_detail(error, "A new slot would wait for this transaction to end.");
}

void require_no_writes(const char *action)
{
    cf_error error;

    report_unless(has_no_writes(action, &error), &error);
}

/* The snapshot waits for those that wait for us, and the server's deadlock detector does not know that we wait for it.
 */
static bool blocks_nobody(cf_error *error)
{
    SPI_connect();
    SPI_execute("SELECT FROM pg_catalog.pg_locks WHERE NOT granted AND pg_catalog.pg_backend_pid()"
                " OPERATOR(pg_catalog.=) ANY (pg_catalog.pg_blocking_pids(pid))",
                true, 1);

    bool blocks = SPI_processed > 0;

    SPI_finish();
    if (!blocks)
        return true;
    fail(error, CF_ERROR_REFUSED, "cannot wait for a snapshot while another session waits for this transaction");
    error_set_state(error, unpack_sql_state(ERRCODE_T_R_DEADLOCK_DETECTED));
    return with_hint(error, "End this transaction, and try again.");
}

static void withdraw(int code, Datum request)
{
    (void)code;
    request_withdraw((snapshot_request *)DatumGetPointer(request));
}

/* One request is out at a time. */
static cf_step advance(snapshot_request *request, const char *tables, cf_error *error)
{
    const char *directory = request->directory;

    if (request->lock >= 0)
        return request_poll(request, error);
    if (spool_is_locked(directory, ROLE_REQUESTER) ||
        request_post(request, directory, tables, &(cf_observer){0}, error))
        return CF_MORE;
    return request->lock < 0 && spool_is_locked(directory, ROLE_REQUESTER) ? CF_MORE : CF_FAILED;
}

static bool await_answer(worker_spool *spool, snapshot_request *request, const char *tables, cf_error *error)
{
    int64_t seen_at = clock_milliseconds();
    int64_t checked_at = seen_at;
    cf_step step = CF_MORE;

    for (int checks = 0; !spool->control.ready || (step = advance(request, tables, error)) == CF_MORE;
         worker_spool_refresh(spool)) {
        if (!worker_spool_is_alive(spool))
            worker_spool_report_failure(spool);
        pause_for_worker(spool, &seen_at);
        if (clock_milliseconds() - checked_at < BLOCKING_CHECK_MILLISECONDS)
            continue;
        if (!blocks_nobody(error))
            return false;
        if (++checks == 3 && spool->note.phase == PHASE_STREAMING)
            ereport(NOTICE, errmsg("waiting for the snapshot of spool \"%s\"", spool->name),
                    errdetail("It can begin only when the transactions that have written so far have ended."));
        checked_at = clock_milliseconds();
    }
    worker_spool_refresh(spool);
    return step == CF_DONE;
}

bool ask_for_snapshot(worker_spool *spool, const char *tables, cf_error *error)
{
    snapshot_request request = {.directory = spool->directory, .lock = -1};
    bool done;

    if (!has_no_writes("take a snapshot", error))
        return false;
    PG_ENSURE_ERROR_CLEANUP(withdraw, PointerGetDatum(&request));
    {
        done = await_answer(spool, &request, tables, error);
    }
    PG_END_ENSURE_ERROR_CLEANUP(withdraw, PointerGetDatum(&request));
    request_withdraw(&request);
    return done;
}

/* The worker may be quicker than the request. */
bool ask_for_healing(worker_spool *spool, cf_error *error)
{
    return !spool_needs_healing(&spool->control) || ask_for_snapshot(spool, NULL, error) ||
           !spool_needs_healing(&spool->control);
}

void end_worker(worker_spool *spool)
{
    for (int64_t seen_at = clock_milliseconds(); spool->running; worker_spool_refresh(spool)) {
        signal_worker(spool, SIGTERM);
        pause_for_worker(spool, &seen_at);
    }
}
