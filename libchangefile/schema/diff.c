/* The list of entries, and maps from names. */
#include "schema/diff.h"

#include <stdlib.h>
#include <xxhash.h>

object_diff *diff_add(schema_diff *s, object_key key, const cf_object *any_state)
{
    object_diff *d = map_get(&s->by_key, key);
    cf_error ignored;

    if (!d) {
        d = arena_zeroed(&s->memory, 1, sizeof *d);
        if (!d || !buffer_reserve(&s->all, sizeof(object_diff *)) || !map_put(&s->by_key, key, d, &ignored)) {
            s->memory.failed = true;
            return NULL;
        }
        buffer_append(&s->all, &d, sizeof(object_diff *));
        d->key = key;
        d->level = key & TARGETS_OWN ? FOLLOW_ALL : s->options->level;
    }
    d->kind = kind_of(any_state);
    return d;
}

const cf_object *diff_own(schema_diff *s, const cf_object *object)
{
    buffer_append(&s->owned, &object, sizeof(cf_object *));
    s->memory.failed |= !object || s->owned.failed;
    if (!s->owned.failed)
        return object;
    cf_object_release(object);
    return NULL;
}

bool diff_check(const schema_diff *s, cf_error *error)
{
    return !s->memory.failed || fail_memory(error);
}

void diff_free(schema_diff *s)
{
    buffer_free(&s->all);
    map_free(&s->by_key, NULL);
    map_free(&s->schemas, NULL);
    objects_release(&s->owned);
    objects_release(&s->found);
    arena_free(&s->memory);
}

object_diff *diff_of_relation(const schema_diff *s, const char *oids)
{
    return oids ? map_get(&s->by_key, key_of(CATALOG_RELATION, (uint32_t)strtoul(oids, NULL, 10))) : NULL;
}

bool diff_is_redefined(const object_diff *d)
{
    const cf_object *was = d->previous;

    if (!same_text(d->found->kind, d->after->kind) ||
        !object_trait(d->found, "identity") != !object_trait(d->after, "identity"))
        return true;
    /* Its parent's has replaced it. */
    if (diff_is(d, KIND_TRIGGER) && object_trait(d->after, "cloned") && !object_trait(d->found, "cloned"))
        return true;
    return was && !d->described && !object_trait(d->after, "cloned") && !object_trait(was, "cloned") &&
           (trait_changed(was->traits, d->after->traits, "manner") ||
            (diff_has(d, KIND_REMADE) && definition_changed(was, d->after)));
}

static uint64_t hash_on(uint64_t seed, const char *text)
{
    return XXH3_64bits_withSeed(text ? text : "", strlen(text ? text : ""), seed);
}

uint64_t schema_hash(const char *schema)
{
    return hash_on(0, schema);
}

uint64_t name_hash(const cf_object *object, unsigned space)
{
    const object_kind *kind = kind_of(object);
    /* Of what is only named, these share a space with what is followed. */
    unsigned spaces = kind                                  ? kind->spaces
                      : object->catalog == CATALOG_TYPE     ? SPACE_TYPE
                      : object->catalog == CATALOG_RELATION ? SPACE_RELATION | SPACE_TYPE
                                                            : SPACE_OF_KIND;
    bool within_table = space == SPACE_CONSTRAINT || (space == SPACE_OF_KIND && kind && (kind->flags & KIND_ON_TABLE));

    if (!(spaces & space))
        return 0;

    uint64_t hash = hash_on(hash_on(space, object->schema), object->name);

    hash = hash_on(hash, within_table ? object->table : object_trait(object, "arguments"));
    return hash_on(hash, space == SPACE_OF_KIND ? object->kind : "") | 1;
}

void names_put(schema_diff *s, map *names, const cf_object *object, const void *value)
{
    cf_error ignored;

    for (unsigned space = 1; space <= SPACE_FUNCTION; space *= 2) {
        uint64_t hash = name_hash(object, space);

        s->memory.failed |= hash && !map_put(names, hash, (void *)value, &ignored);
    }
}

void *names_get(const map *names, const cf_object *object)
{
    void *value = NULL;

    for (unsigned space = 1; !value && names->count > 0 && space <= SPACE_FUNCTION; space *= 2)
        value = map_get(names, name_hash(object, space));
    return value;
}
