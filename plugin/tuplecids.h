/*
 * Most releases of the server keep the command ids of catalog rows that a rolled-back subtransaction wrote. They then
 * apply them to the row's next deletion, or to the next row in its place, and decoding fails for good.
 */
#ifndef PLUGIN_TUPLECIDS_H
#define PLUGIN_TUPLECIDS_H

#include "compat.h"

/* For the record that is being read, if it is an abort. */
void tuplecids_see_abort(const LogicalDecodingContext *decoding);

/*
 * The server shows no abort before the slot's confirmed position. So each row's record is noted in `writers`, which
 * starts as NIL for each top-level transaction. `txn` is the record's own, and may be a subtransaction.
 */
void tuplecids_see_row(const LogicalDecodingContext *decoding, const ReorderBufferTXN *txn, ReorderBufferTXN *top,
                       List **writers);

#endif
