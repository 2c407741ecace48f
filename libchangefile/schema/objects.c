/* Turns the rows of the catalog queries into objects. */
#include "schema/objects.h"

#include "base/escape.h"
#include "codec/table.h"
#include "schema/graph_queries.h"
#include "schema/object_queries.h"

#include <stdlib.h>

enum { KEYS_AT_ONCE = 1000 };

/* An object whose parts and needs are still coming. */
typedef struct object_draft {
    cf_object object;
    int part_capacity;
    int need_capacity;
} object_draft;

typedef struct object_taker {
    object_describer *describer;
    uint32_t catalog;
} object_taker;

static uint32_t number_at(const catalog_row *row, int field)
{
    return (uint32_t)strtoul(row->fields[field].value, NULL, 10);
}

static void add_number(buffer *array, uint32_t number)
{
    buffer_printf(array, "%c%u", array->size ? ',' : '{', number);
}

static void add_key(object_describer *d, object_key key)
{
    add_number(&d->parameters[0], (uint32_t)(key >> 32));
    add_number(&d->parameters[1], (uint32_t)key);
}

static void clear_parameters(object_describer *d)
{
    for (size_t i = 0; i < LENGTH(d->parameters); i++)
        buffer_reset(&d->parameters[i]);
}

static bool ask(object_describer *d, const named_query *query, bool (*take)(void *, const catalog_row *, cf_error *),
                void *taker, cf_error *error)
{
    catalog_request request = {.query = query, .take = take, .taker = taker};

    for (size_t i = 0; i < LENGTH(d->parameters); i++) {
        buffer *parameter = &d->parameters[i];

        if (parameter->size > 0 && parameter->data[0] == '{' && parameter->data[parameter->size - 1] != '}')
            buffer_char(parameter, '}');
        request.parameters[i] = parameter->size ? buffer_text(parameter) : NULL;
        if (!buffer_check(parameter, error))
            return false;
    }
    return d->ask(d->context, &request, error);
}

static cf_traits traits_of(arena *memory, const catalog_row *row, int first)
{
    cf_trait given[MOST_CATALOG_FIELDS];
    int count = 0;

    for (const cf_trait *field = row->fields + first; field < row->fields + row->width; field++)
        if (field->value)
            given[count++] = (cf_trait){arena_string(memory, field->name), arena_string(memory, field->value)};
    return (cf_traits){arena_copy(memory, given, (size_t)count * sizeof *given), count};
}

static bool take_object(void *taker, const catalog_row *row, cf_error *error)
{
    object_describer *d = ((object_taker *)taker)->describer;
    uint32_t catalog = ((object_taker *)taker)->catalog;
    const char *texts[OBJECT_FIELD_COUNT];

    for (int i = 0; i < OBJECT_FIELD_COUNT; i++)
        texts[i] = arena_string(&d->memory, row->fields[i].value ? row->fields[i].value : "");
    if (schema_is_reserved(texts[catalog == CATALOG_SCHEMA ? 3 : 2]))
        return true;

    object_draft *draft = arena_zeroed(&d->memory, 1, sizeof *draft);

    if (!draft)
        return fail_memory(error);
    draft->object = (cf_object){.catalog = catalog,
                                .oid = number_at(row, 0),
                                .kind = texts[1],
                                .schema = texts[2],
                                .name = texts[3],
                                .table = texts[4],
                                .table_oid = number_at(row, 5),
                                .traits = traits_of(&d->memory, row, OBJECT_FIELD_COUNT)};
    buffer_append(&d->drafts, &draft, sizeof(object_draft *));
    return map_put(&d->by_key, KEY_OF(&draft->object), draft, error);
}

/* Room for one more item, in a copy of the array if that is full. */
static void *make_room(arena *memory, const void *items, int count, int *capacity, size_t size)
{
    void *larger = count == *capacity ? arena_alloc(memory, (size_t)(*capacity = count * 2 + 4) * size) : NULL;

    return memory->failed ? NULL
           : !larger      ? (void *)items
           : count        ? memcpy(larger, items, (size_t)count * size)
                          : larger;
}

static bool take_part(void *taker, const catalog_row *row, cf_error *error)
{
    object_describer *d = ((object_taker *)taker)->describer;
    object_draft *draft = map_get(&d->by_key, key_of(((object_taker *)taker)->catalog, number_at(row, 0)));

    if (!draft)
        return true;

    cf_object *o = &draft->object;
    cf_part *parts = make_room(&d->memory, o->parts, o->part_count, &draft->part_capacity, sizeof *parts);

    if (!parts)
        return fail_memory(error);
    parts[o->part_count++] = (cf_part){number_at(row, 1), arena_string(&d->memory, row->fields[2].value),
                                       traits_of(&d->memory, row, PART_FIELD_COUNT)};
    o->parts = parts;
    return true;
}

static bool take_need(void *describer, const catalog_row *row, cf_error *error)
{
    object_describer *d = describer;
    object_draft *draft = map_get(&d->by_key, key_of(number_at(row, 0), number_at(row, 1)));
    cf_object *o = &draft->object;
    cf_need *needs = make_room(&d->memory, o->needs, o->need_count, &draft->need_capacity, sizeof *needs);

    if (!needs)
        return fail_memory(error);
    needs[o->need_count++] =
        (cf_need){number_at(row, 2), number_at(row, 3), (int)number_at(row, 4), (cf_need_kind)number_at(row, 5)};
    o->needs = needs;
    return true;
}

#define IS_THIS(name, oid) catalog == (oid) ||
static bool is_only_named(uint32_t catalog)
{
    return NAMED_CATALOGS(IS_THIS) false;
}

