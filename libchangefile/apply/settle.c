/* From a failure to its conflict, and from the resolution to the rows. */
#include "apply/settle.h"

#include "apply/actions.h"
#include "apply/conflict.h"
#include "apply/difference.h"
#include "merge/row.h"

typedef struct conflict {
    cf_conflict_kind kind;
    difference difference;
    buffer particulars;
} conflict;

static cf_step failed_unless(bool done)
{
    return done ? CF_MORE : CF_FAILED;
}

static bool is_guarded(const trouble *t)
{
    return t->change.transaction->flags & CF_GUARDED;
}

static bool row_differs(cf_conflict_kind kind)
{
    return kind == CF_UPDATE_DIFFERS || kind == CF_DELETE_DIFFERS;
}

static row_marks marks_before(const trouble *t)
{
    return t->run->patch ? marks_of(&t->run->patch->marks, &t->change, false) : 0;
}

/* The children of a parent that has just come must have their turn before it changes again. */
static bool holds_its_row(const ordered_run *r, const entry *e, const cf_change *change)
{
    return run_reorders(r) && waiting_has_any(&r->patch->waiting) &&
           actions_assigns(e->table, change, LINK_PARENT, false);
}

bool settle_is_needed(const ordered_run *r, const entry *e)
{
    if (!r->patch)
        return false;

    cf_change change = entry_change(r->window, e);

    return marks_of(&r->patch->marks, &change, false) || marks_of(&r->patch->marks, &change, true) ||
           waiting_defers(&r->patch->waiting, &change) || holds_its_row(r, e, &change);
}

static bool wait_for_others(trouble *t, cf_error *error)
{
    cf_change change = entry_change(t->run->window, t->entry);

    t->entry->fate = ENTRY_WAITS;
    return waiting_add(&t->run->patch->waiting, &change, t->entry->ordinal, error);
}

static bool may_wait(const trouble *t)
{
    return run_reorders(t->run) &&
           t->run->patch->waiting.patience <= (trouble_breaks_key(t) ? WAITS_FOR_KEYS : WAITS_FOR_ALL);
}

/* The marks go with the row. */
static bool note_applied(trouble *t, row_marks kept, cf_error *error)
{
    patch *p = t->run->patch;
    cf_change change = entry_change(t->run->window, t->entry);
    row_marks marks = change.op == CF_UPDATE ? marks_before(t) | kept : 0;

    if (!p)
        return true;
    if (holds_its_row(t->run, t->entry, &change))
        waiting_hold_row(&p->waiting, &change);
    return marks_set(&p->marks, &change, false, 0, error) && marks_set(&p->marks, &change, true, marks, error);
}

/* A row that has the new key is another than later changes and children mean, unless it is the very same. */
static bool skip(trouble *t, const conflict *c, cf_error *error)
{
    patch *p = t->run->patch;
    const cf_change *change = &t->change;
    bool is_same = false;
    row_marks kept = marks_before(t);

    t->entry->fate = ENTRY_SKIPPED;
    if (!p)
        return true;
    if (c->kind == CF_INSERT_EXISTS && !difference_is_none(t, change->new_row, &is_same, error))
        return false;
    if (c->kind == CF_UPDATE_MISSING && change_moves_key(change) && change->table->key_count > 0 &&
        row_is_whole(change->new_row, change->table->column_count) &&
        !difference_is_none(t, change->new_row, &is_same, error))
        return false;
    for (int i = 0; c->kind == CF_UPDATE_DIFFERS && i < change->table->column_count; i++)
        kept |= c->difference.found[i].cell != CF_UNCHANGED ? column_mark(i) : 0;

    bool takes_key = change->op == CF_UPDATE ? change_moves_key(change) : change->op != CF_DELETE;
    bool withholds = change->new_row && !is_same && (takes_key || c->kind != CF_UPDATE_DIFFERS);

    return marks_set(&p->marks, change, false, kept, error) &&
           (!takes_key || is_same || marks_set(&p->marks, change, true, STRANGER, error)) &&
           journal_note_skip(&p->journal, t->run->window, t->entry, withholds, error);
}

static cf_step fail_to_overwrite(trouble *t, cf_conflict_kind kind, const char *reason, cf_error *error)
{
    fail(error, CF_ERROR_CONFLICT, "conflict %s cannot be settled by replacing: %s", cf_conflict_name(kind), reason);
    with_reason(error, CF_REASON_CANNOT_REPLACE);
    return failed_unless(blame_change(&t->change, error));
}

