/* Reads each sequence's one row from its page. The SQL functions would wait for locks, and then keep them. */
#include "worker/sampling.h"

#include "catalog_asker.h"
#include "report.h"
#include "worker/wal_end.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/sequence.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

enum { MOST_SEQUENCES_CACHED = 2000 };

static void read_row(Relation sequence, sequence_reading *r)
{
    Buffer pinned = ReadBuffer(sequence, 0);
    Page page = BufferGetPage(pinned);

    LockBuffer(pinned, BUFFER_LOCK_SHARE);

    HeapTupleData tuple = {.t_data = (HeapTupleHeader)PageGetItem(page, PageGetItemId(page, FirstOffsetNumber))};
    Form_pg_sequence_data row = (Form_pg_sequence_data)GETSTRUCT(&tuple);

    r->is_read = true;
    r->value = row->last_value;
    r->called = row->is_called;
    UnlockReleaseBuffer(pinned);
}

void sampling_read(sampler *s)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->readings, sequence_reading); i++) {
        sequence_reading *r = &BUFFER_ITEMS(&s->readings, sequence_reading)[i];

        CHECK_FOR_INTERRUPTS();
        if ((i + 1) % MOST_SEQUENCES_CACHED == 0)
            InvalidateSystemCaches();
        r->is_locked = !ConditionalLockRelationOid(r->oid, AccessShareLock);
        if (r->is_locked)
            continue;

        Relation sequence = try_relation_open(r->oid, NoLock);

        if (sequence && sequence->rd_rel->relkind == RELKIND_SEQUENCE)
            read_row(sequence, r);
        if (sequence)
            relation_close(sequence, NoLock);
        UnlockRelationOid(r->oid, AccessShareLock);
    }
}

/* Between records. The caches hold the past, and decoding must not find the present in them afterwards. */
static bool take_sample(void *context, cf_error *error)
{
    worker *w = context;
    MemoryContext caller = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    bool is_nested = IsTransactionOrTransactionBlock();
    bool has_news = false;

    if (is_nested)
        BeginInternalSubTransaction(NULL);
    else
        StartTransactionCommand();
    InvalidateSystemCaches();
    PushActiveSnapshot(GetCatalogSnapshot(RelationRelationId));

    bool done = sampler_list(&w->sequences, server_ask_catalog, NULL, error);

    PopActiveSnapshot();
    sampling_read(&w->sequences);
    if (is_nested)
        RollbackAndReleaseCurrentSubTransaction();
    else
        CommitTransactionCommand();
    InvalidateSystemCaches();
    MemoryContextSwitchTo(caller);
    CurrentResourceOwner = owner;
    if (!done || !sampler_find_news(&w->sequences, &has_news, error))
        return false;
    if (has_news)
        sampler_schedule(&w->sequences, flush_wal());
    return true;
}

void sampling_begin(worker *w)
{
    w->sequences = (sampler){
        .spool = w->writer, .selector = w->selector, .observer = &w->observer, .take = take_sample, .context = w};
}
