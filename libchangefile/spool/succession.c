/* Pairs old objects with new ones, by identity or else by name, and renumbers the old ones to match. */
#include "spool/succession.h"

#include "codec/draft.h"
#include "codec/table.h"

#include <stdlib.h>
#include <xxhash.h>

typedef struct heir {
    uint32_t oid;
    const cf_object *object; /* NULL if there is none */
    bool is_dropped;         /* otherwise, without an object, the snapshot does not tell */
} heir;

typedef struct description {
    cf_op op;
    uint32_t flags;
    const cf_table *table;
    const cf_object *object;
} description;

const cf_table *succession_share(const succession *s, const cf_table *table)
{
    const cf_table *old = map_get(&s->old.tables, table->oid);

    if (!s->trusts_oids || !old || !table_identical(old, table))
        return table;
    cf_table_release(table);
    return cf_table_retain(old);
}

/* Most objects are as they were, and are held once. */
bool succession_take(succession *s, const cf_change *change, cf_error *error)
{
    const cf_object *old = change->object ? map_get(&s->old.objects, KEY_OF(change->object)) : NULL;
    const cf_object *object = object_identical(old, change->object) ? old : change->object;
    description *kept = buffer_extend(&s->run, sizeof *kept);

    if (!kept)
        return fail_memory(error);
    *kept = (description){change->op, change->flags, cf_table_retain(change->table), cf_object_retain(object)};
    return !object || map_put(&s->present, KEY_OF(object), (void *)object, error);
}

static uint64_t name_of(const cf_object *object)
{
    const char *arguments = object_trait(object, "arguments");
    const char *texts[] = {object->kind, object->schema, object->table, object->name, arguments ? arguments : ""};
    uint64_t hash = 0;

    for (size_t i = 0; i < LENGTH(texts); i++)
        hash = XXH3_64bits_withSeed(texts[i], strlen(texts[i]), hash);
    return hash;
}

static bool add_heir(succession *s, const cf_object *old, heir h, cf_error *error)
{
    heir *kept = arena_copy(&s->memory, &h, sizeof h);

    return (kept || fail_memory(error)) && map_put(&s->heirs, KEY_OF(old), kept, error) &&
           (!h.object || map_put(&s->forebears, KEY_OF(h.object), (void *)old, error));
}

static bool has_left(succession *s, const cf_object *old)
{
    const cf_table *table = map_get(&s->old.tables, old->table_oid);
    cf_table named = {.schema = old->schema, .name = *old->table ? old->table : old->name, .encoding = s->encoding};

    return map_get(&s->old.left, old->table_oid) || !selector_takes_name(s->selector, table ? table : &named);
}

/* A snapshot of a selection has only the types and functions that its tables need. */
static bool is_dropped(succession *s, const cf_object *old)
{
    if (old->table_oid)
        return (s->trusts_oids && map_get(&s->present, key_of(CATALOG_RELATION, old->table_oid))) || !has_left(s, old);
    return !selector_narrows_objects(s->selector) || !object_is_ever_selected(old);
}

static bool is_taken(const succession *s, uint32_t catalog, uint32_t oid)
{
    return map_get(&s->present, key_of(catalog, oid)) || map_get(&s->old.objects, key_of(catalog, oid));
}

static bool add_heirless(succession *s, const cf_object *old, cf_error *error)
{
    heir h = {old->oid, NULL, is_dropped(s, old)};

    if (map_get(&s->present, KEY_OF(old)))
        while (is_taken(s, old->catalog, h.oid = --s->spare))
            continue;
    return add_heir(s, old, h, error) && (!h.is_dropped || map_put(&s->vacated, name_of(old), s, error));
}

static bool pair(succession *s, cf_error *error)
{
    const cf_object *object;
    map by_name = {0};
    bool done = true;

    for (size_t at = 0; done && !s->trusts_oids && (object = map_next(&s->present, &at));)
        done = map_put(&by_name, name_of(object), (void *)object, error);
    for (size_t at = 0; done && (object = map_next(&s->old.objects, &at));) {
        const cf_object *found =
            s->trusts_oids ? map_get(&s->present, KEY_OF(object)) : map_remove(&by_name, name_of(object));

        done = found && found->catalog == object->catalog && object_is(found, object->kind)
                   ? add_heir(s, object, (heir){found->oid, found, false}, error)
                   : add_heirless(s, object, error);
    }
    map_free(&by_name, NULL);
    return done;
}

