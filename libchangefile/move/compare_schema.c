/* Compares trait by trait, but for what belongs to one server or one version. */
#include "move/compare_schema.h"

#include "move/compare_code.h"
#include "schema/kinds.h"

#include <stdlib.h>

enum {
    FIRST_WITH_OWNED_PUBLIC = 15,
    FIRST_WITH_MAINTAIN = 17,
    FIRST_WITH_PARTITION_IDENTITY = 17,
    FIRST_WITH_NAMED_NOT_NULL = 18,
    FIRST_WITH_VIRTUAL = 18,
    SHOWN_BYTES = 200
};

typedef enum weight { IGNORED, NOTED, COUNTED } weight;

typedef struct schema_comparison {
    const compare_side *sides;
    bool omits_owners;
    differences *found;
    const cf_object *object; /* in hand */
    arena scratch;
} schema_comparison;

static const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

static int order_objects(const void *first, const void *second)
{
    const cf_object *a = *(const cf_object *const *)first;
    const cf_object *b = *(const cf_object *const *)second;
    int order = strcmp(a->schema, b->schema);

    order = order ? order : strcmp(a->table, b->table);
    order = order ? order : strcmp(a->name, b->name);
    order = order ? order : strcmp(a->kind, b->kind);
    return order ? order
                 : strcmp(text_or_empty(object_trait(a, "arguments")), text_or_empty(object_trait(b, "arguments")));
}

void sort_objects(compare_side *side)
{
    if (side->objects.size > 0)
        qsort(side->objects.data, BUFFER_COUNT(&side->objects, cf_object *), sizeof(cf_object *), order_objects);
}

const cf_object *find_namesake(const compare_side *side, const cf_object *object)
{
    size_t count = BUFFER_COUNT(&side->objects, cf_object *);
    const cf_object *const *found =
        count ? bsearch(&object, side->objects.data, count, sizeof(cf_object *), order_objects) : NULL;

    return found ? *found : NULL;
}

/* The list has a space before and after each word. */
static bool is_among(const char *word, const char *list)
{
    for (const char *at = list; (at = strstr(at, word)); at++)
        if (at[-1] == ' ' && at[strlen(word)] == ' ')
            return true;
    return false;
}

static bool straddles(const schema_comparison *c, int version)
{
    return (c->sides[SOURCE].version < version) != (c->sides[TARGET].version < version);
}

static bool is_selective(const schema_comparison *c)
{
    return selector_narrows_objects(c->sides[SOURCE].recorded) || selector_narrows_objects(c->sides[SOURCE].asked);
}

static weight weigh(const schema_comparison *c, const char *trait, const char *on_target)
{
    const cf_object *o = c->object;
    size_t size = strlen(trait);
    bool is_access = is_among(trait, " owner grants ");

    if ((size > 3 && strcmp(trait + size - 3, "_id") == 0) || (is_access && c->omits_owners) ||
        is_among(trait, " authors roles option_names type_storage ") ||
        (straddles(c, FIRST_WITH_NAMED_NOT_NULL) &&
         is_among(trait, " not_null_name not_null_manner not_null_inherited ")) ||
        (straddles(c, FIRST_WITH_PARTITION_IDENTITY) && object_trait(o, "bound") && strcmp(trait, "identity") == 0) ||
        (c->sides[TARGET].version < FIRST_WITH_VIRTUAL && strcmp(trait, "virtual") == 0))
        return IGNORED;
    /* A table is carried without what it has from a parent, or a column, that is not selected. */
    if (!on_target && is_selective(c) &&
        is_among(trait, " parents bound parent_index inherited only_inherited not_null_inherited cloned "))
        return IGNORED;
    if (is_among(trait, " tablespace access_method compression ") || (on_target && strcmp(trait, "populated") == 0) ||
        (object_is(o, "extension") && is_among(trait, " version comment ")) ||
        (object_is(o, "sequence") && strcmp(trait, "unlogged") == 0) ||
        (is_access && object_is(o, "schema") && strcmp(o->name, "public") == 0 &&
         straddles(c, FIRST_WITH_OWNED_PUBLIC)))
        return NOTED;
    return COUNTED;
}

