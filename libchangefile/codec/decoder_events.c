/* Decodes a block's events, and keeps the tables that they define. */
#include "codec/decoder_events.h"

#include "codec/change.h"
#include "codec/object.h"

#include <stdlib.h>

cf_step block_malformed(const decoder *d, const char *part, cf_error *error)
{
    if (d->memory.failed || d->scratch.failed)
        fail_memory(error);
    else
        fail_damaged(error, "block is malformed in its %s", part);
    return CF_FAILED;
}

static void free_table(void *entry)
{
    if (entry)
        cf_table_release(((decoder_table *)entry)->table);
    free(entry);
}

void decoder_forget_tables(decoder *d)
{
    map_free(&d->tables, free_table);
}

static bool wants(const decoder *d, const cf_table *table)
{
    return !d->wants_table || d->wants_table(d->context, table);
}

static decoder_table *define_table(decoder *d, const cf_table *table, uint32_t version, cf_error *error)
{
    decoder_table *entry = map_ensure(&d->tables, table->oid, sizeof *entry, error);

    if (!entry)
        return NULL;
    if (entry->table != table) {
        table_assign(&entry->table, table);
        entry->wanted = wants(d, table);
    }
    entry->version = version;
    entry->described_in = d->start_count;
    return entry;
}

bool decoder_find_table(decoder *d, uint32_t oid, uint32_t version, decoder_table **entry, cf_error *error)
{
    *entry = map_get(&d->tables, oid);
    if (*entry && (*entry)->version == version && (*entry)->described_in == d->start_count)
        return true;
    *entry = NULL;
    if (!d->find_lost_table)
        return fail_damaged(error, "the schema of the table with OID %u is missing", oid);

    const cf_table *table = d->find_lost_table(d->lost_context, oid, version);
    d->broken |= !table;
    return !table || (*entry = define_table(d, table, version, error));
}

static cf_step read_drop(decoder *d, const cf_table *table)
{
    decoder_table *entry = map_remove(&d->tables, table->oid);
    bool wanted = entry ? entry->wanted : wants(d, table);

    table_assign(&d->event_table, table);
    free_table(entry);
    return wanted ? hand_out(d, CF_DROP, d->event_table) : CF_DONE;
}

static cf_step read_schema(decoder *d, const Chg__Event *event, const cf_table *table, cf_error *error)
{
    decoder_table *entry = map_get(&d->tables, table->oid);
    bool was_wanted = entry && entry->wanted;

    table_assign(&d->event_table, entry ? entry->table : NULL);
    if (event->former.len > 0) {
        cf_table_release(d->event_table);
        if (!(d->event_table = table_unpack(field_span(event->former), d->source.encoding, error)))
            return CF_FAILED;
        was_wanted = wants(d, d->event_table);
    }
    if (!(entry = define_table(d, table, event->table_version, error)))
        return CF_FAILED;

    /* A later snapshot names all its tables before the first one's rows. */
    if (table == d->event_table && !event->flags && transaction_is_later_snapshot(&d->transaction))
        table_assign(&d->event_table, NULL);
    if (!(entry->wanted || was_wanted) || (table == d->event_table && !event->flags))
        return CF_DONE;
    hand_out(d, CF_SCHEMA, table);
    d->change.previous = d->event_table;
    d->change.flags = event->flags;
    if (d->event_table && entry->wanted != was_wanted)
        d->change.flags |= was_wanted ? CF_LEFT : CF_ENTERED;
    return CF_MORE;
}

static cf_step read_definition(decoder *d, const Chg__Event *event, cf_error *error)
{
    const decoder_table *entry = map_get(&d->tables, event->table_oid);
    span definition = field_span(event->definition);
    const cf_table *table = entry && span_equal(definition, table_definition(entry->table))
                                ? cf_table_retain(entry->table)
                                : table_unpack(definition, d->source.encoding, error);

    if (!table)
        return CF_FAILED;

    cf_step step = table->oid != event->table_oid          ? block_malformed(d, "events", error)
                   : event->kind == CHG__EVENT__KIND__DROP ? read_drop(d, table)
                                                           : read_schema(d, event, table, error);
    cf_table_release(table);
    return step;
}

static cf_step read_message(decoder *d, const Chg__Event *event, cf_error *error)
{
    buffer *large = BUFFER_ITEMS(&d->large, buffer);
    size_t count = BUFFER_COUNT(&d->large, buffer);

    if (d->broken)
        return CF_DONE;
    if ((event->large_content || event->large_prefix) && count == 0)
        return block_malformed(d, "events", error);

    const char *prefix = event->large_prefix ? buffer_text(&large[count - 1]) : field_text(&d->memory, event->prefix);
    span content = event->large_content ? buffer_span(large) : field_span(event->content);
    hand_out(d, CF_MESSAGE, NULL);
    d->change.prefix = prefix;
    d->change.content = content.data;
    d->change.content_size = content.size;
    return d->memory.failed ? block_malformed(d, "events", error) : CF_MORE;
}

