/* Most kinds need only their template. */
#include "schema/making.h"

#include "schema/settings.h"
#include "schema/tables.h"

#include "base/escape.h"

bool object_comes_from_parent(const object_diff *d, const cf_object *state)
{
    bool is_cloned = object_trait(state, "cloned");

    return (is_cloned && !d->stand_in) ||
           ((is_cloned || object_trait(state, "only_inherited")) && ddl_has_parents(d->host));
}

static const char *label_list(ddl_plan *p, const cf_object *type)
{
    for (int i = 0; i < type->part_count; i++) {
        buffer_string(&p->text, i ? ", " : "");
        escape_literal(&p->text, span_of(type->parts[i].name));
    }
    return arena_take_text(&p->diff->memory, &p->text);
}

/* The transaction that adds a label cannot use it. A script sees for itself whether it does. */
static void add_labels(ddl_plan *p, object_diff *d)
{
    unsigned flags = d->described || d->stand_in || p->diff->labels_apart || p->diff->options->unseen ? DDL_APART : 0;
    const cf_part *wanted = d->after->parts;

    /* From the last, so that the label to go before is always there. */
    for (int i = d->after->part_count - 1; i >= 0; i--) {
        if (object_part_numbered(d->actual, wanted[i].number))
            continue;

        cf_part label = wanted[i];
        const cf_part *holder = object_part_named(d->actual, label.name);
        const cf_part *next =
            i + 1 < d->after->part_count ? object_part_numbered(d->actual, wanted[i + 1].number) : NULL;

        if (holder && object_part_numbered(d->after, holder->number))
            label.name = ddl_name_aside(p, label.name, label.number);
        ddl_add(p, WHOLE(d), flags,
                next ? "ALTER TYPE %Q ADD VALUE IF NOT EXISTS %l BEFORE %l"
                     : "ALTER TYPE %Q ADD VALUE IF NOT EXISTS %l",
                label.name, next ? next->name : NULL);
        draft_parts(d->actual)[d->actual->part_count++] = label;
    }
}

void labels_add_ahead(ddl_plan *p)
{
    EACH_DIFF (d, &p->sorted)
        if (p->diff->labels_apart && !p->diff->options->unseen && diff_is(d, KIND_ENUM) && d->actual && d->after &&
            !d->stand_in)
            add_labels(p, d);
}

static void create_extension(ddl_plan *p, object_diff *d)
{
    const char *any_version = ddl_text(p, WHOLE(d), d->kind->create);

    if (d->level == FOLLOW_TABLES) {
        ddl_add(p, WHOLE(d), 0, "CREATE SCHEMA IF NOT EXISTS {place}; %s", any_version)->refusal =
            "the target lacks it";
        return;
    }

    ddl_add(p, WHOLE(d), 0, "%s VERSION %l", any_version, object_trait(d->after, "version"))->otherwise = any_version;
}

void constraint_validate(ddl_plan *p, object_diff *d)
{
    ddl_add(p, WHOLE(d),
            DDL_SCANS | (ddl_code_flags(d) & DDL_RUNS_CODE) | (diff_is(d, KIND_FOREIGN_KEY) ? DDL_BUILDS : 0),
            diff_is(d, KIND_DOMAIN_CHECK) ? "ALTER DOMAIN %T VALIDATE CONSTRAINT %n"
                                          : "ALTER TABLE %T VALIDATE CONSTRAINT %n");
    draft_set(&p->diff->memory, &d->actual->traits, "not_valid", NULL);
}

/* An identity is created with its column's type, but one that LIKE has copied is always a bigint. */
static bool has_its_columns_type(const object_diff *sequence)
{
    const cf_object *table = sequence->host ? sequence->host->after : NULL;
    const cf_part *column = table ? object_part_named(table, object_trait(sequence->after, "identity_column")) : NULL;

    return column && same_names(part_trait(column, "type"), object_trait(sequence->after, "type"));
}

