/* A partition that must be just like the source's is made alone and attached, since its columns may be in any order. */
#include "schema/tables.h"

#include "schema/columns.h"

static void set(ddl_plan *p, object_diff *d, const char *trait, const char *value)
{
    draft_set(&p->diff->memory, &d->actual->traits, trait, value);
}

object_diff *table_parent(const ddl_plan *p, const cf_object *state)
{
    return diff_of_relation(p->diff, object_trait(state, "parents_id"));
}

static const char *column_list(ddl_plan *p, object_diff *d, bool inherits)
{
    buffer list = {0};

    for (int i = 0; i < d->after->part_count; i++) {
        subject column = {d, &d->after->parts[i], &draft_parts(d->actual)[i]};
        bool is_listed =
            !inherits || (!object_trait(d->after, "bound") && !part_trait(column.wanted, "only_inherited"));
        const char *definition = column_definition(p, column, is_listed);

        /* Several parents may have different defaults. */
        bool overrides = inherits && part_trait(column.wanted, "inherited") && part_trait(column.wanted, "default") &&
                         strchr(object_trait(d->after, "parents"), ',');

        if (is_listed)
            buffer_printf(&list, "%s%s%s", list.size ? ", " : "", definition, overrides ? " DEFAULT NULL" : "");
        if (!is_listed && !object_trait(d->after, "bound") && (definition = column_own_not_null(p, column)))
            buffer_printf(&list, "%s%s", list.size ? ", " : "", definition);
        if (!inherits)
            draft_set(&p->diff->memory, &column.actual->traits, "inherited", NULL);
    }

    const char *text = arena_take_text(&p->diff->memory, &list);

    buffer_free(&list);
    return text;
}

void table_create(ddl_plan *p, object_diff *d)
{
    bool is_partition = object_trait(d->after, "bound") != NULL;
    bool inherits = object_trait(d->after, "parents") && (!is_partition || d->level == FOLLOW_TABLES);
    bool may_exist = p->diff->options->unseen && d->level == FOLLOW_TABLES;
    const char *columns = column_list(p, d, inherits);

    if (diff_is(d, KIND_COMPOSITE)) {
        ddl_add(p, WHOLE(d), may_exist ? DDL_IF_MISSING : 0, "CREATE TYPE %Q AS (%s)", columns);
        return;
    }

    const char *body = !inherits      ? ddl_text(p, WHOLE(d), "(%s)", columns)
                       : is_partition ? ddl_text(p, WHOLE(d), "PARTITION OF {parents} {bound}")
                                      : ddl_text(p, WHOLE(d), "(%s) INHERITS ({parents})", columns);
    ddl_statement *creation =
        ddl_add(p, WHOLE(d), DDL_MEANING, "CREATE %sTABLE %s%Q %s[ PARTITION BY {partition_key}]",
                object_trait(d->after, "unlogged") ? "UNLOGGED " : "", may_exist ? "IF NOT EXISTS " : "", body);

    for (int i = 0; !(inherits && is_partition) && i < d->after->part_count; i++)
        column_judge(p, creation, (subject){d, &d->after->parts[i], NULL});
    if (object_trait(d->after, "key_expression")) {
        creation->flags |= ddl_code_flags(d);
        creation->refusal = d->level == FOLLOW_TABLES ? "it is partitioned by an expression" : creation->refusal;
    }
    if (!inherits) {
        set(p, d, "parents", NULL);
        set(p, d, "bound", NULL);
    }
}

static bool changes_logging(const object_diff *d)
{
    return !object_trait(d->after, "unlogged") != !object_trait(d->actual, "unlogged") &&
           (d->level != FOLLOW_TABLES || object_trait(d->previous, "unlogged")) &&
           !object_trait(d->actual, "partition_key");
}

void table_empty_if_unlogged(ddl_plan *p, object_diff *d)
{
    if (object_trait(d->after, "unlogged") && changes_logging(d))
        ddl_add(p, WHOLE(d), DDL_ROWS | DDL_SCANS, "DELETE FROM ONLY %Q");
}

