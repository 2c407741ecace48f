/* Compares two states of an object for what others repeat of it. */
#include "ripple.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

static void add(buffer *columns, const cf_object *object, int column)
{
    object_column added = {KEY_OF(object), column};

    BUFFER_PUSH(columns, added);
}

static bool trait_differs(const cf_object *before, const cf_object *after, const char *name)
{
    const char *first = object_trait(before, name);
    const char *second = object_trait(after, name);

    return first && second ? strcmp(first, second) != 0 : first != second;
}

static bool needs_differ(const cf_object *before, const cf_object *after)
{
    return before->need_count != after->need_count ||
           memcmp(before->needs, after->needs, (size_t)after->need_count * sizeof(cf_need)) != 0;
}

/* A constant repeats labels and attributes, however deep in other types. A query's aliases avoid all column names. */
static void add_for_parts(ripples *r, const cf_object *before, const cf_object *after)
{
    bool is_relation = after->catalog == CATALOG_RELATION;
    bool renamed = false;
    int kept = 0;

    for (const cf_part *part = before->parts; part < before->parts + before->part_count; part++) {
        const cf_part *now = object_part_numbered(after, part->number);

        kept += now != NULL;
        if (!now || strcmp(now->name, part->name) == 0)
            continue;
        renamed = true;
        if (is_relation)
            add(&r->near, after, (int)part->number);
    }

    bool reshaped = kept != before->part_count || kept != after->part_count;
    if (is_relation ? reshaped && object_is(after, "composite type") : renamed)
        add(&r->far, after, 0);
    else if (is_relation && (renamed || reshaped))
        add(&r->to_queries, after, 0);
}

void ripples_add(ripples *r, const cf_object *before, const cf_object *after)
{
    bool renamed = strcmp(before->name, after->name) != 0 || strcmp(before->schema, after->schema) != 0 ||
                   trait_differs(before, after, "multirange") || trait_differs(before, after, "place");
    bool new_owner = after->catalog != CATALOG_SCHEMA && trait_differs(before, after, "owner");

    /* An expression's authors include those of each function that it reaches. */
    if (after->catalog == CATALOG_FUNCTION
            ? new_owner || needs_differ(before, after)
            : renamed && (after->catalog == CATALOG_SCHEMA || object_is(after, "extension")))
        add(&r->far, after, 0);
    else if (renamed || new_owner)
        add(&r->near, after, 0);
    add_for_parts(r, before, after);
}

void ripples_free(ripples *r)
{
    buffer_free(&r->near);
    buffer_free(&r->far);
    buffer_free(&r->to_queries);
}

bool may_hold_query(object_key key)
{
    uint32_t catalog = (uint32_t)(key >> 32);
    int kind = catalog == CATALOG_RELATION ? get_rel_relkind((Oid)key) : 0;

    return kind == RELKIND_VIEW || kind == RELKIND_MATVIEW || catalog == CATALOG_RULE || catalog == CATALOG_POLICY ||
           catalog == CATALOG_FUNCTION;
}
