/* An object lives in one allocation, since a schema can have a hundred thousand of them. */
#include "codec/object.h"

#include "codec/frame.h"
#include "codec/message.h"

#include <stdlib.h>

typedef struct counted_object {
    cf_object object;
    size_t references;
    span texts; /* all of them, in a fixed order */
} counted_object;

/* Hands out the pieces of that allocation. Without memory it only measures. */
typedef struct layout {
    cf_trait *traits;
    char *text;
    size_t trait_count;
    size_t text_size;
} layout;

static const char *place_text(layout *l, const char *text)
{
    size_t size = strlen(text ? text : "") + 1;

    l->text_size += size;
    return l->text ? memcpy(l->text + l->text_size - size, text ? text : "", size) : NULL;
}

static cf_traits place_traits(layout *l, cf_traits traits)
{
    cf_trait *placed = l->traits ? l->traits + l->trait_count : NULL;

    l->trait_count += (size_t)traits.count;
    for (int i = 0; i < traits.count; i++) {
        const char *name = place_text(l, traits.items[i].name);
        const char *value = place_text(l, traits.items[i].value);

        if (placed)
            placed[i] = (cf_trait){name, value};
    }
    return (cf_traits){placed, traits.count};
}

static cf_object place_object(layout *l, const cf_object *from, cf_part *parts)
{
    cf_object object = *from;

    object.kind = place_text(l, from->kind);
    object.schema = place_text(l, from->schema);
    object.name = place_text(l, from->name);
    object.table = place_text(l, from->table);
    object.traits = place_traits(l, from->traits);
    object.parts = parts;
    for (int i = 0; i < from->part_count; i++) {
        const char *name = place_text(l, from->parts[i].name);
        cf_traits traits = place_traits(l, from->parts[i].traits);

        if (parts)
            parts[i] = (cf_part){from->parts[i].number, name, traits};
    }
    return object;
}

const cf_object *cf_object_create(const cf_object *description, cf_error *error)
{
    size_t parts_size = (size_t)description->part_count * sizeof(cf_part);
    size_t needs_size = (size_t)description->need_count * sizeof(cf_need);
    layout measured = {0};

    place_object(&measured, description, NULL);

    size_t traits_size = measured.trait_count * sizeof(cf_trait);
    counted_object *c = allocate(sizeof *c + parts_size + traits_size + needs_size + measured.text_size, error);

    if (!c)
        return NULL;

    cf_part *parts = (cf_part *)(c + 1);
    cf_trait *traits = (cf_trait *)(parts + description->part_count);
    cf_need *needs = (cf_need *)(traits + measured.trait_count);
    layout l = {.traits = traits, .text = (char *)(needs + description->need_count)};

    *c = (counted_object){place_object(&l, description, parts), 1, {l.text, measured.text_size}};
    c->object.needs = needs_size ? memcpy(needs, description->needs, needs_size) : needs;
    return &c->object;
}

const cf_object *cf_object_retain(const cf_object *object)
{
    if (object)
        ((counted_object *)object)->references++;
    return object;
}

void cf_object_release(const cf_object *object)
{
    if (object && --((counted_object *)object)->references == 0)
        free((void *)object);
}

void object_assign(const cf_object **holder, const cf_object *object)
{
    cf_object_retain(object);
    cf_object_release(*holder);
    *holder = object;
}

void object_release(void *object)
{
    cf_object_release(object);
}

void objects_release(buffer *objects)
{
    for (size_t i = 0; i < BUFFER_COUNT(objects, cf_object *); i++)
        cf_object_release(BUFFER_ITEMS(objects, const cf_object *)[i]);
    buffer_free(objects);
}

static bool same_traits(cf_traits a, cf_traits b)
{
    for (int i = 0; a.count == b.count && i < a.count; i++)
        if (strcmp(a.items[i].name, b.items[i].name) != 0 ||
            (strcmp(a.items[i].value, b.items[i].value) != 0 && strcmp(a.items[i].name, "writer_id") != 0))
            return false;
    return a.count == b.count;
}

bool object_same_parts(const cf_object *a, const cf_object *b)
{
    for (int i = 0; a->part_count == b->part_count && i < a->part_count; i++)
        if (a->parts[i].number != b->parts[i].number)
            return false;
    return a->part_count == b->part_count;
}

bool change_keeps_definition(const cf_change *change)
{
    const cf_object *a = change->previous_object;
    const cf_object *b = change->object;

    if (!a || !b || !object_is(b, "table") || a->part_count != b->part_count || a->need_count != b->need_count)
        return false;
    for (int i = 0; i < a->part_count; i++)
        if (a->parts[i].number != b->parts[i].number || strcmp(a->parts[i].name, b->parts[i].name) != 0 ||
            !same_traits(a->parts[i].traits, b->parts[i].traits))
            return false;
    return strcmp(a->name, b->name) == 0 && strcmp(a->schema, b->schema) == 0 && same_traits(a->traits, b->traits) &&
           (a->need_count == 0 || memcmp(a->needs, b->needs, (size_t)a->need_count * sizeof *a->needs) == 0);
}

bool object_is_too_large(const cf_object *object)
{
    enum { PART_OVERHEAD = 16 };

    return object && ((const counted_object *)object)->texts.size + (size_t)object->part_count * PART_OVERHEAD >
                         DEFINITION_SIZE_LIMIT;
}

