/* Savepoints around requests, and the error for a statement that failed. */
#include "apply/attempt.h"

#include "apply/actions.h"
#include "apply/conflict.h"
#include "codec/table.h"

pipeline *attempt_start(ordered_run *r)
{
    pipeline_reset(&r->requests);
    pipeline_add(&r->requests, "SAVEPOINT chunk", 0, ANY_COUNT)->tag = SIZE_MAX;
    pipeline_add(&r->requests, SET_TARGETS_PATH, 0, ANY_COUNT)->tag = SIZE_MAX;
    return &r->requests;
}

/* An undo never lets an action destroy later work. Any other patch does, once its own changes to the children are in.
 */
bool attempt_add_change(ordered_run *r, const entry *e, const cf_change *change, size_t tag, cf_error *error)
{
    if (run_reorders(r) &&
        (r->patch->waiting.patience == WAITS_FOR_ALL || (entry_change(r->window, e).transaction->flags & CF_GUARDED)))
        actions_add_probes(&r->patch->journal, &r->requests, change, e->table, tag, &r->answer);
    return rows_add_change(r->rows, &r->requests, change, e->table, tag, error);
}

static cf_step run(ordered_run *r, bool keeps, outcome *out, cf_error *error)
{
    bool well = pipeline_run(&r->requests, r->target, out);

    if (!well && (r->target->session.lost || !out->failed || out->failed->tag == SIZE_MAX)) {
        *error = out->error;
        return CF_FAILED;
    }

    if (!session_run(&r->target->session,
                     well && keeps ? SET_OWN_PATH "; RELEASE chunk" : "ROLLBACK TO chunk; RELEASE chunk", error))
        return CF_FAILED;

    return well ? CF_MORE : CF_DONE;
}

cf_step attempt_run(ordered_run *r, outcome *out, cf_error *error)
{
    return run(r, true, out, error);
}

cf_step attempt_rehearse(ordered_run *r, outcome *out, cf_error *error)
{
    return run(r, false, out, error);
}

bool trouble_fail(trouble *t, cf_error *error)
{
    ordered_run *r = t->run;
    const bound_table *table = t->entry->table;
    int column = t->checked_column - 1;
    bool bad_value = column >= 0 || error_is(&t->outcome.error, "22");

    *error = t->outcome.error;
    if (column >= 0 && t->outcome.count > 0)
        fail(error, CF_ERROR_REFUSED, "the target would round or cut the value of column %s",
             table_column_label(t->change.table, column));
    else if (t->meets_child)
        fail(error, CF_ERROR_CONFLICT, "a foreign key's action would change rows that refer to it");
    else if (t->outcome.count != ANY_COUNT)
        fail(error, CF_ERROR_CONFLICT, "it matched %lld rows on the target", (long long)t->outcome.count);
    if (bad_value)
        binding_hint_at_types(table, column, error);
    r->refusing_table = bad_value ? table->target.source : NULL;
    target_hint_at_privileges(r->target, table->actual, error);
    return blame_change(&t->change, error);
}

cf_step trouble_try(trouble *t, const cf_change *change, cf_error *error)
{
    ordered_run *r = t->run;
    bound_table *table = t->entry->table;

    attempt_start(r);
    if (!attempt_add_change(r, t->entry, change, 0, error))
        return CF_FAILED;

    cf_step step = attempt_run(r, &t->outcome, error);

    if (step == CF_DONE && t->outcome.count == 0 && shape_trusts_identity(&r->rows->shape, &table->target)) {
        shape_relocate(&r->rows->shape, &table->target, STATEMENT_MOVE);
        rows_add_one(r->rows, attempt_start(r), table, change->old_row, change->new_row, 0);
        step = attempt_run(r, &t->outcome, error);
    }
    t->checked_column = step == CF_DONE ? t->outcome.failed->checked_column : 0;
    t->meets_child = step == CF_DONE && t->outcome.failed->answer && t->outcome.count > 0;
    return step;
}

bool trouble_breaks_key(const trouble *t)
{
    return run_reorders(t->run) &&
           (t->meets_child || error_is(&t->outcome.error, "23503") || error_is(&t->outcome.error, "23001"));
}

cf_change trouble_variant(const trouble *t, cf_op op, const cf_value *old_row, const cf_value *new_row, bool guarded)
{
    static const cf_transaction transactions[] = {{0}, {.flags = CF_GUARDED}};
    cf_change change = t->change;

    change.op = op;
    change.transaction = &transactions[guarded];
    change.old_row = old_row;
    change.new_row = new_row;
    return change;
}