/* CF_DONE if a statement failed, and the outcome says why. */
static cf_step overwrite(trouble *t, cf_conflict_kind kind, cf_error *error)
{
    const cf_change *change = &t->change;
    bool keyed = change->table->key_count > 0;
    cf_change remedy = trouble_variant(t, change->op, change->old_row, change->new_row, false);
    cf_step step = CF_MORE;

    if (kind == CF_UPDATE_MISSING && !row_is_whole(change->new_row, change->table->column_count))
        return fail_to_overwrite(t, kind, "the change does not hold the whole row", error);
    if (kind == CF_UPDATE_MISSING) {
        remedy = trouble_variant(t, CF_INSERT, NULL, change->new_row, false);
        t->entry->done = CF_INSERT;
        if ((step = trouble_try(t, &remedy, error)) != CF_DONE || !outcome_collided(&t->outcome))
            return step;
    }
    if (kind == CF_UPDATE_EXISTS && keyed && change_moves_key(change)) {
        cf_change clearing = trouble_variant(t, CF_DELETE, change->new_row, NULL, false);
        step = trouble_try(t, &clearing, error);
    } else if (kind == CF_INSERT_EXISTS || kind == CF_UPDATE_MISSING) {
        remedy = trouble_variant(t, CF_UPDATE, NULL, change->new_row, false);
        t->entry->done = CF_UPDATE;
        step = keyed ? CF_MORE : CF_DONE;
    }
    if (step == CF_MORE)
        step = trouble_try(t, &remedy, error);
    if (step == CF_DONE && (t->outcome.count == 0 || outcome_collided(&t->outcome)))
        return fail_to_overwrite(t, kind, "a row with another key has one of its unique values", error);
    return step;
}

static bool replace(trouble *t, const conflict *c, cf_error *error)
{
    patch *p = t->run->patch;

    if (c->kind == CF_DELETE_MISSING) {
        t->entry->done = CF_COMMIT;
        return !p || journal_note_skip(&p->journal, t->run->window, t->entry, false, error);
    }

    cf_step step = !p || journal_note_remedy(&p->journal, t->run->window, t->entry, row_differs(c->kind), error)
                       ? overwrite(t, c->kind, error)
                       : CF_FAILED;

    if (step == CF_DONE)
        return may_wait(t) ? wait_for_others(t, error) : trouble_fail(t, error);
    return step == CF_MORE && note_applied(t, 0, error);
}

/* Old values and new ones together may break a constraint that each set kept. The row then stays as it is. */
static bool merge(trouble *t, conflict *c, cf_error *error)
{
    ordered_run *r = t->run;
    row_marks kept = 0;
    int kept_count = 0;
    cf_change rest;
    bool has_rest = difference_merge(t, &c->difference, &rest, &kept, &kept_count);

    if (r->memory.failed)
        return fail_memory(error);

    cf_step step = !has_rest ? CF_DONE
                   : journal_note_remedy(&r->patch->journal, r->window, t->entry, true, error)
                       ? trouble_try(t, &rest, error)
                       : CF_FAILED;

    if (step == CF_FAILED)
        return false;
    if (has_rest && step == CF_DONE) {
        if (may_wait(t))
            return wait_for_others(t, error);
        if (!t->meets_child && !error_is(&t->outcome.error, "23"))
            return trouble_fail(t, error);

        cf_error cause;

        trouble_fail(t, &cause);
        observer_log(&r->target->options->observer, "%s; skipped, and not merged", cause.message);
        c->kind = outcome_collided(&t->outcome) ? CF_UPDATE_EXISTS : c->kind;
        return skip(t, c, error);
    }
    r->counts->merged++;
    r->counts->kept_values += (uint64_t)kept_count;
    t->entry->done = has_rest ? CF_UPDATE : CF_COMMIT;
    return note_applied(t, kept, error);
}

static bool guards_marked_column(const trouble *t, row_marks marks)
{
    for (int i = 0; is_guarded(t) && t->change.old_row && i < t->change.table->column_count; i++)
        if ((marks & column_mark(i)) && t->change.old_row[i].cell != CF_UNCHANGED)
            return true;
    return false;
}

static void classify_broken_key(trouble *t, conflict *c)
{
    const cf_change *change = &t->change;
    const cf_error *cause = &t->outcome.error;
    bool is_child = actions_assigns(t->entry->table, change, LINK_CHILD, false);

    c->kind = is_child && !t->meets_child ? CF_PARENT_MISSING : CF_STILL_REFERENCED;
    if (t->meets_child)
        append_for_people(&c->particulars, change->table->encoding, span_of(PQgetvalue(t->run->answer, 0, 0)), 0);
    else
        buffer_printf(&c->particulars, "%s: %.*s", cause->message, (int)strcspn(cause->detail, "\n"), cause->detail);
}

