/* Locking a temporary spool's tables, and telling their WAL records from all others. */
#include "worker/locked_tables.h"

#include "report.h"

#include "base/map.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

struct locked_tables {
    const char *spool_name;
    map by_oid;  /* of table_files */
    map by_file; /* by compat_file_key */
};

typedef struct table_files {
    uint64 file;
    Oid toast_table;
} table_files;

static table_files files_of(const description *d)
{
    Form_pg_class relation = (Form_pg_class)GETSTRUCT(d->row);

    return (table_files){compat_file_key(relation->reltablespace, relation->relfilenode), relation->reltoastrelid};
}

static void lock_table(locked_tables *locked, const description *d)
{
    table_files *files = MemoryContextAlloc(TopMemoryContext, sizeof *files);
    cf_error error;

    *files = files_of(d);
    LockRelationIdForSession(&(LockRelId){d->table.oid, MyDatabaseId}, AccessShareLock);
    report_unless(map_put(&locked->by_oid, d->table.oid, files, &error) &&
                      map_put(&locked->by_file, files->file, files, &error),
                  &error);

    /* Without its chunks, a new value would look unchanged. */
    HeapTuple toast = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(files->toast_table));
    if (toast) {
        Form_pg_class relation = (Form_pg_class)GETSTRUCT(toast);

        LockRelationIdForSession(&(LockRelId){files->toast_table, MyDatabaseId}, AccessShareLock);
        report_unless(
            map_put(&locked->by_file, compat_file_key(relation->reltablespace, relation->relfilenode), files, &error),
            &error);
    }
}

locked_tables *lock_tables(const char *spool_name, List *tables)
{
    locked_tables *locked = MemoryContextAllocZero(TopMemoryContext, sizeof *locked);
    ListCell *cell;

    locked->spool_name = spool_name;
    foreach (cell, tables)
        lock_table(locked, lfirst(cell));
    return locked;
}

void locked_tables_check(const locked_tables *locked, Oid oid, const description *selected)
{
    const table_files *files = map_get(&locked->by_oid, oid);

    if (selected &&
        !(files && files->file == files_of(selected).file && files->toast_table == files_of(selected).toast_table))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("temporary spool \"%s\" cannot follow table \"%s\", which has a new file", locked->spool_name,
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

bool locked_tables_skip_record(const locked_tables *locked, LogicalDecodingContext *decoding)
{
    XLogReaderState *record = decoding->reader;

    if (!changes_rows(record) || map_get(&locked->by_file, compat_file_of_record(record)))
        return false;

    /* It may be the record that ties a subtransaction to its parent. */
    if (TransactionIdIsValid(XLogRecGetTopXid(record)))
        ReorderBufferAssignChild(decoding->reorder, XLogRecGetTopXid(record), XLogRecGetXid(record),
                                 record->ReadRecPtr);
    ReorderBufferProcessXid(decoding->reorder, XLogRecGetXid(record), record->ReadRecPtr);
    return true;
}
