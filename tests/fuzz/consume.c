/* Takes all that a reader gives through the printers, the merge and the writer. */
#include "consume.h"

#include "codec/frame.h"

#include <xxhash.h>

/* A few bytes can stand for millions of rows, which is no fault but takes long. */
enum { MOST_CHANGES = 3000, WAYS = 10 };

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
    cf_print_options options = {.format = (cf_format)(way < CF_FORMAT_SQL ? way : CF_FORMAT_SQL),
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
    if (way < 6)
        print_all(reader, way);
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