/* The keys are of one catalog. */
static bool draft_objects(object_describer *d, const object_key *keys, size_t count, cf_error *error)
{
    object_taker taker = {d, (uint32_t)(keys[0] >> 32)};

    for (const catalog_description *c = catalog_descriptions;; c++) {
        size_t earlier = d->drafts.size;

        clear_parameters(d);
        for (size_t i = 0; (c->catalog ? c->catalog == taker.catalog : is_only_named(taker.catalog)) && i < count; i++)
            if (!map_get(&d->by_key, keys[i]))
                add_number(&d->parameters[0], (uint32_t)keys[i]);
        if (!c->catalog)
            buffer_string(&d->parameters[1], number_label(taker.catalog).text);
        if (d->parameters[0].size > 0 &&
            !(ask(d, &c->objects, take_object, &taker, error) &&
              (!c->parts.sql || d->drafts.size == earlier || ask(d, &c->parts, take_part, &taker, error))))
            return false;
        if (!c->catalog)
            return buffer_check(&d->drafts, error);
    }
}

static bool describe_some(object_describer *d, const object_key *keys, size_t count, buffer *objects, cf_error *error)
{
    arena_reset(&d->memory);
    buffer_reset(&d->drafts);
    map_free(&d->by_key, NULL);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && keys[end] >> 32 == keys[first] >> 32)
            end++;
        if (!draft_objects(d, keys + first, end - first, error))
            return false;
    }
    clear_parameters(d);
    for (size_t i = 0; i < BUFFER_COUNT(&d->drafts, object_draft *); i++)
        add_key(d, KEY_OF(&BUFFER_ITEMS(&d->drafts, object_draft *)[i]->object));
    if (d->drafts.size > 0 && !ask(d, &needs_query, take_need, d, error))
        return false;
    for (size_t i = 0; i < count; i++) {
        const object_draft *draft = map_get(&d->by_key, keys[i]);
        const cf_object *object = NULL;

        if (d->memory.failed || !buffer_reserve(objects, sizeof(cf_object *)))
            return fail_memory(error);
        if (draft && !(object = cf_object_create(&draft->object, error)))
            return false;
        buffer_append(objects, &object, object ? sizeof(cf_object *) : 0);
    }
    return true;
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const object_key *)a > *(const object_key *)b) - (*(const object_key *)a < *(const object_key *)b);
}

bool objects_describe(object_describer *d, const buffer *keys, buffer *objects, cf_error *error)
{
    size_t count = 0;

    buffer_reset(&d->sorted);
    buffer_append(&d->sorted, keys->data, keys->size);
    if (!buffer_check(keys, error) || !buffer_check(&d->sorted, error))
        return false;

    object_key *sorted = BUFFER_ITEMS(&d->sorted, object_key);

    if (keys->size > 0)
        qsort(sorted, BUFFER_COUNT(keys, object_key), sizeof *sorted, compare_keys);
    for (size_t i = 0; i < BUFFER_COUNT(keys, object_key); i++)
        if (count == 0 || sorted[count - 1] != sorted[i])
            sorted[count++] = sorted[i];
    for (size_t first = 0; first < count; first += KEYS_AT_ONCE)
        if (!describe_some(d, sorted + first, count - first < KEYS_AT_ONCE ? count - first : KEYS_AT_ONCE, objects,
                           error))
            return false;
    return true;
}

static bool take_key(void *found, const catalog_row *row, cf_error *error)
{
    object_key key = key_of(number_at(row, 0), number_at(row, 1));

    BUFFER_PUSH(found, key);
    return buffer_check(found, error);
}

bool objects_list(object_describer *d, buffer *found, cf_error *error)
{
    clear_parameters(d);
    return ask(d, &all_objects_query, take_key, found, error);
}

bool objects_owning(object_describer *d, const buffer *keys, buffer *found, cf_error *error)
{
    clear_parameters(d);
    for (size_t i = 0; i < BUFFER_COUNT(keys, object_key); i++)
        add_key(d, BUFFER_ITEMS(keys, object_key)[i]);
    return buffer_check(keys, error) && (keys->size == 0 || ask(d, &owners_query, take_key, found, error));
}

static bool take_dependent(void *found, const catalog_row *row, cf_error *error)
{
    object_dependent dependent = {key_of(number_at(row, 0), number_at(row, 1)), number_at(row, 2) - 1};

    BUFFER_PUSH(found, dependent);
    return buffer_check(found, error);
}

bool objects_depending(object_describer *d, const buffer *columns, buffer *found, cf_error *error)
{
    clear_parameters(d);
    for (size_t i = 0; i < BUFFER_COUNT(columns, object_column); i++) {
        add_key(d, BUFFER_ITEMS(columns, object_column)[i].key);
        add_number(&d->parameters[2], (uint32_t)BUFFER_ITEMS(columns, object_column)[i].column);
    }
    return buffer_check(columns, error) &&
           (columns->size == 0 || ask(d, &dependents_query, take_dependent, found, error));
}

bool objects_named(object_describer *d, const buffer *named, buffer *found, cf_error *error)
{
    clear_parameters(d);
    for (size_t i = 0; i < BUFFER_COUNT(named, cf_object *); i++) {
        const cf_object *object = BUFFER_ITEMS(named, const cf_object *)[i];

        escape_array_element(&d->parameters[0], object->schema);
        escape_array_element(&d->parameters[1], object->table);
        escape_array_element(&d->parameters[2], object->name);
    }
    return buffer_check(named, error) && (named->size == 0 || ask(d, &namesakes_query, take_key, found, error));
}

void objects_free(object_describer *d)
{
    for (size_t i = 0; i < LENGTH(d->parameters); i++)
        buffer_free(&d->parameters[i]);
    buffer_free(&d->sorted);
    buffer_free(&d->drafts);
    map_free(&d->by_key, NULL);
    arena_free(&d->memory);
}
