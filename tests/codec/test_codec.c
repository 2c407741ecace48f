/* What is encoded comes back, and frames that ask too much are refused. */
#include "harness/samples.h"

#include "codec/stored.h"
#include "codec/wire.h"
#include "merge/row.h"

#include <stdlib.h>
#include <xxhash.h>

static int64_t patterned(int pattern, size_t i, uint64_t seed)
{
    switch (pattern) {
    case 0:
        return (int64_t)seed;
    case 1:
        return (int64_t)(seed + i * 1000000);
    case 2:
        return (int64_t)(seed + i * 50 + random_below(40));
    case 3:
        return (int64_t)((random_below(20) + 1) * seed);
    case 4:
        return random_below(2) ? INT64_MIN : INT64_MAX;
    default:
        return (int64_t)(random_bits() >> seed % 64);
    }
}

TEST(sequences_come_back)
{
    static int64_t values[5000];
    static int64_t copy[5000];
    streams out = {0};

    for (int turn = 0; turn < 3000; turn++) {
        size_t count = random_below(turn % 10 ? 40 : LENGTH(values));
        uint64_t seed = random_bits();

        for (size_t i = 0; i < count; i++)
            copy[i] = values[i] = patterned(turn % 7, i, seed);
        streams_reset(&out);
        arena_reset(&out.scratch);
        streams_number(&out, 0);
        sequence_encode(&out, copy, count);

        const int64_t *numbers = BUFFER_ITEMS(&out.numbers, int64_t);
        span data = buffer_span(&out.data);
        cursor in = {numbers + 1, numbers + BUFFER_COUNT(&out.numbers, int64_t), data.data, data.data + data.size,
                     &out.scratch};
        CHECK(sequence_decode(&in, copy, count) && in.numbers == in.numbers_end && in.data == in.data_end);
        CHECK(memcmp(values, copy, count * sizeof *values) == 0);
    }
    streams_free(&out);
}

static cf_value random_value(cf_type type, int pattern, size_t row, arena *memory)
{
    const storage_rule *rule = &storage_rules[type];
    uint64_t span_of_type = (uint64_t)rule->most - (uint64_t)rule->least;
    uint64_t bits = (uint64_t)patterned(pattern, row, 0x5DEECE66D);

    if (pattern % 3 == 0 && random_below(4) == 0)
        return value_without(type, random_below(2) ? CF_NULL : CF_UNCHANGED);
    if (type == CF_NUMERIC && random_below(9) == 0)
        return value_of_bytes(type, "-12345678901234567890.5", 23);
    if (rule->integer)
        return value_of_decimal(
            type, (int64_t)((uint64_t)rule->least + (span_of_type == UINT64_MAX ? bits : bits % (span_of_type + 1))),
            type == CF_NUMERIC ? (uint8_t)(bits % 3 * 9) : 0);

    size_t size = rule->width ? rule->width : random_below(30000) == 0 ? 5000000 : bits % 5 == 0 ? 8 : bits % 41;
    char *bytes = memset(arena_alloc(memory, size), ' ', size);
    memcpy(bytes, &bits, size < sizeof bits ? size / 2 : sizeof bits / 2);
    return value_of_bytes(type, bytes, size);
}

static const cf_value *random_row(const cf_table *table, size_t row, arena *memory)
{
    cf_value *cells = arena_alloc(memory, (size_t)table->column_count * sizeof *cells);

    for (int i = 0; i < table->column_count; i++)
        cells[i] = random_value(table->columns[i].storage, (int)(table->oid + (uint32_t)i) % 7, row, memory);
    return cells;
}

static const cf_table *random_table(uint32_t oid)
{
    cf_type types[12];
    int count = (int)random_below(LENGTH(types));

    for (int i = 0; i < count; i++)
        types[i] = random_below(3) ? (cf_type)random_below(CF_JSONB + 1) : CF_TEXT;
    return sample_table(oid, types, count, random_below(2) ? 'd' : 'f');
}

static void check_same_row(const cf_table *table, const cf_value *a, const cf_value *b)
{
    CHECK(!a == !b);
    for (int i = 0; a && i < table->column_count; i++)
        CHECK(value_identical(&a[i], &b[i]) && a[i].type == b[i].type);
}

static void check_read_back(span file, const cf_change *written, size_t count)
{
    cf_reader *reader = cf_reader_create(NULL, &error);
    const cf_change *read;
    size_t next = 0;
    cf_step step;

    CHECK(cf_reader_add_memory(reader, file.data, file.size, "file", &error));
    while ((step = cf_reader_next(reader, &read, &error)) == CF_MORE) {
        if (read->op == CF_BEGIN || read->op == CF_COMMIT || read->op == CF_SCHEMA)
            continue;

        const cf_change *expected = &written[next++];
        CHECK(next <= count && read->op == expected->op && read->transaction->xid == expected->flags &&
              table_identical(read->table, expected->table));
        check_same_row(read->table, read->old_row, expected->old_row);
        check_same_row(read->table, read->new_row, expected->new_row);
    }
    CHECK(step == CF_DONE && next == count);
    cf_reader_close(reader);
}

