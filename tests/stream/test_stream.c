/* Streams that are cut, rotated or damaged, and the writer's checks. */
#include "harness/samples.h"

static const cf_type types[] = {CF_INT4, CF_BYTEA};

/* Three transactions, of which the second has three frames and a row that is itself a change file. */
static recording *sample_stream(void)
{
    const cf_table *table = sample_table(1, types, 2, 'd');
    recording *inner = recording_start(false);
    recording *r = recording_start(false);

    for (uint32_t xid = 1; xid <= 3; xid++) {
        record_begin(r, xid);
        for (int part = 0; part < (xid == 2 ? 3 : 1); part++) {
            cf_value row[] = {value_of_integer(CF_INT4, part),
                              value_of_bytes(CF_BYTEA, inner->file.data, part == 1 ? inner->file.size : 2)};

            CHECK(part == 0 || encoder_flush(&r->encoder, &error));
            record(r, (cf_change){.op = CF_INSERT, .table = table, .new_row = row});
        }
        record_commit(r);
    }
    recording_free(inner);
    cf_table_release(table);
    return r;
}

typedef struct trial {
    recording *recording;
    span whole;
    buffer expected;
    buffer found;
    buffer file;
} trial;

static trial start_trial(void)
{
    trial t = {.recording = sample_stream()};

    t.whole = buffer_span(&t.recording->file);
    CHECK(read_as_json(&t.whole, 1, false, &t.expected) && strstr(buffer_text(&t.expected), "\"commit\",\"xid\":3"));
    return t;
}

static void end_trial(trial *t)
{
    recording_free(t->recording);
    buffer_free(&t->expected);
    buffer_free(&t->found);
    buffer_free(&t->file);
}

TEST(cut_at_every_byte_and_followed_by_a_new_connection)
{
    trial t = start_trial();

    for (size_t cut = 0; cut <= t.whole.size; cut++) {
        for (size_t again = 0; again < 40; again += 13) {
            t.file.size = 0;
            buffer_append(&t.file, t.whole.data, cut);
            buffer_append(&t.file, t.whole.data, again);
            buffer_append(&t.file, t.whole.data, t.whole.size);
            CHECK(read_as_json(&(span){t.file.data, t.file.size}, 1, cut % 2, &t.found));
            CHECK_TEXT(buffer_text(&t.found), buffer_text(&t.expected));
        }
    }
    end_trial(&t);
}

TEST(cut_at_every_byte_gives_only_whole_transactions)
{
    trial t = start_trial();

    for (size_t cut = 1; cut <= t.whole.size; cut++) {
        CHECK(read_as_json(&(span){t.whole.data, cut}, 1, cut % 2, &t.found));
        CHECK(t.found.size == 0 || memcmp(t.found.data, t.expected.data, t.found.size) == 0);
        CHECK(t.found.size == t.expected.size || strncmp(t.expected.data + t.found.size, "{\"op\":\"begin\"", 13) == 0);
    }
    end_trial(&t);
}

TEST(rotated_at_every_frame)
{
    trial t = start_trial();
    const size_t *ends = BUFFER_ITEMS(&t.recording->ends, size_t);
    size_t count = BUFFER_COUNT(&t.recording->ends, size_t);
    span files[8];

    for (size_t i = 0; i < count; i++)
        files[i] = (span){t.whole.data + (i ? ends[i - 1] : 0), ends[i] - (i ? ends[i - 1] : 0)};
    for (int by_callback = 0; by_callback < 2; by_callback++) {
        CHECK(read_as_json(files, count, by_callback, &t.found));
        CHECK_TEXT(buffer_text(&t.found), buffer_text(&t.expected));
    }
    for (size_t i = 1; i < count; i++)
        CHECK_FAILS(read_as_json(files + i, count - i, false, &t.found), "with no start frame");
    end_trial(&t);
}

TEST(every_flipped_bit_is_damage)
{
    trial t = start_trial();

    for (size_t bit = 0; bit < t.whole.size * 8; bit++) {
        uint8_t *byte = (uint8_t *)t.recording->file.data + bit / 8;

        *byte ^= (uint8_t)(1 << bit % 8);
        CHECK_FAILS(read_as_json(&t.whole, 1, false, &t.found), "\"input\" at offset");
        *byte ^= (uint8_t)(1 << bit % 8);
    }
    end_trial(&t);
}

static bool refuse_table(void *asked, const cf_table *table)
{
    *(int *)asked += table->oid == 1;
    return false;
}

TEST(the_filter_is_asked_once)
{
    recording *r = sample_stream();
    cf_reader *reader = cf_reader_create(NULL, &error);
    const cf_change *change;
    int asked = 0;

    cf_reader_set_filter(reader, refuse_table, &asked);
    CHECK(cf_reader_add_memory(reader, r->file.data, r->file.size, "input", &error));
    CHECK(cf_reader_next(reader, &change, &error) == CF_DONE && asked == 1);
    cf_reader_close(reader);
    recording_free(r);
}

TEST(the_writer_checks_what_it_is_given)
{
    const cf_table *table = sample_table(1, types, 2, 'd');
    cf_value row[] = {value_of_integer(CF_INT4, INT64_MAX), value_without(CF_BYTEA, CF_NULL)};
    cf_change begin = {.op = CF_BEGIN, .transaction = &(cf_transaction){.xid = 5, .commit_lsn = 1, .end_lsn = 2}};
    cf_change insert = {.op = CF_INSERT, .table = table, .new_row = row};
    buffer file = {0};
    buffer json = {0};
    cf_writer *writer =
        cf_writer_create(&(cf_output){.write = append_to_buffer, .context = &file}, &sample_source, &error);

    CHECK_FAILS(cf_writer_write(writer, &(cf_change){.op = CF_COMMIT}, &error), "outside a transaction");
    CHECK(cf_writer_write(writer, &begin, &error));
    CHECK_FAILS(cf_writer_write(writer, &insert, &error), "does not fit column c0");
    CHECK_FAILS(cf_writer_write(writer, &(cf_change){.op = CF_UPDATE, .table = table}, &error), "incomplete update");
    row[0].integer = 42;
    CHECK(cf_writer_write(writer, &insert, &error));
    CHECK_FAILS(cf_writer_finish(writer, &error), "inside a transaction");
    CHECK(cf_writer_write(writer, &(cf_change){.op = CF_COMMIT}, &error));
    CHECK_FAILS(cf_writer_write(writer, &begin, &error), "not after the last");
    CHECK(cf_writer_finish(writer, &error) && read_as_json(&(span){file.data, file.size}, 1, true, &json));
    CHECK(strstr(buffer_text(&json), "\"new\":{\"c0\":42,\"c1\":null}"));
    cf_writer_close(writer);
    cf_table_release(table);
    buffer_free(&file);
    buffer_free(&json);
}