static void follow_logging(ddl_plan *p, object_diff *d)
{
    const char *unlogged = object_trait(d->after, "unlogged");

    if (!changes_logging(d))
        return;
    ddl_add(p, WHOLE(d), 0, "ALTER TABLE %Q SET %s", unlogged ? "UNLOGGED" : "LOGGED");
    set(p, d, "unlogged", unlogged);
}

void table_alter(ddl_plan *p, object_diff *d)
{
    columns_alter(p, d);
    follow_logging(p, d);
}

static bool has_other_place(const ddl_plan *p, const object_diff *d)
{
    const cf_object *actual = d->actual;
    bool moved = d->previous && (trait_changed(d->previous->traits, d->after->traits, "parents") ||
                                 trait_changed(d->previous->traits, d->after->traits, "bound"));
    bool same_parents = same_names(object_trait(actual, "parents"), object_trait(d->after, "parents"));

    if (p->diff->again)
        return !same_parents && (moved || d->level == FOLLOW_ALL);

    /* A parent may have taken another's name. */
    const object_diff *old = table_parent(p, d->previous);

    return moved && (!same_parents || (old && old != table_parent(p, d->after) && old->found && p->renames) ||
                     !same_text(object_trait(actual, "bound"), object_trait(d->after, "bound")));
}

void table_detach(ddl_plan *p, object_diff *d)
{
    const object_diff *parent = table_parent(p, d->previous);
    const char *parents = object_trait(d->actual, "parents");

    if (!parents || d->shared ||
        (d->after ? !has_other_place(p, d) : !object_trait(d->previous, "parents") || (parent && !parent->after)))
        return;
    for (const char *name; (name = next_name(&p->diff->memory, &parents));)
        ddl_add(p, WHOLE(d), DDL_MEANING | DDL_SCANS,
                object_trait(d->actual, "bound") ? "ALTER TABLE %s DETACH PARTITION %Q"
                                                 : "ALTER TABLE %Q NO INHERIT %s",
                name);
    set(p, d, "parents", NULL);
    set(p, d, "bound", NULL);
    for (int i = 0; i < d->actual->part_count; i++)
        draft_set(&p->diff->memory, &draft_parts(d->actual)[i].traits, "inherited", NULL);
}

bool table_needs_attaching(const object_diff *d)
{
    return object_trait(d->after, "parents") && !object_trait(d->actual, "parents") && !d->shared &&
           (d->level == FOLLOW_ALL || (!d->previous && object_trait(d->after, "bound")) || !d->found ||
            object_trait(d->found, "parents") ||
            (d->previous && trait_changed(d->previous->traits, d->after->traits, "parents")));
}

/* Both must have the columns that the source has dropped and the target has kept. */
static void share_columns(ddl_plan *p, const cf_object *from, object_diff *to)
{
    for (int i = 0; i < from->part_count; i++) {
        subject column = {to, &from->parts[i], NULL};

        if (!object_part_named(to->actual, from->parts[i].name))
            ddl_add(p, column, 0, "ALTER TABLE %Q ADD COLUMN IF NOT EXISTS %c {type}[ COLLATE {collation}]%s",
                    type_may_have_default(column.wanted) ? " DEFAULT NULL" : "");
    }
}

void table_attach(ddl_plan *p, object_diff *d)
{
    object_diff *parent = table_parent(p, d->after);
    const char *parents = object_trait(d->after, "parents");
    bool is_partition = object_trait(d->after, "bound");

    if (parent && parent->actual && !p->diff->options->drops) {
        share_columns(p, parent->actual, d);
        if (is_partition)
            share_columns(p, d->actual, parent);
    }
    for (const char *name; (name = next_name(&p->diff->memory, &parents));)
        ddl_add(p, WHOLE(d), DDL_MEANING | DDL_SCANS,
                is_partition ? "ALTER TABLE %s ATTACH PARTITION %Q {bound}" : "ALTER TABLE %Q INHERIT %s", name);
    draft_copy(&p->diff->memory, &d->actual->traits, d->after->traits, "parents");
    draft_copy(&p->diff->memory, &d->actual->traits, d->after->traits, "bound");
    for (int i = 0; i < d->actual->part_count; i++)
        draft_set(&p->diff->memory, &draft_parts(d->actual)[i].traits, "inherited",
                  part_trait(object_part_numbered(d->after, d->actual->parts[i].number), "inherited"));
}
