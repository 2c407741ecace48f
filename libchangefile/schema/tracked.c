/* What is remembered of each source table. */
#include "schema/tracked.h"

#include "codec/table.h"

#include <stdlib.h>

enum { FIRST_USERS_OID = 16384 };

int tracked_binding(const tracked_table *tracked, int source_number)
{
    return (size_t)source_number < BUFFER_COUNT(&tracked->bindings, int16_t)
               ? BUFFER_ITEMS(&tracked->bindings, int16_t)[source_number]
               : 0;
}

int tracked_source_of(const tracked_table *tracked, int target_number)
{
    for (size_t i = 1; i < BUFFER_COUNT(&tracked->bindings, int16_t); i++)
        if (BUFFER_ITEMS(&tracked->bindings, int16_t)[i] == target_number)
            return (int)i;
    return 0;
}

void tracked_note_change(schema_sync *f, tracked_table *tracked)
{
    if (f->tracks_changes && !tracked->unsaved)
        buffer_append(&f->unsaved, &tracked, sizeof(tracked_table *));
    tracked->unsaved = true;
}

static void bind_column(schema_sync *f, tracked_table *tracked, int source_number, int target_number)
{
    int earlier = tracked_source_of(tracked, target_number);

    if (earlier == source_number)
        return;
    while (!tracked->bindings.failed && BUFFER_COUNT(&tracked->bindings, int16_t) <= (size_t)source_number)
        buffer_le16(&tracked->bindings, 0);
    if (tracked->bindings.failed)
        return;
    BUFFER_ITEMS(&tracked->bindings, int16_t)[earlier] = 0;
    BUFFER_ITEMS(&tracked->bindings, int16_t)[source_number] = (int16_t)target_number;
    tracked_note_change(f, tracked);
}

tracked_table *sync_rival(const schema_sync *f, const tracked_table *asking, uint32_t target_oid)
{
    const buffer *claims = map_get(&f->claims, target_oid);
    tracked_table *last = claims && claims->size
                              ? BUFFER_ITEMS(claims, tracked_table *)[BUFFER_COUNT(claims, tracked_table *) - 1]
                              : NULL;

    return last && last != asking && last->target_oid == target_oid ? last : NULL;
}

static bool is_merged_with(const schema_sync *f, const cf_table *other, const cf_table *source)
{
    if (!other || other->oid == source->oid || table_same_name(other, source))
        return false;

    table_place place = sync_place(f, source, -1);
    table_place others = sync_place(f, other, -1);

    return strcmp(others.schema, place.schema) == 0 && strcmp(others.name, place.name) == 0;
}

bool sync_merges(const schema_sync *f, const cf_table *source, uint32_t target_oid, bool even_gone)
{
    const buffer *claims = map_get(&f->claims, target_oid);

    for (size_t i = 0; claims && i < BUFFER_COUNT(claims, tracked_table *); i++) {
        const tracked_table *other = BUFFER_ITEMS(claims, tracked_table *)[i];

        if (other->target_oid == target_oid && (even_gone || !other->gone) && is_merged_with(f, other->table, source))
            return true;
    }
    return false;
}

bool tracked_claim(schema_sync *f, tracked_table *tracked, uint32_t target_oid, cf_error *error)
{
    buffer *claims = map_ensure(&f->claims, target_oid, sizeof *claims, error);

    tracked->target_oid = target_oid;
    if (claims)
        buffer_append(claims, &tracked, sizeof(tracked_table *));
    return claims && buffer_check(claims, error);
}

bool tracked_bind(schema_sync *f, tracked_table *tracked, const cf_table *table, const cf_table *actual,
                  cf_error *error)
{
    if (!tracked->table || !table_identical(tracked->table, table) || tracked->gone)
        tracked_note_change(f, tracked);
    tracked->gone = tracked->has_left = false;
    table_assign(&tracked->table, table);
    if (actual && actual->oid != tracked->target_oid) {
        tracked_table *rival = sync_rival(f, tracked, actual->oid);

        if (rival && rival->gone && !is_merged_with(f, rival->table, table)) {
            rival->target_oid = 0;
            tracked_note_change(f, rival);
        }
        tracked->bindings.size = 0;
        tracked_note_change(f, tracked);
        if (!tracked_claim(f, tracked, actual->oid, error))
            return false;
    }
    for (int i = 0; actual && i < table->column_count; i++) {
        int index = cf_table_find_column(actual, table->columns[i].name);

        if (index >= 0)
            bind_column(f, tracked, table->columns[i].number, actual->columns[index].number);
    }
    return buffer_check(&tracked->bindings, error) && buffer_check(&f->unsaved, error);
}

