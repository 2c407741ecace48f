/* Every difference between the servers from 14 to 18. Each file of the plugin includes this first. */
#ifndef PLUGIN_COMPAT_H
#define PLUGIN_COMPAT_H

#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogreader.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "replication/logical.h"
#include "replication/message.h"
#include "replication/reorderbuffer.h"
#include "replication/slot.h"
#include "replication/snapbuild.h"
#include "utils/guc.h"
#include "utils/rel.h"

#if PG_VERSION_NUM < 140000
#error "pgrepack_fmt needs PostgreSQL 14 or later"
#endif
#if PG_VERSION_NUM >= 150000
#include "access/xlogrecovery.h"
#endif
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#include "varatt.h"
#else
#include "utils/relfilenodemap.h"
#endif

static inline TimestampTz compat_commit_time(const ReorderBufferTXN *txn)
{
#if PG_VERSION_NUM >= 150000
    return txn->xact_time.commit_time;
#else
    return txn->commit_time;
#endif
}

static inline void compat_update_progress(LogicalDecodingContext *decoding, bool skipped_transaction)
{
#if PG_VERSION_NUM >= 150000
    OutputPluginUpdateProgress(decoding, skipped_transaction);
#else
    (void)skipped_transaction;
    OutputPluginUpdateProgress(decoding);
#endif
}

/* From 16, the server itself keeps a connection alive through changes that give no output. */
#define COMPAT_PLUGIN_KEEPS_ALIVE (PG_VERSION_NUM < 160000)

/* How far WAL can be decoded, and on which timeline. */
static inline XLogRecPtr compat_wal_end(TimeLineID *timeline)
{
    if (RecoveryInProgress())
        return GetXLogReplayRecPtr(timeline);
#if PG_VERSION_NUM >= 150000
    return GetFlushRecPtr(timeline);
#else
    if (timeline)
        *timeline = ThisTimeLineID;
    return GetFlushRecPtr();
#endif
}

#if PG_VERSION_NUM >= 170000
#define COMPAT_TUPLE(tuple) (tuple)
#else
#define COMPAT_TUPLE(buffer) ((buffer) ? &(buffer)->tuple : NULL)
#endif

static inline void compat_check_replication_right(void)
{
#if PG_VERSION_NUM >= 150000
    CheckSlotPermissions();
#else
    if (!superuser() && !has_rolreplication(GetUserId()))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser or replication role to use replication slots"));
#endif
}

static inline void compat_create_slot(const char *name, ReplicationSlotPersistency persistency)
{
#if PG_VERSION_NUM >= 170000
    ReplicationSlotCreate(name, true, persistency, false, false, false);
#else
    ReplicationSlotCreate(name, true, persistency, false);
#endif
}

static inline void compat_acquire_slot(const char *name)
{
#if PG_VERSION_NUM >= 180000
    ReplicationSlotAcquire(name, true, false);
#else
    ReplicationSlotAcquire(name, true);
#endif
}

static inline bool compat_slot_is_invalid(const ReplicationSlot *slot)
{
#if PG_VERSION_NUM >= 160000
    if (slot->data.invalidated != RS_INVAL_NONE)
        return true;
#endif
    return slot->data.restart_lsn == InvalidXLogRecPtr;
}

/* A failover slot must not be decoded past what the standbys have. */
static inline void compat_wait_for_standbys(XLogRecPtr lsn)
{
#if PG_VERSION_NUM >= 170000
    WaitForStandbyConfirmation(lsn);
#else
    (void)lsn;
#endif
}

/* One that is part of the open transaction. */
static inline void compat_log_message(const char *prefix, const char *content, size_t size)
{
#if PG_VERSION_NUM >= 170000
    LogLogicalMessage(prefix, content, size, true, false);
#else
    LogLogicalMessage(prefix, content, size, true);
#endif
}

static inline void compat_reserve_setting_prefix(const char *prefix)
{
#if PG_VERSION_NUM >= 150000
    MarkGUCPrefixReserved(prefix);
#else
    EmitWarningsOnPlaceholders(prefix);
#endif
}

/* A file of the present database as one number. */
static inline uint64 compat_file_key(Oid tablespace, Oid file)
{
    return (uint64)(OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace) << 32 | file;
}

/* That of the file whose rows a heap record changes; 0 if it is another database's. */
static inline uint64 compat_file_of_record(XLogReaderState *record)
{
#if PG_VERSION_NUM >= 160000
    RelFileLocator file;

    XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
    return file.dbOid == MyDatabaseId ? compat_file_key(file.spcOid, file.relNumber) : 0;
#else
    RelFileNode file;

    XLogRecGetBlockTag(record, 0, &file, NULL, NULL);
    return file.dbNode == MyDatabaseId ? compat_file_key(file.spcNode, file.relNode) : 0;
#endif
}

static inline uint64 compat_file_of_relation(Relation relation)
{
#if PG_VERSION_NUM >= 160000
    return compat_file_key(relation->rd_locator.spcOid, relation->rd_locator.relNumber);
#else
    return compat_file_key(relation->rd_node.spcNode, relation->rd_node.relNode);
#endif
}

/* For an entry of a transaction's `tuplecids`. */
static inline uint64 compat_file_of_catalog_row(const ReorderBufferChange *change)
{
#if PG_VERSION_NUM >= 160000
    return compat_file_key(change->data.tuplecid.locator.spcOid, change->data.tuplecid.locator.relNumber);
#else
    return compat_file_key(change->data.tuplecid.node.spcNode, change->data.tuplecid.node.relNode);
#endif
}

static inline Oid compat_relation_of_file(uint64 key)
{
#if PG_VERSION_NUM >= 160000
    return RelidByRelfilenumber((Oid)(key >> 32), (Oid)key);
#else
    return RelidByRelfilenode((Oid)(key >> 32), (Oid)key);
#endif
}

static inline Snapshot compat_builder_snapshot(LogicalDecodingContext *decoding, const ReorderBufferTXN *txn)
{
#if PG_VERSION_NUM >= 160000
    (void)txn;
    return SnapBuildGetOrBuildSnapshot(decoding->snapshot_builder);
#else
    return SnapBuildGetOrBuildSnapshot(decoding->snapshot_builder, txn->xid);
#endif
}

/* The transaction or subtransaction, if the server is still collecting its changes. */
static inline ReorderBufferTXN *open_transaction(const LogicalDecodingContext *decoding, TransactionId xid)
{
    ReorderBuffer *reorder = decoding->reorder;

    if (xid == reorder->by_txn_last_xid)
        return reorder->by_txn_last_txn;

    const struct {
        TransactionId xid;
        ReorderBufferTXN *txn;
    } *entry = hash_search(reorder->by_txn, &xid, HASH_FIND, NULL);

    return entry ? entry->txn : NULL;
}

/* Sets up a function that returns its rows in a tuplestore. */
static inline ReturnSetInfo *compat_materialize(FunctionCallInfo fcinfo)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;

#if PG_VERSION_NUM >= 150000
    InitMaterializedSRF(fcinfo, 0);
#else
    if (!result || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot return a set in this context"));

    MemoryContext caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
    get_call_result_type(fcinfo, NULL, &result->setDesc);
    result->setResult = tuplestore_begin_heap(result->allowedModes & SFRM_Materialize_Random, false, work_mem);
    result->returnMode = SFRM_Materialize;
    MemoryContextSwitchTo(caller);
#endif
    return result;
}

#endif
