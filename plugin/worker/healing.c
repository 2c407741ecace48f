/*
 * A process has one slot at a time. So the snapshot's slot is dropped at once, and its transaction alone keeps vacuum
 * away while the spool's slot is decoded up to it. Only a subtransaction is ever aborted, since the abort of a whole
 * one would take a temporary spool's locks.
 */
#include "worker/healing.h"

#include "report.h"
#include "worker/snapshot.h"
#include "worker/stream.h"

#include "spool/snapshot.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

typedef struct attempt {
    worker *worker;
    cf_error *error;
    XLogRecPtr lsn;
    TimestampTz time;
    cf_step step;
} attempt;

/* Until the subtransaction ends. */
static void limit_waiting(const healer *h)
{
    int64 milliseconds = (int64)healer_patience_seconds(h) * 1000;

    SetConfigOption("lock_timeout", psprintf(INT64_FORMAT, milliseconds), PGC_USERSET, PGC_S_SESSION);
}

static void hold_snapshot(void *context)
{
    attempt *a = context;

    limit_waiting(&a->worker->healer);
    snapshot_create_slot(psprintf(PLUGIN_NAME "_%d", MyProcPid), RS_EPHEMERAL, true);
    a->lsn = MyReplicationSlot->data.confirmed_flush;
    a->time = GetCurrentTimestamp();
}

static cf_step copy(worker *w, XLogRecPtr lsn, TimestampTz time, const cf_source *present, cf_error *error)
{
    worker_spool_set_phase(w->spool, PHASE_COPYING);
    PushActiveSnapshot(GetTransactionSnapshot());

    cf_step step = healer_begin(&w->healer, lsn, time, present, error) ? snapshot_write_later(w, error) : CF_FAILED;

    PopActiveSnapshot();
    return step;
}

static void copy_patiently(void *context)
{
    attempt *a = context;

    limit_waiting(&a->worker->healer);
    a->step = copy(a->worker, a->lsn, a->time, NULL, a->error);
}

static bool went_through(risky_work work, attempt *a)
{
    ErrorData *thrown = catch_in_subtransaction(work, a);

    if (!thrown)
        return true;
    if (ERRCODE_TO_CATEGORY(thrown->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
        ReThrowError(thrown);
    error_from_server(a->error, thrown);
    a->step = snapshot_met_ddl(a->error) ? CF_MORE : CF_FAILED;
    return false;
}

/* The tables are locked only once the stream is at the snapshot, since decoding may wait behind DDL that waits for us.
 */
static bool try_healing(void *context, bool *changed, cf_error *error)
{
    worker *w = context;
    attempt a = {.worker = w, .error = error, .step = CF_DONE};

    StartTransactionCommand();

    bool is_held = went_through(hold_snapshot, &a);

    if (MyReplicationSlot)
        ReplicationSlotRelease();
    if (is_held) {
        worker_stream(w, a.lsn);
        if (healer_has_work(&w->healer))
            went_through(copy_patiently, &a);
        healer_cancel(&w->healer);
    }
    CommitTransactionCommand();
    *changed = a.step == CF_MORE;
    return a.step != CF_FAILED;
}

void worker_heal(worker *w)
{
    cf_error mishap;
    cf_error error;

    healer_open(&w->healer);
    report_unless(healer_close(&w->healer, snapshot_retry(try_healing, w, &mishap) ? NULL : &mishap, &error), &error);
}

/* The slot is made lasting only when the snapshot is on disk. */
static bool try_reseed(void *context, bool *changed, cf_error *error)
{
    worker *w = context;

    StartTransactionCommand();
    snapshot_create_slot(w->spool->name, RS_EPHEMERAL, true);

    cf_step step = copy(w, MyReplicationSlot->data.confirmed_flush, GetCurrentTimestamp(), &w->source, error);

    healer_cancel(&w->healer);
    CommitTransactionCommand();
    if (step == CF_DONE)
        ReplicationSlotPersist();
    ReplicationSlotRelease();
    *changed = step == CF_MORE;
    return step != CF_FAILED;
}

void worker_reseed(worker *w)
{
    cf_error error;

    healer_open(&w->healer);
    report_unless(snapshot_retry(try_reseed, w, &error) && healer_close(&w->healer, NULL, &error), &error);
}
