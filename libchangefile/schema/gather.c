/* Several events of one object, as in a compacted file, count by their net effect. */
#include "schema/gather.h"

#include "codec/table.h"
#include "schema/stand_ins.h"

static bool is_new_entry(const object_diff *d)
{
    return !d->previous && !d->after && !d->created;
}

static void take_object(schema_sync *f, schema_diff *s, const schema_event *event)
{
    const cf_object *any = event->object ? event->object : event->previous_object;
    /* A stand-in has such a key, and no catalog. */
    if (any->catalog <= STAND_IN_IDENTITY || (KEY_OF(any) & TARGETS_OWN))
        return;

    bool is_first = !map_get(&s->by_key, KEY_OF(any));
    object_diff *d = pending_recall(&f->pending, s, KEY_OF(any));

    if (!d && !(d = diff_add(s, KEY_OF(any), any)))
        return;
    if (is_new_entry(d)) {
        d->before = event->previous_object;
        d->described = true;
    }
    if (event->previous_object && (is_first || (d->described && !d->previous && !d->created)))
        d->previous = event->previous_object;
    if (event->flags) {
        d->before = d->described ? d->previous : d->before;
        d->created |= !event->previous_object;
        d->described = false;
    }
    d->after = event->object;
    d->kind = d->previous && !kind_of(d->previous) ? NULL : kind_of(any);
    d->stand_in = false;
    if (event->table && diff_is(d, KIND_TABLE))
        d->table = event->table;
    d->on_known_table |= event->table != NULL;
}

static void take_stand_in(schema_sync *f, schema_diff *s, object_key key, const cf_object *previous,
                          const cf_object *after, bool changed)
{
    object_diff *d = pending_recall(&f->pending, s, key);

    if (!d && (previous || after) && (d = diff_add(s, key, after ? after : previous))) {
        d->before = d->previous = changed ? previous : NULL;
        d->described = true;
    }
    if (!d)
        return;
    d->after = after;
    d->described &= !changed;
    d->stand_in = true;
    d->remade |= changed && previous && after && diff_has(d, KIND_ON_TABLE);
}

static void take_enums(schema_sync *f, schema_diff *s, const object_diff *table)
{
    for (int i = 0; i < table->table->column_count; i++) {
        const cf_column *column = &table->table->columns[i];
        const cf_column *earlier = NULL;
        object_key key = column->base_type.kind == 'e' ? stand_in_enum_key(column) : 0;
        const object_diff *taken = map_get(&s->by_key, key);

        for (int c = 0; key && table->previous_table && c < table->previous_table->column_count; c++)
            if (table->previous_table->columns[c].base_type.kind == 'e' &&
                stand_in_enum_key(&table->previous_table->columns[c]) == key)
                earlier = &table->previous_table->columns[c];
        if (!key || (taken && (taken->previous || !earlier)))
            continue;

        const cf_object *previous = earlier ? stand_in_enum(s, earlier) : NULL;

        take_stand_in(f, s, key, previous, stand_in_enum(s, column), earlier != NULL);

        object_diff *d = map_get(&s->by_key, key);

        if (d && !d->previous)
            d->before = d->previous = previous;
    }
}

static const cf_table *parent_table(const schema_sync *f, const schema_diff *s, const cf_table *table, bool earlier)
{
    uint32_t oid = table && table->ancestor_count ? table->ancestors[0].oid : 0;
    const object_diff *d = map_get(&s->by_key, key_of(CATALOG_RELATION, oid));
    const tracked_table *tracked = map_get(&f->tracked, oid);
    const cf_table *known = !d ? NULL : earlier ? d->previous_table : d->table;

    return known ? known : tracked ? tracked->table : NULL;
}

