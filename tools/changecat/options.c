/* Parses the command line and the options' values. */
#include "options.h"

#include "terminal.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { FIRST_LONG_OPTION = 256 };

void usage_error(const command *c, const char *format, ...)
{
    char message[1024];
    va_list list;

    va_start(list, format);
    vsnprintf(message, sizeof message, format, list);
    va_end(list);
    fprintf(stderr, "changecat: error: %s\nchangecat: hint: Try \"changecat %s%s--help\".\n", safe_text(message, ""),
            c ? c->name : "", c ? " " : "");
    exit(EXIT_USAGE);
}

void *lasting_memory(size_t count, size_t size)
{
    static void *last = NULL;
    void **block = calloc(1, 2 * sizeof(void *) + count * size);

    if (!block)
        out_of_memory();
    block[0] = last;
    last = block;
    return block + 2;
}

static option_id option_for(const command *c, int code)
{
    for (size_t i = 0; code < FIRST_LONG_OPTION && command_option(c, i); i++)
        if (option_specs[command_option(c, i)].letter == code)
            return command_option(c, i);
    return code < FIRST_LONG_OPTION ? END_OF_OPTIONS : (option_id)(code - FIRST_LONG_OPTION);
}

arguments parse_arguments(const command *c, int argc, char **argv)
{
    struct option longs[OPTION_COUNT + 1] = {{0}};
    char shorts[2 * OPTION_COUNT] = ":";
    arguments args = {.command = c, .given = lasting_memory((size_t)argc * 8, sizeof(given_option))};

    for (size_t i = 0, length = 1; command_option(c, i); i++) {
        const option_spec *spec = &option_specs[command_option(c, i)];

        longs[i] = (struct option){spec->name,
                                   value_is_optional(command_option(c, i)) ? optional_argument : spec->value != NULL,
                                   NULL, FIRST_LONG_OPTION + (int)command_option(c, i)};
        if (spec->letter)
            shorts[length++] = spec->letter;
        if (spec->letter && spec->value)
            shorts[length++] = ':';
    }
    for (int code; (code = getopt_long(argc, argv, shorts, longs, NULL)) != -1;) {
        if (code == ':')
            usage_error(c, "option --%s needs a value", option_specs[option_for(c, optopt)].name);
        if (code == '?' && optopt > 0 && optopt < FIRST_LONG_OPTION)
            usage_error(c, "%s has no option -%c", c->name, optopt);

        /* What follows the name may be a connection string with a password. */
        if (code == '?')
            usage_error(c, "%s has no option %.*s", c->name, (int)strcspn(argv[optind - 1], "="), argv[optind - 1]);
        if (args.given_count == (size_t)argc * 8)
            usage_error(c, "too many options");
        args.given[args.given_count++] = (given_option){option_for(c, code), optarg ? optarg : ""};
    }
    args.operands = (const char *const *)argv + optind;
    args.operand_count = (size_t)(argc - optind);
    return args;
}

const char *option_value(const arguments *args, option_id id)
{
    for (size_t i = args->given_count; i-- > 0;)
        if (args->given[i].id == id)
            return args->given[i].value;
    return NULL;
}

const char *option_list(const arguments *args, option_id id)
{
    const char *list = NULL;

    for (const given_option *given = args->given; given < args->given + args->given_count; given++) {
        if (given->id != id)
            continue;

        char *longer = lasting_memory((list ? strlen(list) : 0) + strlen(given->value) + 2, 1);

        stpcpy(list ? stpcpy(stpcpy(longer, list), ",") : longer, given->value);
        list = longer;
    }
    return list;
}

const char *required_value(const arguments *args, option_id id)
{
    const char *value = option_value(args, id);

    if (!value || !*value)
        usage_error(args->command, "%s needs --%s %s", args->command->name, option_specs[id].name,
                    option_specs[id].value);
    return value;
}

__attribute__((noreturn)) static void bad_value(const arguments *args, option_id id, const char *wanted)
{
    usage_error(args->command, "invalid value \"%s\" for --%s: it takes %s", option_value(args, id),
                option_specs[id].name, wanted);
}

bool wants_whole_schema(const arguments *args)
{
    bool whole = option_choice(args, OPT_SYNC_SCHEMA) == 1;

    /* A level after a blank would be taken for an input. */
    for (size_t i = 0; has_option(args, OPT_SYNC_SCHEMA) && i < args->operand_count; i++)
        if ((strcasecmp(args->operands[i], "all") == 0 || strcasecmp(args->operands[i], "tables") == 0) &&
            access(args->operands[i], F_OK) != 0)
            usage_error(args->command, "the level goes after an equals sign, as in --sync-schema=%s",
                        args->operands[i]);
    if (has_option(args, OPT_NO_OWNER) && !whole)
        usage_error(args->command, "--no-owner needs --sync-schema=all");
    require_with(args, OPT_DROP, OPT_SYNC_SCHEMA);
    return whole;
}

