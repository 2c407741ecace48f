#include "ddl.h"

#include "report.h"

#include "codec/table.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "storage/sinval.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* A relation that the transaction touched. */
typedef struct touch {
    Oid oid;
    struct touch *next_in_queue;
    bool queued;
    bool examined;
    bool was_unlogged;   /* when it was last examined */
    Oid transient;       /* of its last rewrite */
    const char *lineage; /* of a partitioned table, when it was last examined */
} touch;

typedef struct ddl_tracker {
    MemoryContext memory; /* for one transaction */
    ReorderBufferTXN *txn;
    map touched; /* OID to touch */
    List *in_order;
    touch *queue;
    touch **queue_end;
    TransactionId *xids; /* the transaction's own, sorted */
    size_t xid_count;
} ddl_tracker;

static touch *add_touch(ddl_tracker *t, Oid oid)
{
    touch *found = map_get(&t->touched, oid);
    cf_error error;

    if (found)
        return found;

    MemoryContext caller = MemoryContextSwitchTo(t->memory);
    found = palloc0(sizeof *found);
    found->oid = oid;
    t->in_order = lappend(t->in_order, found);
    MemoryContextSwitchTo(caller);
    report_unless(map_put(&t->touched, oid, found, &error), &error);
    return found;
}

static void list_own_xids(ddl_tracker *t)
{
    dlist_iter each;

    t->xids = MemoryContextAlloc(t->memory, ((size_t)t->txn->nsubtxns + 1) * sizeof *t->xids);
    t->xid_count = 0;
    t->xids[t->xid_count++] = t->txn->xid;
    dlist_foreach (each, &t->txn->subtxns)
        t->xids[t->xid_count++] = dlist_container(ReorderBufferTXN, node, each.cur)->xid;
    qsort(t->xids, t->xid_count, sizeof *t->xids, xidComparator);
}

void ddl_begin(producer *p, ReorderBufferTXN *txn)
{
    if (txn->ninvalidations == 0)
        return;
    if (!p->ddl) {
        p->ddl = MemoryContextAllocZero(p->memory, sizeof *p->ddl);
        p->ddl->memory = AllocSetContextCreate(p->memory, "pgrepack_fmt DDL", ALLOCSET_DEFAULT_SIZES);
    }

    ddl_tracker *t = p->ddl;
    t->txn = txn;
    t->queue_end = &t->queue;
    list_own_xids(t);
    for (uint32 i = 0; i < txn->ninvalidations; i++) {
        const SharedInvalidationMessage *message = &txn->invalidations[i];

        if (message->id == SHAREDINVALRELCACHE_ID && message->rc.relId >= FirstNormalObjectId)
            add_touch(t, message->rc.relId);
    }
}

static void enqueue(ddl_tracker *t, touch *relation)
{
    if (!relation || relation->queued)
        return;
    relation->queued = true;
    relation->next_in_queue = NULL;
    *t->queue_end = relation;
    t->queue_end = &relation->next_in_queue;
}

void ddl_notice(producer *p, Oid oid)
{
    if (p->ddl)
        enqueue(p->ddl, map_get(&p->ddl->touched, oid));
}

/* The catalogs as they would be now without this transaction. */
static Snapshot snapshot_without_transaction(const ddl_tracker *t)
{
    Snapshot now = GetCatalogSnapshot(RelationRelationId);
    Snapshot before = palloc(sizeof *before);

    *before = *now;
    before->subxcnt = 0;
    before->xcnt = 0;
    before->xip = palloc(now->xcnt * sizeof(TransactionId));
    before->regd_count = 1;

    /* A historic snapshot lists the transactions that have committed. By its end, this one is among them. */
    for (uint32 i = 0; i < now->xcnt; i++)
        if (!bsearch(&now->xip[i], t->xids, t->xid_count, sizeof *t->xids, xidComparator))
            before->xip[before->xcnt++] = now->xip[i];
    return before;
}

