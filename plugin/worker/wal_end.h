/* Where the WAL ends, for those who wait until the worker has read that far. */
#ifndef PLUGIN_WORKER_WAL_END_H
#define PLUGIN_WORKER_WAL_END_H

#include "compat.h"

#include "access/xlog_internal.h"

/* The end of the last record. The insert position may lie beyond a page's header, where no record ends. */
static inline XLogRecPtr record_end(XLogRecPtr lsn)
{
    if (XLogSegmentOffset(lsn, wal_segment_size) == SizeOfXLogLongPHD)
        return lsn - SizeOfXLogLongPHD;
    return lsn % XLOG_BLCKSZ == SizeOfXLogShortPHD ? lsn - SizeOfXLogShortPHD : lsn;
}

static inline XLogRecPtr wal_written(void)
{
    return RecoveryInProgress() ? compat_wal_end(NULL) : GetXLogInsertRecPtr();
}

/* Asynchronous commits are not flushed yet, and the worker reads only what is. Gives the end of the last record. */
static inline XLogRecPtr flush_wal(void)
{
    if (RecoveryInProgress())
        return compat_wal_end(NULL);

    XLogRecPtr end = record_end(GetXLogInsertRecPtr());

    XLogFlush(end);
    return end;
}

#endif
