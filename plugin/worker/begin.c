/* A new spool's slot and snapshot. The slot is made lasting only when the snapshot is on disk. */
#include "worker/begin.h"

#include "report.h"
#include "worker/selection.h"
#include "worker/snapshot.h"

#include "spool/snapshot.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

static bool is_temporary(const worker *w)
{
    return w->spool->note.session_pid != 0;
}

/* False if DDL has spoiled the attempt. */
static bool try_new_slot(worker *w)
{
    const control *c = spool_control(w->writer);
    bool keeps_locks = is_temporary(w) && w->selector->tables.size > 0;
    bool needs_tables = c->snapshot || keeps_locks;
    cf_error error;
    ListCell *cell;

    StartTransactionCommand();
    snapshot_create_slot(w->spool->name, is_temporary(w) ? RS_TEMPORARY : RS_EPHEMERAL, needs_tables);
    if (needs_tables)
        PushActiveSnapshot(GetTransactionSnapshot());

    List *tables = needs_tables ? selected_tables(w->selector) : NIL;
    bool unchanged = !needs_tables || snapshot_lock_tables(w, tables);
    foreach (cell, unchanged ? tables : NIL)
        check_readable(((description *)lfirst(cell))->table.oid, c->snapshot);
    if (unchanged)
        report_unless(
            spool_set_start(w->writer, MyReplicationSlot->data.confirmed_flush, GetCurrentTimestamp(), &error), &error);
    if (unchanged && c->snapshot) {
        worker_spool_set_phase(w->spool, PHASE_COPYING);

        cf_step step = snapshot_write_first(w, tables, &error);

        report_unless(step != CF_FAILED, &error);
        unchanged = step == CF_DONE;
    }
    if (unchanged && keeps_locks)
        w->locked = lock_tables(w->spool->name, tables);
    if (needs_tables)
        PopActiveSnapshot();
    CommitTransactionCommand();
    if (unchanged && !is_temporary(w))
        ReplicationSlotPersist();

    /* Letting go drops a slot that is not to last, and frees vacuum of the snapshot. */
    ReplicationSlotRelease();
    if (!unchanged && is_temporary(w))
        ReplicationSlotDrop(w->spool->name, true);
    return unchanged;
}

/* The copy is temporary until the spool has recorded where it starts, by which it is known as the spool's own. */
static void copy_slot(const worker *w)
{
    Oid types[] = {TEXTOID, TEXTOID};
    Datum values[] = {CStringGetTextDatum(w->spool->note.from_slot), CStringGetTextDatum(w->spool->name)};
    cf_error error;

    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
    SPI_connect();
    SPI_execute_with_args("SELECT pg_copy_logical_replication_slot($1::name, $2::name, true, '" PLUGIN_NAME "')",
                          lengthof(types), types, values, NULL, false, 0);
    SPI_finish();
    PopActiveSnapshot();
    CommitTransactionCommand();
    compat_acquire_slot(w->spool->name);
    report_unless(spool_set_start(w->writer, MyReplicationSlot->data.confirmed_flush, 0, &error), &error);
    if (!is_temporary(w))
        ReplicationSlotPersist();
    ReplicationSlotRelease();
}

static bool try_begin(void *context, bool *changed, cf_error *error)
{
    worker *w = context;
    const control *c = spool_control(w->writer);

    if (!spool_create(w->writer, &w->source, w->spool->name, c->snapshot, c->options, c->option_count, error))
        return false;
    if (w->spool->note.from_slot[0])
        copy_slot(w);
    else
        *changed = !try_new_slot(w);
    return true;
}

void worker_begin(worker *w)
{
    const ReplicationSlot *slot = SearchNamedReplicationSlot(w->spool->name, true);
    cf_error error;

    if (!slot)
        report_unless(snapshot_retry(try_begin, w, &error), &error);
    else if (!worker_spool_owns_slot(spool_control(w->writer), slot) ||
             !spool_was_begun_with(w->writer, slot->data.confirmed_flush))
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                errmsg("replication slot \"%s\" already exists", w->spool->name),
                errhint("Start a spool under another name, or drop that slot if nothing needs it."));
    MemoryContextSwitchTo(TopMemoryContext);
    report_unless(spool_make_ready(w->writer, &error), &error);
}
