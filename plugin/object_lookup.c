/* Asks for objects in batches, and singles out any that the server cannot print. */
#include "object_lookup.h"

#include "catalog.h"
#include "report.h"

#include "schema/named_only.h"

#include "lib/qunique.h"
#include "utils/memutils.h"

enum { KEYS_AT_ONCE = 500 };

struct object_lookup {
    heartbeat heart;
    exclusions *excluded;
    object_describer describer;
    object_selection selection;
    MemoryContext table_memory;
    buffer objects; /* of const cf_object * */
    const cf_object *selected;
    named_only named;
    buffer dependents; /* of object_dependent */
};

static bool find_table(void *context, uint32_t oid, cf_table *table, cf_column **columns, cf_error *error)
{
    object_lookup *l = context;
    bool exists;

    (void)error;
    MemoryContextReset(l->table_memory);

    MemoryContext caller = MemoryContextSwitchTo(l->table_memory);
    description *d = catalog_find_table(oid, NULL, &exists);
    if (d) {
        exclusions_hold(l->excluded, d);
        catalog_complete(d, true, NULL);
        *table = d->table;
        *columns = d->columns;
    }
    MemoryContextSwitchTo(caller);
    return true;
}

static void release(void *argument)
{
    object_lookup *l = argument;

    objects_free(&l->describer);
    object_selection_free(&l->selection);
    objects_release(&l->objects);
    cf_object_release(l->selected);
    cf_object_release(l->named.object);
    buffer_free(&l->dependents);
}

object_lookup *lookup_create(cf_selector *selector, exclusions *excluded, heartbeat heart)
{
    object_lookup *l = palloc(sizeof *l);

    *l = (object_lookup){.heart = heart,
                         .excluded = excluded,
                         .describer = {.ask = server_ask_catalog, .context = &l->heart},
                         .selection = {.selector = selector, .find_table = find_table, .context = l}};
    l->table_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt selection", ALLOCSET_DEFAULT_SIZES);
    release_with_context(CurrentMemoryContext, release, l);
    return l;
}

/* It compares object_column too, by its first field. */
static int compare_keys(const void *a, const void *b)
{
    return (*(const object_key *)a > *(const object_key *)b) - (*(const object_key *)a < *(const object_key *)b);
}

static int compare_columns(const void *a, const void *b)
{
    int order = compare_keys(a, b);

    return order ? order : ((const object_column *)a)->column - ((const object_column *)b)->column;
}

/* Sorts the items and drops repeats. The buffer is then empty, but the items, whose count this gives, are still there.
 */
static size_t take_distinct(buffer *items, size_t size, int (*compare)(const void *, const void *))
{
    size_t count = items->size / size;

    if (items->failed)
        report_out_of_memory();
    items->size = 0;
    if (count > 1)
        qsort(items->data, count, size, compare);
    return qunique(items->data, count, size, compare);
}

static buffer batch_of(const buffer *items, size_t size, size_t first, size_t count, size_t most)
{
    return (buffer){.data = items->data + first * size, .size = Min(count - first, most) * size};
}

static found_object find_named(object_lookup *l, object_key key, const char *adjective)
{
    cf_error error;

    object_assign(&l->named.object, NULL);
    report_unless(named_only_find(&l->describer, &l->selection, key, adjective, &l->named, &error), &error);
    return (found_object){key, l->named.object, .selected = l->named.is_selected ? l->named.object : NULL};
}

static void hand_over(object_lookup *l, const buffer *batch, void (*take)(void *, const found_object *), void *context)
{
    const cf_object **objects = BUFFER_ITEMS(&l->objects, const cf_object *);
    size_t next = 0;
    cf_error error;

    for (size_t i = 0; i < BUFFER_COUNT(batch, object_key); i++) {
        found_object found = {.key = BUFFER_ITEMS(batch, object_key)[i]};

        if (next < BUFFER_COUNT(&l->objects, cf_object *) && KEY_OF(objects[next]) == found.key) {
            found.object = objects[next++];
            report_unless(object_select(&l->selection, found.object, &l->selected, &error), &error);
            found.selected = l->selected;
        }
        if (object_is_too_large(found.selected)) {
            found = find_named(l, found.key, NAMED_UNPRINTABLE);
            found.failure = "its definition is too large for a frame";
            found.is_too_large = true;
        }
        take(context, &found);
        object_assign(&l->selected, NULL);
    }
}

found_object lookup_adopted(object_lookup *l, object_key key)
{
    return find_named(l, key, NAMED_ADOPTED);
}

void lookup_objects(object_lookup *l, buffer *keys, void (*take)(void *, const found_object *), void *context)
{
    size_t count = take_distinct(keys, sizeof(object_key), compare_keys);
    size_t singly_until = 0;
    cf_error error;

    for (size_t first = 0; first < count;) {
        buffer batch = batch_of(keys, sizeof(object_key), first, count, first < singly_until ? 1 : KEYS_AT_ONCE);
        size_t end = first + BUFFER_COUNT(&batch, object_key);

        if (objects_describe(&l->describer, &batch, &l->objects, &error)) {
            hand_over(l, &batch, take, context);
            first = end;
        } else if (error.code != CF_ERROR_DAMAGED) {
            report_error(&error);
        } else if (end > first + 1) {
            singly_until = end;
        } else {
            found_object found = find_named(l, BUFFER_ITEMS(keys, object_key)[first++], NAMED_UNPRINTABLE);

            found.failure = error.message;
            take(context, &found);
        }
        objects_release(&l->objects);
    }
    object_selection_free(&l->selection);
}

void lookup_owners(object_lookup *l, buffer *pieces, buffer *owners)
{
    size_t count = take_distinct(pieces, sizeof(object_key), compare_keys);
    cf_error error;

    for (size_t first = 0; first < count; first += KEYS_AT_ONCE) {
        buffer batch = batch_of(pieces, sizeof(object_key), first, count, KEYS_AT_ONCE);

        report_unless(objects_owning(&l->describer, &batch, owners, &error), &error);
    }
}

void lookup_dependents(object_lookup *l, buffer *columns, buffer *dependents)
{
    size_t count = take_distinct(columns, sizeof(object_column), compare_columns);
    cf_error error;

    for (size_t first = 0; first < count; first += KEYS_AT_ONCE) {
        buffer batch = batch_of(columns, sizeof(object_column), first, count, KEYS_AT_ONCE);

        report_unless(objects_depending(&l->describer, &batch, &l->dependents, &error), &error);
        for (size_t i = 0; i < BUFFER_COUNT(&l->dependents, object_dependent); i++)
            BUFFER_PUSH(dependents, BUFFER_ITEMS(&l->dependents, object_dependent)[i].key);
        buffer_reset(&l->dependents);
    }
}
