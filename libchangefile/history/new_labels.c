/* Each label has the name that it had first. One whose name was another's until then cannot go ahead. */
#include "history/new_labels.h"

#include "codec/object.h"

#include <stdlib.h>

typedef struct grown_enum {
    const cf_object *first;
    const cf_object *state;
    bool has_grown;
    bool was_renamed;
} grown_enum;

static bool grow(grown_enum *e, const cf_object *next, cf_error *error)
{
    cf_object grown = *e->state;
    cf_part *labels = allocate((size_t)next->part_count * sizeof *labels + 1, error);

    grown.parts = labels;
    grown.part_count = 0;
    for (int i = 0; labels && i < next->part_count; i++) {
        const cf_part *first = object_part_numbered(e->state, next->parts[i].number);

        e->was_renamed |= first && strcmp(first->name, next->parts[i].name) != 0;
        if (first || !object_part_named(e->state, next->parts[i].name))
            labels[grown.part_count++] = first ? *first : next->parts[i];
    }
    e->was_renamed |= strcmp(grown.name, next->name) != 0 || strcmp(grown.schema, next->schema) != 0;
    e->has_grown |= grown.part_count > e->state->part_count;

    const cf_object *state = labels ? cf_object_create(&grown, error) : NULL;

    free(labels);
    if (state)
        object_assign(&e->state, state);
    cf_object_release(state);
    return state != NULL;
}

bool new_labels_take(new_labels *n, const cf_change *change, cf_error *error)
{
    const cf_object *object = change->object;

    if (!object || !object_is(object, "enum") || !(change->flags & (CF_CREATED | CF_ALTERED)))
        return true;

    bool is_first = !map_get(&n->enums, object->oid);
    grown_enum *e = map_ensure(&n->enums, object->oid, sizeof *e, error);

    if (e && is_first) {
        e->first = cf_object_retain(change->previous_object);
        e->state = cf_object_retain(change->previous_object);
    }
    return e && (!e->state || grow(e, object, error));
}

bool new_labels_give(const new_labels *n, change_sink sink, void *context, cf_error *error)
{
    const grown_enum *e;

    for (size_t at = 0; (e = map_next(&n->enums, &at));) {
        cf_change growth = {.op = CF_OBJECT, .flags = CF_ALTERED, .object = e->state, .previous_object = e->first};

        if (e->has_grown && e->was_renamed && !sink(context, &growth, error))
            return false;
    }
    return true;
}

static void free_enum(void *e)
{
    cf_object_release(((grown_enum *)e)->first);
    cf_object_release(((grown_enum *)e)->state);
    free(e);
}

void new_labels_free(new_labels *n)
{
    map_free(&n->enums, free_enum);
}
