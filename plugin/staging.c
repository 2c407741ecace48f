/* Keeps a stage for each open transaction that was streamed or has changed the catalogs, and replays it. */
#include "staging.h"

#include "tuplecids.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

enum { FEWEST_TO_SWEEP = 256 };

/* From this record on, so many of the transaction's invalidation messages come first. */
typedef struct invalidation_mark {
    XLogRecPtr lsn;
    uint32 count;
} invalidation_mark;

typedef struct stage {
    stage_file file;
    List *catalog_writers;
    List *marks;
    int marks_passed;
    change_place place;            /* the last that was written */
    uint32 streamed_invalidations; /* the server will not replay these again */
} stage;

struct staging {
    LogicalDecodingContext *decoding;
    MemoryContext change_memory;
    stage_channel *channel;
    List *stages;
    int sweep_at;
    stage *open;   /* in a block */
    List *drained; /* the xids of those of which the server has nothing left */
};

staging *staging_create(LogicalDecodingContext *decoding)
{
    staging *s = palloc(sizeof *s);

    *s = (staging){.decoding = decoding, .channel = stage_channel_create(), .sweep_at = FEWEST_TO_SWEEP};
    s->change_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt staged", ALLOCSET_DEFAULT_SIZES);
    return s;
}

static void free_stage(stage *st)
{
    stage_remove(&st->file);
    list_free_deep(st->catalog_writers);
    list_free_deep(st->marks);
    pfree(st);
}

/* No callback tells of a transaction that is passed over, or that aborts before it is streamed. */
static void sweep(staging *s)
{
    ListCell *cell;

    foreach (cell, s->stages) {
        stage *st = lfirst(cell);

        if (!open_transaction(s->decoding, st->file.xid)) {
            free_stage(st);
            s->stages = foreach_delete_current(s->stages, cell);
        }
    }
    s->sweep_at = list_length(s->stages) * 2 + FEWEST_TO_SWEEP;
}

static stage *stage_of(staging *s, ReorderBufferTXN *txn)
{
    if (txn->output_plugin_private)
        return txn->output_plugin_private;
    if (list_length(s->stages) >= s->sweep_at)
        sweep(s);

    MemoryContext caller = MemoryContextSwitchTo(s->decoding->context);
    stage *st = palloc0(sizeof *st);

    st->file.xid = txn->xid;
    s->stages = lappend(s->stages, st);
    MemoryContextSwitchTo(caller);
    return txn->output_plugin_private = st;
}

void staging_forget(staging *s, const ReorderBufferTXN *txn)
{
    if (!txn->output_plugin_private)
        return;
    s->stages = list_delete_ptr(s->stages, txn->output_plugin_private);
    free_stage(txn->output_plugin_private);
}

/* No callback shows where among the changes the server replays each message. */
static void mark_invalidations(staging *s, ReorderBufferTXN *txn)
{
    stage *st = stage_of(s, txn);

    if (st->marks && ((invalidation_mark *)llast(st->marks))->count == txn->ninvalidations)
        return;

    MemoryContext caller = MemoryContextSwitchTo(s->decoding->context);
    invalidation_mark *mark = palloc(sizeof *mark);

    *mark = (invalidation_mark){s->decoding->reader->ReadRecPtr, txn->ninvalidations};
    st->marks = lappend(st->marks, mark);
    MemoryContextSwitchTo(caller);
}

/*
 * Catalogs can be read only in a block, and one follows the commit only if a change is left. The newest snapshot
 * serves as that, and makes up for any that the server dropped with the changes of an aborted subtransaction.
 */
static void refill_drained(staging *s)
{
    LogicalDecodingContext *decoding = s->decoding;
    ListCell *cell;

    decoding->streaming = false;
    foreach (cell, s->drained) {
        ReorderBufferTXN *txn = open_transaction(decoding, lfirst_oid(cell));

        if (txn) {
            Snapshot newest = compat_builder_snapshot(decoding, txn);

            newest->active_count++;
            ReorderBufferAddSnapshot(decoding->reorder, txn->xid, decoding->reader->ReadRecPtr, newest);
        }
    }
    decoding->streaming = true;
    list_free(s->drained);
    s->drained = NIL;
}

