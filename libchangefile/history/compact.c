/* The net effect of a history, as one transaction. */
#include "history/compact.h"

#include "history/change_queue.h"
#include "history/net_rows.h"

#include <stdlib.h>

typedef struct compaction {
    rewrite *rewrite;
    bool has_begun;
    bool is_snapshot;
    cf_transaction transaction;
    map tables;            /* OID to compacted_table */
    change_queue early;    /* what must keep its place among schema changes; the transaction's end is not yet known */
    change_queue altering; /* schema changes that came together, and that no rows may come between */
    change_queue later;    /* one table's updates and inserts, which go after its deletes */
    bool writing;
} compaction;

typedef struct compacted_table {
    net_rows rows;
    compaction *compaction;
    bool entered;
} compacted_table;

static bool put(void *context, const cf_change *change, cf_error *error)
{
    compaction *c = context;

    return c->writing ? rewrite_write(c->rewrite, change, error) : change_queue_add(&c->early, 0, change, error);
}

static bool take_net(void *context, const net_change *net, cf_error *error)
{
    const compacted_table *t = context;
    compaction *c = t->compaction;
    cf_change change = {.table = t->rows.table, .old_row = net->old_row, .new_row = net->new_row};

    if (net->op == NET_PROBE)
        return true;
    change.op = net->op == NET_DELETE                ? CF_DELETE
                : net->op == NET_UPDATE              ? CF_UPDATE
                : c->is_snapshot && t->rows.complete ? CF_ROW
                                                     : CF_INSERT;
    if (t->rows.complete && net->op != NET_INSERT)
        return fail(error, CF_ERROR_REFUSED, "cannot compact table %s: a row is changed that was never there",
                    change.table->label);
    return net->op == NET_DELETE || t->rows.complete ? put(c, &change, error)
                                                     : change_queue_add(&c->later, net->op, &change, error);
}

static bool write_rows(compacted_table *t, cf_error *error)
{
    if (!net_rows_drain(&t->rows, take_net, error))
        return false;
    if (t->rows.irregular) {
        fail(error, CF_ERROR_REFUSED, "cannot compact table %s: its changes are not one unbroken history",
             t->rows.table->label);
        with_detail(error, "A row is inserted twice, or changed after its delete.");
        return with_reason(error, CF_REASON_TABLE_IN_THE_WAY);
    }
    return change_queue_replay(&t->compaction->later, put, t->compaction, error);
}

static void free_table(void *entry)
{
    if (entry)
        net_rows_free(&((compacted_table *)entry)->rows);
    free(entry);
}

static bool take_schema(compaction *c, compacted_table *t, const cf_change *change, cf_error *error)
{
    /* Rows that the target has from before must be changed before DDL meets them. */
    bool must_write =
        !t->rows.complete && t->rows.merge && !(c->is_snapshot && table_same_shape(t->rows.table, change->table));

    if (must_write && c->is_snapshot)
        return fail(error, CF_ERROR_REFUSED,
                    "cannot compact table %s, which entered the selection without its rows and was then altered",
                    change->table->label);
    if ((must_write && !write_rows(t, error)) || !net_rows_redefine(&t->rows, change->table, error))
        return false;
    t->rows.complete |= (change->flags & CF_CREATED) != 0;
    t->entered |= (change->flags & CF_ENTERED) != 0;
    return c->is_snapshot || change_queue_add(&c->altering, 0, change, error);
}

static bool take_table_change(compaction *c, const cf_change *change, cf_error *error)
{
    compacted_table *t = map_ensure(&c->tables, change->table->oid, sizeof *t, error);

    if (!t)
        return false;
    t->compaction = c;
    t->rows.space = &c->rewrite->space;
    t->rows.output.context = t;
    if (op_is_row(change->op))
        return (t->rows.table == change->table ||
                (take_schema(c, t, &(cf_change){.op = CF_SCHEMA, .table = change->table}, error) &&
                 change_queue_replay(&c->altering, put, c, error))) &&
               net_rows_add(&t->rows, change, 0, error);
    if (change->op == CF_TRUNCATE || change->op == CF_REPLACE)
        return net_rows_empty(&t->rows, error) && net_rows_redefine(&t->rows, change->table, error) &&
               (c->is_snapshot || put(c, change, error));
    if (change->op == CF_SCHEMA && !(change->flags & CF_LEFT))
        return take_schema(c, t, change, error);

    /* A target keeps a dropped table with its rows. A snapshot has only the tables that there are. */
    bool done = c->is_snapshot ||
                ((!t->rows.table || write_rows(t, error)) && change_queue_add(&c->altering, 0, change, error));
    free_table(map_remove(&c->tables, change->table->oid));
    return done;
}

