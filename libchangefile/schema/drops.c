/* What is dropped late has been put aside, if its name was needed. */
#include "schema/drops.h"

#include "schema/columns.h"
#include "schema/making.h"
#include "schema/settings.h"
#include "schema/tables.h"

static bool is_doomed(const ddl_plan *p, const object_diff *d)
{
    if (!d->actual || d->dropped || (!d->remade && (d->after || !d->previous)))
        return false;
    if (d->level == FOLLOW_ALL || d->stand_in)
        return !diff_is(d, KIND_TABLE) || p->diff->options->drops;
    return p->diff->options->drops && !diff_is(d, KIND_SCHEMA) && !diff_is(d, KIND_EXTENSION);
}

static bool goes(const ddl_plan *p, const object_diff *d)
{
    return is_doomed(p, d) && !d->shared && !object_trait(d->actual, "extension");
}

/* A sequence needs its table only to be owned by it. */
static void count_users(ddl_plan *p, const object_diff *d, bool later, int step)
{
    const cf_object *state = d->previous;

    for (int i = 0; state && d->found && i < state->need_count; i++) {
        object_diff *needed = diff_needed(p->diff, d, &state->needs[i]);

        if (needed && needed != d->host && (state->needs[i].kind == CF_NEEDS_LATER) == later &&
            !(later && diff_is(d, KIND_SEQUENCE)))
            needed->users += step;
    }
}

/* It needs no statement, unless it ties its table to another. */
static bool goes_with_host(const ddl_plan *p, const object_diff *d)
{
    const cf_object *state = diff_state(d);

    for (int i = 0; diff_has(d, KIND_BLOCKS) && i < state->need_count; i++)
        if (state->needs[i].catalog == CATALOG_RELATION && state->needs[i].oid != state->table_oid)
            return false;
    return d->host && (d->host->dropped || goes(p, d->host));
}

static bool waits_for_host(const ddl_plan *p, const object_diff *d)
{
    return goes_with_host(p, d) && !d->host->dropped;
}

static void drop(ddl_plan *p, object_diff *d)
{
    bool with_host = goes_with_host(p, d);
    bool with_parent =
        object_comes_from_parent(d, d->actual) || (object_trait(d->actual, "parent_index") && ddl_has_parents(d->host));
    const char *template = kind_of(d->actual)->drop ? kind_of(d->actual)->drop : "DROP %K IF EXISTS %N";

    if (object_trait(d->actual, "identity"))
        template = "ALTER TABLE %T ALTER %i DROP IDENTITY IF EXISTS";

    const char *sql = ddl_text(p, WHOLE(d), template, object_trait(d->actual, "identity_column"));

    count_users(p, d, false, -1);
    count_users(p, d, true, -1);
    d->actual = NULL;
    d->dropped = true;
    if (with_host || with_parent)
        return;

    /* A kept column or table may still have a type that the source has dropped. */
    bool may_be_used = d->level == FOLLOW_TABLES && !diff_is(d, KIND_TABLE) && !d->stand_in;

    ddl_add(p, WHOLE(d), may_be_used ? DDL_OPTIONAL : 0, "%s%s", sql, d->cascades && !may_be_used ? " CASCADE" : "");
    if (!may_be_used)
        ddl_note_altered(p, WHOLE(d), IS_DROPPED);
}

static bool is_free(const ddl_plan *p, const object_diff *d)
{

    return goes(p, d) && !waits_for_host(p, d) && (d->users <= 0 || d->remade);
}

static void sweep(ddl_plan *p, bool (*may_go)(const ddl_plan *, const object_diff *))
{
    object_diff **all = BUFFER_ITEMS(&p->sorted, object_diff *);

    for (bool dropped = true; dropped;) {
        dropped = false;
        for (size_t i = BUFFER_COUNT(&p->sorted, object_diff *); i-- > 0;) {
            if (may_go(p, all[i])) {
                drop(p, all[i]);
                dropped = true;
            }
        }
    }
}

static bool is_foreign_key(const ddl_plan *p, const object_diff *d)
{
    return goes(p, d) && diff_is(d, KIND_FOREIGN_KEY);
}

static bool is_view(const ddl_plan *p, const object_diff *d)
{
    return is_free(p, d) && diff_has(d, KIND_BLOCKS);
}

static bool is_on_table(const ddl_plan *p, const object_diff *d)
{
    return goes(p, d) && (diff_has(d, KIND_ON_TABLE) || d->host) && !waits_for_host(p, d);
}

static bool stays(const object_diff *d)
{
    return d->actual && d->after && !d->remade;
}

static void loosen(ddl_plan *p, object_diff *d)
{
    /* A typed table's columns change only with its type's. */
    if (object_trait(d->actual, "of_type") && d->previous && !d->described && !p->diff->again &&
        d->previous != d->after) {
        ddl_add(p, WHOLE(d), 0, "ALTER TABLE %Q NOT OF");
        draft_set(&p->diff->memory, &d->actual->traits, "of_type", NULL);
    }
    settings_loosen(p, d);
}

void drops_begin(ddl_plan *p)
{
    EACH_DIFF (d, &p->sorted) {
        count_users(p, d, false, 1);
        count_users(p, d, true, 1);
    }
    sweep(p, is_foreign_key);
    EACH_DIFF (d, &p->sorted)
        if (diff_is(d, KIND_TABLE) && d->actual && (d->after || d->previous) && !goes(p, d))
            table_detach(p, d);
    EACH_DIFF (d, &p->sorted)
        if (stays(d))
            loosen(p, d);
    sweep(p, is_view);

    /* A constraint that is a child's own too can go only after its parent's. */
    EACH_DIFF (d, &p->sorted)
        if (is_on_table(p, d) && !object_trait(d->actual, "inherited"))
            drop(p, d);
    sweep(p, is_on_table);
    sweep(p, is_free);
    EACH_DIFF (d, &p->sorted) {
        if (stays(d) && diff_is(d, KIND_TABLE))
            columns_loosen(p, d);
        if (stays(d) && (diff_is(d, KIND_TABLE) || diff_is(d, KIND_COMPOSITE)))
            columns_drop(p, d);
        if (stays(d))
            count_users(p, d, true, -1);
    }
    sweep(p, is_free);
}

void drops_finish(ddl_plan *p)
{
    EACH_DIFF (d, &p->sorted)
        if (stays(d) && !d->is_new)
            count_users(p, d, false, -1);
    sweep(p, is_free);
    /* Views can use each other. */
    EACH_DIFF (d, &p->sorted)
        d->cascades |= goes(p, d) && diff_is(d, KIND_VIEW) && d->users > 0;
    sweep(p, goes);
}
