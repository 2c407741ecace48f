/* The prune command. */
#include "options.h"
#include "terminal.h"

#include <stdio.h>

static void print_pruned(const cf_prune_options *options, const cf_prune_result *result)
{
    printf("%s %llu file%s (%s), up to batch %llu, which ends at %s, %s\n",
           options->dry_run   ? options->discard ? "would discard" : "would fold"
           : options->discard ? "discarded"
                              : "folded",
           (unsigned long long)result->files, plural(result->files), size_label(result->bytes).text,
           (unsigned long long)result->last_batch, cf_position_label(result->epoch, result->end_lsn).text,
           cf_time_label(result->time).text);
    if (!options->dry_run && !options->discard)
        printf("the base in their place has %s\n", size_label(result->base_bytes).text);
}

static bool prune_tables(const arguments *args, cf_prune_options *options, cf_prune_result *result, cf_error *error)
{
    cf_selector *tables = options->tables = cf_selector_create(error);
    bool done = tables != NULL;

    refuse_together(args, OPT_DISCARD, OPT_TABLE);
    refuse_together(args, OPT_DISCARD, OPT_EXCLUDE_TABLE);
    for (const given_option *given = args->given; done && given < args->given + args->given_count; given++)
        if (given->id == OPT_TABLE || given->id == OPT_EXCLUDE_TABLE)
            done = cf_selector_add(tables, given->id == OPT_TABLE ? CF_TABLES : CF_EXCLUDE_TABLES, given->value, error);
    done = done && cf_prune(options, result, error);

    const char *unmatched = done && result->files > 0 && !options->dry_run ? cf_selector_unmatched(tables) : NULL;

    if (unmatched)
        say("warning: %s", unmatched);
    cf_selector_free(tables);
    return done;
}

static int run(const arguments *args)
{
    if (args->operand_count != 1)
        usage_error(args->command, "prune takes one spool directory");

    cf_prune_options options = {
        .directory = args->operands[0],
        .before = required_value(args, OPT_BEFORE),
        .discard = has_option(args, OPT_DISCARD),
        .dry_run = has_option(args, OPT_DRY_RUN),
        .memory_bytes = option_bytes(args, OPT_MEMORY),
        .observer = terminal_observer(),
    };
    cf_prune_result result;
    cf_error error;

    if (!prune_tables(args, &options, &result, &error))
        return report(&error);
    clear_progress();
    if (result.finished_discard)
        puts("finished an earlier prune --discard");
    if (result.files > 0)
        print_pruned(&options, &result);
    else
        puts("nothing to prune");
    if (result.held_files > 0)
        printf("%llu file%s held back, which --on-seal has not shipped\n"
               "run capture with a working --on-seal, or with --on-seal '' to stop shipping, then prune again\n",
               (unsigned long long)result.held_files, plural(result.held_files));
    return EXIT_DONE;
}

const command prune_command = {
    "prune",
    "--before WHEN [OPTION]... DIR",
    "Fold a spool's older files into a new base snapshot.",
    false,
    {OPT_BEFORE, OPT_DISCARD, OPT_DRY_RUN, OPT_TABLE, OPT_EXCLUDE_TABLE, OPT_MEMORY},
    "changecat prune --before 2026-12-01 spool/\nchangecat prune --before 0/5A000000 --discard --dry-run spool/",
    run,
};
