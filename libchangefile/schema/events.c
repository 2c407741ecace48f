/* The list of waiting events, and which of them a rewrite goes with. */
#include "schema/events.h"

#include "codec/object.h"
#include "codec/table.h"
#include "schema/type.h"

bool schema_events_add(buffer *events, const cf_change *change, cf_error *error)
{
    schema_event *event = buffer_extend(events, sizeof *event);

    if (!event)
        return fail_memory(error);
    *event = (schema_event){change->op,
                            change->flags,
                            cf_table_retain(change->table),
                            cf_table_retain(change->previous),
                            cf_object_retain(change->object),
                            cf_object_retain(change->previous_object)};
    return true;
}

void schema_events_clear(buffer *events)
{
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        cf_table_release(BUFFER_ITEMS(events, schema_event)[i].table);
        cf_table_release(BUFFER_ITEMS(events, schema_event)[i].previous);
        cf_object_release(BUFFER_ITEMS(events, schema_event)[i].object);
        cf_object_release(BUFFER_ITEMS(events, schema_event)[i].previous_object);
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

static bool is_child(const buffer *events, uint32_t oid)
{
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        const cf_object *object = BUFFER_ITEMS(events, schema_event)[i].object;

        if (object && KEY_OF(object) == key_of(CATALOG_RELATION, oid))
            return object_trait(object, "parents") != NULL;
    }
    return false;
}

bool schema_event_is_rewritten(const buffer *events, const schema_event *event, const cf_table *rewritten)
{
    const cf_table *before = event->previous;

    if (event->op != CF_SCHEMA || event->table->oid == rewritten->oid)
        return event->op == CF_SCHEMA;
    for (int i = 0; before && i < before->column_count; i++) {
        int index = table_column_numbered(event->table, before->columns[i].number);

        if (index >= 0 && !may_keep_bytes(&before->columns[i], &event->table->columns[index]))
            return root_of(event->table) == root_of(rewritten) || is_child(events, event->table->oid);
    }
    return false;
}
