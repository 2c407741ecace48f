/* The clone command. */
#include "advice.h"
#include "moving.h"
#include "terminal.h"

static void say_ending(const arguments *args, const cf_clone_result *result, bool done, double seconds)
{
    const char *source = connection_words(args, OPT_SOURCE, "-d");
    const char *directory = shell_word(option_value(args, OPT_DIRECTORY));

    if (result->was_cut_over) {
        say("a cutover has ended this clone");
        return;
    }
    if (result->is_caught_up)
        say("the target has caught up, in %s; the same command catches up again, and this makes it final:\n"
            "changecat cutover%s%s%s %s",
            duration_label(seconds).text, source, connection_words(args, OPT_MOVE_TARGET, "--target"),
            trust_words(args), directory);
    else if (done)
        say("stopped; the same command goes on from here");
    if (result->slot[0])
        say("replication slot \"%s\" remains, and keeps WAL on the source until it is read or dropped:\n"
            "changecat capture%s -D %s --drop-slot",
            result->slot, source, directory);
}

static int run(const arguments *args)
{
    cf_clone_options options = {
        .source = option_value(args, OPT_SOURCE),
        .target = required_value(args, OPT_MOVE_TARGET),
        .directory = required_value(args, OPT_DIRECTORY),
        .slot = option_value(args, OPT_SLOT),
        .follow = has_option(args, OPT_CLONE_FOLLOW),
        .plugin = option_value(args, OPT_PLUGIN),
        .publication = option_value(args, OPT_PUBLICATION),
        .jobs = option_jobs(args, OPT_MOVE_JOBS),
        .trust = option_list(args, OPT_TRUST),
        .omit_owners = has_option(args, OPT_MOVE_NO_OWNER),
        .observer = terminal_observer(),
        .report_finding = print_finding,
    };
    cf_time began = cf_time_now();
    cf_clone_result result;
    cf_error error;

    if (args->operand_count > 0)
        usage_error(args->command, "clone takes no input; -D names its spool");
    options.plugin_options = selection_options(args, &options.plugin_option_count);
    terminal.timestamps = options.follow;

    bool done = cf_clone(&options, &result, &error);
    int status = !done                                                          ? report(&error)
                 : options.follow || result.is_caught_up || result.was_cut_over ? EXIT_DONE
                                                                                : EXIT_TRY_AGAIN;

    say_ending(args, &result, done, (double)(cf_time_now() - began) / 1e6);
    return status;
}

const command clone_command = {
    "clone",
    "-d SOURCE --target TARGET -D DIR [OPTION]...",
    "Copy a live database into an empty one, with its whole schema, and catch up.",
    false,
    {OPT_SOURCE, OPT_MOVE_TARGET, OPT_DIRECTORY, OPT_CLONE_FOLLOW, OPT_MOVE_JOBS, OPT_SLOT, OPT_TABLE,
     OPT_EXCLUDE_TABLE, OPT_EXCLUDE_COLUMN, OPT_MOVE_NO_OWNER, OPT_TRUST, OPT_PLUGIN, OPT_PUBLICATION},
    "changecat clone -d old --target new -D work/ --follow",
    run,
};
