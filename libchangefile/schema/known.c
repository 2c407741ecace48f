/* What is remembered of each source table, and the events that wait to be followed. */
#include "schema/follow.h"

#include "codec/table.h"
#include "schema/type.h"

#include <stdlib.h>

int known_binding(const known_table *known, int source_number)
{
    return (size_t)source_number < BUFFER_COUNT(&known->bindings, int16_t)
               ? BUFFER_ITEMS(&known->bindings, int16_t)[source_number]
               : 0;
}

int known_source_of(const known_table *known, int target_number)
{
    for (size_t i = 1; i < BUFFER_COUNT(&known->bindings, int16_t); i++)
        if (BUFFER_ITEMS(&known->bindings, int16_t)[i] == target_number)
            return (int)i;
    return 0;
}

void known_note_change(schema_follower *f, known_table *known)
{
    if (f->tracks_changes && !known->unsaved)
        buffer_append(&f->unsaved, &known, sizeof(known_table *));
    known->unsaved = true;
}

static void bind_column(schema_follower *f, known_table *known, int source_number, int target_number)
{
    int earlier = known_source_of(known, target_number);

    if (earlier == source_number)
        return;
    while (!known->bindings.failed && BUFFER_COUNT(&known->bindings, int16_t) <= (size_t)source_number)
        buffer_le16(&known->bindings, 0);
    if (known->bindings.failed)
        return;
    BUFFER_ITEMS(&known->bindings, int16_t)[earlier] = 0;
    BUFFER_ITEMS(&known->bindings, int16_t)[source_number] = (int16_t)target_number;
    known_note_change(f, known);
}

known_table *follower_rival(const schema_follower *f, const known_table *asking, uint32_t target_oid)
{
    const buffer *claims = map_get(&f->claims, target_oid);
    known_table *last =
        claims && claims->size ? BUFFER_ITEMS(claims, known_table *)[BUFFER_COUNT(claims, known_table *) - 1] : NULL;

    return last && last != asking && last->target_oid == target_oid ? last : NULL;
}

bool follower_merges(const schema_follower *f, const cf_table *source, uint32_t target_oid, bool even_gone)
{
    const buffer *claims = map_get(&f->claims, target_oid);
    table_place place = follower_place(f, source, -1);

    for (size_t i = 0; claims && i < BUFFER_COUNT(claims, known_table *); i++) {
        const known_table *other = BUFFER_ITEMS(claims, known_table *)[i];

        if (other->target_oid != target_oid || !other->table || (other->gone && !even_gone) ||
            other->table->oid == source->oid || table_same_name(other->table, source))
            continue;

        table_place others = follower_place(f, other->table, -1);

        if (strcmp(others.schema, place.schema) == 0 && strcmp(others.name, place.name) == 0)
            return true;
    }
    return false;
}

bool known_claim(schema_follower *f, known_table *known, uint32_t target_oid, cf_error *error)
{
    buffer *claims = map_ensure(&f->claims, target_oid, sizeof *claims, error);

    known->target_oid = target_oid;
    if (claims)
        buffer_append(claims, &known, sizeof(known_table *));
    return claims && buffer_check(claims, error);
}

bool known_bind(schema_follower *f, known_table *known, const cf_table *table, const cf_table *actual, cf_error *error)
{
    if (!known->table || !table_identical(known->table, table) || known->gone)
        known_note_change(f, known);
    known->gone = false;
    table_assign(&known->table, table);
    if (actual && actual->oid != known->target_oid) {
        known_table *rival = follower_rival(f, known, actual->oid);

        if (rival && rival->gone) {
            rival->target_oid = 0;
            known_note_change(f, rival);
        }
        known->bindings.size = 0;
        known_note_change(f, known);
        if (!known_claim(f, known, actual->oid, error))
            return false;
    }
    for (int i = 0; actual && i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);

        if (index >= 0)
            bind_column(f, known, table->columns[i].number, actual->columns[index].number);
    }
    return buffer_check(&known->bindings, error) && buffer_check(&f->unsaved, error);
}

void known_set_gone(schema_follower *f, known_table *known)
{
    known->gone = true;
    known_note_change(f, known);
}

