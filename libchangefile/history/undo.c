/* Checks the selection, gathers its changes with their old rows, and writes them turned round and newest first. */
#include "codec/object.h"
#include "history/change_queue.h"
#include "history/inverse.h"
#include "history/recall.h"
#include "history/reused_keys.h"
#include "history/revival.h"
#include "history/rewritten_rows.h"
#include "replay/shape.h"

#include <stdlib.h>

typedef struct undo {
    const cf_undo_options *options;
    rewrite rewrite;
    recall recall;
    aftermath aftermath;
    revival revival;
    reused_keys reused;
    rewritten_rows rewritten;
    inverter inverter;
    change_queue changes; /* ranked by the complement of their marks */
    map tables;           /* OID to patched_table */
    cf_transaction patch;
    uint32_t epoch;        /* of its changes */
    map narrowed;          /* the OIDs of the tables that lacked columns at a selected change */
    buffer thin_selection; /* one under which a selected transaction may have lost changes */

    /* Of the transaction that is being surveyed. */
    uint64_t taken;
    uint64_t left;
    const cf_table *left_table;
    const cf_table *altered;
} undo;

static const cf_observer *observer_of(const undo *u)
{
    return &u->options->rewrite.observer;
}

static bool note_thinning(undo *u, const cf_source *source, cf_error *error)
{
    const thinning *thinned = &u->recall.thinning;

    if (u->thin_selection.size == 0 &&
        (thinned->by_table ||
         (thinned->missing_ops & (1u << CF_INSERT | 1u << CF_UPDATE | 1u << CF_DELETE | 1u << CF_TRUNCATE))))
        buffer_string(&u->thin_selection, source->selection);
    return buffer_check(&u->thin_selection, error);
}

static bool judge_transaction(undo *u, const cf_change *commit, cf_error *error)
{
    const cf_transaction *t = commit->transaction;

    if (u->patch.flags && u->epoch != commit->source->epoch) {
        fail(error, CF_ERROR_REFUSED, "cannot undo changes from before a reseed, and the selection takes some");
        return with_facts(error, CF_REASON_GAP, cf_position_label(commit->source->epoch, t->commit_lsn).text, "");
    }
    if (t->flags & CF_SNAPSHOT) {
        fail(error, CF_ERROR_REFUSED, "cannot undo the snapshot that the input begins with");
        return with_reason(error, CF_REASON_SNAPSHOT_SELECTED);
    }
    if ((t->flags & CF_INCOMPLETE) && !u->options->partial) {
        fail(error, CF_ERROR_REFUSED, "cannot undo transaction %u, which lies in a stale stretch", t->xid);
        with_detail(error, "Tables were created, altered or dropped about then, and pgoutput does not say by whom.");
        return with_reason(error, CF_REASON_INCOMPLETE);
    }
    if (u->left > 0 && !u->options->partial) {
        fail(error, CF_ERROR_REFUSED, "the selection takes only part of transaction %u", t->xid);
        with_detail(error, "It leaves out %llu of its changes, such as one to table %s.", (unsigned long long)u->left,
                    u->left_table->label);
        return with_facts(error, CF_REASON_PARTLY_SELECTED, number_label(t->xid).text, "");
    }
    if (u->altered)
        observer_log(observer_of(u), "warning: transaction %u also ran DDL on table %s, which is not undone", t->xid,
                     u->altered->label);
    u->patch = (cf_transaction){.xid = t->xid,
                                .flags = CF_GUARDED,
                                .commit_lsn = u->patch.flags ? u->patch.commit_lsn : t->commit_lsn,
                                .end_lsn = t->end_lsn,
                                .time = t->time};
    u->epoch = commit->source->epoch;
    return note_thinning(u, commit->source, error);
}