static void take_keys(schema_sync *f, schema_diff *s, const object_diff *d)
{
    const cf_table *earlier = d->previous_table;
    const cf_table *table = d->after ? d->table : NULL;
    uint32_t oid = (uint32_t)d->key;

    /* A table that is kept keeps its key. */
    if (!table) {
        for (uint32_t catalog = STAND_IN_KEY; catalog <= STAND_IN_IDENTITY; catalog++)
            take_stand_in(f, s, key_of(catalog, oid), NULL, NULL, false);
        return;
    }
    take_stand_in(f, s, key_of(STAND_IN_KEY, oid), stand_in_key(s, earlier, parent_table(f, s, earlier, true)),
                  stand_in_key(s, table, parent_table(f, s, table, false)),
                  earlier && !table_same_primary_key(earlier, table));
    take_stand_in(f, s, key_of(STAND_IN_IDENTITY, oid), stand_in_identity(s, earlier), stand_in_identity(s, table),
                  earlier && !table_same_identity(earlier, table));
}

static bool take_table(schema_sync *f, schema_diff *s, const schema_event *event, cf_error *error)
{
    const tracked_table *tracked = sync_track(f, event, error);
    object_key key = key_of(CATALOG_RELATION, event->table->oid);
    object_diff *d = pending_recall(&f->pending, s, key);
    bool has_object =
        d && !d->stand_in && (!d->described || !tracked || !tracked->table || s->snapshot || event->flags);

    if (!tracked || (event->flags & CF_LEFT))
        return tracked != NULL;

    const cf_table *earlier = d && d->previous_table ? d->previous_table : tracked->table;
    bool has_changed = event->op == CF_DROP || (earlier && !table_identical(earlier, event->table));

    /* A target that follows only tables has not seen what was done to one while it was unlogged, or before a snapshot.
     */
    if (has_object && s->options->level == FOLLOW_TABLES &&
        (object_trait(d->previous, "unlogged") || (s->snapshot && has_changed)) && d->after)
        d->before = d->previous = stand_in_table(s, earlier);
    if (!has_object && s->options->level == FOLLOW_TABLES) {
        take_stand_in(f, s, key, stand_in_table(s, event->op == CF_DROP && !earlier ? event->table : earlier),
                      event->op == CF_DROP ? NULL : stand_in_table(s, event->table), has_changed);
        d = map_get(&s->by_key, key);
    }
    if (d) {
        d->previous_table = earlier;
        d->table = event->table;
        d->created |= (event->flags & CF_CREATED) != 0;
        d->has_rows = true;
    }
    return true;
}

/* An index on a partition also needs its parent's, which has been built anew too. */
static const cf_need *next_need(const cf_object *object, const cf_need *from)
{
    while (from < object->needs + object->need_count && from->catalog == CATALOG_RELATION && from->column == 0)
        from++;
    return from < object->needs + object->need_count ? from : NULL;
}

static bool is_the_same(const cf_object *a, const cf_object *b)
{
    const cf_need *x = next_need(a, a->needs);
    const cf_need *y = next_need(b, b->needs);

    for (; x && y && memcmp(x, y, sizeof *x) == 0; y = next_need(b, y + 1))
        x = next_need(a, x + 1);
    return !x && !y && a->table_oid == b->table_oid && same_text(a->kind, b->kind) && !definition_changed(a, b);
}

/* The server makes an index or a check anew when it is rebuilt, or its column is retyped. The target's can stay. */
static void pair_rebuilt(schema_diff *s)
{
    map dropped = {0};

    EACH_DIFF (d, &s->all)
        if (!d->after && d->previous)
            names_put(s, &dropped, d->previous, d);
    EACH_DIFF (d, &s->all) {
        object_diff *old = d->created && d->after && !d->previous ? names_get(&dropped, d->after) : NULL;

        if (old && old->previous)
            old->has_successor = true;
        if (old && old->previous && diff_has(d, KIND_BINDS_ROWS) && is_the_same(old->previous, d->after)) {
            d->before = d->previous = old->previous;
            old->previous = NULL;
        }
    }
    map_free(&dropped, NULL);
}

