/* Copies tables and their objects into a spool, or into its healer. */
#include "worker/snapshot.h"

#include "catalog_asker.h"
#include "report.h"
#include "worker/disk_space.h"
#include "worker/sampling.h"
#include "worker/selection.h"

#include "codec/table.h"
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
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

enum { MOST_OBJECTS_CACHED = 2000, OBJECTS_IN_A_QUERY = 30 /* on average */ };

/* It lives as long as the current memory context. */
typedef struct snapshot {
    worker *worker;
    healer *healer; /* NULL for the first */
    cf_selector *selector;
    const cf_transaction *transaction;
    List *copied;   /* of descriptions */
    List *released; /* the same, of those that leave the selection */
    buffer oids;    /* of uint32_t: those whose objects are described */
    snapshot_objects objects;
    exclusions *excluded;
    row_maker *rows;
    MemoryContext table_memory;
    MemoryContext row_memory;
    const cf_table *table; /* the one whose rows are being copied */
} snapshot;

void snapshot_create_slot(const char *name, ReplicationSlotPersistency persistency, bool for_snapshot)
{
    XactIsoLevel = XACT_REPEATABLE_READ;
    compat_create_slot(name, persistency);

    LogicalDecodingContext *decoding =
        CreateInitDecodingContext(PLUGIN_NAME, NIL, for_snapshot, InvalidXLogRecPtr,
                                  XL_ROUTINE(.page_read = read_local_xlog_page, .segment_open = wal_segment_open,
                                             .segment_close = wal_segment_close),
                                  NULL, NULL, NULL);
    PG_TRY();
    {
        DecodingContextFindStartpoint(decoding);
        InvalidateCatalogSnapshot();
        if (for_snapshot)
            RestoreTransactionSnapshot(SnapBuildInitialSnapshot(decoding->snapshot_builder), MyProc);
    }
    PG_CATCH();
    {
        /* No abort closes it. */
        if (decoding->reader->seg.ws_file >= 0)
            wal_segment_close(decoding->reader);
        PG_RE_THROW();
    }
    PG_END_TRY();
    FreeDecodingContext(decoding);
}

bool snapshot_lock_tables(const worker *w, List *tables)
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

/* The server's caches keep all that they have met, which for a whole schema is more than the worker may hold. */
static void bound_caches(unsigned objects_met)
{
    static unsigned cached;

    if ((cached += objects_met) < MOST_OBJECTS_CACHED)
        return;
    cached = 0;
    InvalidateSystemCaches();
}

static bool put_change(void *context, const cf_change *bare, cf_error *error)
{
    const snapshot *s = context;
    spool_writer *writer = s->worker->writer;
    cf_change change = *bare;

    watch_disk_space(s->worker);
    if (s->healer)
        return healer_write(s->healer, bare, error);
    change.source = &spool_control(writer)->source;
    change.transaction = s->transaction;
    return spool_write(writer, &change, error);
}

static void put(snapshot *s, const cf_change *change)
{
    cf_error error;

    report_unless(put_change(s, change, &error), &error);
}

/* It lasts until the next, so that only one is ever whole in memory. */
static description *find_description(snapshot *s, Oid oid)
{
    bool exists;

    CHECK_FOR_INTERRUPTS();
    bound_caches(1);
    MemoryContextReset(s->table_memory);

    MemoryContext caller = MemoryContextSwitchTo(s->table_memory);
    description *d = catalog_find_table(oid, GetActiveSnapshot(), &exists);

    if (d)
        exclusions_hold(s->excluded, d);
    MemoryContextSwitchTo(caller);
    return d;
}

/* No lock is held on a table that is not copied, so nothing of it is printed. */
static const cf_table *complete(snapshot *s, description *d, bool is_copied)
{
    MemoryContext caller = MemoryContextSwitchTo(s->table_memory);
    const cf_table *table =
        table_selected(is_copied ? s->selector : s->healer->decoding, CF_FORMAT_VERSION, d, !is_copied, NULL);

    MemoryContextSwitchTo(caller);
    return table;
}

