/* The dump command. */
#include "dump_consumer.h"
#include "inputs.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct {
    const char *name;
    uint32_t when_on;
    uint32_t when_off;
} wal2json_options[] = {
    {"include-xids", CF_INCLUDE_XIDS, 0},
    {"include-timestamp", CF_INCLUDE_TIMESTAMP, 0},
    {"include-origin", CF_INCLUDE_ORIGIN, 0},
    {"include-lsn", CF_INCLUDE_LSN, 0},
    {"include-pk", CF_INCLUDE_PK, 0},
    {"include-not-null", CF_INCLUDE_NOT_NULL, 0},
    {"include-column-positions", CF_INCLUDE_COLUMN_POSITIONS, 0},
    {"include-domain-data-type", CF_INCLUDE_DOMAIN_DATA_TYPE, 0},
    {"include-transaction", 0, CF_OMIT_TRANSACTION},
    {"include-schemas", 0, CF_OMIT_SCHEMAS},
    {"include-types", 0, CF_OMIT_TYPES},
    {"include-typmod", 0, 0},
};

static bool is_on(const arguments *args, const char *setting)
{
    static const char *const words[] = {"=0", "=1", "=off", "=on", "=false", "=true", "=no", "=yes", "=f", "=t"};

    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(setting, words[i]) == 0)
            return i % 2;
    if (*setting)
        usage_error(args->command, "\"%s\" is not true or false", setting + 1);
    return true;
}

static uint32_t wal2json_flag(const arguments *args, const char *text)
{
    size_t length = strcspn(text, "=");
    char valid[512];
    char *end = valid;

    for (size_t i = 0; i < LENGTH(wal2json_options); i++) {
        if (strlen(wal2json_options[i].name) == length && strncasecmp(text, wal2json_options[i].name, length) == 0)
            return is_on(args, text + length) ? wal2json_options[i].when_on : wal2json_options[i].when_off;
        end = stpcpy(stpcpy(end, i ? ", " : ""), wal2json_options[i].name);
    }
    usage_error(args->command,
                "wal2json option \"%s\" is unknown, or change files lack what it needs; valid ones are %s", text,
                valid);
}

static cf_print_options print_options(const arguments *args)
{
    enum { AUTO, ALWAYS };
    int color = option_choice(args, OPT_COLOR);
    const char *no_color = getenv("NO_COLOR");
    cf_print_options options = {
        .format = (cf_format)option_choice(args, OPT_DUMP_FORMAT),
        .color = color == ALWAYS || (color == AUTO && isatty(STDOUT_FILENO) && !(no_color && *no_color)),
        .sync_schema = has_option(args, OPT_SYNC_SCHEMA),
        .whole_schema = wants_whole_schema(args),
        .omit_owners = has_option(args, OPT_NO_OWNER),
        .drop = has_option(args, OPT_DROP),
        .diff = has_option(args, OPT_DIFF),
    };

    if (options.diff && options.format != CF_FORMAT_TEXT && options.format != CF_FORMAT_JSON)
        usage_error(args->command, "--diff needs --format text or json");
    if (options.diff && has_option(args, OPT_FOLLOW))
        usage_error(args->command, "--diff reads its input more than once, so it cannot --follow");
    refuse_together(args, OPT_DIFF, OPT_CONSUMER);
    if (options.diff)
        refuse_pipes(args, "--diff");
    if (options.sync_schema && options.format != CF_FORMAT_SQL)
        usage_error(args->command, "--sync-schema needs --format sql");
    if (has_option(args, OPT_WAL2JSON) && options.format != CF_FORMAT_WAL2JSON)
        usage_error(args->command, "--option needs --format wal2json; dump itself writes to standard output");
    for (size_t i = 0; i < args->given_count; i++)
        if (args->given[i].id == OPT_WAL2JSON)
            options.wal2json_flags |= wal2json_flag(args, args->given[i].value);
    return options;
}

/* What has been read is shown before waiting for more. */
static ssize_t read_pipe(void *printer, void *bytes, size_t size)
{
    cf_error ignored;

    cf_printer_flush(printer, &ignored);
    return read(STDIN_FILENO, bytes, size);
}

/* Programs that read JSON get a new kind of line only by asking for it. */
static bool is_shown(const inputs *in, cf_format format, cf_op op)
{
    return (op != CF_OBJECT && op != CF_SEQUENCE) || format == CF_FORMAT_TEXT || format == CF_FORMAT_SQL ||
           (format == CF_FORMAT_JSON && cf_selector_names_op(in->selector, op));
}

