/* Deletes a table's rows, and spares what is not the source's to delete. */
#include "apply/truncate.h"

#include "apply/all_rows.h"
#include "apply/guard.h"
#include "apply/scatter.h"
#include "apply/stored_tables.h"
#include "codec/change.h"
#include "codec/table.h"

#include <stdlib.h>

typedef struct copied_table {
    uint32_t root_oid; /* of a partition that has rows; otherwise 0 */
    bool is_new;       /* it has sent the target no rows so far */
} copied_table;

bool truncate_require_empty(truncator *tr, const cf_table *actual, const cf_change *change, cf_error *error)
{
    bool has_rows;

    all_rows_append(tr->catalog->target, "SELECT FROM", actual);
    if (!all_rows_find_one(tr->catalog->target, actual, change, &has_rows, error))
        return false;

    cf_resolution resolution = has_rows ? batcher_resolve(tr->batcher, CF_TABLE_NOT_EMPTY, change, error) : CF_SKIP;
    return resolution == CF_SKIP ||
           (resolution == CF_OVERWRITE && all_rows_delete(tr->catalog->target, actual, false, change, error));
}

static bool prepare_rewrite(truncator *tr, tracked_table *tracked, const cf_table *actual, bool may_truncate,
                            const cf_change *change, cf_error *error)
{
    bool has_rows;

    all_rows_append(tr->catalog->target, "SELECT FROM", actual);
    if (!all_rows_find_one(tr->catalog->target, actual, change, &has_rows, error))
        return false;
    return !has_rows || (keeper_set_aside(&tr->keeper, tracked, actual, change, error) &&
                         all_rows_delete(tr->catalog->target, actual, may_truncate, change, error));
}

static bool spare_shared_table(truncator *tr, const cf_table *actual, const cf_change *change, buffer *hint,
                               cf_error *error)
{
    bool has_rows;

    all_rows_append(tr->catalog->target, "SELECT FROM", actual);
    if (!all_rows_find_one(tr->catalog->target, actual, change, &has_rows, error))
        return false;
    return !has_rows || batcher_resolve(tr->batcher, CF_TABLE_SHARED, change, error) == CF_SKIP ||
           (hint->size > 0 && with_hint(error, "%s", buffer_text(hint)));
}

typedef struct partly_truncated {
    const cf_table *root;
    const cf_table *source; /* one of the partitions */
    int leaf_count;
    map seen;
} partly_truncated;

static bool note_partition(truncator *tr, const bound_table *t, cf_error *error)
{
    size_t at = 0;

    while (at < BUFFER_COUNT(&tr->partly, partly_truncated) &&
           BUFFER_ITEMS(&tr->partly, partly_truncated)[at].root->oid != t->actual->oid)
        at++;
    if (at == BUFFER_COUNT(&tr->partly, partly_truncated)) {
        partly_truncated *fresh = buffer_extend(&tr->partly, sizeof *fresh);

        if (!fresh)
            return fail_memory(error);
        *fresh =
            (partly_truncated){cf_table_retain(t->actual), cf_table_retain(t->target.source), t->scattered_over, {0}};
    }
    return map_put(&BUFFER_ITEMS(&tr->partly, partly_truncated)[at].seen, t->target.source->oid, tr, error);
}

static void forget_partitions(truncator *tr)
{
    for (size_t i = 0; i < BUFFER_COUNT(&tr->partly, partly_truncated); i++) {
        partly_truncated *parent = &BUFFER_ITEMS(&tr->partly, partly_truncated)[i];

        cf_table_release(parent->root);
        cf_table_release(parent->source);
        map_free(&parent->seen, NULL);
    }
    buffer_free(&tr->partly);
}

bool truncate_scattered(truncator *tr, const cf_change *next, cf_error *error)
{
    bool done = true;

    for (size_t i = 0; done && i < BUFFER_COUNT(&tr->partly, partly_truncated); i++) {
        const partly_truncated *parent = &BUFFER_ITEMS(&tr->partly, partly_truncated)[i];
        cf_change change = {
            .op = CF_TRUNCATE, .source = next->source, .transaction = next->transaction, .table = parent->source};

        done = parent->seen.count == (size_t)parent->leaf_count
                   ? all_rows_delete(tr->catalog->target, parent->root, false, &change, error)
                   : spare_shared_table(tr, parent->root, &change, &(buffer){0}, error);
    }
    forget_partitions(tr);
    return done;
}

bool truncate_check_departure(truncator *tr, const tracked_table *tracked, const cf_change *change, cf_error *error)
{
    const cf_table *actual = NULL;
    scatter parts = {0};
    bool done = target_find_table(tr->catalog->target, NULL, tracked->target_oid, &actual, error) &&
                (!actual || scatter_find(tr->catalog->target, actual, &parts, error)) &&
                (!parts.root || spare_shared_table(tr, parts.root, change, &(buffer){0}, error));

    cf_table_release(actual);
    cf_table_release(parts.root);
    return done;
}

bool truncate_expect_copy(truncator *tr, const cf_table *table, cf_error *error)
{
    const tracked_table *tracked = map_get(&tr->catalog->sync.tracked, table->oid);
    copied_table *copied = map_ensure(&tr->copied, table->oid, sizeof *copied, error);

    if (copied) {
        copied->root_oid =
            table->ancestor_count && !table->partition_strategy ? table->ancestors[table->ancestor_count - 1].oid : 0;
        copied->is_new = !(tracked && tracked->table) && tr->catalog->store->began_with_snapshot &&
                         !(tr->catalog->transaction->flags & CF_SNAPSHOT);
    }
    return copied != NULL;
}

