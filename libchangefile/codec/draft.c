/* Traits are copied when they are written, so a draft costs little more than its parts. */
#include "codec/draft.h"

#include <stdio.h>

cf_object *draft_of(arena *memory, const cf_object *object, int more_parts)
{
    cf_object *draft = object ? arena_copy(memory, object, sizeof *object) : NULL;
    cf_part *parts =
        draft ? arena_zeroed(memory, (size_t)object->part_count + (size_t)more_parts, sizeof *parts) : NULL;

    if (!parts)
        return NULL;
    draft->parts =
        object->part_count ? memcpy(parts, object->parts, (size_t)object->part_count * sizeof *parts) : parts;
    return draft;
}

void draft_set(arena *memory, cf_traits *traits, const char *name, const char *value)
{
    if (same_text(cf_trait_value(*traits, name), value))
        return;

    cf_trait *items = arena_zeroed(memory, (size_t)traits->count + 1, sizeof *items);
    int count = 0;

    for (int i = 0; items && i < traits->count; i++)
        if (strcmp(traits->items[i].name, name) != 0)
            items[count++] = traits->items[i];
    if (items && value)
        items[count++] = (cf_trait){name, value};
    *traits = (cf_traits){items, count};
}

void draft_copy(arena *memory, cf_traits *to, cf_traits from, const char *name)
{
    draft_set(memory, to, name, cf_trait_value(from, name));
}

const char *next_name(arena *memory, const char **at)
{
    const char *start = *at;
    bool is_quoted = false;

    if (!start || !*start)
        return NULL;
    for (; **at && (is_quoted || **at != ','); ++*at)
        is_quoted ^= **at == '"';

    const char *name = arena_text(memory, start, (size_t)(*at - start));

    *at += strspn(*at, ", ");
    return name;
}

bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static const char *skip_quoting(const char *at)
{
    static const char own_schema[] = "pg_catalog";

    at += strspn(at, "\"'");
    if (strncmp(at, own_schema, strlen(own_schema)) == 0)
        at += strlen(own_schema) + strspn(at + strlen(own_schema), "\".");
    return at;
}

bool same_names(const char *a, const char *b)
{
    if (!a || !b)
        return a == b;
    while (a = skip_quoting(a), b = skip_quoting(b), *a && *a == *b)
        a++, b++;
    return *a == *b;
}

bool trait_changed(cf_traits before, cf_traits after, const char *name)
{
    char twin[64];

    snprintf(twin, sizeof twin, "%s_id", name);

    const char *old_id = cf_trait_value(before, twin);
    const char *new_id = cf_trait_value(after, twin);

    return old_id && new_id ? !same_text(old_id, new_id)
                            : !same_text(cf_trait_value(before, name), cf_trait_value(after, name));
}

bool definition_changed(const cf_object *before, const cf_object *after)
{
    return !same_text(object_trait(before, "definition"), object_trait(after, "definition")) ||
           !same_text(object_trait(before, "meaning_id"), object_trait(after, "meaning_id"));
}