static cf_step read_stale(decoder *d, const Chg__Event *event, cf_error *error)
{
    decoder_table *entry;

    if (!decoder_find_table(d, event->table_oid, event->table_version, &entry, error))
        return CF_FAILED;
    if (!entry || !entry->wanted)
        return CF_DONE;
    hand_out(d, CF_STALE, entry->table);
    d->change.content = field_text(&d->memory, event->content);
    d->change.content_size = strlen(d->change.content);
    return d->memory.failed ? block_malformed(d, "events", error) : CF_MORE;
}

static bool is_unwanted(const decoder *d, uint32_t table_oid)
{
    const decoder_table *entry = map_get(&d->tables, table_oid);

    return entry && !entry->wanted;
}

/* A foreign key goes only with both its tables. A partition can do without its parent. */
static bool wants_object(const decoder *d, const cf_object *object)
{
    for (int i = 0; object->catalog == CATALOG_CONSTRAINT && i < object->need_count; i++)
        if (object->needs[i].catalog == CATALOG_RELATION && is_unwanted(d, object->needs[i].oid))
            return false;
    return !is_unwanted(d, object->table_oid);
}

static cf_step read_object(decoder *d, const Chg__Event *event, cf_error *error)
{
    const ProtobufCBinaryData fields[] = {event->object, event->former_object};
    const cf_object **objects = d->event_objects;
    bool is_sample = event->kind == CHG__EVENT__KIND__SEQUENCE;

    if (!d->wants_objects)
        return CF_DONE;
    for (size_t i = 0; i < LENGTH(fields); i++) {
        object_assign(&objects[i], NULL);
        if (fields[i].len > 0 && !(objects[i] = object_unpack(field_span(fields[i]), error)))
            return CF_FAILED;
    }
    if (objects[0] ? objects[1] && KEY_OF(objects[0]) != KEY_OF(objects[1]) : is_sample || !objects[1])
        return block_malformed(d, "events", error);

    const cf_object *object = objects[!objects[0]];
    const decoder_table *entry = map_get(&d->tables, object->table_oid);
    bool is_wanted = wants_object(d, object);

    if (!is_wanted && (is_sample || !d->wants_left_out))
        return CF_DONE;
    hand_out(d, is_sample ? CF_SEQUENCE : CF_OBJECT, entry ? entry->table : NULL);
    d->change.flags = event->flags | (is_wanted ? 0 : CHANGE_LEFT_OUT);
    d->change.object = objects[0];
    d->change.previous_object = objects[1];
    return CF_MORE;
}

cf_step decoder_read_event(decoder *d, cf_error *error)
{
    decoder_table *entry;

    if (d->next_event == d->block->n_events)
        return block_malformed(d, "events", error);

    const Chg__Event *event = d->block->events[d->next_event++];
    d->in_run &=
        !event->starts_run && (event->kind == CHG__EVENT__KIND__SCHEMA || event->kind == CHG__EVENT__KIND__DROP ||
                               event->kind == CHG__EVENT__KIND__OBJECT);
    switch (event->flags & ~(uint32_t)KNOWN_CHANGE_FLAGS ? CHG__EVENT__KIND__UNSET : event->kind) {
    case CHG__EVENT__KIND__SCHEMA:
    case CHG__EVENT__KIND__DROP:
        return read_definition(d, event, error);
    case CHG__EVENT__KIND__TRUNCATE:
    case CHG__EVENT__KIND__REPLACE:
        if (!decoder_find_table(d, event->table_oid, event->table_version, &entry, error))
            return CF_FAILED;
        if (!entry || !entry->wanted)
            return CF_DONE;
        hand_out(d, event->kind == CHG__EVENT__KIND__TRUNCATE ? CF_TRUNCATE : CF_REPLACE, entry->table);
        d->change.flags = event->flags;
        return CF_MORE;
    case CHG__EVENT__KIND__STALE:
        return read_stale(d, event, error);
    case CHG__EVENT__KIND__MESSAGE:
        return read_message(d, event, error);
    case CHG__EVENT__KIND__OBJECT:
    case CHG__EVENT__KIND__SEQUENCE:
        return read_object(d, event, error);
    case CHG__EVENT__KIND__GAP:
        return hand_out(d, CF_GAP, NULL);
    default:
        fail(error, CF_ERROR_REFUSED, "event of kind %d with flags 0x%x needs a newer reader", (int)event->kind,
             event->flags);
        return CF_FAILED;
    }
}
