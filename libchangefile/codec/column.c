/* A column in the block's streams: its tags, then its integers, then its strings. */
#include "codec/columnar.h"

enum { LONGEST_RECORD = 2048 };

static bool all_alike(const uint8_t *tags, size_t count)
{
    return memcmp(tags, tags + 1, count - 1) == 0;
}

static void encode_lengths_and_bytes(streams *s, int64_t *words, size_t count, const char *heap)
{
    int64_t *lengths = arena_alloc(&s->scratch, count * sizeof *lengths);
    size_t total = 0;

    if (!lengths)
        return;
    for (size_t i = 0; i < count; i++) {
        lengths[i] = (int64_t)ref_length(words[i]);
        total += ref_length(words[i]);
    }
    sequence_encode(s, lengths, count);

    char *out = buffer_reserve(&s->data, total + HEAP_SLACK);
    if (!out)
        return;
    for (size_t i = 0; i < count; i++) {
        size_t length = ref_length(words[i]);

        if (length <= HEAP_SLACK)
            memcpy(out, heap + ref_offset(words[i]), HEAP_SLACK);
        else
            memcpy(out, heap + ref_offset(words[i]), length);
        out += length;
    }
    s->data.size += total;
    streams_cut(s, total);
}

static void encode_strings(streams *s, int64_t *words, size_t count, const char *heap)
{
    dictionary d;
    bool repeats = dictionary_build(&d, words, count, heap, &s->scratch);

    if (count > 1)
        streams_number(s, repeats ? (int64_t)d.count : 0);
    if (repeats) {
        encode_lengths_and_bytes(s, d.entries, d.count, heap);
        sequence_encode(s, d.indexes, count);
    } else if (count > 0) {
        encode_lengths_and_bytes(s, words, count, heap);
    }
}

static void encode_column(streams *s, const uint8_t *tags, int64_t *words, size_t rows, const char *heap)
{
    if (all_alike(tags, rows)) {
        streams_number(s, 0);
        streams_number(s, tags[0]);
        if (tag_has_integer(tags[0]))
            sequence_encode(s, words, rows);
        else if (tag_has_bytes(tags[0]))
            encode_strings(s, words, rows, heap);
        return;
    }

    int64_t *strings = arena_alloc(&s->scratch, rows * sizeof *strings);
    size_t integer_count = 0;
    size_t string_count = 0;

    if (!strings)
        return;
    sequence_encode_bytes(s, tags, rows);
    for (size_t i = 0; i < rows; i++) {
        words[integer_count] = strings[string_count] = words[i];
        integer_count += tag_has_integer(tags[i]);
        string_count += tag_has_bytes(tags[i]);
    }
    sequence_encode(s, words, integer_count);
    encode_strings(s, strings, string_count, heap);
}

/* The same layout, for the commonest case by far in a stream of small transactions. */
static void encode_single_row(const columnar_rows *m, size_t columns, const char *heap, streams *s)
{
    int64_t *first = (int64_t *)(void *)buffer_reserve(&s->numbers, 2 * columns * sizeof *first);
    int64_t *number = first;

    for (size_t i = 0; first && i < columns; i++) {
        unsigned tag = m->tags[i * m->capacity];
        const int64_t *word = &m->words[i * m->capacity];

        *number++ = tag;
        if (tag_has_integer(tag)) {
            *number++ = *word;
        } else if (tag_has_bytes(tag)) {
            *number++ = (int64_t)ref_length(*word);
            buffer_append(&s->data, heap + ref_offset(*word), ref_length(*word));
            s->text_bytes += ref_length(*word);
        }
    }
    s->numbers.size += (size_t)(number - first) * sizeof *first;
}

void columnar_encode(columnar_rows *m, const cf_table *table, const char *heap, streams *s)
{
    size_t columns = (size_t)table->column_count;

    if (m->rows == 1)
        encode_single_row(m, columns, heap, s);
    for (size_t i = 0; m->rows > 1 && i < columns && !s->scratch.failed; i++) {
        size_t before = s->data.size;

        arena_reset(&s->scratch);
        encode_column(s, m->tags + i * m->capacity, m->words + i * m->capacity, m->rows, heap);
        if (storage_rules[table->columns[i].storage].width == 0 && table->columns[i].storage != CF_NUMERIC)
            s->text_bytes += s->data.size - before;
        if ((table->columns[i].storage == CF_JSON || table->columns[i].storage == CF_JSONB) &&
            s->data.size - before < m->rows * LONGEST_RECORD)
            s->record_bytes += s->data.size - before;
    }
}