int option_choice(const arguments *args, option_id id)
{
    const char *value = option_value(args, id);
    const char *choice = option_specs[id].value;

    for (int index = 0; value && (*value || !value_is_optional(id)); index++) {
        size_t length = strcspn(choice, "|");

        if (strlen(value) == length && strncasecmp(value, choice, length) == 0)
            return index;
        if (!choice[length])
            bad_value(args, id, option_specs[id].value);
        choice += length + 1;
    }
    return 0;
}

typedef struct unit {
    const char *names; /* each followed by a space */
    double factor;
} unit;

static bool parse_quantity(const char *text, const unit *units, size_t count, double *result)
{
    char *rest;
    char word[16];

    *result = strtod(text, &rest);
    if (rest == text || !(*result >= 0 && *result < 1e15))
        return false;
    rest += strspn(rest, " ");
    snprintf(word, sizeof word, " %s ", rest);
    for (size_t i = 0; i < count; i++) {
        if (strcasestr(units[i].names, word)) {
            *result *= units[i].factor;
            return *result < 1e18;
        }
    }
    return false;
}

bool parse_bytes(const char *text, bool needs_unit, uint64_t *bytes)
{
    static const unit units[] = {{" b bytes ", 1},       {" k kb kib ", 1024},   {" m mb mib ", 0x1p20},
                                 {" g gb gib ", 0x1p30}, {" t tb tib ", 0x1p40}, {"  ", 1}};
    double quantity;
    bool valid = parse_quantity(text, units, LENGTH(units) - needs_unit, &quantity);

    *bytes = valid ? (uint64_t)quantity : 0;
    return valid;
}

bool parse_seconds(const char *text, double *seconds)
{
    int64_t microseconds = 0;
    bool valid = cf_duration_parse(text, &microseconds);

    *seconds = (double)microseconds / 1e6;
    return valid;
}

uint64_t option_bytes(const arguments *args, option_id id)
{
    uint64_t bytes = 0;

    if (has_option(args, id) && (!parse_bytes(option_value(args, id), false, &bytes) || bytes == 0))
        bad_value(args, id, "a size such as 64MB");
    return bytes;
}

double option_seconds(const arguments *args, option_id id)
{
    double seconds = 0;

    if (has_option(args, id) && (!parse_seconds(option_value(args, id), &seconds) || seconds < 1 || seconds > 1e9))
        bad_value(args, id, "a time of at least a second, such as 30s or 10min");
    return seconds;
}

static uint64_t count_up_to(const arguments *args, option_id id, uint64_t most, const char *wanted)
{
    const char *text = option_value(args, id);
    char *rest;
    uint64_t count = text ? strtoull(text, &rest, 10) : 0;

    if (text && (*text < '0' || *text > '9' || *rest || count == 0 || count > most))
        bad_value(args, id, wanted);
    return count;
}

uint64_t option_count(const arguments *args, option_id id)
{
    return count_up_to(args, id, UINT64_MAX, "a number from 1");
}

int option_jobs(const arguments *args, option_id id)
{
    char wanted[32];

    snprintf(wanted, sizeof wanted, "a number from 1 to %d", CF_MAX_JOBS);
    return (int)count_up_to(args, id, CF_MAX_JOBS, wanted);
}

void refuse_together(const arguments *args, option_id a, option_id b)
{
    if (has_option(args, a) && has_option(args, b))
        usage_error(args->command, "--%s and --%s cannot be used together", option_specs[a].name, option_specs[b].name);
}

void require_with(const arguments *args, option_id given, option_id needed)
{
    if (has_option(args, given) && !has_option(args, needed))
        usage_error(args->command, "--%s needs --%s", option_specs[given].name, option_specs[needed].name);
}

const cf_plugin_option *selection_options(const arguments *args, size_t *count)
{
    static const char *const names[OPTION_COUNT] = {[OPT_TABLE] = "tables",
                                                    [OPT_EXCLUDE_TABLE] = "exclude-tables",
                                                    [OPT_EXCLUDE_COLUMN] = "exclude-columns",
                                                    [OPT_OP] = "operations",
                                                    [OPT_ORIGIN] = "origins"};
    cf_plugin_option *list = lasting_memory(args->given_count, sizeof *list);

    *count = 0;
    for (const given_option *given = args->given; given < args->given + args->given_count; given++)
        if (names[given->id])
            list[(*count)++] = (cf_plugin_option){names[given->id], given->value};
    return list;
}
