#include "codec/matrix.h"

#include "codec/stored.h"

bool matrix_grow(matrix *m, const cf_table *table, size_t capacity, arena *memory)
{
    size_t columns = (size_t)table->column_count;
    int64_t *slots = arena_alloc(memory, capacity * columns * (sizeof *slots + 1));

    if (!slots)
        return false;

    uint8_t *tags = (uint8_t *)(slots + capacity * columns);
    for (size_t i = 0; m->rows > 0 && i < columns; i++) {
        memcpy(slots + i * capacity, m->slots + i * m->capacity, m->rows * sizeof *slots);
        memcpy(tags + i * capacity, m->tags + i * m->capacity, m->rows);
    }
    *m = (matrix){m->rows, capacity, tags, slots};
    return true;
}

static size_t length_without_blanks(const char *text, size_t length)
{
    while (length >= 8 && load_le64(text + length - 8) == 0x2020202020202020u)
        length -= 8;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

void matrix_append(matrix *m, const cf_table *table, const cf_value *row, const cf_value *like, buffer *heap)
{
    const uint16_t *padding = table_padding(table);
    const size_t stride = m->capacity;
    const int count = table->column_count;
    uint8_t *restrict tag = m->tags + m->rows;
    int64_t *restrict slot = m->slots + m->rows;
    char *bytes = heap->data;
    size_t used = heap->size;

    for (int i = 0; i < count; i++, tag += stride, slot += stride) {
        const cf_value *value = &row[i];

        if (like && value->cell >= CF_INTEGER && value->cell <= CELL_LZ4 && value_identical(value, &like[i])) {
            *tag = TAG_SAME;
        } else if (tag_has_bytes(value->cell)) {
            size_t length = value->size;

            *tag = value->cell;
            if (length == padding[i] && length > 0 && value->cell == CF_BYTES) {
                *tag = TAG_PADDED;
                length = length_without_blanks(value->bytes, length);
            }
            if (length > 0)
                memcpy(bytes + used, value->bytes, length);
            *slot = slot_of(used, length);
            used += length;
        } else {
            /* No branch tells NULL from an integer, since nothing could predict it. */
            *tag = (uint8_t)(value->cell + (value->cell == CF_INTEGER) * (TAG_INTEGER - CF_INTEGER + value->scale));
            *slot = value->integer;
        }
    }
    heap->size = used;
    m->rows++;
}

static bool read_rare_cell(unsigned tag, int64_t slot, size_t padding, const matrix_context *context, cf_value *value,
                           cf_error *error)
{
    if (tag_has_bytes(tag)) {
        *value = value_of_bytes((cf_type)value->type, context->data + slot_offset(slot), slot_length(slot));
    } else {
        if ((uint64_t)slot >= context->large_count)
            return fail_damaged(error, "row refers to a large value that is not there");

        span large = buffer_span(&context->large[slot]);
        *value = value_of_bytes((cf_type)value->type, large.data, large.size);
        tag -= TAG_LARGE_BYTES - TAG_BYTES;
    }
    if (tag == TAG_PADDED) {
        char *padded = arena_alloc(context->expanded, padding);

        if (!padded)
            return fail_memory(error);
        if (value->size > padding)
            return fail_damaged(error, "value is longer than its column");
        memcpy(memset(padded, ' ', padding), value->bytes, value->size);
        *value = value_of_bytes(CF_TEXT, padded, padding);
        return true;
    }
    value->cell = (uint8_t)tag;
    if (tag != TAG_BYTES && !stored_expand(value, context->expanded, error))
        return false;
    return bytes_are_valid(value_span(value), (cf_type)value->type) ||
           fail_damaged(error, "value does not fit its type");
}

bool matrix_row(const matrix *m, const cf_table *table, size_t index, const cf_value *like,
                const matrix_context *context, cf_value *row, cf_error *error)
{
    const size_t stride = m->capacity;
    const int count = table->column_count;
    const uint8_t *tags = m->tags;
    const int64_t *slots = m->slots;

    for (int i = 0; i < count; i++, index += stride) {
        cf_type type = table->columns[i].storage;
        unsigned tag = tags[index];

        if (tag >= TAG_INTEGER) {
            row[i] = value_of_decimal(type, slots[index], (uint8_t)(tag - TAG_INTEGER));
        } else if (tag == TAG_BYTES) {
            row[i] = value_of_bytes(type, context->data + slot_offset(slots[index]), slot_length(slots[index]));
        } else if (tag < TAG_SAME) {
            row[i] = value_without(type, (cf_cell)tag);
        } else if (tag == TAG_SAME) {
            if (!like)
                return fail_damaged(error, "old row refers to a new one that is not there");
            row[i] = like[i];
        } else {
            row[i].type = (uint8_t)type;
            if (!read_rare_cell(tag, slots[index], table_padding(table)[i], context, &row[i], error))
                return false;
        }
    }
    return true;
}
