/* The compare command. */
#include "advice.h"
#include "moving.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

static char *differing_tables; /* with commas between them */
static bool schema_differs;
static bool sequence_lags;

static void remember(const cf_difference *d)
{
    schema_differs |= !d->is_note && d->aspect == CF_ASPECT_SCHEMA;
    sequence_lags |= !d->is_note && d->aspect == CF_ASPECT_SEQUENCES;
    if (d->aspect != CF_ASPECT_ROWS || d->kind != CF_CHANGED || d->key)
        return;

    size_t size = differing_tables ? strlen(differing_tables) : 0;
    char *longer = realloc(differing_tables, size + strlen(d->name) + 2);

    if (!longer)
        out_of_memory();
    stpcpy(stpcpy(longer + size, size ? "," : ""), d->name);
    differing_tables = longer;
}

static void print_text(void *context, const cf_difference *d)
{
    (void)context;
    remember(d);
    clear_progress();
    if (d->is_note)
        say("note: %s", d->description);
    else
        puts(d->description);
}

static void print_json(void *context, const cf_difference *d)
{
    static const char *const kinds[] = {[CF_MISSING] = "missing", [CF_EXTRA] = "extra", [CF_CHANGED] = "changed"};
    cf_json *json = begin_json_line();

    (void)context;
    remember(d);
    clear_progress();
    cf_json_string(json, "type", d->is_note ? "note" : d->key ? "row" : "difference", "UTF8");
    cf_json_string(json, "aspect",
                   d->aspect == CF_ASPECT_SCHEMA ? "schema"
                   : d->aspect == CF_ASPECT_ROWS ? "rows"
                                                 : "sequences",
                   "UTF8");
    cf_json_string(json, "kind", kinds[d->kind], "UTF8");
    cf_json_string(json, "name", d->name, "UTF8");
    cf_json_string(json, "key", d->key, "UTF8");
    cf_json_string(json, "detail", d->detail, "UTF8");
    for (size_t i = 0; (d->rows[CF_MISSING] || d->rows[CF_EXTRA] || d->rows[CF_CHANGED]) && i < LENGTH(kinds); i++)
        cf_json_unsigned(json, kinds[i], d->rows[i]);
    cf_json_string(json, "description", d->description, "UTF8");
    end_json_line(json, stdout);
}

static void print_json_summary(const cf_compare_result *result)
{
    cf_json *json = begin_json_line();

    cf_json_string(json, "type", "summary", "UTF8");
    cf_json_unsigned(json, "differences", result->differences);
    cf_json_unsigned(json, "objects", result->objects);
    cf_json_unsigned(json, "tables", result->tables);
    cf_json_unsigned(json, "rows", result->rows);
    cf_json_unsigned(json, "sequences", result->sequences);
    cf_json_string(json, "position", result->position ? cf_lsn_label(result->position).text : NULL, "UTF8");
    end_json_line(json, stdout);
}

cf_compare_options compare_options(const arguments *args)
{
    return (cf_compare_options){.source = option_value(args, OPT_SOURCE),
                                .target = required_value(args, OPT_MOVE_TARGET),
                                .directory = args->operand_count ? args->operands[0] : NULL,
                                .name = option_value(args, OPT_NAME),
                                .jobs = option_jobs(args, OPT_MOVE_JOBS),
                                .trust = option_list(args, OPT_TRUST),
                                .omit_owners = has_option(args, OPT_MOVE_NO_OWNER),
                                .observer = terminal_observer(),
                                .report_difference = option_choice(args, OPT_REPORT_FORMAT) ? print_json : print_text};
}

static void say_remedies(const arguments *args, const cf_compare_result *result)
{
    if (result->has_no_follower)
        say("nothing follows this spool now, so the target may only be behind");
    if (!args->operand_count)
        say("if the target follows a source that is being written, name the spool, to compare them at one point");
    if (schema_differs)
        say("a difference in the schema is mended by DDL on the target");
    if (sequence_lags)
        say("a sequence that is behind is mended by setval on the target, or by changecat cutover");
    if (differing_tables)
        say("this copies the rows again, for a target that follows the spool:\n"
            "changecat resnapshot%s%s --table %s %s",
            connection_words(args, OPT_SOURCE, "-d"), trust_words(args), shell_word(differing_tables),
            args->operand_count ? shell_word(args->operands[0]) : "DIR");
}

#define COUNTED(count) (unsigned long long)(count), plural(count)

void say_comparison(const arguments *args, const cf_compare_result *result)
{
    fflush(stdout);
    say("compared %llu object%s, %llu row%s of %llu table%s and %llu sequence%s%s%s: %llu difference%s",
        COUNTED(result->objects), COUNTED(result->rows), COUNTED(result->tables), COUNTED(result->sequences),
        result->position ? " at " : "", result->position ? cf_lsn_label(result->position).text : "",
        COUNTED(result->differences));
    if (result->differences > 0)
        say_remedies(args, result);
}

static int run(const arguments *args)
{
    const char **maps = (const char **)lasting_memory(args->given_count + 1, sizeof *maps);
    cf_compare_result result;
    cf_error error;

    if (args->operand_count > 1)
        usage_error(args->command, "compare takes at most one directory, the spool that the target follows");

    cf_compare_options options = compare_options(args);

    options.tables = option_list(args, OPT_TABLE);
    options.exclude_tables = option_list(args, OPT_EXCLUDE_TABLE);
    options.maps = maps;
    for (given_option *given = args->given; given < args->given + args->given_count; given++) {
        if (given->id == OPT_COMPARE_MAP)
            maps[options.map_count++] = given->value;
        if (given->id == OPT_ONLY)
            options.aspects |=
                1u << option_choice(&(arguments){.command = args->command, .given = given, .given_count = 1}, OPT_ONLY);
    }
    if (!cf_compare(&options, &result, &error))
        return report(&error);
    if (options.report_difference == print_json)
        print_json_summary(&result);
    say_comparison(args, &result);
    return result.differences ? EXIT_FAILED : EXIT_DONE;
}

const command compare_command = {
    "compare",
    "-d SOURCE --target TARGET [OPTION]... [DIR]",
    "Say whether two databases have the same schema, rows and sequences, and what differs.",
    false,
    {OPT_SOURCE, OPT_MOVE_TARGET, OPT_ONLY, OPT_TABLE, OPT_EXCLUDE_TABLE, OPT_COMPARE_MAP, OPT_REPORT_FORMAT,
     OPT_MOVE_JOBS, OPT_MOVE_NO_OWNER, OPT_TRUST, OPT_NAME},
    "changecat compare -d old --target new\n"
    "changecat compare -d old --target new work/\n"
    "changecat compare -d shop --target shop --table orders --map orders=orders_new",
    run,
};
