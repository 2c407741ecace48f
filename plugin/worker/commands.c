/* spool_cut, spool_resnapshot, spool_stop and spool_drop. */
#include "worker/asking.h"

#include "report.h"
#include "worker/own_worker.h"
#include "worker/selection.h"
#include "worker/wal_end.h"

#include "spool/healer.h"
#include "spool/reading.h"

#include "access/htup_details.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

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

/* Gives where the cut is. A table that stays stale is only a warning. */
static XLogRecPtr cut_and_heal(worker_spool *spool, XLogRecPtr present)
{
    cf_error error;

    if (!ask_for_cut(spool, present, true))
        worker_spool_report_failure(spool);
    if (!spool_needs_healing(&spool->control))
        return present;
    if (!ask_for_healing(spool, &error))
        report_as_warning(&error);
    present = record_end(wal_written());
    cut_at_present(spool);
    return present;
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
    if (PG_ARGISNULL(1))
        upto = cut_and_heal(spool, upto);
    else if (!ask_for_cut(spool, upto, false))
        worker_spool_report_failure(spool);
    return batch_reaching(fcinfo, spool, upto);
}

/* With no table named, it is the stream up to now that says which are stale. */
static void resnapshot(worker_spool *spool, const char *tables)
{
    cf_error error;

    if (!tables)
        cut_at_present(spool);
    if ((tables || spool->control.ledger.stale.count > 0 || spool->control.selection_is_changing) &&
        !ask_for_snapshot(spool, tables, &error) && (tables || error.code != CF_ERROR_USAGE))
        report_error(&error);
    cut_at_present(spool);
}

/* That it was ended is no failure of the spool. */
static void end_stand_in(int code, Datum argument)
{
    end_own_worker(code, argument);
    worker_spool_forget_termination(((own_worker *)DatumGetPointer(argument))->directory);
}

static void resnapshot_while_stopped(worker_spool *spool, const char *tables)
{
    own_worker c = own_worker_of(spool, false);

    worker_spool_check_slot_is_kept(spool);
    PG_ENSURE_ERROR_CLEANUP(end_stand_in, PointerGetDatum(&c));
    {
        if (!launch_own_worker(&c, spool, false, PHASE_STREAMING))
            worker_spool_report_failure(spool);
        resnapshot(spool, tables);
    }
    PG_END_ENSURE_ERROR_CLEANUP(end_stand_in, PointerGetDatum(&c));
    end_stand_in(0, PointerGetDatum(&c));
    worker_spool_refresh(spool);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_resnapshot);

Datum pgrepack_fmt_spool_resnapshot(PG_FUNCTION_ARGS)
{
    const char *name = name_argument(fcinfo);
    const char *tables = PG_ARGISNULL(1) ? NULL : tables_as_list(PG_GETARG_ARRAYTYPE_P(1));

    require_no_writes("take a snapshot");
    require_primary();
    lock_name(name);

    worker_spool *spool = worker_spool_open(fcinfo);
    bool is_alive = worker_spool_is_alive(spool);

    if (!is_alive)
        resnapshot_while_stopped(spool, tables);
    unlock_name(name);
    if (is_alive)
        resnapshot(spool, tables);
    return batch_reaching(fcinfo, spool, spool->control.sealed_lsn);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_stop);

Datum pgrepack_fmt_spool_stop(PG_FUNCTION_ARGS)
{
    lock_name(name_argument(fcinfo));

    worker_spool *spool = worker_spool_open(fcinfo);
    if (worker_spool_is_alive(spool))
        cut_and_heal(spool, record_end(wal_written()));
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
        cut_at_present(spool);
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