static bool survey(void *context, const cf_change *change, bool is_selected, cf_error *error)
{
    undo *u = context;

    if (change->op == CF_BEGIN) {
        u->taken = u->left = 0;
        table_assign(&u->altered, NULL);
    }
    if (change->op == CF_COMMIT)
        return u->taken == 0 || judge_transaction(u, change, error);
    if (change->op == CF_STALE && !(change->transaction->flags & (CF_SNAPSHOT | CF_RESNAPSHOT)) &&
        selector_takes_table(u->options->selector, change->table))
        return recall_fail_stale(change, change->content, error);
    if (change->op == CF_GAP && (change->transaction->flags & CF_SNAPSHOT) && !u->patch.flags)
        observer_log(observer_of(u), "warning: what was lost before the reseed at %s is not undone",
                     cf_position_label(change->source->epoch, change->transaction->end_lsn).text);
    if (is_selected && thinning_hides_columns(&u->recall.thinning, change->table) &&
        !map_put(&u->narrowed, change->table->oid, u, error))
        return false;
    if (is_selected)
        u->taken++;
    else if (change->op != CF_SCHEMA && change->op != CF_STALE && change->table && u->left++ == 0)
        table_assign(&u->left_table, change->table);
    else if (change->op == CF_SCHEMA && change->flags && selector_takes_table(u->options->selector, change->table))
        table_assign(&u->altered, change->table);
    return true;
}

static bool gather(void *context, change_mark mark, const cf_change *change, cf_error *error)
{
    undo *u = context;
    patched_table *t = map_ensure(&u->tables, change->table->oid, sizeof *t, error);

    if (!t)
        return false;
    t->oid = change->table->oid;
    t->hides_columns = map_get(&u->narrowed, t->oid);
    t->first_mark = t->first_mark && t->first_mark < mark ? t->first_mark : mark;
    t->last_mark = t->last_mark > mark ? t->last_mark : mark;
    return change_queue_add(&u->changes, ~mark, change, error);
}

static bool take_recalled(void *context, change_mark mark, const cf_change *change, cf_error *error)
{
    return rewritten_take(&((undo *)context)->rewritten, mark, change, error);
}

static bool fail_reseeded(const cf_change *change, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot undo changes from before the reseed at %s",
         cf_position_label(change->source->epoch, change->transaction->end_lsn).text);
    with_detail(error, "What was lost there may have changed the rows and the tables, or the source may never have had "
                       "these changes.");
    return with_reason(error, CF_REASON_RESEEDED);
}

static bool watch(void *context, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    undo *u = context;

    if (change->source->epoch > u->epoch)
        return fail_reseeded(change, error);
    if (!aftermath_take(&u->aftermath, last, change, is_selected, error) ||
        !rewritten_watch(&u->rewritten, change, error))
        return false;
    if (change->op != CF_DROP || !is_selected)
        return revival_take(&u->revival, last, change, is_selected, error);

    /* A drop's own description lacks what the server can no longer print, such as a partition's bound. */
    cf_change drop = *change;

    drop.table = ((const table_fate *)map_get(&u->aftermath.tables, change->table->oid))->last;
    if (thinning_hides_columns(&u->recall.thinning, drop.table))
        return fail(error, CF_ERROR_REFUSED,
                    "cannot undo the drop of table %s: the input leaves out some of its columns", drop.table->label);
    return revival_take(&u->revival, last, &drop, true, error);
}

static bool follow(void *context, change_mark last, const cf_change *change, bool is_selected, cf_error *error)
{
    return reused_keys_take(&((undo *)context)->reused, last, change, is_selected, error);
}

static void free_table(void *entry)
{
    cf_table_release(((patched_table *)entry)->table);
    free(entry);
}

static void forget_gathered(void *context)
{
    undo *u = context;

    change_queue_clear(&u->changes);
    map_free(&u->tables, free_table);
    aftermath_clear(&u->aftermath);
    revival_clear(&u->revival);
    reused_keys_clear(&u->reused);
    rewritten_clear(&u->rewritten);
}

static bool fail_replaced(const undo *u, const patched_table *t, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot undo the changes to table %s: another table has taken its place",
         t->fate->first->label);
    with_detail(error, "Transaction %u dropped it.", t->fate->emptied.xid);
    return with_facts(error, CF_REASON_TABLE_DROPPED, t->fate->first->label,
                      cf_lsn_label(recall_transaction(&u->recall, t->first_mark)->commit_lsn).text);
}

/* Whether the patch has rows for a table that is there already. */
static bool is_in_place(const undo *u, const patched_table *t)
{
    return !came_after(&t->fate->emptied, t->last_mark) && !revival_passes_over(&u->revival, t->table->oid) &&
           !t->is_revived;
}

