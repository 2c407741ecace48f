/* Look, plan, run, and look again: what the differ then still finds is mended, or is an error. */
#include "schema/sync.h"

#include "codec/change.h"
#include "schema/blockers.h"
#include "schema/complaint.h"
#include "schema/differ.h"
#include "schema/gather.h"
#include "schema/match.h"
#include "schema/scope.h"

#include <stdlib.h>

/* The server does some things unasked, as when a new child takes its parent's defaults. */
enum { MOST_PASSES = 3 };

static bool make_plan(schema_sync *f, ddl_plan *p, bool looks, cf_error *error)
{
    schema_diff *s = p->diff;
    bool has_blockers = false;

    if (!f->target.describer)
        model_match(&f->model, s);
    else if (looks && !match_target(f, s, error))
        return false;
    if (!s->again)
        scope_choose(s);
    ddl_plan_free(p);
    if (!differ_plan(p, error) || (f->target.describer && !blockers_add(f->target.describer, p, &has_blockers, error)))
        return false;
    if (has_blockers)
        ddl_plan_free(p);
    return !has_blockers || differ_plan(p, error);
}

static const ddl_statement *first_with(const ddl_plan *p, unsigned flags, bool refused)
{
    for (size_t i = 0; i < BUFFER_COUNT(&p->statements, ddl_statement); i++) {
        const ddl_statement *s = &BUFFER_ITEMS(&p->statements, ddl_statement)[i];

        if ((s->flags & flags) == flags && (!refused || s->refusal))
            return s;
    }
    return NULL;
}

/*
 * An optional statement takes a savepoint, whose cost on the server grows with all that the transaction has created.
 * So where many come close together, they and those between them share one. An enum's labels must stay out of it.
 */
static size_t count_together(const ddl_statement *first, const ddl_statement *end)
{
    enum { FEWEST_OPTIONAL = 8, MOST_TOGETHER = 256 };
    size_t count = 0;
    size_t optional = 0;

    if (!(first->flags & DDL_OPTIONAL))
        return 0;
    for (const ddl_statement *s = first; s < end && count < MOST_TOGETHER; s++, count++) {
        if ((s->flags & (DDL_IMPLIED | DDL_APART | DDL_ROWS)) || !s->about->after ||
            s->about->after->catalog == CATALOG_TYPE || diff_is(s->about, KIND_EXTENSION))
            break;
        optional += (s->flags & DDL_OPTIONAL) != 0;
    }
    return optional < FEWEST_OPTIONAL ? 0 : count;
}

static bool execute_all(schema_sync *f, const ddl_plan *p, unsigned only, cf_error *error)
{
    const ddl_statement *all = BUFFER_ITEMS(&p->statements, ddl_statement);
    size_t total = BUFFER_COUNT(&p->statements, ddl_statement);

    for (size_t i = 0, tried_up_to = 0; i < total;) {
        const ddl_statement *s = &all[i];
        size_t count = f->target.try_together && !only && i >= tried_up_to ? count_together(s, all + total) : 0;
        bool have_run = false;

        if (count > 0) {
            tried_up_to = i + count;
            if (!f->target.try_together(f->target.context, s, count, &have_run, error))
                return complain_of_failure(p, s, f->encoding, error);
        }
        if (!have_run && !(s->flags & DDL_IMPLIED) && (s->flags & only) == only &&
            !f->target.execute(f->target.context, s, error))
            return complain_of_failure(p, s, f->encoding, error);
        i += have_run ? count : 1;
    }
    return true;
}

static bool run(schema_sync *f, const ddl_plan *p, cf_error *error)
{
    unsigned only = f->options.checks_only ? DDL_ALWAYS : 0;
    const ddl_statement *difference = f->options.checks_only ? first_with(p, DDL_MEANING, false) : NULL;
    const ddl_statement *refused = f->options.checks_only ? NULL : first_with(p, 0, true);

    if (difference && !difference->about->shared)
        return complain_of_difference(p, difference, f->encoding, error);
    if (difference && difference->refusal)
        refused = difference;
    if (refused)
        return complain_of_refusal(p, refused, f->encoding, error);
    if (!only && p->statements.size > 0 && f->target.approve && !f->target.approve(f->target.context, p, error))
        return false;
    return execute_all(f, p, only, error);
}

/* From here on each object has its new name, and what was dropped or put aside is out of the picture. */
static void move_on(schema_diff *s)
{
    s->again = true;
    EACH_DIFF (d, &s->all) {
        d->followed &= d->after != NULL;
        d->remade = d->cascades = false;
    }
}

