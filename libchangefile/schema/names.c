/* Names can go round in a circle, and a name and a schema cannot change in one statement. */
#include "schema/names.h"

#include "schema/making.h"

#include <stdlib.h>

static bool moves_with_table(const object_diff *d)
{
    return diff_has(d, KIND_ON_TABLE) ||
           (diff_is(d, KIND_SEQUENCE) && (object_trait(d->actual, "owned_by") || object_trait(d->actual, "identity")));
}

static bool is_renamed(const object_diff *d)
{
    /* A key that stands for the source's may have any name. */
    return d->actual && d->after && !(d->stand_in && diff_has(d, KIND_ON_TABLE)) &&
           strcmp(d->actual->name, d->after->name) != 0;
}

static bool is_moved(const object_diff *d)
{
    return d->actual && d->after && !moves_with_table(d) && strcmp(d->actual->schema, d->after->schema) != 0;
}

static bool has_renamed_part(const object_diff *d)
{
    for (int i = 0; d->actual && d->after && i < d->actual->part_count; i++) {
        const cf_part *wanted = object_part_numbered(d->after, d->actual->parts[i].number);

        if (wanted && strcmp(wanted->name, d->actual->parts[i].name) != 0)
            return true;
    }
    return false;
}

void names_survey(ddl_plan *p)
{
    EACH_DIFF (d, &p->diff->all) {
        bool leaves_name = d->actual && (!d->after || is_renamed(d) || is_moved(d));

        p->renames |= (leaves_name && !diff_has(d, KIND_ON_TABLE)) || has_renamed_part(d);
        p->moves_types |= leaves_name && d->kind &&
                          ((d->kind->spaces & SPACE_TYPE) || diff_is(d, KIND_COLLATION) || diff_is(d, KIND_SCHEMA));
    }
}

static void rename_to(ddl_plan *p, object_diff *d, const char *name)
{
    bool is_parents = object_trait(d->actual, "inherited") && ddl_has_parents(d->host);

    if (!object_trait(d->actual, "cloned") || diff_is(d, KIND_FOREIGN_KEY))
        ddl_add(p, WHOLE(d),
                (diff_is(d, KIND_TABLE) ? DDL_MEANING : 0) |
                    (is_parents && !diff_is(d, KIND_FOREIGN_KEY) ? DDL_IMPLIED : 0),
                d->kind->rename ? d->kind->rename : "ALTER %K %N RENAME TO %i", name);
    d->actual->name = name;
}

static void put_aside(ddl_plan *p, object_diff *d)
{
    rename_to(p, d, ddl_name_aside(p, d->actual->name, d->actual->oid));
}

static bool is_in_the_way(const map *wanted, const object_diff *d)
{
    const object_diff *taker = names_get(wanted, d->actual);

    if (d->after)
        return (is_renamed(d) || is_moved(d)) && taker && taker != d;
    return taker != NULL;
}

static void rename_schemas(ddl_plan *p, const map *wanted)
{
    schema_diff *s = p->diff;
    map renamed = {0};
    cf_error ignored;

    EACH_DIFF (d, &p->sorted)
        if (diff_is(d, KIND_SCHEMA) && d->actual) {
            s->memory.failed |= !map_put(&renamed, schema_hash(d->actual->name), d, &ignored);
            map_remove(&p->schemas, schema_hash(d->actual->name));
            if (is_in_the_way(wanted, d))
                put_aside(p, d);
        }
    EACH_DIFF (d, &p->sorted) {
        if (diff_is(d, KIND_SCHEMA) && is_renamed(d))
            rename_to(p, d, d->after->name);
        else if (diff_is(d, KIND_SCHEMA) && !d->actual && d->wanted && d->level == FOLLOW_ALL)
            object_make(p, d);
        if (diff_is(d, KIND_SCHEMA) && d->actual)
            s->memory.failed |= !map_put(&p->schemas, schema_hash(d->actual->name), d, &ignored);
    }
    EACH_DIFF (d, &p->sorted) {
        const object_diff *schema = d->actual ? map_get(&renamed, schema_hash(d->actual->schema)) : NULL;

        if (schema)
            d->actual->schema = schema->actual->name;
    }
    map_free(&renamed, NULL);
}

