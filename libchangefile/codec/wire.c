/* Values to and from PostgreSQL's binary form. */
#include "codec/wire.h"

#include "codec/numeric.h"

enum { JSONB_VERSION = 1, NUMERIC_HEADER_SIZE = 8 };

void value_append_wire(buffer *out, const cf_value *value)
{
    if (value->type == CF_NUMERIC) {
        char room[256];
        buffer scratch = {.data = room, .capacity = sizeof room};

        numeric_append_wire(out, value_text(&scratch, value));
    } else if (value->cell == CF_INTEGER) {
        size_t width = storage_rules[value->type].width;
        char *room = buffer_reserve(out, 8);

        if (room) {
            store_be64(room, (uint64_t)value->integer << (64 - 8 * width));
            out->size += width;
        }
    } else {
        if (value->type == CF_JSONB)
            buffer_char(out, JSONB_VERSION);
        buffer_append(out, value->bytes, value->size);
    }
}

static bool numeric_from_wire(span wire, arena *memory, cf_value *value)
{
    if (wire.size < NUMERIC_HEADER_SIZE)
        return false;

    numeric_parts parts = {
        .count = load_be16(wire.data),
        .weight = (int16_t)load_be16(wire.data + 2),
        .sign = load_be16(wire.data + 4),
        .scale = load_be16(wire.data + 6),
        .digits = wire.data + NUMERIC_HEADER_SIZE,
        .big_endian = true,
    };
    if (wire.size != NUMERIC_HEADER_SIZE + 2 * (size_t)parts.count)
        return false;
    if (numeric_to_decimal(&parts, value))
        return true;

    buffer text = {0};
    numeric_append_text(&text, &parts);
    *value = value_of_bytes(CF_NUMERIC, arena_copy(memory, text.data, text.size), text.size);
    memory->failed |= text.failed;
    buffer_free(&text);
    return !memory->failed;
}

bool value_from_wire(cf_type type, span wire, arena *memory, cf_value *value)
{
    const storage_rule *rule = &storage_rules[type];

    if (type == CF_NUMERIC)
        return numeric_from_wire(wire, memory, value);
    if (rule->width && wire.size != rule->width)
        return false;
    if (type == CF_JSONB) {
        if (wire.size == 0 || wire.data[0] != JSONB_VERSION)
            return false;
        wire = (span){wire.data + 1, wire.size - 1};
    }
    if (rule->bytes)
        *value = value_of_bytes(type, wire.data, wire.size);
    else if (rule->width == 8)
        *value = value_of_integer(type, (int64_t)load_be64(wire.data));
    else if (rule->width == 4)
        *value =
            value_of_integer(type, type == CF_FLOAT4 ? (int64_t)load_be32(wire.data) : (int32_t)load_be32(wire.data));
    else
        *value = value_of_integer(type, rule->width == 2 ? (int16_t)load_be16(wire.data) : wire.data[0] != 0);
    return true;
}