void staging_see_record(staging *s)
{
    XLogReaderState *record = s->decoding->reader;

    if (unlikely(s->drained != NIL))
        refill_drained(s);
    if (XLogRecGetRmid(record) == RM_XACT_ID) {
        tuplecids_see_abort(s->decoding);
        return;
    }

    ReorderBufferTXN *txn = open_transaction(s->decoding, XLogRecGetXid(record));
    ReorderBufferTXN *top = txn && txn->toptxn ? txn->toptxn : txn;

    if (top && top->ntuplecids > 0)
        tuplecids_see_row(s->decoding, txn, top, &stage_of(s, top)->catalog_writers);
    if (top && top->ninvalidations > 0)
        mark_invalidations(s, top);
}

void staging_begin_block(staging *s, ReorderBufferTXN *txn)
{
    s->open = stage_of(s, txn);
    if (s->open->file.size == 0)
        sweep(s);
    stage_select(s->channel, &s->open->file);
}

static uint32 invalidations_before(stage *st, XLogRecPtr lsn)
{
    while (st->marks_passed < list_length(st->marks) &&
           ((invalidation_mark *)list_nth(st->marks, st->marks_passed))->lsn <= lsn)
        st->marks_passed++;
    return st->marks_passed ? ((invalidation_mark *)list_nth(st->marks, st->marks_passed - 1))->count : 0;
}

void staging_add(staging *s, TransactionId xid, XLogRecPtr lsn, Relation relation, const decoded_change *change)
{
    stage *st = s->open;
    change_place place = {xid, GetCatalogSnapshot(RelationRelationId)->curcid, invalidations_before(st, lsn),
                          relation ? RelationGetRelid(relation) : InvalidOid};

    if (memcmp(&place, &st->place, sizeof place) != 0)
        stage_place(s->channel, &place);
    st->place = place;
    stage_change(s->channel, change, relation ? RelationGetDescr(relation) : NULL);
}

void staging_end_block(staging *s, const ReorderBufferTXN *txn)
{
    MemoryContext caller = MemoryContextSwitchTo(s->decoding->context);

    stage_flush(s->channel);
    s->open->streamed_invalidations = txn->ninvalidations;
    s->open = NULL;
    s->drained = list_append_unique_oid(s->drained, txn->xid);
    MemoryContextSwitchTo(caller);
}

static void go_to(serial_view *view, const change_place *place, uint32 *invalidations_done)
{
    if (view->in_force)
        serial_view_seek(view, place->command);
    while (*invalidations_done < place->invalidations)
        LocalExecuteInvalidationMessage(&view->txn->invalidations[(*invalidations_done)++]);
}

static Relation open_relation(Oid oid)
{
    Relation relation = RelationIdGetRelation(oid);

    if (!relation)
        elog(ERROR, "could not open relation with OID %u", oid);
    return relation;
}

void staging_replay(staging *s, serial_view *view, change_taker take, void *context)
{
    stage *st = stage_of(s, view->txn);
    Relation relation = NULL;
    uint32 invalidations_done = 0;
    bool is_kept = false;
    change_place place;
    decoded_change change;

    for (stage_select(s->channel, &st->file); stage_has_more(s->channel); MemoryContextReset(s->change_memory)) {
        CHECK_FOR_INTERRUPTS();

        MemoryContext caller = MemoryContextSwitchTo(s->change_memory);
        bool is_change = unstage_next(s->channel, &place, &change);

        MemoryContextSwitchTo(caller);
        if (is_change) {
            take(context, relation, is_kept ? &change : NULL);
            continue;
        }
        if (relation)
            RelationClose(relation);

        /* The server forgets a subtransaction when it reads its abort. */
        is_kept = open_transaction(s->decoding, place.xid) != NULL;
        if (is_kept)
            go_to(view, &place, &invalidations_done);
        relation = is_kept && OidIsValid(place.relation) ? open_relation(place.relation) : NULL;
    }
    if (relation)
        RelationClose(relation);
    go_to(view, &(change_place){.command = view->txn->command_id, .invalidations = st->streamed_invalidations},
          &invalidations_done);
}