/* The list grows meanwhile. */
static void recall_related(schema_sync *f, schema_diff *s)
{
    for (size_t i = 0; f->pending.by_key.count > 0 && i < BUFFER_COUNT(&s->all, object_diff *); i++) {
        const object_diff *d = BUFFER_ITEMS(&s->all, object_diff *)[i];

        if (diff_is(d, KIND_TABLE) && d->has_rows)
            pending_recall_on_table(&f->pending, s, (uint32_t)d->key);
        for (int n = 0; d->after && n < d->after->need_count; n++)
            if (d->after->needs[n].kind != CF_NEEDS_LATER)
                pending_recall(&f->pending, s, KEY_OF(&d->after->needs[n]) | (d->key & TARGETS_OWN));
    }
}

static void take_table_parts(schema_sync *f, schema_diff *s)
{
    size_t count = BUFFER_COUNT(&s->all, object_diff *);

    for (size_t i = 0; i < count; i++) {
        const object_diff *d = BUFFER_ITEMS(&s->all, object_diff *)[i];

        if (d->has_rows)
            take_keys(f, s, d);
        if (d->has_rows && d->stand_in && d->after)
            take_enums(f, s, d);
    }
}

static void drop_needless_stand_ins(schema_diff *s)
{
    map real = {0};

    EACH_DIFF (d, &s->all)
        if (diff_is(d, KIND_ENUM) && !d->stand_in && d->after)
            names_put(s, &real, d->after, d);
    EACH_DIFF (d, &s->all)
        if (diff_is(d, KIND_ENUM) && d->stand_in && d->after && names_get(&real, d->after))
            d->before = d->previous = d->after = NULL;
    map_free(&real, NULL);
}

/* What is only described has its schema's new name, and the target still has the old one. */
static void trace_schemas(schema_diff *s)
{
    map renamed = {0};
    cf_error ignored;

    EACH_DIFF (d, &s->all)
        if (diff_is(d, KIND_SCHEMA) && d->previous && d->after && strcmp(d->previous->name, d->after->name) != 0)
            s->memory.failed |= !map_put(&renamed, schema_hash(d->after->name), d, &ignored);
    EACH_DIFF (d, &s->all) {
        const object_diff *schema =
            d->described && !d->previous && d->after ? map_get(&renamed, schema_hash(d->after->schema)) : NULL;
        cf_object *earlier = schema ? draft_of(&s->memory, d->after, 0) : NULL;

        if (earlier) {
            earlier->schema = schema->previous->name;
            d->previous = earlier;
        }
    }
    map_free(&renamed, NULL);
}

bool gather_diff(schema_sync *f, schema_diff *s, const buffer *events, uint32_t keys_of, cf_error *error)
{
    const schema_event *all = BUFFER_ITEMS(events, schema_event);
    size_t count = BUFFER_COUNT(events, schema_event);

    for (size_t i = 0; i < count; i++)
        if (all[i].op == CF_OBJECT)
            take_object(f, s, &all[i]);
    for (size_t i = 0; i < count; i++)
        if (all[i].op != CF_OBJECT && !take_table(f, s, &all[i], error))
            return false;
    if (s->options->level == FOLLOW_TABLES)
        take_table_parts(f, s);
    if (keys_of)
        pending_recall_on_table(&f->pending, s, keys_of);
    if (s->last)
        pending_recall_all(&f->pending, s);
    recall_related(f, s);
    pair_rebuilt(s);
    trace_schemas(s);
    drop_needless_stand_ins(s);
    EACH_DIFF (d, &s->all) {
        d->due =
            keys_of && d->after && d->after->table_oid == keys_of && (diff_is(d, KIND_KEY) || diff_is(d, KIND_INDEX));
        d->wanted &= d->after != NULL;
        d->source_before = d->before;
        d->source_after = d->after;
    }
    return diff_check(s, error);
}
