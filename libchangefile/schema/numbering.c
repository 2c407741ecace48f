/* Without a binding, a part has the name that it had before the change, unless someone has made that by hand. */
#include "schema/numbering.h"

bool has_parts_of(const cf_object *object, const cf_object *other)
{
    int next = 0;

    for (int i = 0; i < object->part_count && next < other->part_count; i++)
        next += strcmp(object->parts[i].name, other->parts[next].name) == 0;
    return next == other->part_count;
}

static void number_by_names(cf_object *draft, const cf_object *state)
{
    for (int i = 0; state && i < state->part_count; i++) {
        const cf_part *part = &state->parts[i];
        bool is_in_place = i < draft->part_count && strcmp(draft->parts[i].name, part->name) == 0;
        cf_part *namesake = is_in_place ? &draft_parts(draft)[i] : (cf_part *)object_part_named(draft, part->name);

        if (namesake && !namesake->number && !object_part_numbered(draft, part->number))
            namesake->number = part->number;
    }
}

const cf_object *number_parts(schema_diff *s, const object_diff *d, const cf_object *found, const tracked_table *bound)
{
    cf_object *draft = draft_of(&s->memory, found, 0);
    const cf_object *previous = s->again ? NULL : d->previous;
    bool is_as_before = previous && found->part_count == previous->part_count && has_parts_of(found, previous);
    bool is_done = d->after && !is_as_before && has_parts_of(found, d->after);

    if (!draft)
        return NULL;
    for (cf_part *part = draft_parts(draft); part < draft_parts(draft) + draft->part_count; part++) {
        if (!diff_is(d, KIND_ENUM))
            draft_set(&s->memory, &part->traits, "target_number",
                      arena_string(&s->memory, number_label(part->number).text));
        part->number = bound ? (uint32_t)tracked_source_of(bound, (int)part->number) : 0;
    }
    number_by_names(draft, is_done ? d->after : previous);
    number_by_names(draft, is_done ? previous : d->after);
    return draft;
}