void tracked_set_gone(schema_sync *f, tracked_table *tracked, const schema_event *event)
{
    /* One that leaves by a rename gives its name up. */
    tracked->has_left = event->op != CF_DROP && tracked->table && table_same_name(tracked->table, event->table);
    tracked->gone = true;
    tracked_note_change(f, tracked);
}

bool tracked_is_of_earlier_epoch(const tracked_table *tracked)
{
    return tracked->gone && tracked->table && tracked->table->oid < FIRST_USERS_OID;
}

static void tracked_free(void *entry)
{
    tracked_table *tracked = entry;

    if (!tracked)
        return;
    cf_table_release(tracked->table);
    buffer_free(&tracked->bindings);
    free(tracked);
}

table_place sync_place(const schema_sync *f, const cf_table *table, int ancestor)
{
    if (f->target.map)
        return f->target.map(f->target.context, table, ancestor);
    return ancestor < 0 ? (table_place){table->schema, table->name}
                        : (table_place){table->ancestors[ancestor].schema, table->ancestors[ancestor].name};
}

bool tracked_bind_by_name(schema_sync *f, tracked_table *tracked, const cf_table *table, cf_error *error)
{
    const cf_table *actual = NULL;
    bool bound =
        (!f->target.find_table || f->target.find_table(f->target.context, sync_place(f, table, -1), &actual, error)) &&
        tracked_bind(f, tracked, table, actual, error);

    cf_table_release(actual);
    return bound;
}

tracked_table *sync_track(schema_sync *f, const schema_event *event, cf_error *error)
{
    tracked_table *tracked = map_ensure(&f->tracked, event->table->oid, sizeof *tracked, error);
    const cf_table *before = event->op == CF_DROP ? event->table : event->previous;

    /* An OID can come round again. */
    if (tracked && tracked->gone && (event->flags & CF_CREATED)) {
        table_assign(&tracked->table, NULL);
        tracked->target_oid = 0;
    }
    if (tracked)
        tracked->is_new |= (event->flags & CF_CREATED) != 0;
    if (!tracked || tracked->table || tracked->is_new || !before)
        return tracked;

    return tracked_bind_by_name(f, tracked, before, error) ? tracked : NULL;
}

static bool keep_as_gone(schema_sync *f, const tracked_table *old, cf_error *error)
{
    cf_table description = *old->table;

    description.oid = (uint32_t)f->tracked.count + 1;
    if (description.oid >= FIRST_USERS_OID)
        return true;

    tracked_table *kept = map_ensure(&f->tracked, description.oid, sizeof *kept, error);

    if (!kept || !(kept->table = cf_table_create(&description, error)))
        return false;
    kept->gone = true;
    kept->has_left = !old->gone || old->has_left;
    tracked_note_change(f, kept);
    return tracked_claim(f, kept, old->target_oid, error) && buffer_check(&f->unsaved, error);
}

bool sync_forget_source(schema_sync *f, bool (*keeps)(void *context, const cf_table *table), void *context,
                        cf_error *error)
{
    map before = f->tracked;
    const tracked_table *old;
    bool done = pending_forget_source(&f->pending, error);

    f->tracked = (map){0};
    map_free(&f->claims, buffer_release);
    buffer_reset(&f->unsaved);
    model_free(&f->model);
    for (size_t at = 0; done && (old = map_next(&before, &at));)
        if (old->table && old->target_oid && (old->gone || (keeps && keeps(context, old->table))))
            done = keep_as_gone(f, old, error);
    map_free(&before, tracked_free);
    return done;
}

void sync_free(schema_sync *f)
{
    map_free(&f->tracked, tracked_free);
    map_free(&f->claims, buffer_release);
    buffer_free(&f->unsaved);
    pending_free(&f->pending);
    model_free(&f->model);
}

bool check_target_schema(const char *schema, const cf_table *table, cf_error *error)
{
    return !schema_is_reserved(schema) ||
           fail(error, CF_ERROR_REFUSED, "cannot apply changes of table %s in schema \"%s\", which is reserved",
                table->label, schema);
}
