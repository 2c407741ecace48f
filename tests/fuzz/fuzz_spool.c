/* A spool's directory. The input is its files, each after "@@" and a byte that names it; the last byte says what is
 * done. */
#include "consume.h"

#include "base/file.h"
#include "spool/writer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static char directory[PATH_MAX - 100];

static void write_file(uint8_t name, char *bytes, size_t size)
{
    spool_path path = name == 'c' ? spool_file(directory, CONTROL_FILE)
                                  : batch_file(directory, name % 8, (batch_form)(name / 16 % 3));
    cf_error error;
    int fd = file_create_as(path.text, &PRIVATE_ACCESS, &error);

    if (name == 'c' && size >= 8)
        store_le64(bytes + size - 8, XXH3_64bits(bytes, size - 8));
    else
        repair_checksums(bytes, size);
    file_write(fd, bytes, size, path.text, &error);
    file_close(&fd);
}

static bool is_stopped(void *looks)
{
    return ++*(int *)looks > 3;
}

static void stream_a_table(unsigned way, cf_summary *summary)
{
    cf_error error;
    cf_reader *reader = cf_reader_create(NULL, &error);
    struct ArrowArrayStream stream;
    struct ArrowSchema schema;
    struct ArrowArray array;

    if (cf_reader_add_path(reader, directory, &error))
        cf_summarize(reader, summary, &error);
    cf_reader_close(reader);
    if (summary->table_count == 0)
        return;

    cf_rule_text rule = {CF_TABLES, summary->tables[way % 16 % summary->table_count].table->label};
    cf_arrow_options options = {
        .input = {&(const char *){directory}, 1, &rule, 1}, .rows = way & 16, .keep_unfit = way & 32};

    if (!cf_arrow_open(&options, &stream, &error))
        return;
    if (stream.get_schema(&stream, &schema) == 0) {
        if (stream.get_next(&stream, &array) == 0 && array.release) {
            check_array(&schema, &array);
            array.release(&array);
        }
        schema.release(&schema);
    }
    stream.release(&stream);
}

static void use_spool(unsigned way)
{
    cf_error error;
    cf_selector *selector = cf_selector_create(&error);
    cf_observer observer = {.context = &(int){0}, .should_stop = is_stopped};
    cf_summary summary = {0};

    cf_selector_add(selector, CF_START, way & 32 ? "0/1" : "2027-01-01", &error);
    if (way & 64) {
        stream_a_table(way, &summary);
    } else if (way % 16 == 9) {
        spool_close(spool_open(directory, &(spool_settings){0}, &error));
    } else if (way % 16 == 10) {
        cf_prune(&(cf_prune_options){directory, "FFFF/0", way & 16, false, 0, observer}, &(cf_prune_result){0}, &error);
    } else if (way % 16 > 10) {
        cf_selector_add(selector, CF_OPS, "update,delete,truncate", &error);
        cf_undo(
            &(cf_undo_options){
                {.output.write = discard_output, .observer = observer}, selector, &(const char *){directory}, 1, true},
            &summary, &error);
    } else {
        cf_reader *reader = cf_reader_create(way & 16 ? selector : NULL, &error);

        if (way % 16 == 7)
            cf_reader_take_damaged(reader);
        if (cf_reader_add_path(reader, directory, &error))
            consume(reader, way % 16);
        else
            cf_reader_close(reader);
    }
    cf_spool_inspect(directory, &(cf_spool_status){0}, &error);
    cf_summary_clear(&summary);
    cf_selector_free(selector);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    char *bytes = memcpy(malloc(size), data, size);
    char *end = bytes + size - 1;
    cf_error error;
    snprintf(directory, sizeof directory, "%s/fuzz-spool-%d", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", getpid());
    mkdir(directory, S_IRWXU);
    for (char *at = memmem(bytes, size - 1, "@@", 2), *next; at && end - at >= 3; at = next) {
        next = memmem(at + 3, (size_t)(end - at - 3), "@@", 2);
        write_file((uint8_t)at[2], at + 3, (size_t)((next ? next : end) - at - 3));
    }
    use_spool(data[size - 1]);
    spool_delete(directory, &error);
    free(bytes);
    return 0;
}