bool object_identical(const cf_object *a, const cf_object *b)
{
    if (!a || !b || a == b)
        return a == b;
    if (KEY_OF(a) != KEY_OF(b) || a->table_oid != b->table_oid || a->traits.count != b->traits.count ||
        a->part_count != b->part_count || a->need_count != b->need_count ||
        memcmp(a->needs, b->needs, (size_t)a->need_count * sizeof *a->needs) != 0)
        return false;
    for (int i = 0; i < a->part_count; i++)
        if (a->parts[i].number != b->parts[i].number || a->parts[i].traits.count != b->parts[i].traits.count)
            return false;
    return span_equal(((const counted_object *)a)->texts, ((const counted_object *)b)->texts);
}

const char *cf_trait_value(cf_traits traits, const char *name)
{
    for (int i = 0; i < traits.count; i++)
        if (strcmp(traits.items[i].name, name) == 0)
            return traits.items[i].value;
    return NULL;
}

const cf_part *object_part_numbered(const cf_object *object, uint32_t number)
{
    /* Columns mostly stand at their number. */
    if (object && number - 1 < (uint32_t)object->part_count && object->parts[number - 1].number == number)
        return &object->parts[number - 1];
    for (int i = 0; object && i < object->part_count; i++)
        if (object->parts[i].number == number)
            return &object->parts[i];
    return NULL;
}

const cf_part *object_part_named(const cf_object *object, const char *name)
{
    for (int i = 0; object && i < object->part_count; i++)
        if (strcmp(object->parts[i].name, name) == 0)
            return &object->parts[i];
    return NULL;
}

static Chg__Trait **pack_traits(arena *a, cf_traits traits, size_t *count)
{
    Chg__Trait **messages = message_array(&chg__trait__descriptor, a, *count = (size_t)traits.count);

    for (int i = 0; messages && i < traits.count; i++) {
        messages[i]->name = field_of_text(traits.items[i].name);
        messages[i]->value = field_of_text(traits.items[i].value);
    }
    return messages;
}

void object_pack(buffer *out, const cf_object *object)
{
    Chg__Object m = CHG__OBJECT__INIT;
    arena a = {0};

    m.catalog = object->catalog;
    m.oid = object->oid;
    m.kind = field_of_text(object->kind);
    m.schema = field_of_text(object->schema);
    m.name = field_of_text(object->name);
    m.table = field_of_text(object->table);
    m.table_oid = object->table_oid;
    m.traits = pack_traits(&a, object->traits, &m.n_traits);
    m.parts = message_array(&chg__part__descriptor, &a, m.n_parts = (size_t)object->part_count);
    for (int i = 0; m.parts && i < object->part_count; i++) {
        m.parts[i]->number = object->parts[i].number;
        m.parts[i]->name = field_of_text(object->parts[i].name);
        m.parts[i]->traits = pack_traits(&a, object->parts[i].traits, &m.parts[i]->n_traits);
    }
    m.needs = message_array(&chg__need__descriptor, &a, m.n_needs = (size_t)object->need_count);
    for (int i = 0; m.needs && i < object->need_count; i++) {
        m.needs[i]->catalog = object->needs[i].catalog;
        m.needs[i]->oid = object->needs[i].oid;
        m.needs[i]->column = (uint32_t)object->needs[i].column;
        m.needs[i]->kind = (Chg__Need__Kind)object->needs[i].kind;
    }
    if (a.failed)
        out->failed = true;
    else
        message_pack(out, &m.base);
    arena_free(&a);
}

static cf_traits unpack_traits(arena *a, Chg__Trait *const *messages, size_t count)
{
    cf_trait *traits = arena_zeroed(a, count, sizeof *traits);

    for (size_t i = 0; traits && i < count; i++)
        traits[i] = (cf_trait){field_text(a, messages[i]->name), field_text(a, messages[i]->value)};
    return (cf_traits){traits, traits ? (int)count : 0};
}

static const cf_object *unpack_message(arena *a, const Chg__Object *m, cf_error *error)
{
    cf_part *parts = arena_zeroed(a, m->n_parts, sizeof *parts);
    cf_need *needs = arena_zeroed(a, m->n_needs, sizeof *needs);
    cf_object object = {m->catalog,
                        m->oid,
                        field_text(a, m->kind),
                        field_text(a, m->schema),
                        field_text(a, m->name),
                        field_text(a, m->table),
                        m->table_oid,
                        unpack_traits(a, m->traits, m->n_traits),
                        parts,
                        parts ? (int)m->n_parts : 0,
                        needs,
                        needs ? (int)m->n_needs : 0};
    bool is_sound = true;

    for (size_t i = 0; parts && i < m->n_parts; i++)
        parts[i] = (cf_part){m->parts[i]->number, field_text(a, m->parts[i]->name),
                             unpack_traits(a, m->parts[i]->traits, m->parts[i]->n_traits)};
    for (size_t i = 0; needs && i < m->n_needs; i++) {
        needs[i] = (cf_need){m->needs[i]->catalog, m->needs[i]->oid, (int)m->needs[i]->column,
                             (cf_need_kind)m->needs[i]->kind};
        is_sound &= (unsigned)needs[i].kind <= CF_NEEDS_LATER;
    }
    return (!a->failed || fail_memory(error)) && (is_sound || fail_damaged(error, "Object message is malformed"))
               ? cf_object_create(&object, error)
               : NULL;
}

const cf_object *object_unpack(span bytes, cf_error *error)
{
    arena a = {0};
    const Chg__Object *message = message_unpack(&chg__object__descriptor, &a, bytes, error);
    const cf_object *object = message ? unpack_message(&a, message, error) : NULL;

    arena_free(&a);
    return object;
}

bool object_is_ever_selected(const cf_object *object)
{
    static const char *const kinds[] = {"table",        "composite type", "enum",      "domain",
                                        "domain check", "range",          "schema",    "collation",
                                        "extension",    "function",       "procedure", "sequence"};

    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (object_is(object, kinds[i]))
            return true;
    return object->table_oid != 0;
}