/* Whether the snapshot has all of this source's tables that have sent rows there. */
static bool copies_all_that_meet(const truncator *tr, const bound_table *t)
{
    const copied_table *own = map_get(&tr->copied, t->target.source->oid);
    const buffer *claims = map_get(&tr->catalog->sync.claims, t->actual->oid);
    const copied_table *copied;
    int leaves = 0;

    for (size_t at = 0; own && t->scattered_over && (copied = map_next(&tr->copied, &at));)
        leaves += copied->root_oid == own->root_oid;
    for (size_t i = 0; claims && i < BUFFER_COUNT(claims, tracked_table *); i++) {
        const tracked_table *other = BUFFER_ITEMS(claims, tracked_table *)[i];

        if (other->target_oid == t->actual->oid && other->table && !other->table->partition_strategy &&
            !map_get(&tr->copied, other->table->oid))
            return false;
    }
    return t->scattered_over ? leaves >= t->scattered_over : tr->catalog->store->began_with_snapshot;
}

/* It deletes and never truncates, so that the target's readers see the old rows until they see the new. */
static bool make_room_for_copy(truncator *tr, const bound_table *t, const cf_change *change, buffer *hint,
                               cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    const copied_table *copied = map_get(&tr->copied, change->table->oid);
    bool shared;

    if (!catalog_is_shared(tr->catalog, change->table, t->actual->oid, &shared, hint, error))
        return false;
    if (!shared && !t->scattered_over)
        return prepare_rewrite(tr, tracked, t->actual, false, change, error);
    if (copies_all_that_meet(tr, t)) {
        buffer_reset(hint);
        if (!stored_tables_find_other_claim(&tr->catalog->store->state, change->table, t->actual->oid, &shared, hint,
                                            error))
            return false;
        if (!shared)
            return map_put(&tr->checked, t->actual->oid, tr, error) &&
                   prepare_rewrite(tr, t->scattered_over ? &(tracked_table){0} : tracked, t->actual, false, change,
                                   error);
    }
    return (copied && copied->is_new) || spare_shared_table(tr, t->actual, change, hint, error);
}

bool truncate_table(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    bool snapshot = change->op == CF_REPLACE && (change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT));
    buffer hint = {0};
    bool shared;

    if (change->op != CF_REPLACE || !transaction_is_any_snapshot(change->transaction))
        batcher_count_change(tr->batcher);
    if (snapshot && map_get(&tr->checked, t->actual->oid))
        return true;
    if (snapshot && (change->transaction->flags & CF_RESNAPSHOT)) {
        bool done = make_room_for_copy(tr, t, change, &hint, error);

        buffer_free(&hint);
        return done;
    }
    if (t->scattered_over && !snapshot)
        return change->op == CF_TRUNCATE ? note_partition(tr, t, error)
                                         : spare_shared_table(tr, t->actual, change, &hint, error);

    /* A snapshot has all of this source's tables that go there. */
    bool done =
        (snapshot ? map_put(&tr->checked, t->actual->oid, tr, error) &&
                        stored_tables_find_other_claim(&tr->catalog->store->state, change->table, t->actual->oid,
                                                       &shared, &hint, error)
                  : catalog_is_shared(tr->catalog, change->table, t->actual->oid, &shared, &hint, error)) &&
        (shared                      ? spare_shared_table(tr, t->actual, change, &hint, error)
         : snapshot                  ? truncate_require_empty(tr, t->actual, change, error)
         : change->op == CF_TRUNCATE ? all_rows_delete(tr->catalog->target, t->actual, t->may_truncate, change, error)
                                     : prepare_rewrite(tr, tracked, t->actual, t->may_truncate, change, error));

    buffer_free(&hint);
    return done;
}

/* The lock waits out a killed load's other connections, whose commits may still be on their way. */
bool truncate_leftovers(truncator *tr, const bound_table *t, const cf_change *change, cf_error *error)
{
    target *on = tr->catalog->target;

    if (map_get(&tr->checked, t->actual->oid))
        return true;
    buffer_string(all_rows_append(on, "LOCK TABLE", t->actual), " IN SHARE MODE");
    return guarded_lock(on, error) && map_put(&tr->checked, t->actual->oid, tr, error) &&
           all_rows_delete(on, t->actual, false, change, error);
}

bool truncate_early(truncator *tr, const cf_change *change, cf_error *error)
{
    tracked_table *tracked = map_get(&tr->catalog->sync.tracked, change->table->oid);
    const cf_table *actual = NULL;
    scatter parts = {0};
    bool shared;

    if (!tracked || !tracked->target_oid || change->table->partition_strategy)
        return true;

    bool done =
        target_find_table(tr->catalog->target, NULL, tracked->target_oid, &actual, error) &&
        (!actual ||
         (catalog_is_shared(tr->catalog, change->table, actual->oid, &shared, NULL, error) &&
          (!(change->transaction->flags & CF_RESNAPSHOT) || scatter_find(tr->catalog->target, actual, &parts, error)) &&
          (shared || parts.root || prepare_rewrite(tr, tracked, actual, false, change, error))));

    cf_table_release(parts.root);
    cf_table_release(actual);
    return done;
}

static void forget_snapshot(truncator *tr)
{
    map_free(&tr->checked, NULL);
    map_free(&tr->copied, free);
}

bool truncate_end_transaction(truncator *tr, cf_error *error)
{
    bool done = keeper_end_transaction(&tr->keeper, error);

    if (tr->checked.count + tr->copied.count > 0)
        forget_snapshot(tr);
    return done;
}

void truncator_free(truncator *tr)
{
    keeper_free(&tr->keeper);
    forget_partitions(tr);
    forget_snapshot(tr);
}
