/* Takes all that a reader gives through the printers, the merge, the writer and the Arrow sheets. */
#include "consume.h"

#include "codec/frame.h"
#include "feed/shelf.h"

#include <stdlib.h>
#include <xxhash.h>

/* A few bytes can stand for millions of rows, which is no fault but takes long. */
enum { MOST_CHANGES = 3000, WAYS = 12, DEBEZIUM_WAY = 10, ARROW_WAY = 11 };

bool discard_output(void *context, const void *bytes, size_t size)
{
    (void)context;
    (void)bytes;
    (void)size;
    return true;
}

static bool has_had_enough(void *context)
{
    return ++*(int *)context > 200;
}

static void print_all(cf_reader *reader, unsigned way)
{
    cf_format format = way == DEBEZIUM_WAY ? CF_FORMAT_DEBEZIUM : way < CF_FORMAT_SQL ? (cf_format)way : CF_FORMAT_SQL;
    cf_print_options options = {.format = format,
                                .color = true,
                                .wal2json_flags = way & 2 ? 0xFF : 0,
                                .sync_schema = way > CF_FORMAT_SQL,
                                .whole_schema = way == CF_FORMAT_SQL + 2};
    cf_error error;
    cf_printer *printer = cf_printer_create(&options, discard_output, NULL, &error);
    const cf_change *change;

    cf_reader_want_objects(reader);
    for (int i = 0; i < MOST_CHANGES && cf_reader_next(reader, &change, &error) == CF_MORE &&
                    cf_printer_print(printer, change, &error);
         i++)
        continue;
    cf_printer_close(printer);
}

static void require(bool holds)
{
    if (!holds)
        abort();
}

/* So that the sanitizer sees a buffer that is too short. */
static void touch(const void *bytes, int64_t size)
{
    volatile uint64_t sum = XXH3_64bits(bytes, (size_t)size);

    (void)sum;
}

static int bits_of_value(const char *format)
{
    if (*format == 'd' || *format == 'w')
        return 128;
    return *format == 'b' ? 1 : *format == 's' ? 16 : strchr("if", *format) || strcmp(format, "tdD") == 0 ? 32 : 64;
}

void check_array(const struct ArrowSchema *schema, const struct ArrowArray *array)
{
    const char *format = schema->format;
    bool has_bytes = strchr("uz", *format) != NULL;
    bool is_struct = strcmp(format, "+s") == 0;
    int64_t child_length = array->length;
    int64_t nulls = 0;

    require(array->n_children == schema->n_children && array->n_buffers == (has_bytes ? 3 : is_struct ? 1 : 2));
    for (int64_t i = 0; array->buffers[0] && i < array->length; i++)
        nulls += !(((const uint8_t *)array->buffers[0])[i / 8] >> i % 8 & 1);
    require(nulls == array->null_count && (nulls == 0 || (schema->flags & ARROW_FLAG_NULLABLE)));
    if (has_bytes || (*format == '+' && !is_struct)) {
        const int32_t *offsets = array->buffers[1];

        for (int64_t i = 0; i < array->length; i++)
            require(offsets[0] == 0 && offsets[i] <= offsets[i + 1]);
        child_length = offsets[array->length];
    }
    if (has_bytes)
        touch(array->buffers[2], child_length);
    else if (*format != '+')
        touch(array->buffers[1], (array->length * bits_of_value(format) + 7) / 8);
    for (int64_t i = 0; i < array->n_children; i++) {
        require(array->children[i]->length == child_length);
        check_array(schema->children[i], array->children[i]);
    }
}

static void shelve_all(cf_reader *reader)
{
    shelf s = {.scribe = {.has_changes = true, .keeps_unfit = true}};
    const cf_change *change;
    cf_error error;
    bool done = true;

    for (int i = 0; done && i < MOST_CHANGES && cf_reader_next(reader, &change, &error) == CF_MORE; i++)
        done = shelf_add(&s, change, &error);
    if (done)
        shelf_end_round(&s, &error);
    for (cf_export_batch b; shelf_take(&s, &b);) {
        check_array(&b.schema, &b.array);
        b.schema.release(&b.schema);
        b.array.release(&b.array);
    }
    shelf_free(&s);
}

void consume(cf_reader *reader, unsigned way)
{
    int looks = 195;
    cf_rewrite_options options = {.output.write = discard_output,
                                  .memory_bytes = way & 16 ? 4096 : 0,
                                  .observer = {.context = &looks, .should_stop = has_had_enough}};
    cf_summary summary = {0};
    cf_error error;

    way %= WAYS;
    looks = way == 8 ? 0 : looks;
    if (way < 6 || way == DEBEZIUM_WAY)
        print_all(reader, way);
    else if (way == ARROW_WAY)
        shelve_all(reader);
    else if (way == 9)
        cf_summarize(reader, &summary, &error);
    else
        (way == 6 ? cf_filter : way == 7 ? cf_compact : cf_recover)(reader, &options, &summary, &error);
    cf_summary_clear(&summary);
    cf_reader_close(reader);
}

void repair_checksums(char *bytes, size_t size)
{
    uint32_t sequence = 0;
    uint64_t chain = 0;

    for (size_t at = 0; at + FRAME_HEADER_SIZE + FRAME_TRAILER_SIZE <= size; at++) {
        char *header = bytes + at;
        size_t room = size - at - FRAME_HEADER_SIZE - FRAME_TRAILER_SIZE;

        if (memcmp(header,
                   "\xF5"
                   "CHG",
                   4) != 0)
            continue;

        /* A frame reaches to the next, so that bytes can be put in and taken out. */
        const char *next = memmem(header + FRAME_HEADER_SIZE, room + FRAME_TRAILER_SIZE,
                                  "\x1E\xF5"
                                  "CHG",
                                  5);
        size_t length = load_le32(header + 12) < room ? load_le32(header + 12) : room;
        if (next && next >= header + FRAME_HEADER_SIZE + 8 && header[FRAME_HEADER_SIZE + length + 8] != 0x1E)
            length = (size_t)(next - header) - FRAME_HEADER_SIZE - 8;
        if (header[5] == FRAME_START)
            chain = sequence = 0;
        if (header[5] == FRAME_END && length == END_PAYLOAD_SIZE)
            store_le64(header + FRAME_HEADER_SIZE + 8, chain);
        store_le32(header + 8, sequence++);
        store_le32(header + 12, (uint32_t)length);
        store_le32(header + 16, (uint32_t)XXH3_64bits(header, 16));

        uint64_t checksum = XXH3_64bits(header, FRAME_HEADER_SIZE + length);
        store_le64(header + FRAME_HEADER_SIZE + length, checksum);
        header[FRAME_HEADER_SIZE + length + 8] = 0x1E;
        chain = frame_chain(chain, checksum);
        at += FRAME_HEADER_SIZE + length + FRAME_TRAILER_SIZE - 1;
    }
}
