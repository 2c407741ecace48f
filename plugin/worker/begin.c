/* A new spool's slot and snapshot. The slot is made lasting only when the snapshot is on disk. */
#include "worker/begin.h"

#include "catalog_asker.h"
#include "report.h"
#include "worker/sampling.h"
#include "worker/selection.h"

#include "schema/snapshot_objects.h"
#include "spool/snapshot.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "replication/snapbuild.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

enum { MOST_OBJECTS_CACHED = 2000, OBJECTS_IN_A_QUERY = 30 /* on average */ };

/* The server's caches keep all that they have met, which for a whole schema is more than the worker may hold. */
static void bound_caches(unsigned objects_met)
{
    static unsigned cached;

    if ((cached += objects_met) < MOST_OBJECTS_CACHED)
        return;
    cached = 0;
    InvalidateSystemCaches();
}

static bool is_temporary(const worker *w)
{
    return w->spool->note.session_pid != 0;
}

/* Opens a transaction. With `for_snapshot`, it sees the database as it stands where the new slot starts. */
static void create_slot(worker *w, bool for_snapshot)
{
    StartTransactionCommand();
    XactIsoLevel = XACT_REPEATABLE_READ;
    compat_create_slot(w->spool->name, is_temporary(w) ? RS_TEMPORARY : RS_EPHEMERAL);

    LogicalDecodingContext *decoding =
        CreateInitDecodingContext(PLUGIN_NAME, NIL, for_snapshot, InvalidXLogRecPtr,
                                  XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open,
                                             .segment_close = wal_segment_close),
                                  NULL, NULL, NULL);
    DecodingContextFindStartpoint(decoding);
    if (for_snapshot) {
        InvalidateCatalogSnapshot();
        RestoreTransactionSnapshot(SnapBuildInitialSnapshot(decoding->snapshot_builder), MyProc);
        PushActiveSnapshot(GetTransactionSnapshot());
    }
    FreeDecodingContext(decoding);
}

static bool lock_unchanged(const worker *w, List *tables)
{
    Datum *oids = palloc((size_t)list_length(tables) * sizeof *oids);
    ListCell *cell;

    foreach (cell, tables) {
        const description *d = lfirst(cell);

        LockRelationOid(d->table.oid, AccessShareLock);
        oids[foreach_current_index(cell)] = ObjectIdGetDatum(d->table.oid);
    }

    Datum list = PointerGetDatum(construct_array(oids, list_length(tables), OIDOID, sizeof(Oid), true, TYPALIGN_INT));
    SPI_connect();
    if (SPI_execute_with_args(SNAPSHOT_CHANGED_SQL, 1, &(Oid){OIDARRAYOID}, &list, NULL, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not check the snapshot's tables");

    bool unchanged = SPI_processed == 0;
    if (!unchanged)
        ereport(LOG, errmsg("table %s was changed by DDL, so the snapshot of spool \"%s\" starts again",
                            SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1), w->spool->name));
    SPI_finish();
    return unchanged;
}

static void copy_rows(producer *p, table_entry *entry)
{
    Relation relation = table_open(entry->table->oid, NoLock);
    TupleTableSlot *row = table_slot_create(relation, NULL);
    TableScanDesc scan = table_beginscan(relation, GetActiveSnapshot(), 0, NULL);

    emitter_send(p->out, &(cf_change){.op = CF_REPLACE, .table = entry->table});
    while (table_scan_getnextslot(scan, ForwardScanDirection, row)) {
        MemoryContext caller = MemoryContextSwitchTo(p->scratch);

        CHECK_FOR_INTERRUPTS();
        producer_emit_row(p, entry, CF_ROW, RelationGetDescr(relation), NULL, ExecFetchSlotHeapTuple(row, false, NULL));
        MemoryContextSwitchTo(caller);
        MemoryContextReset(p->scratch);
    }
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    table_close(relation, NoLock);
}

/* A description is completed only once, in the scratch memory, so each use takes a new one. */
static void send_table(producer *p, Oid oid, bool with_rows)
{
    MemoryContext caller = MemoryContextSwitchTo(p->scratch);
    table_entry *entry = table_cache_entry(p->tables, oid);
    bool exists;

    CHECK_FOR_INTERRUPTS();
    bound_caches(1);
    table_cache_rebuild(p->tables, entry, catalog_find_table(oid, GetActiveSnapshot(), &exists));
    MemoryContextSwitchTo(caller);
    if (!with_rows)
        emitter_send(p->out, &(cf_change){.op = CF_SCHEMA, .table = entry->table});
    else if (!entry->table->partition_strategy)
        copy_rows(p, entry);
    table_cache_forget(p->tables, oid);
    MemoryContextReset(p->scratch);
}

static bool send_object(void *context, const cf_change *change, cf_error *error)
{
    cf_change copy = *change;

    (void)error;
    emitter_send(((producer *)context)->out, &copy);
    return true;
}

static bool find_table(void *context, uint32_t oid, cf_table *table, cf_column **columns, cf_error *error)
{
    producer *p = context;
    bool exists;

    (void)error;
    MemoryContextReset(p->scratch);

    MemoryContext caller = MemoryContextSwitchTo(p->scratch);
    description *d = catalog_find_table(oid, GetActiveSnapshot(), &exists);

    if (d && selector_takes_name(p->options.selector, &d->table))
        catalog_complete(d, false, NULL);
    if (d) {
        *table = d->table;
        *columns = d->columns ? d->columns : palloc0(sizeof **columns);
    }
    MemoryContextSwitchTo(caller);
    return true;
}

/* The subtransaction gives back the locks that printing takes. An error that DDL explains is returned. */
static bool ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    volatile bool done = false;

    bound_caches(OBJECTS_IN_A_QUERY);
    BeginInternalSubTransaction(NULL);
    PG_TRY();
    {
        done = server_ask_catalog(context, request, error);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(caller);

        ErrorData *thrown = CopyErrorData();

        fail(error, CF_ERROR_TEMPORARY, "%s", thrown->message);
        error_set_state(error, unpack_sql_state(thrown->sqlerrcode));
        if (!snapshot_met_ddl(error))
            PG_RE_THROW();
        FlushErrorState();
    }
    PG_END_TRY();
    RollbackAndReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = owner;
    return done;
}

