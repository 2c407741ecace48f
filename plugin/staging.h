/*
 * Holds what the server streams of open transactions, which spares it a spill with system calls for each change. A
 * change is looked at only once its transaction has committed, so it comes out as it would have unstreamed.
 */
#ifndef PLUGIN_STAGING_H
#define PLUGIN_STAGING_H

#include "serial_view.h"
#include "staged_changes.h"

typedef struct staging staging;

/* It lives as long as the current memory context. */
staging *staging_create(LogicalDecodingContext *decoding);

/* For each record that the server asks the origin filter about. */
void staging_see_record(staging *s);

/* For the blocks before a commit. `xid` is the subtransaction's, and `relation` is NULL for a message. */
void staging_begin_block(staging *s, ReorderBufferTXN *txn);
void staging_add(staging *s, TransactionId xid, XLogRecPtr lsn, Relation relation, const decoded_change *change);
void staging_end_block(staging *s, const ReorderBufferTXN *txn);

/* `change` is NULL for one that was rolled back. */
typedef void (*change_taker)(void *context, Relation relation, const decoded_change *change);

/*
 * At the start of the block that follows the commit, once the view has begun. Gives each change with the
 * catalogs and caches as they were at its place.
 */
void staging_replay(staging *s, serial_view *view, change_taker take, void *context);

/* When a transaction has ended, whether it was streamed or not. */
void staging_forget(staging *s, const ReorderBufferTXN *txn);

#endif