static bool has_items_of(const char *list, const char *other, const char *separator)
{
    for (const char *item = other, *end; *item; item = *end ? end + strlen(separator) : end) {
        const char *at = list;

        end = strstr(item, separator) ? strstr(item, separator) : item + strlen(item);
        while (at &&
               !(strncmp(at, item, (size_t)(end - item)) == 0 && (!at[end - item] || at[end - item] == *separator)))
            at = strstr(at, separator) ? strstr(at, separator) + strlen(separator) : NULL;
        if (!at)
            return false;
    }
    return true;
}

static bool same_items(const char *a, const char *b, const char *separator)
{
    return has_items_of(a, b, separator) && has_items_of(b, a, separator);
}

static const char *without_maintain(schema_comparison *c, const char *grants)
{
    static const char all[] = "DELETE, INSERT, REFERENCES, SELECT, TRIGGER, TRUNCATE, UPDATE";
    static const char *const forms[] = {", MAINTAIN", "MAINTAIN, "};
    char *text = arena_copy(&c->scratch, grants, strlen(grants) + 1);

    for (size_t i = 0; text && i < LENGTH(forms); i++)
        for (char *at; (at = strstr(text, forms[i]));)
            memmove(at, at + strlen(forms[i]), strlen(at + strlen(forms[i])) + 1);
    for (char *at; text && (at = strstr(text, all));)
        memmove(mempcpy(at, "ALL", strlen("ALL")), at + strlen(all), strlen(at + strlen(all)) + 1);
    return text ? text : grants;
}

static bool same_value(schema_comparison *c, const char *trait, const char *a, const char *b)
{
    if (!a || !b || strcmp(a, b) == 0)
        return a && b;
    if (strcmp(trait, "grants") == 0)
        return straddles(c, FIRST_WITH_MAINTAIN) ? same_items(without_maintain(c, a), without_maintain(c, b), ";")
                                                 : same_items(a, b, ";");
    if (strcmp(trait, "options") == 0)
        return same_items(a, b, ", ");
    /* A body in quotes is kept as it was written. */
    return is_among(trait, " definition default generated partition_key ") &&
           (c->object->catalog != CATALOG_FUNCTION || !strstr(a, "\nAS $")) &&
           same_code(a, b, c->sides[SOURCE].version != c->sides[TARGET].version);
}

/* A long value is shown from a little before the first difference. */
static const char *excerpt(schema_comparison *c, const char *value, const char *other)
{
    size_t start = 0;

    if (!value)
        return "none";
    while (other && strlen(value) > SHOWN_BYTES && value[start] && value[start] == other[start])
        start++;
    start = start > SHOWN_BYTES / 2 ? start - SHOWN_BYTES / 2 : 0;

    size_t size = strnlen(value + start, SHOWN_BYTES);

    return differences_format(c->found, "%s%s%s", start ? "..." : "",
                              differences_text(c->found, arena_text(&c->scratch, value + start, size)),
                              value[start + size] ? "..." : "");
}

static void add(schema_comparison *c, cf_difference_kind kind, weight w, const char *detail, const char *words)
{
    const cf_object *o = c->object;
    differences *f = c->found;
    const char *arguments = object_trait(o, "arguments");
    const char *name = kind_of(o) ? differences_name(f, o->schema, o->table, o->name) : differences_text(f, o->name);

    name = arguments ? differences_format(f, "%s(%s)", name, differences_text(f, arguments)) : name;
    differences_add(f, (cf_difference){differences_format(f, "%s %s: %s", o->kind, name, words), CF_ASPECT_SCHEMA, kind,
                                       w == NOTED, name, .detail = detail});
}

static const char *absence(cf_difference_kind kind)
{
    return kind == CF_MISSING ? "missing on the target" : "only on the target";
}

static const char *part_words(schema_comparison *c, const cf_part *part)
{
    return !part ? ""
                 : differences_format(c->found, "%s %s: ", object_is(c->object, "enum") ? "label" : "column",
                                      differences_name(c->found, "", "", part->name));
}

