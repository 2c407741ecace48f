/* The net effect of a history, as one transaction. */
#include "history/compact.h"

#include "codec/object.h"
#include "history/change_queue.h"
#include "history/held_objects.h"
#include "history/narrowing.h"
#include "history/net_rows.h"
#include "history/new_labels.h"
#include "spool/pruned_tables.h"

#include <stdlib.h>

/* Groups of tables whose rows may meet DDL that does not name them. */
typedef enum exposure { TO_CODE, TO_TYPES, TO_ROW_TYPES, TO_NEW_PARTITIONS, EXPOSURE_COUNT } exposure;

typedef struct compaction {
    rewrite *rewrite;
    cf_selector *kept; /* the tables whose rows are folded; NULL for all */
    bool has_begun;
    bool is_snapshot;
    bool is_reseed;      /* it stands for one, and did not begin with an earlier snapshot */
    bool has_resnapshot; /* it holds a later snapshot */
    cf_source first;     /* of its numbers alone */
    narrowing narrowing;
    cf_transaction transaction;
    map tables;            /* OID to compacted_table */
    change_queue early;    /* what must keep its place among schema changes; the transaction's end is not yet known */
    change_queue altering; /* schema changes that came together, and that no rows may come between */
    change_queue later;    /* one table's updates and inserts, which go after its deletes */
    bool writing;

    type_history types;
    held_objects objects;
    new_labels labels;
    bool starts_run;                /* the next change in `altering` does */
    buffer exposed[EXPOSURE_COUNT]; /* in a stretch, of uint32_t: the OIDs of tables that have had rows held */
    map absent;                     /* for a snapshot: the OIDs of tables whose objects go only with a description */
} compaction;

typedef struct compacted_table {
    net_rows rows;
    compaction *compaction;
    bool entered;
    char *staleness; /* why its rows are not held, or NULL */
    bool lacks_rows; /* some may be missing even after a truncate */
    cf_op cause;
    cf_transaction caused_in;
    const cf_table *judged; /* the last version that `kept` has taken */
    uint8_t exposures;      /* a bit for each group that lists it */
} compacted_table;

static bool put(void *context, const cf_change *change, cf_error *error)
{
    compaction *c = context;

    if (!c->writing)
        return change_queue_add(&c->early, 0, change, error);
    change = narrowing_apply(&c->narrowing, change, error);
    return change && rewrite_write(c->rewrite, change, error);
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
    compacted_table *t = entry;

    if (t) {
        net_rows_free(&t->rows);
        free(t->staleness);
        cf_table_release(t->judged);
    }
    free(t);
}

/* In such a stretch, rows are never carried across DDL, since a constraint or an index may depend on them. */
static bool keeps_runs(const compaction *c)
{
    return !c->is_snapshot && c->types.has_objects;
}

static bool release_rows(compacted_table *t, cf_error *error)
{
    if (!t || !t->rows.merge)
        return true;

    bool done = write_rows(t, error);
    t->rows.complete = false;
    return done;
}

static bool release_group(compaction *c, exposure group, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&c->exposed[group], uint32_t); i++) {
        compacted_table *t = map_get(&c->tables, BUFFER_ITEMS(&c->exposed[group], uint32_t)[i]);

        if (!release_rows(t, error))
            return false;
        if (t)
            t->exposures &= (uint8_t) ~(1 << group);
    }
    buffer_reset(&c->exposed[group]);
    return true;
}

/* A stretch need not describe its tables' types, so any that is not the server's may reach any other. */
static bool expose(compaction *c, compacted_table *t, const cf_table *table, cf_error *error)
{
    bool is_in[EXPOSURE_COUNT] = {[TO_CODE] = true,
                                  [TO_NEW_PARTITIONS] =
                                      table->ancestor_count > 1 || strcmp(table->partition_bound, "DEFAULT") == 0};

    for (const cf_column *column = table->columns; column < table->columns + table->column_count; column++) {
        is_in[TO_TYPES] |= !type_is_builtin(&column->type);
        is_in[TO_ROW_TYPES] |=
            !type_is_builtin(&column->base_type) && column->base_type.kind != 'e' && column->base_type.kind != 'b';
    }
    for (int group = 0; group < EXPOSURE_COUNT; group++) {
        if (!is_in[group] || t->exposures >> group & 1)
            continue;
        t->exposures |= (uint8_t)(1 << group);
        BUFFER_PUSH(&c->exposed[group], table->oid);
        if (!buffer_check(&c->exposed[group], error))
            return false;
    }
    return true;
}

