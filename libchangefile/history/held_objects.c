/* States wait in a sorter, since a schema can be larger than memory. A sequence takes little, and stays in a map. */
#include "history/held_objects.h"

#include "codec/object.h"

#include <stdlib.h>

typedef struct held_sequence {
    const cf_object *object; /* NULL if the history does not describe it */
    const cf_object *sample;
} held_sequence;

bool held_take_state(held_objects *h, const cf_change *change, cf_error *error)
{
    char key[8];

    store_be64(key, KEY_OF(change_object(change)));
    buffer_reset(&h->packed);
    if (change->object)
        object_pack(&h->packed, change->object);
    return buffer_check(&h->packed, error) &&
           sorter_add(&h->states, (span){key, sizeof key}, buffer_span(&h->packed), error);
}

static bool give_state(span packed, change_sink sink, void *context, cf_error *error)
{
    const cf_object *object = packed.size ? object_unpack(packed, error) : NULL;
    bool done = packed.size == 0 || (object && sink(context, &(cf_change){.op = CF_OBJECT, .object = object}, error));

    cf_object_release(object);
    return done;
}

bool held_give_states(held_objects *h, change_sink sink, void *context, cf_error *error)
{
    sort_item item;
    cf_step step = sorter_next(&h->states, &item, error);

    while (step == CF_MORE) {
        object_key key = load_be64(item.key.data);

        buffer_reset(&h->packed);
        buffer_append(&h->packed, item.payload.data, item.payload.size);
        if (!buffer_check(&h->packed, error) || (step = sorter_next(&h->states, &item, error)) == CF_FAILED)
            return false;
        if ((step == CF_DONE || load_be64(item.key.data) != key) &&
            !give_state(buffer_span(&h->packed), sink, context, error))
            return false;
    }
    sorter_clear(&h->states);
    return step == CF_DONE;
}

static void free_sequence(void *entry)
{
    held_sequence *s = entry;

    if (s) {
        cf_object_release(s->object);
        cf_object_release(s->sample);
    }
    free(s);
}

static int64_t number_after(const char *text, const char *words, int64_t otherwise)
{
    const char *found = text ? strstr(text, words) : NULL;

    return found ? strtoll(found + strlen(words), NULL, 10) : otherwise;
}

static int64_t value_of(const cf_object *sample)
{
    return number_after(object_trait(sample, "value"), "", 0);
}

static bool is_called(const cf_object *sample)
{
    const char *called = object_trait(sample, "called");

    return called && *called == 't';
}

/* Where the direction is not known, the later sample counts. */
static bool is_behind(const cf_object *sample, const held_sequence *s)
{
    int64_t increment = number_after(object_trait(s->object, "definition"), "INCREMENT BY ", 0);

    if (!s->sample || value_of(sample) == value_of(s->sample))
        return s->sample && !is_called(sample);
    return increment != 0 && (value_of(sample) < value_of(s->sample)) == (increment > 0);
}

static bool is_out_of_bounds(const held_sequence *s)
{
    const char *definition = object_trait(s->object, "definition");

    return value_of(s->sample) < number_after(definition, "MINVALUE ", INT64_MIN) ||
           value_of(s->sample) > number_after(definition, "MAXVALUE ", INT64_MAX);
}

bool held_take_sample(held_objects *h, const cf_change *change, cf_error *error)
{
    const cf_object *object = change_object(change);

    if (change->op == CF_OBJECT && !object_is(object, "sequence"))
        return true;
    if (!change->object) {
        free_sequence(map_remove(&h->sequences, object->oid));
        return true;
    }

    held_sequence *s = map_ensure(&h->sequences, object->oid, sizeof *s, error);
    if (!s)
        return false;
    if (change->op == CF_OBJECT)
        object_assign(&s->object, object);
    else if (!is_behind(object, s))
        object_assign(&s->sample, object);
    if (change->op == CF_OBJECT && is_out_of_bounds(s))
        object_assign(&s->sample, NULL);
    return true;
}

static bool give_sample(const held_sequence *s, change_sink sink, void *context, cf_error *error)
{
    const cf_object *named = s->object ? s->object : s->sample;
    cf_object renamed = *s->sample;

    renamed.schema = named->schema;
    renamed.name = named->name;
    renamed.table = named->table;
    renamed.table_oid = named->table_oid;

    const cf_object *sample = cf_object_create(&renamed, error);
    bool done = sample && sink(context, &(cf_change){.op = CF_SEQUENCE, .object = sample}, error);
    cf_object_release(sample);
    return done;
}

bool held_give_samples(held_objects *h, bool only_described, change_sink sink, void *context, cf_error *error)
{
    const held_sequence *s;

    for (size_t at = 0; (s = map_next(&h->sequences, &at));)
        if (s->sample && (s->object || !only_described) && !give_sample(s, sink, context, error))
            return false;
    return true;
}

void held_free(held_objects *h)
{
    sorter_clear(&h->states);
    map_free(&h->sequences, free_sequence);
    buffer_free(&h->packed);
}