/* A table before the change that is being examined. */
typedef struct former_state {
    bool existed;
    bool unlogged;
    bool left_out;
    const cf_table *table; /* if it was selected */
    int column_limit;      /* no column had a greater number */
} former_state;

static former_state state_before_transaction(producer *p, Oid oid, const cf_table *present)
{
    former_state former = {0};
    description *d = catalog_find_table(oid, snapshot_without_transaction(p->ddl), &former.existed);

    if (!d)
        return former;
    former.unlogged = !d->logged;
    former.left_out = d->logged && !selector_takes_name(p->options.selector, &d->table);
    former.column_limit = ((Form_pg_class)GETSTRUCT(d->row))->relnatts;
    if (d->logged && !former.left_out)
        former.table = tables_select(p, d, true, present);
    return former;
}

static void refuse_leak(const former_state *former, const cf_table *table)
{
    for (int i = 0; former->table && i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];

        if (column->number <= former->column_limit && table_column_numbered(former->table, column->number) < 0)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("excluded column \"%s\" of table \"%s.%s\" no longer matches exclude-columns", column->name,
                           table->schema, table->name),
                    errhint("It or its table was renamed. Give both names, as in OLD|NEW.COLUMN or TABLE.OLD|NEW."));
    }
}

static void announce_selected(producer *p, const former_state *former, const cf_table *table, const cf_table *last_sent)
{
    refuse_leak(former, table);
    if (former->table && table_identical(former->table, table))
        return;
    tables_introduce(p, table, last_sent ? last_sent : former->table,
                     !former->existed   ? CF_CREATED
                     : former->left_out ? CF_ALTERED | CF_ENTERED
                                        : CF_ALTERED);

    /* SET LOGGED of an empty table has no row to show for it. */
    if (former->unlogged && !ddl_is_becoming_logged(p, table->oid) &&
        selector_takes_op(p->options.selector, CF_REPLACE))
        producer_emit(p, (cf_change){.op = CF_REPLACE, .table = table});
}

/* What a partition's description repeats of this table, as one text. */
static const char *lineage_of(const description *d)
{
    StringInfoData text;

    if (!d)
        return "";
    initStringInfo(&text);
    appendStringInfoString(&text, quote_qualified_identifier(d->table.schema, d->table.name));
    for (const cf_ancestor *up = d->table.ancestors; up < d->table.ancestors + d->table.ancestor_count; up++)
        appendStringInfo(&text, " %u %s", up->oid, quote_qualified_identifier(up->schema, up->name));
    return text.data;
}

/* Those that are partitioned themselves then find their own lineage changed, so each descendant is met once. */
static void touch_partitions(ddl_tracker *t, touch *parent, const description *d)
{
    const char *lineage = lineage_of(d);
    bool existed;
    ListCell *cell;

    if (!parent->lineage)
        parent->lineage = MemoryContextStrdup(
            t->memory, lineage_of(catalog_find_table(parent->oid, snapshot_without_transaction(t), &existed)));
    if (strcmp(lineage, parent->lineage) == 0)
        return;
    parent->lineage = MemoryContextStrdup(t->memory, lineage);
    foreach (cell, partitions_of(parent->oid))
        enqueue(t, add_touch(t, lfirst_oid(cell)));
}

