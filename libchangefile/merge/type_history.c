/* Keeps the lifetime of each label and attribute, and what each type is made of. */
#include "merge/type_history.h"

#include "codec/object.h"
#include "codec/table.h"

#include <stdlib.h>

enum { OPAQUE_TYPE = 1, FIRST_USER_OID = 16384 };

static uint32_t oid_in(const char *trait)
{
    return trait ? (uint32_t)strtoul(trait, NULL, 10) : 0;
}

static void free_type(void *entry)
{
    known_type *type = entry;

    if (!type)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&type->members, type_member); i++)
        free(BUFFER_ITEMS(&type->members, type_member)[i].label);
    buffer_free(&type->members);
    free(type);
}

static bool add_member(known_type *type, const cf_part *part, run_number since, cf_error *error)
{
    type_member member = {part->number, oid_in(part_trait(part, "type_id")), NULL, since, STILL_THERE};

    if (!buffer_reserve(&type->members, sizeof member) ||
        (type->form == FORM_ENUM && !(member.label = strdup(part->name))))
        return fail_memory(error);
    BUFFER_PUSH(&type->members, member);
    return true;
}

/* Ends the members that the object no longer has, and adds those that are new. */
static bool take_members(type_history *h, known_type *type, const cf_object *object, bool is_new, cf_error *error)
{
    map fresh = {0};
    bool done = true;

    for (int i = 0; done && i < object->part_count; i++)
        done = map_put(&fresh, object->parts[i].number, (void *)&object->parts[i], error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&type->members, type_member); i++) {
        type_member *member = &BUFFER_ITEMS(&type->members, type_member)[i];
        const cf_part *part = map_get(&fresh, member->number);

        if (member->until != STILL_THERE)
            continue;
        if (part && (!member->label || strcmp(member->label, part->name) == 0)) {
            member->type = oid_in(part_trait(part, "type_id"));
            map_remove(&fresh, member->number);
        } else {
            member->until = type->changed_in = h->run;
        }
    }
    for (int i = 0; done && i < object->part_count; i++) {
        if (!map_remove(&fresh, object->parts[i].number))
            continue;
        done = add_member(type, &object->parts[i], is_new ? 0 : h->run, error);
        if (!is_new && type->form == FORM_COMPOSITE)
            type->changed_in = h->run;
    }
    map_free(&fresh, NULL);
    return done;
}

/* One of the types that come and go with an object. */
typedef struct type_role {
    uint32_t oid;
    type_form form;
    uint32_t inner;
} type_role;

static bool take_role(type_history *h, const type_role *role, const cf_object *object, cf_error *error)
{
    known_type *type = map_get(&h->types, role->oid);
    bool is_new = !type;

    if (is_new && !(type = map_ensure(&h->types, role->oid, sizeof *type, error)))
        return false;
    if (!is_new && type->form != role->form)
        return fail(error, CF_ERROR_REFUSED, "cannot follow the type with OID %u: it changes its kind", role->oid);
    type->form = role->form;
    type->inner = role->inner;
    if (role->form > FORM_COMPOSITE)
        return true;
    if (!take_members(h, type, object, is_new, error))
        return false;
    if (type->changed_in == h->run && !object->table_oid)
        h->blind_in = h->run;
    return true;
}

static bool take_object(type_history *h, const cf_object *object, bool is_dropped, cf_error *error)
{
    uint32_t row_type = oid_in(object_trait(object, "row_type_id"));
    uint32_t multirange = oid_in(object_trait(object, "multirange_id"));
    uint32_t own = object->catalog == CATALOG_TYPE ? object->oid : row_type;
    const type_role roles[] = {
        {own,
         row_type                     ? FORM_COMPOSITE
         : object_is(object, "enum")  ? FORM_ENUM
         : object_is(object, "range") ? FORM_RANGE
                                      : FORM_DOMAIN,
         oid_in(object_trait(object, "type_id"))},
        {oid_in(object_trait(object, "array_id")), FORM_ARRAY, own},
        {multirange, FORM_MULTIRANGE, own},
        {oid_in(object_trait(object, "multirange_array_id")), FORM_ARRAY, multirange},
    };

    h->changes += own != 0;
    for (size_t i = 0; own && i < LENGTH(roles); i++) {
        if (is_dropped)
            free_type(map_remove(&h->types, roles[i].oid));
        else if (roles[i].oid && !take_role(h, &roles[i], object, error))
            return false;
    }
    if (!row_type)
        return true;

    uint32_t *entry = is_dropped ? NULL : map_ensure(&h->row_types, object->oid, sizeof *entry, error);
    if (entry)
        *entry = row_type;
    else
        free(map_remove(&h->row_types, object->oid));
    return entry || is_dropped;
}

bool types_take(type_history *h, const cf_change *change, cf_error *error)
{
    if (change->op == CF_BEGIN) {
        h->has_objects = change->source->format >= 2;
        h->is_whole = h->has_objects && (h->is_whole || (change->transaction->flags & CF_SNAPSHOT));
    }
    h->run += change->starts_run;
    if (change->op != CF_OBJECT)
        return true;

    /* Of a type that is met as it changes, the former state stands for all the time before. */
    const cf_object *former = change->previous_object;
    bool is_known = former && map_get(former->catalog == CATALOG_TYPE ? &h->types : &h->row_types, former->oid);
    return (!former || is_known || take_object(h, former, false, error)) &&
           take_object(h, change_object(change), !change->object, error);
}

uint32_t types_of_column(const type_history *h, const cf_table *table, const cf_column *column)
{
    /* A table's own description has the labels of a column that holds an enum, or an array of one. */
    if (column->storage != CF_OTHER || column->label_count > 0 || column->base_type.kind == 'b' ||
        type_is_builtin(&column->base_type))
        return OPAQUE_TYPE;

    const uint32_t *row_type = map_get(&h->row_types, table->oid);
    const known_type *type = row_type ? map_get(&h->types, *row_type) : NULL;
    for (size_t i = 0; type && i < BUFFER_COUNT(&type->members, type_member); i++)
        if (BUFFER_ITEMS(&type->members, type_member)[i].number == (uint32_t)column->number)
            return BUFFER_ITEMS(&type->members, type_member)[i].type;
    return 0;
}

static run_number reach_changed_in(type_history *h, uint32_t oid, int depth)
{
    known_type *type = map_get(&h->types, oid);

    if (!type)
        return oid == 0 || (oid >= FIRST_USER_OID && !h->is_whole) ? h->blind_in : 0;
    if (depth > DEEPEST_TYPE)
        return h->run;
    if (type->reach_as_of == h->changes)
        return type->reach_changed_in;
    type->reach_as_of = h->changes;
    type->reach_changed_in = type->inner ? reach_changed_in(h, type->inner, depth + 1) : type->changed_in;
    for (size_t i = 0; type->form == FORM_COMPOSITE && i < BUFFER_COUNT(&type->members, type_member); i++) {
        run_number run = reach_changed_in(h, BUFFER_ITEMS(&type->members, type_member)[i].type, depth + 1);

        type->reach_changed_in = run > type->reach_changed_in ? run : type->reach_changed_in;
    }
    return type->reach_changed_in;
}

run_number types_changed_in(type_history *h, uint32_t type)
{
    return reach_changed_in(h, type, 0);
}

void types_free(type_history *h)
{
    map_free(&h->types, free_type);
    map_free(&h->row_types, free);
    *h = (type_history){0};
}
