/* Rows into columns, and back. */
#include "codec/columnar.h"

#include "codec/stored.h"

bool columnar_grow(columnar_rows *m, const cf_table *table, size_t capacity, arena *memory)
{
    size_t columns = (size_t)table->column_count;
    int64_t *words = arena_alloc(memory, capacity * columns * (sizeof *words + 1));

    if (!words)
        return false;

    uint8_t *tags = (uint8_t *)(words + capacity * columns);
    for (size_t i = 0; m->rows > 0 && i < columns; i++) {
        memcpy(words + i * capacity, m->words + i * m->capacity, m->rows * sizeof *words);
        memcpy(tags + i * capacity, m->tags + i * m->capacity, m->rows);
    }
    *m = (columnar_rows){m->rows, capacity, tags, words};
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

void columnar_append(columnar_rows *m, const cf_table *table, const cf_value *row, const cf_value *like, buffer *heap)
{
    const uint16_t *padding = table_padding(table);
    const size_t stride = m->capacity;
    const int count = table->column_count;
    uint8_t *restrict tag = m->tags + m->rows;
    int64_t *restrict word = m->words + m->rows;
    char *bytes = heap->data;
    size_t used = heap->size;

    for (int i = 0; i < count; i++, tag += stride, word += stride) {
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
            *word = bytes_ref(used, length);
            used += length;
        } else {
            /* No branch tells NULL from an integer, since nothing could predict it. */
            *tag = (uint8_t)(value->cell + (value->cell == CF_INTEGER) * (TAG_INTEGER - CF_INTEGER + value->scale));
            *word = value->integer;
        }
    }
    heap->size = used;
    m->rows++;
}

static bool read_rare_cell(unsigned tag, int64_t word, size_t padding, const columnar_context *context, cf_value *value,
                           cf_error *error)
{
    if (tag_has_bytes(tag)) {
        *value = value_of_bytes((cf_type)value->type, context->data + ref_offset(word), ref_length(word));
    } else {
        if ((uint64_t)word >= context->large_count)
            return fail_damaged(error, "row refers to a large value that is not there");

        span large = buffer_span(&context->large[word]);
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

static inline bool read_cell(unsigned tag, const int64_t *word, const cf_table *table, int column, const cf_value *like,
                             const columnar_context *context, cf_value *row, cf_error *error)
{
    cf_type type = table->columns[column].storage;

    if (tag >= TAG_INTEGER) {
        row[column] = value_of_decimal(type, *word, (uint8_t)(tag - TAG_INTEGER));
    } else if (tag == TAG_BYTES) {
        row[column] = value_of_bytes(type, context->data + ref_offset(*word), ref_length(*word));
    } else if (tag < TAG_SAME) {
        row[column] = value_without(type, (cf_cell)tag);
    } else if (tag == TAG_SAME) {
        if (!like)
            return fail_damaged(error, "old row refers to a new one that is not there");
        row[column] = like[column];
    } else {
        row[column].type = (uint8_t)type;
        return read_rare_cell(tag, *word, table_padding(table)[column], context, &row[column], error);
    }
    return true;
}

/* Wide rows tend to be mostly NULL, in places that nothing could predict. */
static bool read_wide_row(const columnar_rows *m, const cf_table *table, size_t index, const cf_value *like,
                          const columnar_context *context, cf_value *row, cf_error *error)
{
    const size_t stride = m->capacity;
    const int count = table->column_count;
    const cf_column *columns = table->columns;
    const uint8_t *tags = m->tags + index;
    const int64_t *words = m->words + index;
    uint16_t present[CF_MAX_COLUMNS + 1];
    size_t present_count = 0;

    for (int i = 0; i < count; i++) {
        present[present_count] = (uint16_t)i;
        present_count += tags[(size_t)i * stride] != TAG_NULL;
        row[i] = value_without(columns[i].storage, CF_NULL);
    }
    for (size_t i = 0; i < present_count; i++)
        __builtin_prefetch(words + present[i] * stride);
    for (size_t i = 0; i < present_count; i++)
        if (!read_cell(tags[present[i] * stride], words + present[i] * stride, table, present[i], like, context, row,
                       error))
            return false;
    return true;
}

bool columnar_row(const columnar_rows *m, const cf_table *table, size_t index, const cf_value *like,
                  const columnar_context *context, cf_value *row, cf_error *error)
{
    enum { FEWEST_FOR_WIDE = 32 };
    const size_t stride = m->capacity;
    const int count = table->column_count;
    const uint8_t *tags = m->tags;
    const int64_t *words = m->words;

    if (count >= FEWEST_FOR_WIDE)
        return read_wide_row(m, table, index, like, context, row, error);
    for (int i = 0; i < count; i++, index += stride)
        if (!read_cell(tags[index], words + index, table, i, like, context, row, error))
            return false;
    return true;
}