static void ensure_schema(ddl_plan *p, object_diff *d)
{
    uint64_t hash = schema_hash(d->after->schema);
    cf_error ignored;

    if (!*d->after->schema || map_get(&p->schemas, hash))
        return;
    ddl_add(p, WHOLE(d), p->diff->labels_apart ? DDL_APART : 0, "CREATE SCHEMA IF NOT EXISTS %i", d->after->schema);
    p->diff->memory.failed |= !map_put(&p->schemas, hash, d, &ignored);
}

static void take_place(ddl_plan *p, object_diff *d)
{
    /* The types of a function's arguments have their new names by now. */
    if (d->actual && d->after && object_trait(d->after, "arguments"))
        draft_copy(&p->diff->memory, &d->actual->traits, d->after->traits, "arguments");
    if (is_moved(d)) {
        ensure_schema(p, d);
        if (is_renamed(d) && !name_is_aside(d->actual->name))
            put_aside(p, d);
        ddl_add(p, WHOLE(d), diff_is(d, KIND_TABLE) ? DDL_MEANING : 0, "ALTER %K %N SET SCHEMA %i", d->after->schema);
    }
    if (d->actual && d->after)
        d->actual->schema = d->after->schema;
    if (is_renamed(d))
        rename_to(p, d, d->after->name);
    if (!d->actual && d->after && d->wanted && !diff_has(d, KIND_ON_TABLE))
        ensure_schema(p, d);
}

static void rename_part(ddl_plan *p, object_diff *d, cf_part *part, const char *name)
{
    subject about = {d, NULL, part};
    bool is_parents = part_trait(part, "inherited") && ddl_has_parents(d);
    unsigned flags = DDL_MEANING | (is_parents ? DDL_IMPLIED : 0) |
                     (diff_is(d, KIND_ENUM) && (p->diff->options->unseen || d->stand_in) ? DDL_APART : 0);
    ddl_statement *renaming = diff_is(d, KIND_ENUM)
                                  ? ddl_add(p, about, flags, "ALTER TYPE %Q RENAME VALUE %l TO %l", part->name, name)
                                  : ddl_add(p, about, flags, "ALTER %K %Q RENAME %P %c TO %i", name);

    if (d->shared)
        renaming->refusal =
            ddl_text(p, about, "its target holds the rows of other tables too, so column %c stays as it is");
    part->name = name;
}

static void rename_parts(ddl_plan *p, object_diff *d)
{
    cf_part *parts = draft_parts(d->actual);

    for (int i = 0; i < d->actual->part_count; i++) {
        const cf_part *wanted = object_part_numbered(d->after, parts[i].number);
        const cf_part *taker =
            wanted && strcmp(wanted->name, parts[i].name) == 0 ? NULL : object_part_named(d->after, parts[i].name);
        const char *number = part_trait(&parts[i], "target_number");

        if (taker)
            rename_part(
                p, d, &parts[i],
                ddl_name_aside(p, parts[i].name, number ? (uint32_t)strtoul(number, NULL, 10) : parts[i].number));
    }
    for (int i = 0; i < d->actual->part_count; i++) {
        const cf_part *wanted = object_part_numbered(d->after, parts[i].number);

        if (wanted && strcmp(wanted->name, parts[i].name) != 0)
            rename_part(p, d, &parts[i], wanted->name);
    }
}

static bool is_function(const object_diff *d)
{
    return d->kind->spaces == SPACE_FUNCTION;
}

void names_follow(ddl_plan *p)
{
    map wanted = {0};

    EACH_DIFF (d, &p->sorted)
        if (d->after && (d->actual || d->wanted))
            names_put(p->diff, &wanted, d->after, d);

    /* A function is named with its arguments' types, so it goes first here and last below. */
    for (int functions = 1; functions >= 0; functions--)
        EACH_DIFF (d, &p->sorted)
            if (d->actual && is_function(d) == functions && !diff_is(d, KIND_SCHEMA) &&
                (is_in_the_way(&wanted, d) ||
                 (moves_with_table(d) && is_renamed(d) && strcmp(d->actual->schema, d->after->schema) != 0)))
                put_aside(p, d);
    rename_schemas(p, &wanted);
    for (int turn = 0; turn < 2; turn++)
        EACH_DIFF (d, &p->sorted)
            if (!diff_is(d, KIND_SCHEMA) && (is_function(d) || moves_with_table(d)) == turn)
                take_place(p, d);
    EACH_DIFF (d, &p->sorted)
        if (d->actual && d->after)
            rename_parts(p, d);
    map_free(&wanted, NULL);
}
