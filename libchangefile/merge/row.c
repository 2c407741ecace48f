/* Copies, converts, packs and compares rows. */
#include "merge/row.h"

#include "merge/reprint.h"

#include <stdlib.h>

enum { CELL_BITS = 2, NO_ROW = 0, HAS_ROW = 1 };

static cf_value *new_row(arena *memory, const cf_table *table)
{
    return arena_alloc(memory, (size_t)table->column_count * sizeof(cf_value));
}

/* Nothing could predict which cells are NULL, so no branch asks. */
const cf_value *row_copy_measuring(arena *memory, const cf_table *table, const cf_value *row, row_measures *measures)
{
    uint16_t with_bytes[CF_MAX_COLUMNS + 1];
    size_t size = (size_t)table->column_count * sizeof *row;
    size_t count = 0;
    bool any_unchanged = false;

    *measures = (row_measures){0};
    if (!row)
        return NULL;
    for (int i = 0; i < table->column_count; i++) {
        with_bytes[count] = (uint16_t)i;
        count += row[i].cell == CF_BYTES;
        any_unchanged |= row[i].cell == CF_UNCHANGED;
    }
    *measures = (row_measures){size, !any_unchanged};
    for (size_t i = 0; i < count; i++)
        measures->size += row[with_bytes[i]].size;

    cf_value *copy = arena_alloc(memory, measures->size);

    if (!copy)
        return NULL;

    char *bytes = (char *)memcpy(copy, row, size) + size;

    for (size_t i = 0; i < count; i++) {
        const cf_value *value = &row[with_bytes[i]];

        copy[with_bytes[i]].bytes = memcpy(bytes, value->bytes, value->size);
        bytes += value->size;
    }
    return copy;
}

const cf_value *row_copy(arena *memory, const cf_table *table, const cf_value *row)
{
    return row_copy_measuring(memory, table, row, &(row_measures){0});
}

void row_pack(buffer *out, const cf_table *table, const cf_value *row)
{
    buffer_char(out, row ? HAS_ROW : NO_ROW);
    for (int i = 0; row && i < table->column_count; i++) {
        buffer_char(out, (char)(row[i].cell | row[i].scale << CELL_BITS));
        if (row[i].cell == CF_INTEGER) {
            buffer_le64(out, (uint64_t)row[i].integer);
        } else if (row[i].cell == CF_BYTES) {
            buffer_le32(out, row[i].size);
            buffer_append(out, row[i].bytes, row[i].size);
        }
    }
}

const cf_value *row_unpack(const char **bytes, const cf_table *table, arena *memory)
{
    const char *at = *bytes;
    cf_value *row = !memory->failed && *at++ == HAS_ROW ? new_row(memory, table) : NULL;

    for (int i = 0; row && i < table->column_count; i++) {
        cf_type type = table->columns[i].storage;
        uint8_t head = (uint8_t)*at++;
        cf_cell cell = head & ((1 << CELL_BITS) - 1);

        if (cell == CF_INTEGER) {
            row[i] = value_of_decimal(type, (int64_t)load_le64(at), head >> CELL_BITS);
            at += 8;
        } else if (cell == CF_BYTES) {
            row[i] = value_of_bytes(type, at + 4, load_le32(at));
            at += 4 + row[i].size;
        } else {
            row[i] = value_without(type, cell);
        }
    }
    *bytes = at;
    return row;
}

const cf_value *row_overlay(arena *memory, const cf_table *table, const cf_value *bottom, const cf_value *top)
{
    if (!bottom || !top || row_is_whole(top, table->column_count))
        return top ? top : bottom;

    cf_value *row = new_row(memory, table);
    for (int i = 0; row && i < table->column_count; i++)
        row[i] = top[i].cell == CF_UNCHANGED ? bottom[i] : top[i];
    return row;
}

const cf_value *row_key_only(arena *memory, const cf_table *table, const cf_value *row)
{
    cf_value *key = row ? new_row(memory, table) : NULL;

    for (int i = 0; key && i < table->column_count; i++)
        key[i] = value_without(table->columns[i].storage, CF_UNCHANGED);
    for (int i = 0; key && i < table->key_count; i++)
        key[table->key[i]] = row[table->key[i]];
    return key;
}

static const cf_value *key_cell(const cf_table *table, int position, const cf_value *row, const cf_value *other)
{
    int index = table->key[position];

    return row && value_present(&row[index])       ? &row[index]
           : other && value_present(&other[index]) ? &other[index]
                                                   : NULL;
}