/* False if DDL has spoiled the snapshot. An error ends the process, and so frees what this holds. */
static bool copy_tables(worker *w, List *tables)
{
    producer *p = w->producer;
    snapshot_objects objects = {.describer.ask = ask_catalog,
                                .selection = {.selector = p->options.selector, .find_table = find_table, .context = p},
                                .sink = send_object,
                                .sink_context = p};
    buffer oids = {0};
    cf_error error;
    ListCell *cell;

    p->transaction = snapshot_transaction(spool_control(w->writer));
    emitter_begin(p->out);
    foreach (cell, tables) {
        uint32_t oid = ((description *)lfirst(cell))->table.oid;

        BUFFER_PUSH(&oids, oid);
        send_table(p, oid, false);
    }

    bool done = buffer_check(&oids, &error) && snapshot_send_objects(&objects, &oids, &error) &&
                sampler_list(&w->sequences, ask_catalog, NULL, &error);

    for (size_t i = 0; done && !*objects.spoiled_by && i < BUFFER_COUNT(&oids, uint32_t); i++)
        send_table(p, BUFFER_ITEMS(&oids, uint32_t)[i], true);
    done = done && (*objects.spoiled_by || snapshot_check_types(&objects, &oids, &error));
    report_unless(done || snapshot_met_ddl(&error), &error);
    snapshot_objects_free(&objects);
    buffer_free(&oids);
    if (!done || *objects.spoiled_by) {
        ereport(LOG,
                errmsg("%s%s, so the snapshot of spool \"%s\" starts again", done ? objects.spoiled_by : error.message,
                       done ? " was changed by DDL" : "", w->spool->name));
        return false;
    }
    sampling_read(&w->sequences);
    report_unless(sampler_write_all(&w->sequences, &p->transaction, &error), &error);
    emitter_commit(p->out);
    report_unless(spool_seal(w->writer, &error), &error);
    return true;
}

/* False if DDL has spoiled the attempt. */
static bool try_new_slot(worker *w)
{
    const control *c = spool_control(w->writer);
    bool keeps_locks = is_temporary(w) && c->option_count > 0;
    bool needs_tables = c->snapshot || keeps_locks;
    cf_error error;
    ListCell *cell;

    create_slot(w, needs_tables);

    List *tables = needs_tables ? selected_tables(w->producer->options.selector) : NIL;
    bool unchanged = !needs_tables || lock_unchanged(w, tables);
    foreach (cell, unchanged ? tables : NIL)
        check_readable(((description *)lfirst(cell))->table.oid, c->snapshot);
    if (unchanged)
        report_unless(
            spool_set_start(w->writer, MyReplicationSlot->data.confirmed_flush, GetCurrentTimestamp(), &error), &error);
    if (unchanged && c->snapshot) {
        worker_spool_set_phase(w->spool, PHASE_COPYING);
        unchanged = copy_tables(w, tables);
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

    if (!spool_create(w->writer, &w->producer->source, w->spool->name, c->snapshot, c->options, c->option_count, error))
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
