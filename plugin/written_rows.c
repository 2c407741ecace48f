/* Fetches rows from the places that the reorder buffer lists, or scans a catalog that has been rewritten since. */
#include "written_rows.h"

#include "catalog_scan.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_tablespace.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

typedef struct written_file {
    uint64 key;
    Relation catalog; /* NULL unless it is wanted, and the file is still its own */
    TupleTableSlot *slot;
    BlockNumber length;
} written_file;

typedef struct row_search {
    serial_view *view;
    const Oid *catalogs;
    row_visitor visit;
    void *context;
    List *files;     /* of written_file */
    List *rewritten; /* catalogs in which the places are worthless */
} row_search;

static void visit_if_own(const row_search *s, Relation catalog, TupleTableSlot *slot)
{
    HeapTuple tuple = ExecFetchSlotHeapTuple(slot, false, NULL);
    uint16 mask = tuple->t_data->t_infomask;
    bool inserted = serial_view_owns(s->view, HeapTupleHeaderGetRawXmin(tuple->t_data));
    bool deleted = !(mask & HEAP_XMAX_INVALID) && !HEAP_XMAX_IS_LOCKED_ONLY(mask) &&
                   serial_view_owns(s->view, HeapTupleHeaderGetUpdateXid(tuple->t_data));
    CommandId first = FirstCommandId;
    CommandId last = FirstCommandId;

    if (!inserted && !deleted)
        return;
    ResolveCminCmaxDuringDecoding(HistoricSnapshotGetTupleCids(), &s->view->snapshot, tuple,
                                  ((BufferHeapTupleTableSlot *)slot)->buffer, &first, &last);
    if (inserted)
        s->visit(s->context, &(written_row){RelationGetRelid(catalog), tuple, RelationGetDescr(catalog), first, true});
    if (deleted)
        s->visit(s->context, &(written_row){RelationGetRelid(catalog), tuple, RelationGetDescr(catalog), last, false});
}

/* A catalog's first file has its OID as a number. Of some, the catalogs of the past do not name the later files. */
static void open_file(row_search *s, written_file *file)
{
    Oid owner = compat_relation_of_file(file->key);

    for (const Oid *wanted = s->catalogs; *wanted && !file->catalog; wanted++) {
        if (OidIsValid(owner) && *wanted != owner)
            continue;

        Relation catalog = table_open(*wanted, AccessShareLock);
        if (compat_file_of_relation(catalog) == file->key) {
            *file = (written_file){file->key, catalog, table_slot_create(catalog, NULL),
                                   RelationGetNumberOfBlocks(catalog)};
            continue;
        }
        if ((Oid)compat_file_of_relation(catalog) != *wanted)
            s->rewritten = list_append_unique_oid(s->rewritten, *wanted);
        table_close(catalog, AccessShareLock);
    }
}

static const written_file *find_file(row_search *s, uint64 key)
{
    ListCell *cell;

    foreach (cell, s->files)
        if (((written_file *)lfirst(cell))->key == key)
            return lfirst(cell);

    written_file *file = palloc0(sizeof *file);
    file->key = key;
    s->files = lappend(s->files, file);
    if (key >> 32 != GLOBALTABLESPACE_OID)
        open_file(s, file);
    return file;
}

void visit_written_rows(serial_view *view, const Oid *catalogs, row_visitor visit, void *context)
{
    row_search s = {.view = view, .catalogs = catalogs, .visit = visit, .context = context};
    dlist_iter each;
    ListCell *cell;

    dlist_foreach (each, &view->txn->tuplecids) {
        ReorderBufferChange *change = dlist_container(ReorderBufferChange, node, each.cur);
        const written_file *file = find_file(&s, compat_file_of_catalog_row(change));
        ItemPointer place = &change->data.tuplecid.tid;

        /* What was rolled back to a savepoint is listed too, and vacuum may have removed it. */
        if (file->catalog && ItemPointerGetBlockNumber(place) < file->length &&
            table_tuple_fetch_row_version(file->catalog, place, SnapshotAny, file->slot))
            visit_if_own(&s, file->catalog, file->slot);
    }
    foreach (cell, s.files) {
        const written_file *file = lfirst(cell);

        if (file->catalog) {
            ExecDropSingleTupleTableSlot(file->slot);
            table_close(file->catalog, AccessShareLock);
        }
    }
    foreach (cell, s.rewritten) {
        catalog_scan scan;

        catalog_open(&scan, lfirst_oid(cell), InvalidOid, 0, InvalidOid, SnapshotAny);
        while (catalog_next(&scan))
            visit_if_own(&s, scan.catalog, scan.scan->slot);
    }
}