static uint32_t oid_now(const succession *s, uint32_t catalog, uint32_t oid)
{
    const heir *h = map_get(&s->heirs, key_of(catalog, oid));

    return h ? h->oid : oid;
}

/* A part keeps its name's number. One that is gone gets a number that is free. */
static uint32_t number_now(const cf_object *old, const cf_object *now, uint32_t number)
{
    const cf_part *part = object_part_numbered(old, number);
    const cf_part *same = part ? object_part_named(now, part->name) : NULL;
    uint32_t free_number = 0;

    if (same || !part)
        return same ? same->number : number;
    for (const cf_part *gone = old->parts; gone <= part; gone++)
        while (!object_part_named(now, gone->name) && object_part_numbered(now, ++free_number))
            continue;
    return free_number;
}

static const char *relations_now(succession *s, const char *list)
{
    buffer text = {0};

    for (char *at = (char *)list; *at >= '0' && *at <= '9'; at += strspn(at, ", "))
        buffer_printf(&text, "%s%u", text.size ? ", " : "",
                      oid_now(s, CATALOG_RELATION, (uint32_t)strtoul(at, &at, 10)));

    const char *kept = arena_take_text(&s->scratch, &text);

    buffer_free(&text);
    return kept;
}

/* What has meaning only on the old source goes, or says as much as the texts do. `now` may be empty. */
static cf_traits traits_now(succession *s, cf_traits old, cf_traits now)
{
    cf_traits traits = old;

    for (const cf_trait *trait = old.items; trait < old.items + old.count; trait++) {
        size_t size = strlen(trait->name);

        if (size <= 3 || strcmp(trait->name + size - 3, "_id") != 0)
            continue;

        const char *twin =
            strcmp(trait->name, "meaning_id") == 0 ? "definition" : arena_text(&s->scratch, trait->name, size - 3);
        bool lists_relations = strcmp(twin, "parents") == 0 || strcmp(twin, "parent_index") == 0;

        draft_set(&s->scratch, &traits, trait->name,
                  lists_relations                                                   ? relations_now(s, trait->value)
                  : same_text(cf_trait_value(old, twin), cf_trait_value(now, twin)) ? cf_trait_value(now, trait->name)
                                                                                    : NULL);
    }
    return traits;
}

static const cf_object *object_now(succession *s, const cf_object *old, const heir *h, cf_error *error)
{
    arena_reset(&s->scratch);

    cf_object *draft = draft_of(&s->scratch, old, 0);
    cf_need *needs = arena_copy(&s->scratch, old->needs, (size_t)old->need_count * sizeof *needs);

    if (s->scratch.failed) {
        fail_memory(error);
        return NULL;
    }
    draft->oid = h->oid;
    draft->table_oid = old->table_oid ? oid_now(s, CATALOG_RELATION, old->table_oid) : 0;
    draft->needs = needs;
    for (cf_need *need = needs; need < needs + old->need_count; need++) {
        const heir *needed = map_get(&s->heirs, KEY_OF(need));

        if (!s->trusts_oids && needed && needed->object && need->column > 0)
            need->column =
                (int)number_now(map_get(&s->old.objects, KEY_OF(need)), needed->object, (uint32_t)need->column);
        need->oid = needed ? needed->oid : need->oid;
    }
    if (!s->trusts_oids)
        draft->traits = traits_now(s, old->traits, h->object ? h->object->traits : (cf_traits){0});
    for (cf_part *part = draft_parts(draft);
         !s->trusts_oids && h->object && part < draft_parts(draft) + draft->part_count; part++) {
        const cf_part *same = object_part_named(h->object, part->name);

        part->number = number_now(old, h->object, part->number);
        part->traits = traits_now(s, part->traits, same ? same->traits : (cf_traits){0});
    }
    return !s->scratch.failed || fail_memory(error) ? cf_object_create(draft, error) : NULL;
}

static int compare_columns(const void *a, const void *b)
{
    return ((const cf_column *)a)->number - ((const cf_column *)b)->number;
}