/* Writes the held rows that an object's change may meet. */
static bool release_concerned(compaction *c, const cf_change *change, cf_error *error)
{
    const cf_object *object = change_object(change);
    const cf_object *former = change->previous_object;
    bool is_code = object->catalog == CATALOG_FUNCTION || object->catalog == CATALOG_EXTENSION;
    bool is_type = object->catalog == CATALOG_TYPE || object_is(object, "composite type");
    bool done = release_rows(map_get(&c->tables, object->table_oid), error);

    for (int i = 0; done && i < object->need_count; i++)
        if (object->needs[i].catalog == CATALOG_RELATION)
            done = release_rows(map_get(&c->tables, object->needs[i].oid), error);
    for (int i = 0; done && former && i < former->need_count; i++)
        if (former->needs[i].catalog == CATALOG_RELATION)
            done = release_rows(map_get(&c->tables, former->needs[i].oid), error);
    return done && (!(former && is_code) || release_group(c, TO_CODE, error)) &&
           (!((former && is_type) || object_is(object, "domain check")) || release_group(c, TO_TYPES, error)) &&
           (!former || object_same_parts(former, object) || release_group(c, TO_ROW_TYPES, error)) &&
           (!object_trait(object, "bound") || release_group(c, TO_NEW_PARTITIONS, error));
}

static bool add_to_run(compaction *c, const cf_change *change, cf_error *error)
{
    cf_change marked = *change;

    marked.starts_run = c->starts_run;
    c->starts_run = false;
    return change_queue_add(&c->altering, 0, &marked, error);
}

static bool end_run(compaction *c, cf_error *error)
{
    c->starts_run = true;
    return c->altering.items.count == 0 || change_queue_replay(&c->altering, put, c, error);
}

static bool take_object(compaction *c, const cf_change *change, cf_error *error)
{
    const cf_object *object = change_object(change);
    bool is_left_out = change->flags & CHANGE_LEFT_OUT;

    if (!held_take_sample(&c->objects, change, error))
        return false;
    if (change->op == CF_SEQUENCE)
        return true;
    if (!c->is_snapshot)
        return (!(change->flags & (CF_CREATED | CF_ALTERED)) || release_concerned(c, change, error)) &&
               (is_left_out || (new_labels_take(&c->labels, change, error) && add_to_run(c, change, error)));

    /* A table may yet enter the selection, so all states are held. An unlogged one has only its objects. */
    if (object_is(object, "table")) {
        bool is_absent = change->object && (is_left_out || !object_trait(object, "unlogged"));

        if (!is_absent)
            map_remove(&c->absent, object->oid);
        else if (!map_put(&c->absent, object->oid, c, error))
            return false;
    }
    return held_take_state(&c->objects, change, error);
}

static bool fail_entered(const cf_table *table, cf_error *error)
{
    return fail(error, CF_ERROR_REFUSED,
                "cannot compact table %s, which entered the selection without its rows and was then altered",
                table->label);
}

/* Only a table that is known whole can have its rows converted. */
static bool can_reprint(const compacted_table *t, cf_error *error)
{
    return t->rows.complete || !net_rows_await_reprint(&t->rows) || fail_entered(t->rows.table, error);
}

static bool take_schema(compaction *c, compacted_table *t, const cf_change *change, cf_error *error)
{
    if (keeps_runs(c) && !release_rows(t, error))
        return false;

    /* Rows that the target has from before must be changed before DDL meets them. */
    bool must_write =
        !t->rows.complete && t->rows.merge && !(c->is_snapshot && table_same_shape(t->rows.table, change->table));

    if (must_write && c->is_snapshot)
        return fail_entered(change->table, error);
    if ((must_write && !write_rows(t, error)) || !net_rows_redefine(&t->rows, change->table, error))
        return false;
    t->rows.complete |= (change->flags & CF_CREATED) != 0;
    t->entered |= (change->flags & CF_ENTERED) != 0;
    return c->is_snapshot || add_to_run(c, change, error);
}