/* With partitions on either side, most servers refuse NOT VALID or leave a part of the key so. */
static bool is_validated_later(const ddl_plan *p, const object_diff *d)
{
    if (!p->diff->options->builds_ahead || !diff_is(d, KIND_FOREIGN_KEY) || object_trait(d->after, "not_valid") ||
        object_trait(d->after, "cloned") || !p->diff->last)
        return false;
    for (int i = 0; i < d->after->need_count; i++) {
        const object_diff *needed = diff_needed(p->diff, d, &d->after->needs[i]);

        if (d->after->needs[i].catalog == CATALOG_RELATION && (!needed || object_trait(needed->after, "partition_key")))
            return false;
    }
    return true;
}

static void create_from_template(ddl_plan *p, object_diff *d)
{
    bool has_code = d->kind->level == FOLLOW_ALL && !d->stand_in && !diff_is(d, KIND_SEQUENCE);
    unsigned flags =
        (has_code || object_trait(d->after, "difference") ? ddl_code_flags(d) : 0) |
        (diff_is(d, KIND_FOREIGN_KEY) ? DDL_SCANS : 0) |
        (diff_is(d, KIND_KEY) || diff_is(d, KIND_INDEX) ? DDL_BUILDS : 0) |
        (p->diff->options->unseen && (d->level == FOLLOW_TABLES || diff_is(d, KIND_SCHEMA)) ? DDL_IF_MISSING : 0);
    const char *template = d->kind->create;

    if (object_trait(d->after, "identity"))
        template = "ALTER TABLE %T ALTER %i ADD GENERATED {identity} AS IDENTITY (SEQUENCE NAME %Q {definition})";
    else if (d->stand_in && diff_is(d, KIND_KEY))
        template = "ALTER TABLE %T ADD CONSTRAINT %n {definition}";
    else if (d->stand_in)
        template = "CREATE UNIQUE INDEX IF NOT EXISTS %n ON %T ({columns})";
    if (diff_is(d, KIND_SCHEMA) && p->diff->labels_apart && !p->diff->options->unseen)
        flags = DDL_APART;

    /* So it is read with an empty search path, and evaluated with the target's. */
    if ((flags & DDL_RUNS_CODE) && (diff_is(d, KIND_CHECK) || diff_is(d, KIND_DOMAIN_CHECK)) &&
        !object_trait(d->after, "not_valid")) {
        ddl_add(p, WHOLE(d), flags, "%s NOT VALID", ddl_text(p, WHOLE(d), template));
        constraint_validate(p, d);
    } else if (is_validated_later(p, d)) {
        ddl_add(p, WHOLE(d), flags, "%s NOT VALID", ddl_text(p, WHOLE(d), template));
        draft_set(&p->diff->memory, &d->actual->traits, "not_valid", "t");
    } else {
        ddl_add(p, WHOLE(d), flags, template, object_trait(d->after, "identity_column"));
    }
    if (object_trait(d->after, "identity") && !has_its_columns_type(d))
        ddl_add(p, WHOLE(d), 0, "ALTER SEQUENCE %Q AS {type} {definition}");
}

static bool draft_as_created(ddl_plan *p, object_diff *d)
{
    if (!(d->actual = draft_of(&p->diff->memory, d->after, 0)))
        return false;
    d->is_new = true;
    if (!diff_is(d, KIND_EXTENSION))
        settings_clear(p, d, &d->actual->traits, false);
    for (int i = 0; i < d->actual->part_count; i++)
        settings_clear(p, d, &draft_parts(d->actual)[i].traits, true);
    draft_set(&p->diff->memory, &d->actual->traits, "populated", NULL);
    return true;
}