static bool prepare_tables(undo *u, bool *has_objects, cf_error *error)
{
    patched_table *t;

    *has_objects = u->revival.objects.size > 0 && u->revival.tables.size > 0;
    for (size_t at = 0; (t = map_next(&u->tables, &at));) {
        t->is_revived = revival_has_table(&u->revival, t->oid);
        if (!inverter_prepare(&u->inverter, t, map_get(&u->aftermath.tables, t->oid), error))
            return false;
        if (t->fate->is_dropped && t->fate->has_successor)
            return fail_replaced(u, t, error);
        *has_objects |= t->fate->object && is_in_place(u, t);
    }
    return true;
}

static bool write_state(undo *u, const cf_object *object, cf_error *error);

/* Each is written once. */
static bool write_needed_type(void *context, const cf_need *need, cf_error *error)
{
    undo *u = context;
    const cf_object *type = need->kind == CF_NEEDS_STRUCTURE ? map_remove(&u->aftermath.types, KEY_OF(need)) : NULL;
    bool done = !type || write_state(u, type, error);

    cf_object_release(type);
    return done;
}

/* With the types that its values are made of. */
static bool write_state(undo *u, const cf_object *object, cf_error *error)
{
    bool done = rewrite_write(&u->rewrite, &(cf_change){.op = CF_OBJECT, .object = object}, error);

    for (int i = 0; done && i < object->need_count; i++)
        done = write_needed_type(u, &object->needs[i], error);
    return done;
}

/* By these, apply tells whether the tables have changed since. */
static bool write_states(undo *u, cf_error *error)
{
    const patched_table *t;

    for (size_t at = 0; (t = map_next(&u->tables, &at));)
        if (is_in_place(u, t) && t->fate->object && !write_state(u, t->fate->object, error))
            return false;
    if (!revival_give_needs(&u->revival, write_needed_type, u, error))
        return false;
    for (size_t at = 0; (t = map_next(&u->tables, &at));)
        if (is_in_place(u, t) && !rewrite_write(&u->rewrite, &(cf_change){.op = CF_SCHEMA, .table = t->table}, error))
            return false;
    return true;
}

static bool fail_displaced(const cf_change *change, const key_reuse *reuse, cf_error *error)
{
    buffer identity = {0};

    append_row_identity(&identity, change);
    fail(error, CF_ERROR_REFUSED, "cannot undo the %s of row %s in table %s: another row has taken its key",
         cf_op_name(change->op), buffer_text(&identity), change->table->label);
    buffer_free(&identity);
    with_detail(error, "Transaction %u gave the row a new one.", reuse->left.xid);
    return with_reason(error, CF_REASON_KEY_TAKEN);
}

static bool write_inverse(void *context, const cf_change *change, cf_error *error)
{
    undo *u = context;
    patched_table *t = map_get(&u->tables, change->table->oid);
    change_mark mark = ~u->changes.rank;
    cf_change inverse;

    if (revival_passes_over(&u->revival, change->table->oid))
        return true;
    if (came_after(&t->fate->emptied, mark)) {
        t->moot++;
        return true;
    }

    const key_reuse *reuse = reused_keys_find(&u->reused, mark, change);

    if (reuse) {
        t->displaced++;
        return !reuse->moved_to || u->options->partial || fail_displaced(change, reuse, error);
    }

    cf_step step = inverter_turn(&u->inverter, t, mark, change, &inverse, error);

    t->written += step == CF_MORE;
    if (step == CF_MORE && t->is_revived && inverse.op == CF_INSERT)
        owned_note_row(&u->revival.owned, t->table, inverse.new_row);
    t->restores_rows |= step == CF_MORE && inverse.op == CF_INSERT;
    return step == CF_DONE || (step == CF_MORE && rewrite_write(&u->rewrite, &inverse, error));
}

