/* Sends chunks of changes, each under a savepoint, and deals alone with the change that made one fail. */
#include "apply/ordered.h"

#include "apply/conflict.h"
#include "merge/row.h"

enum { LARGEST_CHUNK = 1000 };

/* One change that did not go through. */
typedef struct trouble {
    ordered_run *run;
    entry *entry;
    cf_change change;
    outcome outcome;
} trouble;

static pipeline *start_attempt(ordered_run *r)
{
    pipeline_reset(&r->requests);
    pipeline_add(&r->requests, "SAVEPOINT chunk", 0, ANY_COUNT)->tag = SIZE_MAX;
    pipeline_add(&r->requests, SET_TARGETS_PATH, 0, ANY_COUNT)->tag = SIZE_MAX;
    return &r->requests;
}

/* CF_MORE if the requests all went through. CF_DONE if they were undone, and the outcome says why. */
static cf_step attempt(ordered_run *r, outcome *out, cf_error *error)
{
    bool well = pipeline_run(&r->requests, r->target, out);

    if (!well && (r->target->session.lost || !out->failed || out->failed->tag == SIZE_MAX)) {
        *error = out->error;
        return CF_FAILED;
    }

    if (!session_run(&r->target->session, well ? SET_OWN_PATH "; RELEASE chunk" : "ROLLBACK TO chunk; RELEASE chunk",
                     error))
        return CF_FAILED;

    return well ? CF_MORE : CF_DONE;
}

static bool fail_statement(trouble *t, cf_error *error)
{
    ordered_run *r = t->run;
    const bound_table *table = t->entry->table;
    int column = t->outcome.failed ? t->outcome.failed->checked_column - 1 : -1;
    bool bad_value = column >= 0 || error_is(&t->outcome.error, "22");

    *error = t->outcome.error;
    if (column >= 0 && t->outcome.count > 0)
        fail(error, CF_ERROR_REFUSED, "the target would round or cut the value of column %s",
             table_column_label(t->change.table, column));
    else if (t->outcome.count != ANY_COUNT)
        fail(error, CF_ERROR_CONFLICT, "it matched %lld rows on the target", (long long)t->outcome.count);
    if (bad_value)
        binding_hint_at_types(table, column, error);
    r->refusing_table = bad_value ? table->target.source : NULL;
    target_hint_at_privileges(r->target, table->actual, error);
    return blame_change(&t->change, error);
}

/* Runs a change of apply's own making, and as a move if an identity column asks for that. */
static cf_step try_change(trouble *t, const cf_change *change, cf_error *error)
{
    ordered_run *r = t->run;
    bound_table *table = t->entry->table;

    if (!rows_add_change(r->rows, start_attempt(r), change, table, 0, error))
        return CF_FAILED;

    cf_step step = attempt(r, &t->outcome, error);
    if (step != CF_DONE || t->outcome.count != 0 || !shape_trusts_identity(&r->rows->shape, &table->target))
        return step;
    shape_relocate(&r->rows->shape, &table->target, STATEMENT_MOVE);
    rows_add_one(r->rows, start_attempt(r), table, change->old_row, change->new_row, 0);
    return attempt(r, &t->outcome, error);
}

static cf_change variant(const trouble *t, cf_op op, const cf_value *old_row, const cf_value *new_row)
{
    static const cf_transaction unguarded = {0};
    cf_change change = t->change;

    change.op = op;
    change.transaction = &unguarded;
    change.old_row = old_row;
    change.new_row = new_row;
    return change;
}

static bool classify(trouble *t, cf_conflict_kind *kind, cf_error *error)
{
    ordered_run *r = t->run;
    const cf_change *change = &t->change;
    bool deletes = change->op == CF_DELETE;

    if (t->outcome.count != 0) {
        *kind = change->op == CF_UPDATE ? CF_UPDATE_EXISTS : CF_INSERT_EXISTS;
        return true;
    }
    *kind = deletes ? CF_DELETE_MISSING : CF_UPDATE_MISSING;
    if (!(change->transaction->flags & CF_GUARDED) || change->table->key_count == 0)
        return true;

    cf_change by_key = variant(t, CF_DELETE, change->old_row, NULL);
    if (!shape_of_change(&r->rows->shape, &t->entry->table->target, &by_key, error))
        return false;
    r->rows->shape.kind = STATEMENT_PROBE;
    rows_add_one(r->rows, start_attempt(r), t->entry->table, by_key.old_row, NULL, 0);

    outcome probed;
    cf_step absent = attempt(r, &probed, error);
    if (absent == CF_DONE)
        *kind = deletes ? CF_DELETE_DIFFERS : CF_UPDATE_DIFFERS;
    return absent != CF_FAILED;
}

