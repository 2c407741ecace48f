/* Removes a rolled-back subtransaction's entries from its transaction's `tuplecids`, by their place in the WAL. */
#include "tuplecids.h"

#include "access/xact.h"

/* All that the transaction wrote in this stretch is the subtransaction's, or its children's. */
typedef struct writer {
    TransactionId xid;
    XLogRecPtr from;
    XLogRecPtr to;
} writer;

static ReorderBufferChange *entry_of(dlist_node *node)
{
    return dlist_container(ReorderBufferChange, node, node);
}

static void remove_between(ReorderBufferTXN *top, XLogRecPtr from, XLogRecPtr to)
{
    for (dlist_node *node = top->tuplecids.head.prev; node != &top->tuplecids.head && entry_of(node)->lsn >= from;) {
        ReorderBufferChange *entry = entry_of(node);

        node = node->prev;
        if (entry->lsn > to)
            continue;
        dlist_delete(&entry->node);
        pfree(entry);
        top->ntuplecids--;
    }
}

void tuplecids_see_abort(const LogicalDecodingContext *decoding)
{
    XLogReaderState *record = decoding->reader;
    xl_xact_parsed_abort parsed;

    if ((XLogRecGetInfo(record) & XLOG_XACT_OPMASK) != XLOG_XACT_ABORT)
        return;
    ParseAbortRecord(XLogRecGetInfo(record), (xl_xact_abort *)XLogRecGetData(record), &parsed);
    for (int i = 0; i <= parsed.nsubxacts; i++) {
        const ReorderBufferTXN *txn =
            open_transaction(decoding, i < parsed.nsubxacts ? parsed.subxacts[i] : XLogRecGetXid(record));

        if (txn && txn->toptxn)
            remove_between(txn->toptxn, txn->first_lsn, record->ReadRecPtr);
    }
}

void tuplecids_see_row(const LogicalDecodingContext *decoding, const ReorderBufferTXN *txn, ReorderBufferTXN *top,
                       List **writers)
{
    writer *last;

    /* A rollback undoes the latest. */
    while ((last = *writers ? llast(*writers) : NULL) && !open_transaction(decoding, last->xid)) {
        remove_between(top, last->from, last->to);
        *writers = list_delete_last(*writers);
        pfree(last);
    }
    if (txn == top || top->ntuplecids == 0 || entry_of(dlist_tail_node(&top->tuplecids))->lsn < txn->first_lsn)
        return;
    if (!last || last->xid != txn->xid) {
        MemoryContext caller = MemoryContextSwitchTo(decoding->context);

        last = palloc(sizeof *last);
        *last = (writer){.xid = txn->xid, .from = txn->first_lsn};
        *writers = lappend(*writers, last);
        MemoryContextSwitchTo(caller);
    }
    last->to = decoding->reader->ReadRecPtr;
}