static void report_aftermath(const undo *u, const patched_table *t)
{
    const table_fate *fate = t->fate;

    if (t->moot > 0)
        observer_log(observer_of(u),
                     "warning: %llu of the changes to table %s are left out: transaction %u has %s it since",
                     (unsigned long long)t->moot, fate->first->label, fate->emptied.xid,
                     fate->is_dropped ? "dropped" : "truncated");
    if (t->displaced > 0)
        observer_log(observer_of(u),
                     "warning: %llu of the changes to table %s are left out: other rows have taken their keys since",
                     (unsigned long long)t->displaced, fate->first->label);
    if (!is_in_place(u, t))
        return;
    if (fate->has_successor)
        observer_log(observer_of(u), "warning: the patch is for table %s, not for the other that has taken the name %s",
                     fate->last->label, fate->first->label);
    else if (!table_same_name(fate->first, fate->last))
        observer_log(observer_of(u), "table %s is now %s", fate->first->label, fate->last->label);
    for (int i = 0; i < fate->first->column_count; i++)
        if (table_column_numbered(fate->last, fate->first->columns[i].number) < 0)
            observer_log(observer_of(u), "warning: column %s of table %s is left out: it has been dropped since",
                         table_column_label(fate->first, i), fate->last->label);
    for (int i = 0; t->restores_rows && i < t->table->column_count; i++)
        if (!t->table->columns[i].generated && table_column_numbered(fate->first, t->table->columns[i].number) < 0)
            observer_log(observer_of(u),
                         "warning: column %s of table %s is newer than rows that come back: run any backfill for them",
                         table_column_label(t->table, i), fate->last->label);
}

static bool fail_nothing(const char *because, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "there is nothing to undo: %s", because);
    return with_reason(error, CF_REASON_NOTHING_SELECTED);
}

static bool report(undo *u, cf_error *error)
{
    const patched_table *t;
    uint64_t written = u->revival.tables.size;
    uint64_t moot = 0;

    for (size_t at = 0; (t = map_next(&u->tables, &at));) {
        report_aftermath(u, t);
        written += t->written;
        moot += t->moot + t->displaced;
    }
    if (u->thin_selection.size > 0)
        observer_log(observer_of(u), "warning: changes outside the input's selection (%s) are not undone",
                     buffer_text(&u->thin_selection));
    return written > 0 || moot == 0 || fail_nothing("the rows of the selected changes are all gone", error);
}

static bool write_patch(undo *u, cf_error *error)
{
    rewrite *w = &u->rewrite;
    bool has_objects;

    if (!revival_choose(&u->revival, w->input.encoding, observer_of(u), error) ||
        !prepare_tables(u, &has_objects, error))
        return false;
    w->transaction = &u->patch;
    w->source.patch = true;
    w->source.format = has_objects ? 2 : 1;
    return rewrite_write(w, &(cf_change){.op = CF_BEGIN}, error) && write_states(u, error) &&
           revival_give_schema(&u->revival, rewrite_write, w, error) &&
           change_queue_replay(&u->changes, write_inverse, u, error) &&
           revival_give_samples(&u->revival, rewrite_write, w, error) && report(u, error) &&
           rewrite_write(w, &(cf_change){.op = CF_COMMIT}, error);
}

bool cf_undo(const cf_undo_options *options, cf_summary *written, cf_error *error)
{
    undo u = {.options = options,
              .recall = {options->selector, options->paths, options->path_count, &u.rewrite,
                         .user = {&u, survey, take_recalled, watch, forget_gathered, follow}, .reverses = true},
              .aftermath = {.recall = &u.recall, .trusts_rewrites = options->trust_rewrites},
              .reused.recall = &u.recall,
              .rewritten = {&u.recall, gather, &u, .rows.items.space = &u.rewrite.space},
              .inverter = {.aftermath = &u.aftermath, .options = options},
              .changes.items.space = &u.rewrite.space};
    bool done = rewrite_open(&u.rewrite, &options->rewrite, written, error) && recall_survey(&u.recall, error);

    if (done && !u.patch.flags) {
        const char *unmatched = cf_selector_unmatched(options->selector);

        done = fail_nothing(
            unmatched ? unmatched : "the selection takes no change to rows; of DDL, only DROP TABLE is undone", error);
    }
    done = done && recall_rows(&u.recall, error) && write_patch(&u, error);
    forget_gathered(&u);
    inverter_free(&u.inverter);
    recall_free(&u.recall);
    map_free(&u.narrowed, NULL);
    buffer_free(&u.thin_selection);
    cf_table_release(u.left_table);
    cf_table_release(u.altered);
    return rewrite_close(&u.rewrite, done, error);
}