static bool take_row(compaction *c, compacted_table *t, const cf_change *change, cf_error *error)
{
    if (t->rows.table != change->table &&
        !(take_schema(c, t, &(cf_change){.op = CF_SCHEMA, .table = change->table}, error) && end_run(c, error)))
        return false;
    if (!keeps_runs(c))
        return can_reprint(t, error) && net_rows_add(&t->rows, change, 0, error);

    /* The rows of a rewrite belong with its DDL. */
    if (change->op == CF_ROW) {
        t->rows.complete = false;
        return put(c, change, error);
    }
    return (t->rows.merge || expose(c, t, change->table, error)) && net_rows_add(&t->rows, change, 0, error);
}

/* Its rows go, and later ones are passed over. */
static bool make_stale(compacted_table *t, const cf_change *change, const char *reason, cf_error *error)
{
    t->lacks_rows |= change->op == CF_STALE;
    if (t->staleness)
        return true;
    t->cause = change->op;
    t->caused_in = transaction_without_texts(change->transaction);
    t->rows.complete = false;
    return ((t->staleness = strdup(reason)) || fail_memory(error)) && net_rows_drain(&t->rows, NULL, error);
}

static bool is_kept(const compaction *c, compacted_table *t, const cf_table *table)
{
    if (!c->kept || t->judged == table)
        return true;
    if (!selector_takes_name(c->kept, table))
        return false;
    table_assign(&t->judged, table);
    return true;
}

/* Format 1 marks a table that has entered, and keeps its changes. */
static bool follow_staleness(compaction *c, compacted_table *t, const cf_change *change, cf_error *error)
{
    bool empties = change->op == CF_TRUNCATE || change->op == CF_REPLACE;
    const char *reason = change->op == CF_SCHEMA && c->rewrite->source.format < 2 ? NULL : cf_change_staleness(change);

    if (t->staleness && empties && (!t->lacks_rows || change_ends_staleness(change))) {
        free(t->staleness);
        t->staleness = NULL;
        t->lacks_rows = false;
    }
    if (!is_kept(c, t, change->table) && !reason && (empties || op_is_row(change->op) || c->is_snapshot))
        reason = PRUNED_TABLE_REASON;
    return !reason || change->table->partition_strategy || make_stale(t, change, reason, error);
}

static bool take_table_change(compaction *c, const cf_change *change, cf_error *error)
{
    compacted_table *t = map_ensure(&c->tables, change->table->oid, sizeof *t, error);

    if (!t)
        return false;
    t->compaction = c;
    t->rows.space = &c->rewrite->space;
    t->rows.types = &c->types;
    t->rows.output.context = t;
    if (!follow_staleness(c, t, change, error))
        return false;
    if (change->op == CF_STALE || (t->staleness && !op_is_schema(change->op)))
        return t->rows.table == change->table ||
               (take_schema(c, t, &(cf_change){.op = CF_SCHEMA, .table = change->table}, error) && end_run(c, error));
    if (op_is_row(change->op))
        return take_row(c, t, change, error);
    if (change->op == CF_TRUNCATE || change->op == CF_REPLACE)
        return net_rows_empty(&t->rows, error) && net_rows_redefine(&t->rows, change->table, error) &&
               (c->is_snapshot || put(c, change, error));
    if (change->op == CF_SCHEMA && !(change->flags & CF_LEFT))
        return take_schema(c, t, change, error);

    /* A target keeps a dropped table with its rows. A snapshot has only the tables that there are. */
    bool done = c->is_snapshot || ((!t->rows.table || write_rows(t, error)) && add_to_run(c, change, error));
    free_table(map_remove(&c->tables, change->table->oid));
    return done;
}

static void start_compaction(compaction *c, rewrite *w, cf_selector *kept)
{
    *c = (compaction){.rewrite = w,
                      .kept = kept,
                      .starts_run = true,
                      .early.items.space = &w->space,
                      .altering.items.space = &w->space,
                      .later.items.space = &w->space,
                      .objects.states.space = &w->space};
}

static void free_compaction(compaction *c)
{
    for (int group = 0; group < EXPOSURE_COUNT; group++)
        buffer_free(&c->exposed[group]);
    map_free(&c->absent, NULL);
    held_free(&c->objects);
    types_free(&c->types);
    map_free(&c->tables, free_table);
    new_labels_free(&c->labels);
    narrowing_free(&c->narrowing);
    change_queue_clear(&c->early);
    change_queue_clear(&c->altering);
    change_queue_clear(&c->later);
}