static void create(ddl_plan *p, object_diff *d)
{
    if (diff_is(d, KIND_TABLE) || diff_is(d, KIND_COMPOSITE))
        table_create(p, d);
    else if (diff_is(d, KIND_ENUM))
        ddl_add(p, WHOLE(d),
                p->diff->labels_apart || (p->diff->options->unseen && d->level == FOLLOW_TABLES) ? DDL_APART : 0,
                "CREATE TYPE %Q AS ENUM (%s)", label_list(p, d->after));
    else if (diff_is(d, KIND_EXTENSION))
        create_extension(p, d);
    else
        create_from_template(p, d);
}

static bool has_changed(const ddl_plan *p, const object_diff *d, const char *trait)
{
    return !p->diff->again && d->previous && trait_changed(d->previous->traits, d->after->traits, trait);
}

static bool differs(const object_diff *d, const char *trait)
{
    return !same_text(object_trait(d->actual, trait), object_trait(d->after, trait));
}

static void take(ddl_plan *p, object_diff *d, const char *trait)
{
    draft_copy(&p->diff->memory, &d->actual->traits, d->after->traits, trait);
}

static void alter_extension(ddl_plan *p, object_diff *d)
{
    if (has_changed(p, d, "place") && differs(d, "place"))
        ddl_add(p, WHOLE(d), 0, "ALTER EXTENSION %n SET SCHEMA {place}");
    if (has_changed(p, d, "version") && differs(d, "version"))
        ddl_add(p, WHOLE(d), DDL_OPTIONAL, "ALTER EXTENSION %n UPDATE TO %l", object_trait(d->after, "version"));
    take(p, d, "place");
    take(p, d, "version");
}

/* Its value, which never moves back by itself, may lie outside the new bounds. */
static void alter_sequence(ddl_plan *p, object_diff *d)
{
    const char *alteration = ddl_text(p, WHOLE(d), "ALTER SEQUENCE %Q AS {type} {definition}");
    const char *restarting = ddl_text(p, WHOLE(d), "%s RESTART", alteration);

    ddl_add(p, WHOLE(d), 0, "%s", alteration)->otherwise = restarting;
    take(p, d, "type");
    take(p, d, "definition");
}

static bool needs_replacing(const ddl_plan *p, const object_diff *d)
{
    return diff_has(d, KIND_REPLACED) && !p->diff->again &&
           (d->previous ? definition_changed(d->previous, d->after) : differs(d, "definition"));
}

static void replace(ddl_plan *p, object_diff *d)
{
    ddl_add(p, WHOLE(d), ddl_code_flags(d), d->kind->create);
    take(p, d, "definition");
    take(p, d, "options");
    take(p, d, "option_names");
    for (int i = 0; i < d->after->part_count; i++) {
        if (!object_part_numbered(d->actual, d->after->parts[i].number)) {
            cf_part *column = &draft_parts(d->actual)[d->actual->part_count++];

            *column = d->after->parts[i];
            settings_clear(p, d, &column->traits, true);
        }
    }
}

static void alter(ddl_plan *p, object_diff *d)
{
    if (diff_is(d, KIND_TABLE) || diff_is(d, KIND_COMPOSITE))
        table_alter(p, d);
    else if (diff_is(d, KIND_ENUM))
        add_labels(p, d);
    else if (d->level == FOLLOW_TABLES || (d->described && !p->diff->snapshot))
        return;
    else if (diff_is(d, KIND_EXTENSION))
        alter_extension(p, d);
    else if (diff_is(d, KIND_SEQUENCE) && (differs(d, "type") || differs(d, "definition")))
        alter_sequence(p, d);
    else if (needs_replacing(p, d))
        replace(p, d);
}

void object_make(ddl_plan *p, object_diff *d)
{
    if (d->actual)
        alter(p, d);
    else if (d->wanted && !d->shared && !object_comes_from_parent(d, d->after) && draft_as_created(p, d))
        create(p, d);
    else if (d->wanted && p->diff->options->unseen && p->diff->last)
        draft_as_created(p, d);
    if (d->actual && (d->is_new || !d->described || (diff_is(d, KIND_SCHEMA) && !d->previous)))
        settings_follow_early(p, d);
}