/* For an update or a delete that found no row. CF_MORE if it is amended, to be tried again. */
static cf_step classify_mismatch(trouble *t, row_marks marks, conflict *c, cf_error *error)
{
    bool deletes = t->change.op == CF_DELETE;
    bool amended = false;

    c->kind = deletes ? CF_DELETE_MISSING : CF_UPDATE_MISSING;
    c->difference = (difference){0};
    if (is_guarded(t) && t->change.table->key_count > 0 && !difference_find(t, marks, &c->difference, error))
        return CF_FAILED;
    if (c->difference.has_row)
        c->kind = deletes ? CF_DELETE_DIFFERS : CF_UPDATE_DIFFERS;
    if (!run_reorders(t->run))
        return CF_DONE;
    if (!(c->difference.has_row && change_moves_key(&t->change)) && !difference_allow_for_cascade(t, &amended, error))
        return CF_FAILED;
    if (!amended && c->difference.has_row && t->entry->table->fires &&
        !difference_allow_for_triggers(t, &c->difference, &amended, error))
        return CF_FAILED;
    return amended ? CF_MORE : CF_DONE;
}

/* CF_MORE if the change has gone through, and CF_DONE if it has a conflict. */
static cf_step try_and_classify(trouble *t, conflict *c, cf_error *error)
{
    row_marks marks = marks_before(t);
    bool finds_row = t->change.op == CF_UPDATE || t->change.op == CF_DELETE;
    cf_step step = CF_MORE;

    c->kind = CF_DEPENDS_ON_SKIPPED;
    if (finds_row && (marks & STRANGER)) {
        buffer_string(&c->particulars, "the change that was to give the row this key");
        return CF_DONE;
    }
    while (step == CF_MORE) {
        t->outcome = (outcome){0};
        if (!guards_marked_column(t, marks) && (step = trouble_try(t, &t->change, error)) != CF_DONE)
            return step;
        if (trouble_breaks_key(t)) {
            classify_broken_key(t, c);
            return CF_DONE;
        }
        if (t->checked_column || !(t->outcome.count == 0 ? finds_row : outcome_collided(&t->outcome)))
            return failed_unless(trouble_fail(t, error));
        c->kind = t->change.op == CF_UPDATE ? CF_UPDATE_EXISTS : CF_INSERT_EXISTS;
        step = t->outcome.count == 0 ? classify_mismatch(t, marks, c, error) : CF_DONE;
    }
    if (step == CF_DONE && row_differs(c->kind))
        difference_describe(&c->particulars, t, &c->difference);
    return step;
}

static cf_resolution resolve(trouble *t, conflict *c, cf_error *error)
{
    ordered_run *r = t->run;
    entry *e = t->entry;
    cf_change change = entry_change(r->window, e);

    if (r->patch) {
        verdict earlier = verdict_of(&r->patch->verdicts, e->ordinal);

        e->resolution = earlier.kind == c->kind ? earlier.decided : 0;
    }

    cf_resolution resolution = conflict_resolve(r->target->options, r->counts, c->kind, &change,
                                                buffer_text(&c->particulars), &e->resolution, error);

    if (resolution == CF_STOP && t->outcome.error.detail[0] && !trouble_breaks_key(t))
        with_detail(error, "%s", t->outcome.error.detail);
    return resolution == CF_STOP || !r->patch ||
                   verdict_set(&r->patch->verdicts, e->ordinal, (verdict){c->kind, e->resolution, false}, error)
               ? resolution
               : CF_STOP;
}

static bool settle_conflict(trouble *t, conflict *c, cf_error *error)
{
    cf_conflict_kind kind = c->kind;
    cf_resolution resolution = resolve(t, c, error);
    bool done = resolution == CF_SKIP        ? skip(t, c, error)
                : resolution == CF_OVERWRITE ? replace(t, c, error)
                                             : resolution == CF_MERGE && merge(t, c, error);

    /* It is counted when it comes back. */
    if (t->entry->fate == ENTRY_WAITS)
        t->run->counts->conflicts[kind]--;
    return done;
}

bool settle_entry(ordered_run *r, entry *e, cf_error *error)
{
    trouble t = {.run = r, .entry = e, .change = entry_change(r->window, e)};
    conflict c = {0};

    arena_reset(&r->memory);
    /* Its action would move the parents of changes that came before it, so it follows those. */
    if (holds_its_row(r, e, &t.change) && !r->patch->waiting.is_sweeping && e->op == CF_UPDATE &&
        actions_assigns(e->table, &t.change, LINK_PARENT, true))
        waiting_hold_row(&r->patch->waiting, &t.change);
    if (r->patch && waiting_defers(&r->patch->waiting, &t.change))
        return wait_for_others(&t, error);

    cf_step step = try_and_classify(&t, &c, error);
    bool done = step == CF_MORE
                    ? note_applied(&t, 0, error)
                    : step == CF_DONE && (may_wait(&t) ? wait_for_others(&t, error) : settle_conflict(&t, &c, error));

    buffer_free(&c.particulars);
    return done;
}