static bool check(schema_sync *f, ddl_plan *p, cf_error *error)
{
    for (int pass = 1; pass == 1 || p->statements.size > 0; pass++) {
        bool has_run = p->statements.size > 0;

        move_on(p->diff);
        if (!make_plan(f, p, has_run, error))
            return false;

        const ddl_statement *left = first_with(p, pass < MOST_PASSES ? DDL_IMPLIED : 0, false);

        if (left && (pass == MOST_PASSES || left == first_with(p, 0, false)))
            return complain_of_remainder(left, f->encoding, error);
        if (!run(f, p, error))
            return false;
    }
    return true;
}

static bool bind_table(schema_sync *f, const schema_diff *s, const schema_event *event, cf_error *error)
{
    tracked_table *tracked = map_get(&f->tracked, event->table->oid);
    const object_diff *d = map_get(&s->by_key, key_of(CATALOG_RELATION, event->table->oid));
    const cf_object *found = d && d->after ? d->found : NULL;
    cf_column *columns = arena_zeroed((arena *)&s->memory, found ? (size_t)found->part_count : 0, sizeof *columns);
    cf_table actual = {.oid = found ? found->oid : 0, .columns = columns};

    if (!columns)
        return fail_memory(error);
    if (event->op == CF_DROP || (event->flags & CF_LEFT)) {
        tracked_set_gone(f, tracked, event);
        return true;
    }
    if (!f->target.describer)
        return tracked_bind(f, tracked, event->table, NULL, error);
    if (!found)
        return tracked_bind_by_name(f, tracked, event->table, error);
    for (int i = 0; i < found->part_count; i++)
        columns[actual.column_count++] =
            (cf_column){.name = found->parts[i].name,
                        .number = (int)strtol(part_trait(&found->parts[i], "target_number"), NULL, 10)};
    return tracked_bind(f, tracked, event->table, &actual, error);
}

static bool bind_tables(schema_sync *f, const schema_diff *s, const buffer *events, cf_error *error)
{
    const schema_event *all = BUFFER_ITEMS(events, schema_event);

    /* One that is gone gives its table up to the next. */
    for (int gone = 1; gone >= 0; gone--) {
        for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
            const object_diff *d =
                all[i].op == CF_OBJECT ? NULL : map_get(&s->by_key, key_of(CATALOG_RELATION, all[i].table->oid));
            bool is_gone = all[i].op == CF_DROP || (all[i].flags & CF_LEFT);
            bool is_stale = d && d->has_rows &&
                            (is_gone ? d->after && d->table != all[i].table : d->table != all[i].table || !d->after);

            if (all[i].op != CF_OBJECT && is_gone == gone && !is_stale && !bind_table(f, s, &all[i], error))
                return false;
        }
    }
    return true;
}

bool sync_follow(schema_sync *f, const buffer *events, const cf_change *next, cf_error *error)
{
    uint32_t flags = next->transaction->flags;
    bool is_snapshot = transaction_is_any_snapshot(next->transaction);
    bool changes_rows = next->op == CF_UPDATE || next->op == CF_DELETE;
    schema_diff s = {.options = &f->options,
                     .snapshot = is_snapshot || ((flags & CF_RESNAPSHOT) && next->op == CF_REPLACE),
                     .is_later = flags & CF_RESNAPSHOT,
                     .reloads = next->op == CF_REPLACE,
                     .last =
                         sync_ends_with(f, next) || (f->options.checks_only && (next->op != CF_REPLACE || is_snapshot)),
                     .labels_apart = next->source->format < 2 || f->joins_transactions || (flags & CF_RESNAPSHOT) ||
                                     (!(flags & CF_SNAPSHOT) && ((flags & CF_UNORDERED) || next->source->patch))};
    ddl_plan p = {.diff = &s};

    f->encoding = next->source->encoding;

    bool done =
        gather_diff(f, &s, events, changes_rows ? next->table->oid : 0, error) && scope_project(f, &s, events, error) &&
        make_plan(f, &p, true, error) && run(f, &p, error) &&
        (f->target.describer ? f->options.checks_only || check(f, &p, error) : model_record(&f->model, &p, error)) &&
        bind_tables(f, &s, events, error) && (f->options.checks_only || pending_keep(&f->pending, &s, error));

    if (changes_rows)
        map_remove(&f->pending.keyless, next->table->oid);
    ddl_plan_free(&p);
    diff_free(&s);
    return done;
}

void sync_hint(schema_sync *f, const buffer *events, cf_error *error)
{
    follow_options options = f->options;
    schema_diff s = {.options = &options, .last = true};
    ddl_plan p = {.diff = &s};
    cf_error ignored;

    options.level = FOLLOW_TABLES;
    pending_free(&f->pending);
    if (gather_diff(f, &s, events, 0, &ignored) && scope_project(f, &s, events, &ignored) &&
        make_plan(f, &p, true, &ignored))
        hint_at_plan(&p, f->encoding, error);
    ddl_plan_free(&p);
    diff_free(&s);
}
