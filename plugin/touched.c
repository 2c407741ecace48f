/* Keeps, for one transaction, the relations that its invalidation messages name. */
#include "touched.h"

#include "dependents.h"
#include "report.h"

#include "base/map.h"

#include "storage/sinval.h"
#include "utils/memutils.h"

struct touched_set {
    MemoryContext memory; /* for one transaction */
    serial_view *view;
    map relations; /* OID to touched_relation */
    List *in_order;
    touched_relation *queue;
    touched_relation **queue_end; /* NULL unless the transaction has any messages */
};

static void release(void *t)
{
    map_free(&((touched_set *)t)->relations, NULL);
}

touched_set *touched_create(serial_view *view)
{
    touched_set *t = palloc0(sizeof *t);

    t->view = view;
    t->memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt DDL", ALLOCSET_DEFAULT_SIZES);
    release_with_context(CurrentMemoryContext, release, t);
    return t;
}

touched_relation *touched_find(const touched_set *t, Oid oid)
{
    return map_get(&t->relations, oid);
}

touched_relation *touched_add(touched_set *t, Oid oid)
{
    touched_relation *found = map_get(&t->relations, oid);
    cf_error error;

    if (found)
        return found;

    MemoryContext caller = MemoryContextSwitchTo(t->memory);
    found = palloc0(sizeof *found);
    found->oid = oid;
    t->in_order = lappend(t->in_order, found);
    MemoryContextSwitchTo(caller);
    report_unless(map_put(&t->relations, oid, found, &error), &error);
    return found;
}

void touched_begin(touched_set *t)
{
    const ReorderBufferTXN *txn = t->view->txn;

    if (txn->ninvalidations == 0)
        return;
    t->queue_end = &t->queue;
    for (uint32 i = 0; i < txn->ninvalidations; i++) {
        const SharedInvalidationMessage *message = &txn->invalidations[i];

        if (message->id == SHAREDINVALRELCACHE_ID && message->rc.relId >= FirstNormalObjectId)
            touched_add(t, message->rc.relId);
    }
}

bool touched_any(const touched_set *t)
{
    return t->queue_end != NULL;
}

void touched_end(touched_set *t)
{
    map_free(&t->relations, NULL);
    MemoryContextReset(t->memory);
    *t = (touched_set){.memory = t->memory, .view = t->view};
}

void touched_enqueue(touched_set *t, touched_relation *relation)
{
    if (!relation || relation->queued)
        return;
    relation->queued = true;
    relation->next_in_queue = NULL;
    *t->queue_end = relation;
    t->queue_end = &relation->next_in_queue;
}

void touched_enqueue_all(touched_set *t)
{
    ListCell *cell;

    foreach (cell, tables_changed_indirectly(t->view))
        touched_add(t, lfirst_oid(cell));
    foreach (cell, t->in_order)
        touched_enqueue(t, lfirst(cell));
}

touched_relation *touched_dequeue(touched_set *t)
{
    touched_relation *relation = t->queue;

    if (!relation)
        return NULL;
    t->queue = relation->next_in_queue;
    if (!t->queue)
        t->queue_end = &t->queue;
    relation->queued = false;
    return relation;
}

const char *touched_keep_text(const touched_set *t, const char *text)
{
    return MemoryContextStrdup(t->memory, text);
}