static void examine(producer *p, touch *relation)
{
    bool exists;
    description *d = catalog_find_table(relation->oid, NULL, &exists);

    /* An index, a view or a temporary table. */
    char kind = exists && !d ? get_rel_relkind(relation->oid) : 0;
    if (kind && ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
                 get_rel_persistence(relation->oid) == RELPERSISTENCE_TEMP))
        return;
    if ((d ? ((Form_pg_class)GETSTRUCT(d->row))->relkind : kind) == RELKIND_PARTITIONED_TABLE)
        touch_partitions(p->ddl, relation, d);

    table_entry *entry = tables_entry(p, relation->oid);
    former_state former = {true, relation->was_unlogged, entry->left_out, tables_keep(entry->table), 0};
    const cf_table *last_sent = former.table;
    if (d && !d->logged)
        d->logged = ddl_is_becoming_logged(p, relation->oid);
    if (d) {
        d->own_xids = p->ddl->xids;
        d->own_xid_count = p->ddl->xid_count;
    }
    tables_rebuild(p, entry, d);

    const cf_table *table = tables_keep(entry->table);
    if (p->watch)
        p->watch(p->sink_context, relation->oid, table ? d : NULL);
    if (!relation->examined) {
        bool was_left_out = former.left_out;

        /* Where the cache differs from the catalogs, a transaction that was skipped has moved the table. */
        former = state_before_transaction(p, relation->oid, table);
        entry->entered |= was_left_out && former.table;
        if (last_sent && former.left_out)
            tables_note_departure(p, last_sent);
    }
    entry->entered &= table != NULL;
    relation->examined = exists || former.existed;
    relation->was_unlogged = d && !d->logged;
    if (table) {
        announce_selected(p, &former, table, last_sent);
    } else if (former.table) {
        cf_change gone = {.op = exists ? CF_SCHEMA : CF_DROP,
                          .flags = exists ? CF_LEFT : 0,
                          .table = last_sent ? last_sent : former.table};

        if (exists || selector_takes_op(p->options.selector, CF_DROP))
            producer_emit(p, gone);
    }
    if (!d)
        tables_forget(p, relation->oid);
}

void ddl_announce_table(producer *p, Oid oid)
{
    touch *relation = p->ddl ? map_get(&p->ddl->touched, oid) : NULL;

    if (relation && relation->queued)
        examine(p, relation);
}

void ddl_announce(producer *p)
{
    ddl_tracker *t = p->ddl;

    while (t && t->queue) {
        touch *relation = t->queue;

        t->queue = relation->next_in_queue;
        if (!t->queue)
            t->queue_end = &t->queue;
        relation->queued = false;
        examine(p, relation);
        MemoryContextReset(p->scratch);
    }
}

void ddl_commit(producer *p)
{
    ddl_tracker *t = p->ddl;
    ListCell *cell;

    if (!t || !t->txn)
        return;
    foreach (cell, tables_changed_indirectly(t->txn))
        add_touch(t, lfirst_oid(cell));
    foreach (cell, t->in_order)
        enqueue(t, lfirst(cell));
    ddl_announce(p);
    map_free(&t->touched, NULL);
    MemoryContextReset(t->memory);
    *t = (ddl_tracker){.memory = t->memory};
}

table_entry *ddl_rewrite(producer *p, Relation transient)
{
    if (!p->ddl || !p->ddl->txn)
        elog(ERROR, "a table was rewritten in a transaction that changed no catalog");

    touch *relation = add_touch(p->ddl, transient->rd_rel->relrewrite);
    bool first_row = relation->transient != RelationGetRelid(transient);
    if (first_row) {
        relation->transient = RelationGetRelid(transient);
        enqueue(p->ddl, relation);
    }
    ddl_announce(p);

    table_entry *entry = tables_use(p, relation->oid);
    if (first_row && entry->table && selector_takes_op(p->options.selector, CF_REPLACE))
        producer_emit(p, (cf_change){.op = CF_REPLACE, .table = entry->table});
    return entry;
}

bool ddl_has_examined(const producer *p, Oid oid)
{
    const touch *relation = p->ddl ? map_get(&p->ddl->touched, oid) : NULL;

    return relation && relation->examined;
}

bool ddl_is_becoming_logged(const producer *p, Oid oid)
{
    const touch *relation = p->ddl ? map_get(&p->ddl->touched, oid) : NULL;

    /* The transient table is dropped as the rewrite ends. */
    return relation && OidIsValid(relation->transient) &&
           SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation->transient));
}

void ddl_free(producer *p)
{
    if (p->ddl)
        map_free(&p->ddl->touched, NULL);
}
