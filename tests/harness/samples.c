/* Makes the sample tables, rows and files. */
#include "samples.h"

#include <stdio.h>
#include <stdlib.h>

const cf_source sample_source = {
    .system_identifier = 7, .timeline = 1, .database = "sample", .encoding = "UTF8", .selection = ""};

const cf_table *sample_table(uint32_t oid, const cf_type *types, int count, char identity)
{
    static char names[CF_MAX_COLUMNS][16];
    static cf_column columns[CF_MAX_COLUMNS];
    char name[16];

    for (int i = 0; i < count; i++) {
        bool padded = types[i] == CF_TEXT && i % 3 == 2;

        snprintf(names[i], sizeof names[i], "c%d", i);
        columns[i] = (cf_column){
            .name = names[i],
            .number = i + 1,
            .storage = types[i],
            .type = {"pg_catalog", padded ? "bpchar" : storage_rules[types[i]].name, false, 'b', padded ? 12 : -1, ""},
            .in_replica_identity = i == 0 && identity == 'd',
        };
    }
    snprintf(name, sizeof name, "t%u", oid);

    const cf_table *table = cf_table_create(&(cf_table){.oid = oid,
                                                        .schema = "public",
                                                        .name = name,
                                                        .encoding = "UTF8",
                                                        .replica_identity = identity,
                                                        .columns = columns,
                                                        .column_count = count},
                                            &error);
    CHECK(table);
    return table;
}

static bool keep_frame(void *context, span bytes, bool closing, cf_error *unused)
{
    recording *r = context;

    (void)closing;
    (void)unused;
    buffer_append(&r->file, bytes.data, bytes.size);
    buffer_string(&r->file, r->encoder.packed ? "" : "\n");
    BUFFER_PUSH(&r->ends, r->file.size);
    return true;
}

recording *recording_start(bool packed)
{
    recording *r = allocate(sizeof *r, &error);

    r->encoder.packed = packed;
    r->encoder.frames = (frame_writer){.sink = keep_frame, .context = r, .level = 1};
    CHECK(encoder_start(&r->encoder, &sample_source, NULL, &error));
    return r;
}

void record(recording *r, cf_change change)
{
    change.transaction = &r->transaction;
    CHECK(encoder_write(&r->encoder, &change, &error));
}

void record_begin(recording *r, uint32_t xid)
{
    r->transaction = (cf_transaction){
        .xid = xid, .commit_lsn = xid * UINT64_C(100), .end_lsn = xid * UINT64_C(100) + 48, .time = xid};
    record(r, (cf_change){.op = CF_BEGIN});
}

void record_commit(recording *r)
{
    record(r, (cf_change){.op = CF_COMMIT});
}

void recording_free(recording *r)
{
    encoder_free(&r->encoder);
    buffer_free(&r->file);
    buffer_free(&r->ends);
    free(r);
}

bool append_to_buffer(void *b, const void *bytes, size_t size)
{
    buffer_append(b, bytes, size);
    return true;
}

static ssize_t read_a_little(void *context, void *bytes, size_t size)
{
    span *rest = context;
    size_t most = 1 + random_below(rest->size / 4 + 8);

    size = size < most ? size : most;
    size = size < rest->size ? size : rest->size;
    memcpy(bytes, rest->data, size);
    *rest = (span){rest->data + size, rest->size - size};
    return (ssize_t)size;
}

bool read_as_json(const span *inputs, size_t count, bool by_callback, buffer *out)
{
    cf_reader *reader = cf_reader_create(NULL, &error);
    cf_printer *printer =
        cf_printer_create(&(cf_print_options){.format = CF_FORMAT_JSON}, append_to_buffer, out, &error);
    span *rests = memcpy(allocate(count * sizeof *rests, &error), inputs, count * sizeof *rests);
    const cf_change *change;
    cf_step step;

    out->size = 0;
    for (size_t i = 0; i < count; i++)
        CHECK(by_callback ? cf_reader_add_callback(reader, read_a_little, &rests[i], "input", &error)
                          : cf_reader_add_memory(reader, inputs[i].data, inputs[i].size, "input", &error));
    while ((step = cf_reader_next(reader, &change, &error)) == CF_MORE)
        CHECK(cf_printer_print(printer, change, &error));
    CHECK(cf_printer_flush(printer, &error));
    cf_printer_close(printer);
    cf_reader_close(reader);
    free(rests);
    return step == CF_DONE;
}
