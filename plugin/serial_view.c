/* Puts the snapshot builder's newest snapshot in the place of the reorder buffer's. */
#include "serial_view.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

static void list_own_xids(Snapshot snapshot, ReorderBufferTXN *txn, MemoryContext memory)
{
    dlist_iter each;

    snapshot->subxip = MemoryContextAlloc(memory, ((size_t)txn->nsubtxns + 1) * sizeof(TransactionId));
    snapshot->subxcnt = 0;
    snapshot->subxip[snapshot->subxcnt++] = txn->xid;
    dlist_foreach (each, &txn->subtxns)
        snapshot->subxip[snapshot->subxcnt++] = dlist_container(ReorderBufferTXN, node, each.cur)->xid;
    qsort(snapshot->subxip, (size_t)snapshot->subxcnt, sizeof(TransactionId), xidComparator);
}

/*
 * Rows stay readable, since the writer's locks kept others from changing its tables' layout. The builder counts this
 * transaction as committed, but for xids in `subxip` only the command id decides.
 */
void serial_view_begin(serial_view *view, LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
    Snapshot newest = compat_builder_snapshot(decoding, txn);

    view->txn = txn;
    view->in_force = newest != txn->base_snapshot || txn->ntuplecids > 0 || txn->ninvalidations > 0;
    if (!view->in_force)
        return;
    if (view->snapshot.subxip)
        pfree(view->snapshot.subxip);
    view->snapshot = *newest;
    list_own_xids(&view->snapshot, txn, decoding->context);

    /* So the snapshot manager neither copies nor frees it. */
    view->snapshot.copied = true;
    view->snapshot.active_count = 1;
    view->snapshot.regd_count = 0;
    serial_view_seek(view, FirstCommandId);
}

void serial_view_seek(serial_view *view, CommandId command)
{
    view->snapshot.curcid = command;
    SetupHistoricSnapshot(&view->snapshot, HistoricSnapshotGetTupleCids());
}

void serial_view_resume(serial_view *view)
{
    serial_view_seek(view, GetCatalogSnapshot(RelationRelationId)->curcid);
}

bool serial_view_owns(const serial_view *view, TransactionId xid)
{
    return bsearch(&xid, view->snapshot.subxip, (size_t)view->snapshot.subxcnt, sizeof xid, xidComparator) != NULL;
}

Snapshot serial_view_before(const serial_view *view)
{
    Snapshot before = palloc(sizeof *before);

    *before = view->snapshot;
    before->curcid = FirstCommandId;
    before->regd_count = 0;
    return before;
}