static bool print_changes(inputs *in, cf_old_rows *old_rows, cf_printer *printer, cf_format format,
                          dump_consumer *consumer)
{
    uint64_t left = option_count(in->args, OPT_LIMIT);
    bool follows = has_option(in->args, OPT_FOLLOW);
    const cf_change *change;

    if (is_shown(in, format, CF_OBJECT) || is_shown(in, format, CF_SEQUENCE))
        cf_reader_want_objects(in->reader);
    for (;;) {
        cf_step step = cf_reader_next(in->reader, &change, &in->error);

        if (step == CF_MORE && old_rows)
            step = cf_old_rows_fill(old_rows, &change, &in->error);
        if (step == CF_MORE && is_shown(in, format, change->op) && !cf_printer_print(printer, change, &in->error))
            return false;

        bool commits = step == CF_MORE && change->op == CF_COMMIT;
        bool is_whole = (commits || step == CF_DONE) && !cf_printer_is_in_stretch(printer);

        if (is_whole && !dump_consumer_note(consumer, &in->error))
            return false;
        if ((commits && is_whole && --left == 0) || (step == CF_DONE && !follows))
            return true;
        if ((commits || step == CF_DONE) && stop_was_asked()) {
            consumer->was_interrupted = !follows;
            return true;
        }
        if (step == CF_DONE)
            step = cf_printer_flush(printer, &in->error) ? cf_reader_wait(in->reader, &in->error) : CF_FAILED;
        if (step != CF_MORE)
            return step == CF_DONE;
    }
}

/* Schema changes alone, as SQL, are the history of DDL. */
static cf_printer *create_printer(inputs *in, cf_print_options options)
{
    bool is_history =
        options.format == CF_FORMAT_SQL && !options.sync_schema && cf_selector_names_op(in->selector, CF_SCHEMA);

    for (cf_op op = CF_INSERT; op <= CF_REPLACE; op++)
        is_history &= !cf_selector_names_op(in->selector, op);
    options.whole_schema |= is_history;
    options.reader = in->reader;
    options.selective = has_option(in->args, OPT_TABLE) || has_option(in->args, OPT_EXCLUDE_TABLE);
    return cf_printer_create(&options, has_option(in->args, OPT_CONSUMER) ? write_patiently : write_standard_output,
                             NULL, &in->error);
}

static int run(const arguments *args)
{
    cf_print_options options = print_options(args);
    inputs in;
    cf_error later;
    cf_printer *printer = inputs_prepare(&in, args) ? create_printer(&in, options) : NULL;

    in.read = read_pipe;
    in.read_context = printer;

    cf_rewrite_options limits = {0};
    cf_old_rows *old_rows = NULL;
    dump_consumer consumer = {0};
    bool done = printer &&
                (!options.diff ||
                 (old_rows = cf_old_rows_find(&limits, in.selector, args->operands, args->operand_count, &in.error))) &&
                inputs_add(&in) && dump_consumer_open(&consumer, &in, printer) &&
                print_changes(&in, old_rows, printer, options.format, &consumer) &&
                (stop_was_asked() || cf_printer_finish(printer, &in.error));

    cf_old_rows_free(old_rows);
    done = printer && cf_printer_flush(printer, done ? &in.error : &later) && done;
    done = dump_consumer_close(&consumer, done ? &in.error : &later) && done;
    cf_printer_close(printer);

    int status = inputs_close(&in, done);
    if (status != EXIT_DONE || !consumer.was_interrupted)
        return status;
    say("stopped before the end; the same command goes on from here");
    return EXIT_TRY_AGAIN;
}

const command dump_command = {
    "dump",
    "[OPTION]... INPUT...",
    "Print changes, for people or for programs.",
    true,
    {OPT_DUMP_FORMAT, OPT_DIFF, OPT_FOLLOW, OPT_CONSUMER, OPT_LIMIT, OPT_COLOR, OPT_WAL2JSON, OPT_SYNC_SCHEMA, OPT_DROP,
     OPT_NO_OWNER},
    "changecat changes.chg\n"
    "changecat dump --table accounts --where aid=7 spool/\n"
    "changecat dump --diff --table products --start 14:00 spool/\n"
    "changecat dump --op schema spool/\n"
    "changecat dump --op schema --format sql spool/\n"
    "changecat dump --format json --follow --consumer feed spool/\n"
    "changecat dump --format wal2json -o include-xids changes.chg\n"
    "changecat dump --format debezium --table orders spool/\n"
    "changecat dump --format sql changes.chg | psql target",
    run,
};
