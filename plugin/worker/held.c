/*
 * A temporary spool's tables. Their locks rule out rewrites, so their files stay the same, and every other file's rows
 * can be dropped before they are decoded.
 */
#include "worker/worker.h"

#include "report.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

typedef struct held_table {
    uint64 file;
    Oid toast_table;
} held_table;

static held_table files_of(const description *d)
{
    Form_pg_class relation = (Form_pg_class)GETSTRUCT(d->row);

    return (held_table){compat_file_key(relation->reltablespace, relation->relfilenode), relation->reltoastrelid};
}

void hold_table(worker *w, const description *d)
{
    held_table *held = MemoryContextAlloc(TopMemoryContext, sizeof *held);
    cf_error error;

    *held = files_of(d);
    LockRelationIdForSession(&(LockRelId){d->table.oid, MyDatabaseId}, AccessShareLock);
    report_unless(map_put(&w->held_tables, d->table.oid, held, &error) &&
                      map_put(&w->held_files, held->file, held, &error),
                  &error);

    /* Without its chunks, a new value would look unchanged. */
    HeapTuple toast = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(held->toast_table));
    if (toast) {
        Form_pg_class relation = (Form_pg_class)GETSTRUCT(toast);

        LockRelationIdForSession(&(LockRelId){held->toast_table, MyDatabaseId}, AccessShareLock);
        report_unless(
            map_put(&w->held_files, compat_file_key(relation->reltablespace, relation->relfilenode), held, &error),
            &error);
    }
}

void watch_held_tables(void *context, Oid oid, const description *selected)
{
    const worker *w = context;
    const held_table *held = map_get(&w->held_tables, oid);

    if (selected &&
        !(held && held->file == files_of(selected).file && held->toast_table == files_of(selected).toast_table))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("temporary spool \"%s\" cannot follow table \"%s\", which has a new file", w->home->name,
                       selected->table.name),
                errdetail("It was created, truncated, rewritten or given a TOAST table after the spool began."),
                errhint("Drop the spool and start it again, or use a persistent one."));
}

static bool changes_rows(XLogReaderState *record)
{
    uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

    if (XLogRecGetRmid(record) == RM_HEAP2_ID)
        return operation == XLOG_HEAP2_MULTI_INSERT;
    return XLogRecGetRmid(record) == RM_HEAP_ID &&
           (operation == XLOG_HEAP_INSERT || operation == XLOG_HEAP_UPDATE || operation == XLOG_HEAP_HOT_UPDATE ||
            operation == XLOG_HEAP_DELETE || operation == XLOG_HEAP_CONFIRM);
}

bool skip_record(const worker *w, LogicalDecodingContext *decoding)
{
    XLogReaderState *record = decoding->reader;

    if (!changes_rows(record) || map_get(&w->held_files, compat_file_of_record(record)))
        return false;

    /* It may be the record that ties a subtransaction to its parent. */
    if (TransactionIdIsValid(XLogRecGetTopXid(record)))
        ReorderBufferAssignChild(decoding->reorder, XLogRecGetTopXid(record), XLogRecGetXid(record),
                                 record->ReadRecPtr);
    ReorderBufferProcessXid(decoding->reorder, XLogRecGetXid(record), record->ReadRecPtr);
    return true;
}