bool row_append_key(buffer *out, const cf_table *table, const cf_value *row, const cf_value *other)
{
    for (int i = 0; i < table->key_count; i++) {
        const cf_value *value = key_cell(table, i, row, other);

        if (!value)
            return false;
        if (value->cell == CF_BYTES) {
            buffer_append(out, value->bytes, value->size);
            continue;
        }

        size_t width = storage_rules[value->type].width ? storage_rules[value->type].width : 8;
        char *room = buffer_reserve(out, 8);
        if (room) {
            store_be64(room, (uint64_t)value->integer << (64 - 8 * width) ^ UINT64_C(1) << 63);
            out->size += width;
        }
    }

    /* What tells where the parts end comes last, so that it does not disturb the order. */
    for (int i = 0; i < table->key_count; i++) {
        const cf_value *value = key_cell(table, i, row, other);

        if (value && storage_rules[value->type].width == 0 && (table->key_count > 1 || value->type == CF_NUMERIC))
            buffer_be32(out, value->cell == CF_BYTES ? value->size : ~(uint32_t)value->scale);
    }
    return true;
}

bool change_moves_key(const cf_change *change)
{
    const cf_table *table = change->table;

    for (int i = 0; change->old_row && change->new_row && i < table->key_count; i++) {
        const cf_value *before = &change->old_row[table->key[i]];
        const cf_value *after = &change->new_row[table->key[i]];

        if (value_present(before) && value_present(after) && !value_identical(before, after))
            return true;
    }
    return false;
}

/* The label with this OID, which mostly stands at the index that it has in the other version. */
static const cf_enum_label *find_label(const cf_column *column, uint32_t oid, int likely)
{
    for (int i = 0; i < column->label_count; i++)
        if (column->labels[(likely + i) % column->label_count].oid == oid)
            return &column->labels[(likely + i) % column->label_count];
    return NULL;
}

static bool renames_labels(const cf_column *from, const cf_column *to)
{
    for (int i = 0; i < from->label_count; i++) {
        const cf_enum_label *label = find_label(to, from->labels[i].oid, i);

        if (label && strcmp(label->name, from->labels[i].name) != 0)
            return true;
    }
    return false;
}

/* An inet does not print a mask that covers all of its address. */
static bool hides_mask(const cf_column *from, const cf_column *to)
{
    return strcmp(from->base_type.name, "cidr") == 0 && strcmp(to->base_type.name, "inet") == 0;
}

static bool prints_alike(const cf_column *a, const cf_column *b)
{
    return a->number == b->number && a->storage == b->storage && !renames_labels(a, b) && !hides_mask(a, b);
}

bool table_same_key(const cf_table *a, const cf_table *b)
{
    for (int i = 0; a->key_count == b->key_count && i < a->key_count; i++)
        if (!prints_alike(&a->columns[a->key[i]], &b->columns[b->key[i]]))
            return false;
    return a->key_count == b->key_count &&
           (a->key_count > 0 || (a->replica_identity == 'f') == (b->replica_identity == 'f'));
}

bool table_same_shape(const cf_table *a, const cf_table *b)
{
    for (int i = 0; a->column_count == b->column_count && i < a->column_count; i++)
        if (!prints_alike(&a->columns[i], &b->columns[i]))
            return false;
    return a->column_count == b->column_count && table_same_key(a, b);
}

/* Without a rewrite, a type changes only into one with the same bytes. */
bool cell_convert(arena *memory, const cf_column *from, const cf_column *to, cf_value *value)
{
    bool relabelled = from->label_count > 0 && renames_labels(from, to);
    bool is_known = true;
    buffer text = {0};

    if (value_present(value) && value->cell == CF_BYTES && to->storage == CF_INT4) {
        *value = value_of_integer(CF_INT4, (int32_t)strtoll(arena_text(memory, value->bytes, value->size), NULL, 10));
    } else if (value->cell == CF_BYTES && from->storage == CF_OTHER && hides_mask(from, to)) {
        span mask = span_of(memchr(value->bytes, ':', value->size) ? "/128" : "/32");

        if (value->size > mask.size && memcmp(value->bytes + value->size - mask.size, mask.data, mask.size) == 0)
            value->size -= (uint32_t)mask.size;
    } else if (value_present(value) && (relabelled || (from->storage == CF_INT4 && to->storage == CF_OTHER))) {
        if (!relabelled)
            append_integer(&text, (uint32_t)value->integer);
        else
            is_known = reprint_labels(&text, from, to, value_span(value));
        *value = value_of_bytes(to->storage, arena_text(memory, text.data, text.size), text.size);
        memory->failed |= text.failed;
        buffer_free(&text);
    }
    value->type = (uint8_t)to->storage;
    return is_known && !memory->failed && value_is_valid(value, to->storage);
}

const cf_value *row_convert(arena *memory, const cf_table *from, const cf_table *to, const cf_value *row)
{
    cf_value *converted = new_row(memory, to);

    for (int i = 0; converted && i < to->column_count; i++) {
        int index = table_column_numbered(from, to->columns[i].number);

        converted[i] = index < 0 ? to->columns[i].added_value : row[index];
        if (index >= 0 && !cell_convert(memory, &from->columns[index], &to->columns[i], &converted[i]))
            return NULL;
    }
    return converted;
}