static void send_schemas(snapshot *s, List *tables, uint32 flags)
{
    ListCell *cell;

    foreach (cell, tables) {
        description *d = find_description(s, ((description *)lfirst(cell))->table.oid);

        put(s, &(cf_change){.op = CF_SCHEMA, .flags = flags, .table = complete(s, d, !(flags & CF_LEFT))});
    }
}

static void copy_rows(void *context)
{
    snapshot *s = context;

    check_readable(s->table->oid, true);

    Relation relation = table_open(s->table->oid, NoLock);
    const row_plan *plan = row_maker_plan(s->rows, s->table, RelationGetDescr(relation));
    TupleTableSlot *row = table_slot_create(relation, NULL);
    TableScanDesc scan = table_beginscan(relation, GetActiveSnapshot(), 0, NULL);

    while (table_scan_getnextslot(scan, ForwardScanDirection, row)) {
        MemoryContext caller = MemoryContextSwitchTo(s->row_memory);
        cf_change change = {.op = CF_ROW, .table = s->table};

        CHECK_FOR_INTERRUPTS();
        row_maker_fill(s->rows, plan, RelationGetDescr(relation), NULL, ExecFetchSlotHeapTuple(row, false, NULL), true,
                       &change);
        put(s, &change);
        MemoryContextSwitchTo(caller);
        MemoryContextReset(s->row_memory);
    }
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(row);
    table_close(relation, NoLock);
}

static bool copy_table(snapshot *s, const description *d, cf_error *error)
{
    const char *why;
    const column_flaw *flaw = table_worst_flaw(s->table, d, &why);

    put(s, &(cf_change){.op = CF_REPLACE, .table = s->table});
    if (flaw && !flaw->of_added_value)
        return snapshot_fail_table(s->table, why, unpack_sql_state(ERRCODE_PROGRAM_LIMIT_EXCEEDED), error);

    ErrorData *thrown = catch_in_subtransaction(copy_rows, s);

    if (!thrown)
        return true;
    rethrow_if_passing(thrown);
    if ((why = row_maker_explain(s->rows, s->table, thrown)))
        return snapshot_fail_table(s->table, why, unpack_sql_state(ERRCODE_DATA_EXCEPTION), error);
    error_from_server(error, thrown);
    return false;
}

/* One table must not keep the others stale. */
static bool copy_tables(snapshot *s, cf_error *error)
{
    bool done = true;

    for (int i = 0; done && i < list_length(s->copied); i++) {
        description *d = find_description(s, ((description *)list_nth(s->copied, i))->table.oid);
        MemoryContext caller = MemoryContextSwitchTo(s->table_memory);

        s->table = complete(s, d, true);
        done = s->table->partition_strategy || copy_table(s, d, error) ||
               (s->healer && !snapshot_met_ddl(error) && healer_may_give_up(s->healer, s->table, error) &&
                healer_give_up(s->healer, s->table, error, error));
        MemoryContextSwitchTo(caller);
    }
    return done;
}

static bool find_table(void *context, uint32_t oid, cf_table *table, cf_column **columns, cf_error *error)
{
    snapshot *s = context;
    description *d = find_description(s, oid);
    MemoryContext caller = MemoryContextSwitchTo(s->table_memory);

    (void)error;
    if (d && selector_takes_name(s->selector, &d->table))
        catalog_complete(d, true, NULL);
    if (d) {
        *table = d->table;
        *columns = d->columns ? d->columns : palloc0(sizeof **columns);
    }
    MemoryContextSwitchTo(caller);
    return true;
}

/* An error that DDL or an unprintable object explains is returned. */
static bool ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    bool taken;

    (void)context;
    bound_caches(OBJECTS_IN_A_QUERY);

    ErrorData *thrown = ask_in_subtransaction(request, &taken, error);

    if (!thrown)
        return taken;
    error_from_server(error, thrown);
    if (!snapshot_may_ask_on(error))
        ReThrowError(thrown);
    return false;
}