/* Reads lengths, and turns them into words. */
static inline bool decode_lengths_and_bytes(cursor *c, int64_t *words, size_t count, const char *data)
{
    if (!sequence_decode(c, words, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const char *bytes = cursor_take(c, (uint64_t)words[i]);

        if (!bytes)
            return false;
        words[i] = bytes_ref((size_t)(bytes - data), (size_t)words[i]);
    }
    return true;
}

static bool decode_strings(cursor *c, int64_t *words, size_t count, const char *data)
{
    int64_t entry_count = 0;

    if (count > 1 && (!cursor_number(c, &entry_count) || (uint64_t)entry_count > count))
        return false;
    if (entry_count == 0)
        return decode_lengths_and_bytes(c, words, count, data);

    int64_t *entries = arena_alloc(c->scratch, (size_t)entry_count * sizeof *entries);
    return entries && decode_lengths_and_bytes(c, entries, (size_t)entry_count, data) &&
           sequence_decode_indexes(c, entries, (size_t)entry_count, words, count);
}

/* Cells of the other tags are checked when their row is read. */
static inline bool cell_is_valid(unsigned tag, int64_t word, cf_type type, const char *data)
{
    const storage_rule *rule = &storage_rules[type];

    if (tag >= TAG_INTEGER)
        return rule->integer && word >= rule->least && word <= rule->most && (tag == TAG_INTEGER || type == CF_NUMERIC);
    if (tag == TAG_BYTES)
        return type == CF_TEXT || bytes_are_valid((span){data + ref_offset(word), ref_length(word)}, type);
    return tag != TAG_PADDED || type == CF_TEXT;
}

static bool decode_single_cell(cursor *c, uint8_t *tag, int64_t *word, cf_type type, const char *data)
{
    int64_t number;

    if (!cursor_number(c, &number) || (uint64_t)number >= TAG_LIMIT)
        return false;
    *tag = (uint8_t)number;
    if (*tag <= TAG_SAME)
        return true;
    return (tag_has_integer(*tag) ? cursor_number(c, word) : decode_lengths_and_bytes(c, word, 1, data)) &&
           cell_is_valid(*tag, *word, type, data);
}

VECTORIZED static bool narrow_tags(uint8_t *restrict tags, const int64_t *restrict wide, size_t rows, size_t *integers,
                                   size_t *strings)
{
    size_t integer_count = 0;
    size_t string_count = 0;
    size_t invalid = 0;

    for (size_t i = 0; i < rows; i++) {
        invalid += (uint64_t)wide[i] >= TAG_LIMIT;
        integer_count += wide[i] >= TAG_LARGE_BYTES;
        string_count += (wide[i] >= TAG_BYTES) & (wide[i] <= TAG_PADDED);
        tags[i] = (uint8_t)wide[i];
    }
    *integers = integer_count;
    *strings = string_count;
    return invalid == 0;
}

/* Only cells that have a word are visited, since nothing could predict which those are. */
static bool place_values(const uint8_t *tags, int64_t *words, size_t rows, const int64_t *integers,
                         const int64_t *strings, cf_type type, const char *data, arena *scratch)
{
    uint32_t *places = arena_alloc(scratch, (rows + 1) * sizeof *places);
    size_t count = 0;

    if (!places)
        return false;
    for (size_t i = 0; i < rows; i++) {
        places[count] = (uint32_t)i;
        count += tags[i] > TAG_SAME;
    }
    for (const uint32_t *at = places; at < places + count; at++) {
        words[*at] = tag_has_integer(tags[*at]) ? *integers++ : *strings++;
        if (!cell_is_valid(tags[*at], words[*at], type, data))
            return false;
    }
    return true;
}

static bool decode_column(cursor *c, uint8_t *tags, int64_t *words, size_t rows, cf_type type, const char *data)
{
    size_t integer_count;
    size_t string_count;

    if (!sequence_decode(c, words, rows) || !narrow_tags(tags, words, rows, &integer_count, &string_count))
        return false;
    if (integer_count == rows) {
        if (!sequence_decode(c, words, rows))
            return false;
    } else if (string_count == rows) {
        if (!decode_strings(c, words, rows, data))
            return false;
    } else {
        int64_t *dense = arena_alloc(c->scratch, (integer_count + string_count + 1) * sizeof *dense);

        if (!dense || !sequence_decode(c, dense, integer_count) ||
            !decode_strings(c, dense + integer_count, string_count, data))
            return false;
        return place_values(tags, words, rows, dense, dense + integer_count, type, data, c->scratch);
    }
    for (size_t i = 0; i < rows; i++)
        if (!cell_is_valid(tags[i], words[i], type, data))
            return false;
    return true;
}

bool columnar_decode(columnar_rows *m, const cf_table *table, size_t rows, const char *data, cursor *c, arena *memory)
{
    *m = (columnar_rows){0};
    if (rows == 0)
        return true;
    if (!columnar_grow(m, table, rows, memory))
        return false;
    m->rows = rows;
    for (size_t i = 0; i < (size_t)table->column_count; i++) {
        cf_type type = table->columns[i].storage;

        if (rows > 1)
            arena_reset(c->scratch);
        if (!(rows == 1 ? decode_single_cell(c, m->tags + i, m->words + i, type, data)
                        : decode_column(c, m->tags + i * rows, m->words + i * rows, rows, type, data)))
            return false;
    }
    return true;
}
