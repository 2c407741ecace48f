/* Fields, relations and rows. */
#include "capture/pgoutput_message.h"

#include "codec/table.h"
#include "codec/wire.h"

#include <stdlib.h>

span message_bytes(message_cursor *c, size_t size)
{
    span taken = {c->rest.data, size};

    c->is_bad |= size > c->rest.size;
    if (c->is_bad)
        return (span){"\0\0\0\0\0\0\0", 0};
    c->rest = (span){c->rest.data + size, c->rest.size - size};
    return taken;
}

uint8_t message_byte(message_cursor *c)
{
    return (uint8_t)*message_bytes(c, 1).data;
}

uint16_t message_16(message_cursor *c)
{
    return load_be16(message_bytes(c, 2).data);
}

uint32_t message_32(message_cursor *c)
{
    return load_be32(message_bytes(c, 4).data);
}

uint64_t message_64(message_cursor *c)
{
    return load_be64(message_bytes(c, 8).data);
}

const char *message_text(message_cursor *c)
{
    return message_bytes(c, strnlen(c->rest.data, c->rest.size) + 1).data;
}

message_cursor message_open(span message)
{
    message_cursor c = {.rest = message};

    c.kind = (char)message_byte(&c);
    return c;
}

bool message_fail(char kind, cf_error *error)
{
    return fail(error, CF_ERROR_REFUSED, "the source sent a pgoutput message of kind 0x%02X that is not valid there",
                (uint8_t)kind);
}

bool message_end(const message_cursor *c, cf_error *error)
{
    return (!c->is_bad && c->rest.size == 0) || message_fail(c->kind, error);
}

static const char *find_misfit(const relation_layout *layout, char identity)
{
    const cf_table *table = layout->table;
    bool has_key = table->replica_identity != 'f' && table->key_count > 0;
    bool has_same_identity = table->replica_identity != 'f' || identity == 'f';
    int found = 0;

    for (const struct sent_column *sent = layout->columns; sent < layout->columns + layout->count; sent++) {
        found += sent->place >= 0;
        has_same_identity &=
            !has_key || sent->is_key == (sent->place >= 0 && table->columns[sent->place].in_replica_identity);
    }
    if (found < table->column_count)
        return "pgoutput leaves out its generated columns";
    return has_same_identity ? NULL : "its replica identity was changed";
}

relation_layout *message_relation(message_cursor *c, const cf_table *table, cf_error *error)
{
    message_text(c);
    message_text(c);

    char identity = (char)message_byte(c);
    int count = message_16(c);
    relation_layout *layout = allocate(sizeof *layout + (size_t)count * sizeof *layout->columns, error);
    int last_place = -1;

    if (!layout)
        return NULL;
    *layout = (relation_layout){table, NULL, count};
    for (int i = 0; i < count && !c->is_bad; i++) {
        bool is_key = message_byte(c) & 1;
        const char *name = message_text(c);
        int place = table ? cf_table_find_column(table, name) : -1;

        /* Both are in the order of the columns' numbers, so no place is taken twice. */
        place = place > last_place ? (last_place = place) : -1;
        layout->columns[i] = (struct sent_column){(int16_t)place, is_key};
        message_64(c); /* the type and its modifier */
    }
    if (!message_end(c, error)) {
        free(layout);
        return NULL;
    }
    layout->misfit = table ? find_misfit(layout, identity) : NULL;
    return layout;
}

static bool take_value(char form, span bytes, cf_type type, arena *memory, cf_value *value)
{
    if (form == 'n' || form == 'u')
        *value = value_without(type, form == 'n' ? CF_NULL : CF_UNCHANGED);
    else if (form == 't' ? !value_from_text(type, bytes, memory, value)
                         : type == CF_OTHER || !value_from_wire(type, bytes, memory, value))
        return false;
    return !value_present(value) || value_is_valid(value, type);
}

/* A row that has only its key says NULL for the rest. */
static void take_row(message_cursor *c, const relation_layout *layout, bool only_key, arena *memory, cf_value *row)
{
    c->is_bad |= message_16(c) != layout->count;
    for (const struct sent_column *sent = layout->columns; !c->is_bad && sent < layout->columns + layout->count;
         sent++) {
        char form = (char)message_byte(c);
        span bytes = form == 't' || form == 'b' ? message_bytes(c, message_32(c)) : (span){0};

        c->is_bad |= !bytes.data && form != 'n' && form != 'u';
        if (!c->is_bad && sent->place >= 0)
            c->is_bad = !take_value(only_key && !sent->is_key ? 'u' : form, bytes,
                                    layout->table->columns[sent->place].storage, memory, &row[sent->place]);
    }
}

bool message_rows(message_cursor *c, const relation_layout *layout, row_room *room, cf_change *change, cf_error *error)
{
    char part = (char)message_byte(c);

    if (room->memory.size > 0)
        arena_reset(&room->memory);
    if (c->kind != MESSAGE_INSERT && (part == 'K' || part == 'O')) {
        take_row(c, layout, part == 'K', &room->memory, room->old_row);
        change->old_row = room->old_row;
        part = c->kind == MESSAGE_UPDATE ? (char)message_byte(c) : part;
    }
    if (c->kind != MESSAGE_DELETE) {
        c->is_bad |= part != 'N';
        take_row(c, layout, false, &room->memory, room->new_row);
        change->new_row = room->new_row;
    }
    c->is_bad |= !change->old_row && !change->new_row;
    for (int i = 0; !c->is_bad && change->old_row && change->new_row && i < layout->table->column_count; i++)
        if (room->new_row[i].cell == CF_UNCHANGED)
            room->new_row[i] = room->old_row[i];
    return room->memory.failed ? fail_memory(error) : message_end(c, error);
}
