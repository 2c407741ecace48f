/*
 * The catalogs as a transaction would have seen them, had it run wholly after all that committed before it. The server
 * shows each change the catalogs of its own time, in which a name may be one that the stream has already replaced.
 */
#ifndef PLUGIN_SERIAL_VIEW_H
#define PLUGIN_SERIAL_VIEW_H

#include "compat.h"

/* Zeros before the first transaction. */
typedef struct serial_view {
    bool in_force; /* if not, the transaction changed no catalog, and the server's view is the same */
    ReorderBufferTXN *txn;
    SnapshotData snapshot; /* its `subxip` has the transaction's xids, and its `curcid` tells how far that has come */
} serial_view;

void serial_view_begin(serial_view *view, LogicalDecodingContext *decoding, ReorderBufferTXN *txn);

/* While it is in force, call this first in each callback, since the server may have set another snapshot. */
void serial_view_resume(serial_view *view);

/* These too are only for a view that is in force. */
void serial_view_seek(serial_view *view, CommandId command);
bool serial_view_owns(const serial_view *view, TransactionId xid);
Snapshot serial_view_before(const serial_view *view); /* the transaction; in the current memory context */

#endif