/* Nothing before a reseed matters after it. A base is the spool's first snapshot from then on. */
static void take_reseed(compaction *c)
{
    bool is_reseed = !c->rewrite->place && (!c->is_snapshot || c->is_reseed);

    free_compaction(c);
    start_compaction(c, c->rewrite, c->kept);
    c->is_reseed = is_reseed;
}

static bool take_begin(compaction *c, const cf_change *begin, cf_error *error)
{
    const cf_transaction *t = begin->transaction;

    if (transaction_is_reseed(t) && !c->rewrite->source.patch)
        take_reseed(c);
    c->has_resnapshot |= (t->flags & CF_RESNAPSHOT) != 0;
    if (c->has_begun && begin->source->epoch != c->first.epoch && !(t->flags & CF_SNAPSHOT))
        return fail(error, CF_ERROR_REFUSED, "cannot compact across a reseed that is not selected");
    if ((t->flags & (CF_UNORDERED | CF_GUARDED)) == CF_GUARDED)
        return fail(error, CF_ERROR_REFUSED, "cannot compact the output of undo");
    if (c->has_begun && (t->flags & CF_SAMPLE))
        return true;
    if (!c->has_begun) {
        c->has_begun = !(t->flags & CF_SAMPLE);
        c->first = *begin->source;
        c->is_snapshot = (c->rewrite->assumes_snapshot || (t->flags & CF_SNAPSHOT)) && !c->rewrite->source.patch;
        c->transaction = (cf_transaction){.flags = t->flags, .commit_lsn = t->commit_lsn, .end_lsn = t->end_lsn};
    }
    if (t->time != 0)
        c->transaction.time = t->time;
    return true;
}

static bool take_change(compaction *c, const cf_change *change, cf_error *error)
{
    if (change->op == CF_GAP)
        return (transaction_is_reseed(change->transaction) && c->is_snapshot) || fail_gap(change, error);
    if ((change->op == CF_BEGIN && !take_begin(c, change, error)) ||
        ((!op_is_schema(change->op) || change->starts_run) && !end_run(c, error)))
        return false;

    /* A stretch converts no rows for a change of type, and so follows none. */
    if ((c->is_snapshot || change->op == CF_BEGIN) && !types_take(&c->types, change, error))
        return false;
    if (change->op == CF_OBJECT || change->op == CF_SEQUENCE)
        return take_object(c, change, error);
    return !change->table || take_table_change(c, change, error);
}

static bool read_history(compaction *c, cf_reader *reader, cf_error *error)
{
    const cf_change *change;
    cf_step step;

    while ((step = rewrite_read(c->rewrite, reader, &change, error)) == CF_MORE)
        if (!take_change(c, change, error))
            return false;
    return step == CF_DONE;
}

static int compare_tables(const void *a, const void *b)
{
    const cf_table *x = (*(compacted_table *const *)a)->rows.table;
    const cf_table *y = (*(compacted_table *const *)b)->rows.table;

    return x->ancestor_count != y->ancestor_count ? x->ancestor_count - y->ancestor_count
                                                  : (x->oid > y->oid) - (x->oid < y->oid);
}

static bool write_description(compaction *c, const compacted_table *t, cf_error *error)
{
    const cf_table *table = t->rows.table;
    bool whole = t->rows.complete || t->staleness || table->partition_strategy;

    return put(c, &(cf_change){.op = CF_SCHEMA, .flags = whole || !t->entered ? 0 : CF_ENTERED, .table = table}, error);
}

static bool write_table(compaction *c, compacted_table *t, cf_error *error)
{
    const cf_table *table = t->rows.table;

    if (t->staleness)
        return put(
            c,
            &(cf_change){.op = CF_STALE, .table = table, .content = t->staleness, .content_size = strlen(t->staleness)},
            error);
    if (c->is_snapshot && t->rows.complete && !table->partition_strategy &&
        !put(c, &(cf_change){.op = CF_REPLACE, .table = table}, error))
        return false;
    return can_reprint(t, error) && write_rows(t, error);
}

static bool is_absent(const compaction *c, uint32_t table_oid)
{
    return map_get(&c->absent, table_oid) && !map_get(&c->tables, table_oid);
}