static void compare_trait(schema_comparison *c, const cf_part *part, const char *trait, const char *a, const char *b)
{
    weight w = a && b && strcmp(a, b) == 0 ? IGNORED : weigh(c, trait, b);

    if (w != IGNORED && !same_value(c, trait, a, b))
        add(c, CF_CHANGED, w, differences_text(c->found, trait),
            differences_format(c->found, "%s%s is %s on the source, and %s on the target", part_words(c, part), trait,
                               excerpt(c, a, b), excerpt(c, b, a)));
}

static void compare_traits(schema_comparison *c, const cf_part *part, cf_traits a, cf_traits b)
{
    for (int i = 0; i < a.count; i++)
        compare_trait(c, part, a.items[i].name, a.items[i].value, cf_trait_value(b, a.items[i].name));
    for (int i = 0; i < b.count; i++)
        if (!cf_trait_value(a, b.items[i].name))
            compare_trait(c, part, b.items[i].name, NULL, b.items[i].value);
}

static void add_lone_part(schema_comparison *c, cf_difference_kind kind, const cf_part *part)
{
    add(c, CF_CHANGED, COUNTED, differences_name(c->found, "", "", part->name),
        differences_format(c->found, "%s%s", part_words(c, part), absence(kind)));
}

static void compare_parts(schema_comparison *c, const cf_object *a, const cf_object *b)
{
    const cf_part *last = b->parts;
    bool is_in_order = true;

    for (int i = 0; i < a->part_count; i++) {
        const cf_part *other = object_part_named(b, a->parts[i].name);

        if (!other) {
            add_lone_part(c, CF_MISSING, &a->parts[i]);
            continue;
        }
        compare_traits(c, &a->parts[i], a->parts[i].traits, other->traits);
        is_in_order &= other >= last;
        last = other;
    }
    for (int i = 0; i < b->part_count; i++)
        if (!object_part_named(a, b->parts[i].name))
            add_lone_part(c, CF_EXTRA, &b->parts[i]);
    if (!is_in_order)
        add(c, CF_CHANGED, object_is(a, "table") ? NOTED : COUNTED, "order",
            object_is(a, "enum") ? "its labels are in another order" : "its columns are in another order");
}

/* The server names the copies of a foreign key, and each version in its own way. */
static bool is_made_by_another(const cf_object *o)
{
    return object_trait(o, "extension") || (object_is(o, "foreign key") && object_trait(o, "cloned"));
}

static bool goes_with_absent_table(const compare_side *own, const compare_side *other, const cf_object *o)
{
    return *o->table && side_find_table(own, o->schema, o->table) && !side_find_table(other, o->schema, o->table);
}

uint64_t compare_schema(const compare_side *sides, bool omits_owners, differences *found)
{
    schema_comparison c = {sides, omits_owners, found, NULL, {0}};
    uint64_t count = 0;

    for (int side = SOURCE; side < SIDES; side++) {
        cf_difference_kind kind = side == SOURCE ? CF_MISSING : CF_EXTRA;

        for (size_t i = 0; i < BUFFER_COUNT(&sides[side].objects, cf_object *); i++) {
            const cf_object *o = c.object = BUFFER_ITEMS(&sides[side].objects, const cf_object *)[i];
            const cf_object *other = find_namesake(&sides[!side], o);

            if (is_made_by_another(o))
                continue;
            count += side == SOURCE;
            if (!other && !goes_with_absent_table(&sides[side], &sides[!side], o))
                add(&c, kind, kind_of(o) && !(is_selective(&c) && object_trait(o, "only_inherited")) ? COUNTED : NOTED,
                    NULL, absence(kind));
            if (other && side == SOURCE && kind_of(o)) {
                compare_traits(&c, NULL, o->traits, other->traits);
                compare_parts(&c, o, other);
            }
            arena_reset(&c.scratch);
        }
    }
    arena_free(&c.scratch);
    return count;
}