static bool read_history(compaction *c, cf_reader *reader, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    while ((step = rewrite_read(c->rewrite, reader, &change, error)) == CF_MORE) {
        const cf_transaction *t = change->transaction;

        if (change->op == CF_GAP)
            return fail_gap(t, error);
        if (change->op == CF_BEGIN && (t->flags & (CF_UNORDERED | CF_GUARDED)) == CF_GUARDED)
            return fail(error, CF_ERROR_REFUSED, "cannot compact the output of undo");
        if (change->op == CF_BEGIN && !c->has_begun) {
            c->has_begun = true;
            c->is_snapshot = (t->flags & CF_SNAPSHOT) && !c->rewrite->source.patch;
            c->transaction.commit_lsn = t->commit_lsn;
        }
        if (change->op == CF_BEGIN && t->time != 0)
            c->transaction.time = t->time;
        if (change->op != CF_SCHEMA && change->op != CF_DROP && c->altering.items.count > 0 &&
            !change_queue_replay(&c->altering, put, c, error))
            return false;
        if (change->table && !take_table_change(c, change, error))
            return false;
    }
    return step == CF_DONE;
}

static int compare_tables(const void *a, const void *b)
{
    const cf_table *x = (*(compacted_table *const *)a)->rows.table;
    const cf_table *y = (*(compacted_table *const *)b)->rows.table;

    return x->ancestor_count != y->ancestor_count ? x->ancestor_count - y->ancestor_count
                                                  : (x->oid > y->oid) - (x->oid < y->oid);
}

static bool write_table(compaction *c, compacted_table *t, cf_error *error)
{
    const cf_table *table = t->rows.table;
    bool whole = t->rows.complete || table->partition_strategy;

    if (c->is_snapshot &&
        (!put(c, &(cf_change){.op = CF_SCHEMA, .flags = whole || !t->entered ? 0 : CF_ENTERED, .table = table},
              error) ||
         (whole && !table->partition_strategy && !put(c, &(cf_change){.op = CF_REPLACE, .table = table}, error))))
        return false;
    return write_rows(t, error);
}

static bool write_result(compaction *c, cf_error *error)
{
    buffer tables = {0};
    compacted_table *t;

    for (size_t at = 0; (t = map_next(&c->tables, &at));)
        buffer_append(&tables, &t, sizeof(compacted_table *));
    if (tables.size > 0)
        qsort(tables.data, BUFFER_COUNT(&tables, void *), sizeof(void *), compare_tables);
    c->writing = true;
    c->rewrite->transaction = &c->transaction;

    bool done = buffer_check(&tables, error) && put(c, &(cf_change){.op = CF_BEGIN}, error) &&
                change_queue_replay(&c->early, put, c, error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&tables, void *); i++)
        done = write_table(c, BUFFER_ITEMS(&tables, compacted_table *)[i], error);
    buffer_free(&tables);
    return done && put(c, &(cf_change){.op = CF_COMMIT}, error);
}

bool compact_into(rewrite *w, cf_reader *reader, cf_error *error)
{
    compaction c = {.rewrite = w,
                    .early.items.space = &w->space,
                    .altering.items.space = &w->space,
                    .later.items.space = &w->space};

    reader_keep_empty_transactions(reader);

    bool done = read_history(&c, reader, error);
    if (done && c.has_begun) {
        position last = reader_position(reader);

        /* It stands for the last transaction that was read, so that the input can go on from it. */
        c.transaction.flags = CF_UNORDERED | (c.is_snapshot ? CF_SNAPSHOT : 0);
        c.transaction.xid = last.xid;
        c.transaction.end_lsn = last.end_lsn;
        if (c.is_snapshot || c.transaction.commit_lsn > last.end_lsn)
            c.transaction.commit_lsn = last.end_lsn;
        done = write_result(&c, error);
    }
    map_free(&c.tables, free_table);
    change_queue_clear(&c.early);
    change_queue_clear(&c.altering);
    change_queue_clear(&c.later);
    return done;
}

bool cf_compact(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    rewrite w;

    return rewrite_close(&w, rewrite_open(&w, options, written, error) && compact_into(&w, reader, error), error);
}