static bool fail_to_overwrite(trouble *t, cf_conflict_kind kind, const char *reason, cf_error *error)
{
    fail(error, CF_ERROR_CONFLICT, "conflict %s cannot be settled by replacing: %s", cf_conflict_name(kind), reason);
    with_reason(error, CF_REASON_CANNOT_REPLACE);
    return blame_change(&t->change, error);
}

static bool overwrite(trouble *t, cf_conflict_kind kind, cf_error *error)
{
    const cf_change *change = &t->change;
    bool keyed = change->table->key_count > 0;
    cf_change remedy = variant(t, change->op, change->old_row, change->new_row);
    cf_step step = CF_MORE;

    if (kind == CF_DELETE_MISSING)
        return true;
    if (kind == CF_UPDATE_MISSING && !row_is_whole(change->new_row, change->table->column_count))
        return fail_to_overwrite(t, kind, "the change does not hold the whole row", error);
    if (kind == CF_UPDATE_MISSING) {
        remedy = variant(t, CF_INSERT, NULL, change->new_row);
        if ((step = try_change(t, &remedy, error)) != CF_DONE || !outcome_collided(&t->outcome))
            return step == CF_MORE || (step == CF_DONE && fail_statement(t, error));
    }
    if (kind == CF_UPDATE_EXISTS && keyed && change_moves_key(change)) {
        cf_change clearing = variant(t, CF_DELETE, change->new_row, NULL);
        step = try_change(t, &clearing, error);
    } else if (kind == CF_INSERT_EXISTS || kind == CF_UPDATE_MISSING) {
        remedy = variant(t, CF_UPDATE, NULL, change->new_row);
        step = keyed ? CF_MORE : CF_DONE;
    }
    if (step == CF_MORE)
        step = try_change(t, &remedy, error);
    if (step == CF_DONE && (t->outcome.count == 0 || outcome_collided(&t->outcome)))
        return fail_to_overwrite(t, kind, "a row with another key has one of its unique values", error);
    return step == CF_MORE || (step == CF_DONE && fail_statement(t, error));
}

static bool run_alone(ordered_run *r, size_t index, cf_error *error)
{
    trouble t = {.run = r, .entry = window_entry(r->window, index)};
    cf_conflict_kind kind;

    t.change = entry_change(r->window, t.entry);

    cf_step step = try_change(&t, &t.change, error);
    if (step != CF_DONE)
        return step == CF_MORE;
    if (t.outcome.failed->checked_column ||
        !(t.outcome.count == 0 ? t.change.op == CF_UPDATE || t.change.op == CF_DELETE : outcome_collided(&t.outcome)))
        return fail_statement(&t, error);

    cf_error cause = t.outcome.error;
    if (!classify(&t, &kind, error))
        return false;

    cf_resolution resolution =
        conflict_resolve(r->target->options, r->counts, kind, &t.change, &t.entry->resolution, error);
    if (resolution == CF_STOP && cause.detail[0])
        with_detail(error, "%s", cause.detail);
    return resolution == CF_SKIP || (resolution == CF_OVERWRITE && overwrite(&t, kind, error));
}

bool ordered_apply(ordered_run *r, size_t first, size_t end, cf_error *error)
{
    window *w = r->window;
    size_t chunk = LARGEST_CHUNK;
    size_t suspect = end; /* the entry that is known to fail */
    outcome out;

    for (size_t at = first; (r->stopped_at = at) < end;) {
        if (at == suspect) {
            if (!run_alone(r, at++, error))
                return false;
            suspect = end;
            chunk = 1;
            continue;
        }

        size_t limit = at + chunk < suspect ? at + chunk : suspect;
        pipeline *s = start_attempt(r);
        for (size_t i = at; i < limit; i++) {
            cf_change change = entry_change(w, window_entry(w, i));

            if (!rows_add_change(r->rows, s, &change, window_entry(w, i)->table, i, error))
                limit = suspect = i;
        }

        cf_step step = attempt(r, &out, error);
        if (step == CF_FAILED)
            return false;
        if (step == CF_DONE)
            suspect = out.failed->tag;
        else
            at = limit;
        chunk = step == CF_MORE && chunk < LARGEST_CHUNK ? chunk * 2 : chunk;
    }
    return true;
}
