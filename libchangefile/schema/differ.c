/* The order: loosen and drop, rename, create and alter, drop the rest, and last of all what rows do not need. */
#include "schema/differ.h"

#include "schema/columns.h"
#include "schema/drops.h"
#include "schema/making.h"
#include "schema/names.h"
#include "schema/settings.h"
#include "schema/tables.h"

#include <stdlib.h>

enum { DEEPEST_NEED = 2000 };

static void place(ddl_plan *p, object_diff *d, int depth)
{
    const cf_object *state = diff_state(d);

    if (d->sorted || !d->followed || depth > DEEPEST_NEED)
        return;
    d->sorted = true;
    for (int i = 0; i < state->need_count; i++) {
        object_diff *needed = diff_needed(p->diff, d, &state->needs[i]);

        if (needed && state->needs[i].kind != CF_NEEDS_LATER)
            place(p, needed, depth + 1);
    }
    buffer_append(&p->sorted, &d, sizeof(object_diff *));
}

static int compare_diffs(const void *a, const void *b)
{
    const object_diff *x = *(object_diff *const *)a;
    const object_diff *y = *(object_diff *const *)b;
    ptrdiff_t by_kind = (x->kind ? x->kind - object_kinds : -1) - (y->kind ? y->kind - object_kinds : -1);

    return by_kind ? (int)by_kind : (x->key > y->key) - (x->key < y->key);
}

static void prepare(ddl_plan *p)
{
    schema_diff *s = p->diff;
    cf_error ignored;

    if (s->all.size > 0)
        qsort(s->all.data, BUFFER_COUNT(&s->all, object_diff *), sizeof(object_diff *), compare_diffs);
    EACH_DIFF (d, &s->all) {
        d->actual = d->followed ? draft_of(&s->memory, d->found, d->after ? d->after->part_count : 0) : NULL;
        d->users = 0;
        d->sorted = d->dropped = false;
    }
    EACH_DIFF (d, &s->all)
        place(p, d, 0);
    for (size_t i = 0; i < s->schemas.capacity; i++)
        s->memory.failed |=
            s->schemas.buckets[i].value && !map_put(&p->schemas, s->schemas.buckets[i].key, s, &ignored);
    s->memory.failed |= p->sorted.failed;
}

static bool is_table(const object_diff *d)
{
    return diff_is(d, KIND_TABLE) && d->after && d->actual;
}

/* A parent that has its indexes and constraints already would give a new partition others than the source's. */
static bool joins_finished_parent(const ddl_plan *p, const object_diff *table)
{
    const object_diff *parent = table_parent(p, table->after);

    return table->level == FOLLOW_ALL && table_needs_attaching(table) &&
           (table->actual || object_trait(table->after, "bound")) &&
           !(parent && (parent->is_new || !parent->actual) && p->diff->snapshot);
}

/* The nearest such table: the object's own, or that of the index which it is a partition of. */
static const object_diff *joining_table(const ddl_plan *p, const object_diff *d)
{
    for (int depth = 0; d && depth < DEEPEST_NEED; depth++) {

        if (d->host && d->host->after && diff_is(d->host, KIND_TABLE) && joins_finished_parent(p, d->host))
            return d->host;
        d = diff_of_relation(p->diff, object_trait(d->after, "parent_index_id"));
    }
    return NULL;
}

static void mark_due(ddl_plan *p)
{
    object_diff **all = BUFFER_ITEMS(&p->sorted, object_diff *);

    for (size_t i = BUFFER_COUNT(&p->sorted, object_diff *); i-- > 0;) {
        object_diff *d = all[i];

        /* A domain cannot get a check once a table has arrays of it. Rows that break one must come first. */
        d->due |= !diff_has(d, KIND_LATE) && !object_trait(d->after, "not_valid");
        d->due |= diff_has(d, KIND_BINDS_ROWS) && joining_table(p, d);
        for (int n = 0; d->due && d->after && (d->actual || d->wanted) && n < d->after->need_count; n++) {
            object_diff *needed = diff_needed(p->diff, d, &d->after->needs[n]);

            if (needed && d->after->needs[n].kind != CF_NEEDS_LATER)
                needed->due = true;
        }
    }
}

/* Its script fills it on each side, and the source's rows follow. Those that a user has added are a conflict. */
static void empty_extension_table(ddl_plan *p, object_diff *d)
{
    bool is_there = object_trait(d->found, "extension") || (d->level == FOLLOW_ALL && !d->found);
    const char *users = d->created ? NULL : object_trait(d->found, "users_rows");

    if (is_there && object_trait(d->after, "extension") && d->has_rows && !d->shared && !p->diff->again &&
        (d->created || (p->diff->snapshot && d->described)))
        ddl_add(
            p, WHOLE(d), DDL_ROWS | DDL_ALWAYS | DDL_SCANS,
            users ? "DELETE FROM ONLY %Q WHERE NOT ctid OPERATOR(pg_catalog.=) ANY (ARRAY(SELECT ctid FROM ONLY %Q %s))"
                  : "DELETE FROM ONLY %Q",
            users);
}

