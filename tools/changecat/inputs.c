/* Opens the inputs with their selectors, and the output file. */
#include "inputs.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const cf_rule rules[] = {
    [OPT_TABLE] = CF_TABLES,   [OPT_EXCLUDE_TABLE] = CF_EXCLUDE_TABLES,
    [OPT_OP] = CF_OPS,         [OPT_XID] = CF_XIDS,
    [OPT_ORIGIN] = CF_ORIGINS, [OPT_WHERE] = CF_WHERE,
    [OPT_START] = CF_START,    [OPT_END] = CF_END,
    [OPT_ROLE] = CF_ROLES,     [OPT_APPLICATION] = CF_APPLICATIONS,
};

bool inputs_prepare(inputs *in, const arguments *args)
{
    *in = (inputs){.args = args};
    if (args->operand_count == 0)
        usage_error(args->command, "no input is named: give a file, a spool directory, or - for standard input");
    if (!(in->selector = cf_selector_create(&in->error)))
        return false;
    for (const given_option *given = args->given; given < args->given + args->given_count; given++)
        if (given->id <= OPT_END && !cf_selector_add(in->selector, rules[given->id], given->value, &in->error))
            return false;
    in->reader = cf_reader_create(in->selector, &in->error);
    if (in->reader && has_option(args, OPT_FOLLOW))
        cf_reader_follow(in->reader);
    return in->reader != NULL;
}

bool inputs_add(inputs *in)
{
    for (size_t i = 0; i < in->args->operand_count; i++) {
        const char *name = in->args->operands[i];
        bool is_pipe = in->read && lseek(STDIN_FILENO, 0, SEEK_CUR) < 0;

        if (!(strcmp(name, "-") != 0 ? cf_reader_add_path(in->reader, name, &in->error)
              : is_pipe ? cf_reader_add_callback(in->reader, in->read, in->read_context, "standard input", &in->error)
                        : cf_reader_add_fd(in->reader, STDIN_FILENO, "standard input", &in->error)))
            return false;
    }
    return true;
}

void refuse_pipes(const arguments *args, const char *reader)
{
    for (size_t i = 0; i < args->operand_count; i++) {
        struct stat status;

        if (strcmp(args->operands[i], "-") == 0 || (stat(args->operands[i], &status) == 0 && S_ISFIFO(status.st_mode)))
            usage_error(args->command, "%s reads its input more than once, so it cannot read a pipe", reader);
    }
}

int inputs_close(inputs *in, bool went_well)
{
    const char *unmatched =
        went_well && cf_reader_count(in->reader).frames > 1 ? cf_selector_unmatched(in->selector) : NULL;
    int status = went_well ? EXIT_DONE : report(&in->error);

    if (unmatched)
        say("warning: %s", unmatched);
    cf_reader_close(in->reader);
    cf_selector_free(in->selector);
    return status;
}

cf_rewrite_options rewrite_options(const arguments *args)
{
    const char *path = required_value(args, OPT_OUTPUT);
    bool to_pipe = strcmp(path, "-") == 0;

    if (to_pipe && isatty(STDOUT_FILENO))
        usage_error(args->command, "a change file is binary, and standard output is a terminal");
    return (cf_rewrite_options){
        .output = {to_pipe ? NULL : path, has_option(args, OPT_FORCE), write_standard_output, NULL},
        .memory_bytes = option_bytes(args, OPT_MEMORY),
        .observer = terminal_observer(),
    };
}

uint64_t summary_changes(const cf_summary *summary)
{
    uint64_t total = 0;

    for (size_t i = 0; i < summary->table_count; i++)
        total += changes_of(&summary->tables[i]);
    return total;
}

const char *counts_text(const cf_table_counts *counts)
{
    static char text[256];
    const uint64_t numbers[] = {counts->truncates, counts->rows, counts->inserts, counts->updates, counts->deletes};
    static const char *const names[] = {"truncate", "row", "insert", "update", "delete"};
    int length = 0;

    for (size_t i = 0; i < LENGTH(names); i++)
        if (numbers[i] > 0)
            length += snprintf(text + length, sizeof text - (size_t)length, "%s%llu %s%s", length ? ", " : "",
                               (unsigned long long)numbers[i], names[i], plural(numbers[i]));
    return length ? text : "no rows";
}

void say_what_was_written(const arguments *args, const cf_summary *written)
{
    enum { MOST_TABLES = 20 };
    uint64_t transactions = written->transactions - written->gaps;
    uint64_t changes = summary_changes(written);
    size_t listed = 0;

    say("wrote %s: %llu transaction%s, %llu change%s", safe_text(option_value(args, OPT_OUTPUT), ""),
        (unsigned long long)transactions, plural(transactions), (unsigned long long)changes, plural(changes));
    for (size_t i = 0; i < written->table_count; i++)
        if (changes_of(&written->tables[i]) > 0 && listed++ < MOST_TABLES)
            say("  %s: %s", written->tables[i].table->label, counts_text(&written->tables[i]));
    if (listed > MOST_TABLES)
        say("  and %zu more tables", listed - MOST_TABLES);
    for (size_t i = 0; i < written->table_count; i++)
        if (written->tables[i].stale)
            say("warning: table %s is stale in it", written->tables[i].table->label);
    if (written->gaps > 0)
        say("it marks %llu gap%s, at which apply stops unless given --accept-gaps", (unsigned long long)written->gaps,
            plural(written->gaps));
}

int run_rewrite(inputs *in, rewrite_fn rewrite)
{
    cf_rewrite_options options = rewrite_options(in->args);
    cf_summary written = {0};
    bool done = inputs_add(in) && rewrite(in->reader, &options, &written, &in->error);

    if (done)
        say_what_was_written(in->args, &written);
    cf_summary_clear(&written);
    return inputs_close(in, done);
}