static void round_trip(bool packed, size_t longest_transaction)
{
    static const cf_op ops[] = {CF_INSERT, CF_UPDATE, CF_DELETE, CF_ROW, CF_TRUNCATE};
    const cf_table *tables[] = {random_table(1), random_table(2), random_table(3), random_table(1)};
    recording *r = recording_start(packed);
    buffer written = {0};
    arena memory = {0};

    for (uint32_t xid = 1; xid < 20; xid++) {
        record_begin(r, xid);
        for (size_t row = 0, rows = random_below(longest_transaction); row < rows; row++) {
            cf_change c = {.op = ops[random_below(random_below(50) ? 4 : 5)],
                           .table = tables[random_below(random_below(40) ? 3 : 4)]};

            c.new_row = c.op == CF_DELETE || c.op == CF_TRUNCATE ? NULL : random_row(c.table, row, &memory);
            if ((c.op == CF_UPDATE || c.op == CF_DELETE) && random_below(3))
                c.old_row = random_row(c.table, row, &memory);
            record(r, c);
            c.flags = xid;
            BUFFER_PUSH(&written, c);
        }
        record_commit(r);
    }
    CHECK(encoder_flush(&r->encoder, &error));
    check_read_back(buffer_span(&r->file), BUFFER_ITEMS(&written, cf_change), BUFFER_COUNT(&written, cf_change));
    for (size_t i = 0; i < LENGTH(tables); i++)
        cf_table_release(tables[i]);
    recording_free(r);
    buffer_free(&written);
    arena_free(&memory);
}

TEST(random_changes_come_back)
{
    for (int turn = 0; turn < 150; turn++)
        round_trip(turn % 2, turn < 4 ? 20000 : turn % 3 ? 4 : 200);
}

static bool expands(const char *stored, size_t size, const char *expected)
{
    cf_value value = value_of_bytes(CF_TEXT, stored, size);
    arena memory = {0};

    value.cell = CELL_PGLZ;
    bool done = stored_expand(&value, &memory, &error);
    CHECK(!done || span_equal(value_span(&value), span_of(expected)));
    arena_free(&memory);
    return done;
}

TEST(pglz_is_expanded_and_checked)
{
    CHECK(expands("\x09\0\0\0\x04"
                  "ab\x03\x02"
                  "c",
                  10, "ababababc"));
    CHECK(expands("\x15\0\0\0\x02"
                  "a\x0f\x01\x02",
                  9, "aaaaaaaaaaaaaaaaaaaaa"));
    CHECK_FAILS(expands("\x09\0\0\0\x04"
                        "ab\x03\x03"
                        "c",
                        10, ""),
                "malformed");
    CHECK_FAILS(expands("\x07\0\0\0\x04"
                        "ab\x03\x02"
                        "c",
                        10, ""),
                "malformed");
    CHECK_FAILS(expands("\xff\xff\xff\x3f\x00"
                        "a",
                        6, ""),
                "impossible size");
}

TEST(numerics_survive_the_wire)
{
    static const char *const texts[] = {"0",
                                        "0.000",
                                        "-1.50",
                                        "10000",
                                        "0.00000001",
                                        "999999999999999999",
                                        "1000000000000000000",
                                        "-123456789012345678901234.0000567",
                                        "NaN",
                                        "-Infinity",
                                        "0.0000000000000000001"};
    buffer wire = {0};
    buffer text = {0};
    arena memory = {0};

    for (size_t i = 0; i < LENGTH(texts); i++) {
        cf_value value = value_of_bytes(CF_NUMERIC, texts[i], strlen(texts[i]));

        wire.size = text.size = 0;
        value_append_wire(&wire, &value);
        CHECK(value_from_wire(CF_NUMERIC, buffer_span(&wire), &memory, &value));
        value_append_text(&text, &value);
        CHECK_TEXT(buffer_text(&text), texts[i]);
    }
    buffer_free(&wire);
    buffer_free(&text);
    arena_free(&memory);
}

TEST(floats_read_back_exactly)
{
    buffer text = {0};

    for (int turn = 0; turn < 200000; turn++) {
        bool single = turn % 2;
        uint64_t bits =
            turn % 4 < 2 ? random_bits() : (random_bits() >> 6 | UINT64_C(0x3E) << 56) + (random_below(5) << 56);
        cf_value value =
            single ? value_of_integer(CF_FLOAT4, (int64_t)(bits >> 32)) : value_of_integer(CF_FLOAT8, (int64_t)bits);
        double number;

        text.size = 0;
        value_append_text(&text, &value);
        CHECK(cf_value_double(&value, &number));
        CHECK(number != number ||
              (single ? strtof(buffer_text(&text), NULL) : strtod(buffer_text(&text), NULL)) == number);
    }
    buffer_free(&text);
}

/* Changes a header, and makes its check right again. */
static bool reads_with_header(size_t offset, uint32_t value, size_t size)
{
    recording *r = recording_start(false);
    char *header = r->file.data + MARKER_SIZE;
    buffer out = {0};

    memcpy(header + offset, &(uint32_t){htole32(value)}, size);
    store_le32(header + 16, (uint32_t)XXH3_64bits(header, 16));

    bool done = read_as_json(&(span){r->file.data, r->file.size}, 1, false, &out);
    recording_free(r);
    buffer_free(&out);
    return done;
}

TEST(newer_and_outsize_frames_are_refused)
{
    CHECK_FAILS(reads_with_header(4, 3, 1), "\"input\" at offset 0: frame has format version 3");
    CHECK_FAILS(reads_with_header(5, 99, 1), "needs a newer reader");
    CHECK_FAILS(reads_with_header(6, 0x80, 1), "needs a newer reader");
    CHECK_FAILS(reads_with_header(12, UINT32_MAX, 4), "frame claims 4294967295 bytes");
}

TEST(a_frame_that_expands_too_far_is_refused)
{
    char *zeros = calloc(1, FRAME_PAYLOAD_LIMIT + 1);
    char small[8192];
    frame bomb = {.flags = FRAME_ZSTD,
                  .stored = {small, ZSTD_compress(small, sizeof small, zeros, FRAME_PAYLOAD_LIMIT + 1, 1)}};
    frame_opener opener = {0};
    span payload;

    free(zeros);
    CHECK_FAILS(frame_open(&opener, &bomb, &payload, &error), "the limit is");
    CHECK(opener.expanded.capacity == 0);
}