static void release(void *argument)
{
    snapshot *s = argument;

    snapshot_objects_free(&s->objects);
    buffer_free(&s->oids);
}

static snapshot *snapshot_create(worker *w, healer *h, cf_selector *selector, const cf_transaction *transaction)
{
    snapshot *s = palloc(sizeof *s);

    *s = (snapshot){.worker = w,
                    .healer = h,
                    .selector = selector,
                    .transaction = transaction,
                    .objects = {.describer.ask = ask_catalog,
                                .selection = {.selector = selector, .find_table = find_table, .context = s},
                                .sink = put_change,
                                .sink_context = s,
                                .only_of_tables = h && !healer_takes_all_objects(h)}};
    release_with_context(CurrentMemoryContext, release, s);
    s->excluded = exclusions_create(selector, NULL);
    s->rows = row_maker_create();
    s->table_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt table", ALLOCSET_DEFAULT_SIZES);
    s->row_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt row", ALLOCSET_DEFAULT_SIZES);
    return s;
}

/* All but the transaction's beginning and end. */
static cf_step write_tables(snapshot *s, cf_error *error)
{
    sampler *sequences = &s->worker->sequences;
    const char *spoiled_by = s->objects.spoiled_by;

    send_schemas(s, s->released, CF_LEFT);
    send_schemas(s, s->copied, 0);

    bool done = buffer_check(&s->oids, error) && snapshot_send_objects(&s->objects, &s->oids, error) &&
                sampler_list(sequences, ask_catalog, NULL, error) &&
                (*spoiled_by || (copy_tables(s, error) && snapshot_check_types(&s->objects, &s->oids, error)));

    if (!done && !snapshot_met_ddl(error))
        return CF_FAILED;
    if (!done || *spoiled_by) {
        ereport(LOG, errmsg("%s%s, so the snapshot of spool \"%s\" starts again", done ? spoiled_by : error->message,
                            done ? " was changed by DDL" : "", s->worker->spool->name));
        return CF_MORE;
    }
    if (s->healer && !healer_has_news(s->healer))
        return CF_DONE;
    sampling_read(sequences);
    return sampler_write_all(sequences, put_change, s, error) ? CF_DONE : CF_FAILED;
}

cf_step snapshot_write_first(worker *w, List *locked_tables, cf_error *error)
{
    cf_transaction transaction = snapshot_transaction(spool_control(w->writer));
    snapshot *s = snapshot_create(w, NULL, w->selector, &transaction);
    ListCell *cell;

    s->copied = locked_tables;
    foreach (cell, locked_tables)
        BUFFER_PUSH(&s->oids, ((description *)lfirst(cell))->table.oid);
    put(s, &(cf_change){.op = CF_BEGIN});

    cf_step step = write_tables(s, error);

    if (step != CF_DONE)
        return step;
    put(s, &(cf_change){.op = CF_COMMIT});
    return spool_seal(w->writer, error) ? CF_DONE : CF_FAILED;
}

cf_step snapshot_write_later(worker *w, cf_error *error)
{
    healer *h = &w->healer;
    snapshot *s = snapshot_create(w, h, h->selector, &h->transaction);
    ListCell *cell;

    foreach (cell, selected_tables(NULL)) {
        description *d = lfirst(cell);
        healer_verdict verdict = healer_may_concern(h, d->table.oid) ? healer_judge(h, &d->table) : HEALER_PASSES;

        if (verdict == HEALER_COPIES)
            s->copied = lappend(s->copied, d);
        if (verdict == HEALER_RELEASES)
            s->released = lappend(s->released, d);
        if (verdict == HEALER_COPIES || (!s->objects.only_of_tables && selector_takes_name(s->selector, &d->table)))
            BUFFER_PUSH(&s->oids, d->table.oid);
    }
    if (!healer_check_request(h, error))
        return CF_FAILED;

    cf_step step = snapshot_lock_tables(w, s->copied) ? write_tables(s, error) : CF_MORE;

    return step != CF_DONE || healer_commit(h, error) ? step : CF_FAILED;
}