void known_free(void *entry)
{
    known_table *known = entry;

    if (!known)
        return;
    cf_table_release(known->table);
    buffer_free(&known->bindings);
    free(known);
}

table_place follower_place(const schema_follower *f, const cf_table *table, int ancestor)
{
    if (f->target.map)
        return f->target.map(f->target.context, table, ancestor);
    return ancestor < 0 ? (table_place){table->schema, table->name}
                        : (table_place){table->ancestors[ancestor].schema, table->ancestors[ancestor].name};
}

known_table *follower_know(schema_follower *f, const schema_event *event, cf_error *error)
{
    known_table *known = map_ensure(&f->known, event->table->oid, sizeof *known, error);
    const cf_table *before = event->op == CF_DROP ? event->table : event->previous;
    const cf_table *actual = NULL;

    /* An OID can come round again. */
    if (known && known->gone && (event->flags & CF_CREATED)) {
        table_assign(&known->table, NULL);
        known->target_oid = 0;
    }
    if (known)
        known->is_new |= (event->flags & CF_CREATED) != 0;
    if (!known || known->table || known->is_new || !before)
        return known;

    table_place place = follower_place(f, before, -1);
    bool bound = f->target.find_table(f->target.context, &place, 0, &actual, error) &&
                 known_bind(f, known, before, actual, error);
    cf_table_release(actual);
    return bound ? known : NULL;
}

void follower_free(schema_follower *f)
{
    map_free(&f->known, known_free);
    map_free(&f->claims, buffer_release);
    buffer_free(&f->unsaved);
    buffer_free(&f->sql);
    arena_free(&f->memory);
}

bool schema_events_add(buffer *events, const cf_change *change, cf_error *error)
{
    schema_event *event = buffer_extend(events, sizeof *event);

    if (!event)
        return fail_memory(error);
    *event =
        (schema_event){change->op, change->flags, cf_table_retain(change->table), cf_table_retain(change->previous)};
    return true;
}

void schema_events_clear(buffer *events)
{
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        cf_table_release(BUFFER_ITEMS(events, schema_event)[i].table);
        cf_table_release(BUFFER_ITEMS(events, schema_event)[i].previous);
    }
    events->size = 0;
}

static uint32_t root_of(const cf_table *table)
{
    return table->ancestor_count ? table->ancestors[table->ancestor_count - 1].oid : table->oid;
}

static bool is_extension_type(const cf_column *column)
{
    return column->base_type.kind == 'b' && !type_is_builtin(&column->base_type);
}

static bool is_text_like(const cf_column *column)
{
    return column->storage == CF_TEXT || is_extension_type(column);
}

static bool is_timestamp(const cf_column *column)
{
    return column->storage == CF_TIMESTAMP || column->storage == CF_TIMESTAMPTZ;
}

/* False only for a change of type that the server cannot make without a rewrite. */
static bool may_keep_bytes(const cf_column *from, const cf_column *to)
{
    int32_t old_limit = from->base_type.modifier;
    int32_t new_limit = to->base_type.modifier;

    if (from->base_type.array != to->base_type.array)
        return false;
    if (from->storage == to->storage && (from->storage == CF_TEXT || from->storage == CF_NUMERIC))
        return new_limit < 0 || (old_limit >= 0 && new_limit >= old_limit);
    if (strcmp(from->base_type.name, to->base_type.name) == 0 || (is_timestamp(from) && is_timestamp(to)))
        return true;
    return type_casts_in_place(&from->base_type, &to->base_type) || (is_extension_type(from) && is_text_like(to)) ||
           (is_text_like(from) && is_extension_type(to));
}

bool schema_event_is_rewritten(const schema_event *event, const cf_table *rewritten)
{
    const cf_table *before = event->previous;

    if (event->op != CF_SCHEMA || root_of(event->table) != root_of(rewritten))
        return false;
    if (event->table->oid == rewritten->oid)
        return true;
    for (int i = 0; before && i < before->column_count; i++) {
        int index = table_column_numbered(event->table, before->columns[i].number);

        if (index >= 0 && !may_keep_bytes(&before->columns[i], &event->table->columns[index]))
            return true;
    }
    return false;
}