static const cf_table *table_now(succession *s, const cf_table *old, cf_error *error)
{
    const cf_object *object = map_get(&s->old.objects, key_of(CATALOG_RELATION, old->oid));
    const heir *h = map_get(&s->heirs, KEY_OF(object));
    cf_table table = *old;

    arena_reset(&s->scratch);

    cf_column *columns = arena_copy(&s->scratch, old->columns, (size_t)old->column_count * sizeof *columns);
    cf_ancestor *ancestors = arena_copy(&s->scratch, old->ancestors, (size_t)old->ancestor_count * sizeof *ancestors);

    if (s->scratch.failed) {
        fail_memory(error);
        return NULL;
    }
    for (int i = 0; i < old->ancestor_count; i++)
        ancestors[i].oid = oid_now(s, CATALOG_RELATION, ancestors[i].oid);
    for (int i = 0; !s->trusts_oids && h->object && i < old->column_count; i++)
        columns[i].number = (int)number_now(object, h->object, (uint32_t)columns[i].number);
    if (old->column_count > 0)
        qsort(columns, (size_t)old->column_count, sizeof *columns, compare_columns);
    table.oid = h->oid;
    table.columns = columns;
    table.ancestors = ancestors;
    table.excluded_count = s->trusts_oids ? old->excluded_count : 0;
    return cf_table_create(&table, error);
}

static bool give_dropped_objects(succession *s, change_sink sink, void *context, cf_error *error)
{
    const cf_object *old;

    for (size_t at = 0; (old = map_next(&s->old.objects, &at));) {
        const heir *h = map_get(&s->heirs, KEY_OF(old));

        if (!h->is_dropped)
            continue;

        cf_change drop = {.op = CF_OBJECT, .flags = CF_ALTERED, .previous_object = object_now(s, old, h, error)};
        bool done = drop.previous_object && sink(context, &drop, error);

        cf_object_release(drop.previous_object);
        if (!done)
            return false;
    }
    return true;
}

static bool give_dropped_tables(succession *s, change_sink sink, void *context, cf_error *error)
{
    const cf_table *old;

    for (size_t at = 0; (old = map_next(&s->old.tables, &at));) {
        const heir *h = map_get(&s->heirs, key_of(CATALOG_RELATION, old->oid));

        if (!h || !h->is_dropped)
            continue;

        cf_change drop = {.op = CF_DROP, .table = table_now(s, old, error)};
        bool done = drop.table && sink(context, &drop, error);

        cf_table_release(drop.table);
        if (!done)
            return false;
    }
    return true;
}

/* One that is new counts as created only where it must be told from a namesake. */
static bool give_present(succession *s, description d, change_sink sink, void *context, cf_error *error)
{
    cf_change change = {.op = d.op, .flags = d.flags, .table = d.table, .object = d.object};
    object_key key = change.object ? KEY_OF(change.object) : key_of(CATALOG_RELATION, change.table->oid);
    const cf_object *now = map_get(&s->present, key);
    const cf_object *old = map_get(&s->forebears, key);
    const cf_table *old_table = old && !change.object ? map_get(&s->old.tables, old->oid) : NULL;
    const cf_object *previous =
        old && change.object ? object_now(s, old, map_get(&s->heirs, KEY_OF(old)), error) : NULL;
    const cf_table *previous_table = old_table ? table_now(s, old_table, error) : NULL;
    bool done = (previous || !(old && change.object)) && (previous_table || !old_table);

    change.previous_object = previous && !object_identical(previous, now) ? previous : NULL;
    change.previous = previous_table && !table_identical(previous_table, change.table) ? previous_table : NULL;
    if (change.previous_object || change.previous)
        change.flags |= CF_ALTERED;
    else if (now && !old && map_get(&s->vacated, name_of(now)))
        change.flags |= CF_CREATED;
    done = done && sink(context, &change, error);
    cf_object_release(previous);
    cf_table_release(previous_table);
    return done;
}

bool succession_give(succession *s, change_sink sink, void *context, cf_error *error)
{
    bool done =
        pair(s, error) && give_dropped_objects(s, sink, context, error) && give_dropped_tables(s, sink, context, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&s->run, description); i++)
        done = give_present(s, BUFFER_ITEMS(&s->run, description)[i], sink, context, error);
    return done;
}

void succession_free(succession *s)
{
    map *maps[] = {&s->present, &s->heirs, &s->forebears, &s->vacated};

    for (size_t i = 0; i < BUFFER_COUNT(&s->run, description); i++) {
        cf_table_release(BUFFER_ITEMS(&s->run, description)[i].table);
        cf_object_release(BUFFER_ITEMS(&s->run, description)[i].object);
    }
    for (size_t i = 0; i < LENGTH(maps); i++)
        map_free(maps[i], NULL);
    buffer_free(&s->run);
    last_schema_free(&s->old);
    arena_free(&s->memory);
    arena_free(&s->scratch);
    *s = (succession){0};
}