static void make_what_is_due(ddl_plan *p)
{
    EACH_DIFF (d, &p->sorted)
        if (is_table(d))
            table_empty_if_unlogged(p, d);
    EACH_DIFF (d, &p->sorted) {
        if (!d->after || !d->due)
            continue;
        if (diff_is(d, KIND_KEY) && d->host && is_table(d->host) && !d->actual)
            columns_tighten(p, d->host);
        object_make(p, d);
    }
    EACH_DIFF (d, &p->diff->all)
        if (diff_is(d, KIND_TABLE))
            empty_extension_table(p, d);
    EACH_DIFF (d, &p->sorted) {
        if (is_table(d))
            columns_restore_defaults(p, d);
        if (is_table(d) && d->found && d->has_rows && p->diff->reloads && !p->diff->again &&
            !p->diff->options->checks_only)
            ddl_note_altered(p, WHOLE(d), IS_RELOADED);
    }
}

/* An index of a partitioned table counts only once those of its partitions are attached to it. */
static void complete_indexes(ddl_plan *p, const object_diff *table)
{
    EACH_DIFF (d, &p->sorted) {
        if (d->actual && object_trait(d->after, "parent_index") && d->host != table && joining_table(p, d) == table)
            settings_follow(p, d);
    }
}

/* From the leaves up. A default partition is scanned for each that comes after it. */
static void attach_tables(ddl_plan *p)
{
    object_diff **all = BUFFER_ITEMS(&p->sorted, object_diff *);

    for (int turn = 0; turn < 3; turn++) {
        for (size_t i = BUFFER_COUNT(&p->sorted, object_diff *); i-- > 0;) {
            object_diff *d = all[i];
            bool is_parent = object_trait(d->after, "partition_key");

            if (!is_table(d) || !table_needs_attaching(d) ||
                (is_parent ? 2 : same_text(object_trait(d->after, "bound"), "DEFAULT")) != turn)
                continue;
            columns_tighten(p, d);
            if (is_parent && joins_finished_parent(p, d))
                complete_indexes(p, d);
            table_attach(p, d);
        }
    }
}

/* The server runs the query with its owner's rights. Its rows are not carried. */
static void refresh(ddl_plan *p, object_diff *d)
{
    const char *populated = object_trait(d->after, "populated");
    bool was_refreshed = d->before && trait_changed(d->before->traits, d->after->traits, "populated");

    if (!p->diff->again && (was_refreshed || !populated != !object_trait(d->actual, "populated")))
        ddl_add(p, WHOLE(d), DDL_OPTIONAL | DDL_SCANS,
                "SET LOCAL row_security = on; REFRESH MATERIALIZED VIEW %Q%s; SET LOCAL row_security = off",
                populated ? "" : " WITH NO DATA");
    draft_set(&p->diff->memory, &d->actual->traits, "populated", populated);
}

static bool is_followed_in_full(const ddl_plan *p, const object_diff *d)
{
    return d->after && d->actual && (!d->described || d->is_new || p->diff->snapshot);
}

static void finish(ddl_plan *p)
{
    object_diff **all = BUFFER_ITEMS(&p->sorted, object_diff *);

    for (size_t i = BUFFER_COUNT(&p->sorted, object_diff *); i-- > 0;)
        if (diff_is(all[i], KIND_TABLE) && is_followed_in_full(p, all[i]))
            columns_tighten(p, all[i]);

    /* A foreign key needs its partitioned index whole. */
    for (int turn = 0; turn < 2; turn++) {
        EACH_DIFF (d, &p->sorted)
            if (d->after && !d->due && diff_is(d, KIND_FOREIGN_KEY) == turn)
                object_make(p, d);
        EACH_DIFF (d, &p->sorted) {
            if (is_followed_in_full(p, d) && diff_is(d, KIND_FOREIGN_KEY) == turn) {
                if (object_trait(d->actual, "not_valid") && !object_trait(d->after, "not_valid") &&
                    !object_trait(d->actual, "cloned"))
                    constraint_validate(p, d);
                settings_follow(p, d);
            }
        }
    }
    EACH_DIFF (d, &p->sorted)
        if (diff_is(d, KIND_MATERIALIZED_VIEW) && is_followed_in_full(p, d))
            refresh(p, d);
}

bool differ_plan(ddl_plan *p, cf_error *error)
{
    prepare(p);
    if (!diff_check(p->diff, error))
        return false;
    names_survey(p);
    drops_begin(p);
    labels_add_ahead(p);
    names_follow(p);
    mark_due(p);
    make_what_is_due(p);
    attach_tables(p);
    drops_finish(p);
    if (p->diff->last)
        finish(p);
    return diff_check(p->diff, error);
}