/* A foreign key goes only with both its tables. */
static bool put_if_selected(void *context, const cf_change *change, cf_error *error)
{
    const cf_object *object = change->object;
    bool is_selected = !is_absent(context, object->table_oid);

    for (int i = 0; object->catalog == CATALOG_CONSTRAINT && i < object->need_count; i++)
        is_selected &= object->needs[i].catalog != CATALOG_RELATION || !is_absent(context, object->needs[i].oid);
    return !is_selected || put(context, change, error);
}

/* In format 2 all descriptions come first, as one run with the objects. */
static bool write_tables(compaction *c, compacted_table **tables, size_t count, cf_error *error)
{
    bool has_objects = c->rewrite->source.format >= 2;
    bool done = true;

    for (size_t i = 0; done && c->is_snapshot && has_objects && i < count; i++)
        done = write_description(c, tables[i], error);
    done = done && held_give_states(&c->objects, put_if_selected, c, error);
    for (size_t i = 0; done && i < count; i++)
        done = (!c->is_snapshot || has_objects || write_description(c, tables[i], error)) &&
               write_table(c, tables[i], error);
    return done && held_give_samples(&c->objects, c->is_snapshot, put_if_selected, c, error);
}

/* Neither format 1 nor a patch can say that a table is stale. */
static bool check_stale(const compaction *c, const compacted_table *t, cf_error *error)
{
    const cf_source *source = &c->rewrite->source;

    if (!t->staleness || (source->format >= 2 && !source->patch))
        return true;
    if (t->cause == CF_UPDATE || t->cause == CF_DELETE)
        return fail_no_identity(&(cf_change){.op = t->cause, .table = t->rows.table, .transaction = &t->caused_in},
                                error);
    fail(error, CF_ERROR_REFUSED, "cannot write table %s as stale in %s: %s", t->rows.table->label,
         source->patch ? "a patch" : "format 1", t->staleness);
    return with_reason(error, CF_REASON_TABLE_IN_THE_WAY);
}

static bool prepare_result(compaction *c, cf_error *error)
{
    const compacted_table *t;

    if (c->rewrite->input.selection_version != c->first.selection_version &&
        !thinning_read(&c->narrowing.thinning, &c->rewrite->input, error))
        return false;
    for (size_t at = 0; (t = map_next(&c->tables, &at));)
        if (!check_stale(c, t, error) || !narrowing_note(&c->narrowing, t->rows.table, error))
            return false;
    return true;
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

    bool done = buffer_check(&tables, error) && prepare_result(c, error) &&
                put(c, &(cf_change){.op = CF_BEGIN}, error) &&
                (!c->is_reseed || put(c, &(cf_change){.op = CF_GAP}, error)) &&
                new_labels_give(&c->labels, put, c, error) && change_queue_replay(&c->early, put, c, error) &&
                write_tables(c, BUFFER_ITEMS(&tables, compacted_table *), BUFFER_COUNT(&tables, void *), error);
    buffer_free(&tables);
    return done && put(c, &(cf_change){.op = CF_COMMIT}, error);
}

bool compact_into(rewrite *w, cf_reader *reader, cf_selector *tables, cf_error *error)
{
    compaction c;

    start_compaction(&c, w, tables && selector_chooses_tables(tables) ? tables : NULL);
    w->folds = true;
    reader_keep_empty_transactions(reader);
    reader_want_all_objects(reader);

    bool done = read_history(&c, reader, error);
    if (done && c.has_begun) {
        position last = reader_position(reader);

        /* It stands for the last transaction that was read, so that the input can go on from it. */
        c.transaction.flags = CF_UNORDERED | (c.is_snapshot ? CF_SNAPSHOT : 0) |
                              ((c.is_snapshot ? c.is_reseed : c.has_resnapshot) ? CF_RESNAPSHOT : 0);
        c.transaction.xid = last.xid;
        c.transaction.end_lsn = last.end_lsn;
        if (c.is_snapshot || c.transaction.commit_lsn > last.end_lsn)
            c.transaction.commit_lsn = last.end_lsn;
    }
    done = done && (!(c.has_begun || (c.transaction.flags & CF_SAMPLE)) || write_result(&c, error));
    free_compaction(&c);
    return done;
}

bool cf_compact(cf_reader *reader, const cf_rewrite_options *options, cf_summary *written, cf_error *error)
{
    rewrite w;

    return rewrite_close(&w, rewrite_open(&w, options, written, error) && compact_into(&w, reader, NULL, error), error);
}
