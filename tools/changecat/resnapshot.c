/* The resnapshot command. */
#include "options.h"
#include "terminal.h"

static int run(const arguments *args)
{
    if (args->operand_count != 1)
        usage_error(args->command, "resnapshot takes one spool directory");

    cf_capture_options options = {.connection = option_value(args, OPT_SOURCE),
                                  .directory = args->operands[0],
                                  .observer = terminal_observer(),
                                  .trust = option_list(args, OPT_TRUST),
                                  .jobs = option_jobs(args, OPT_SNAPSHOT_JOBS)};
    cf_error error;

    if (!cf_resnapshot(&options, option_list(args, OPT_TABLE), &error))
        return report(&error);
    say("the snapshot is in the spool, and targets take it in place of their rows");
    return EXIT_DONE;
}

const command resnapshot_command = {
    "resnapshot",
    "-d CONN [--table NAMES] DIR",
    "Copy tables into a spool again, with all that are stale.",
    false,
    {OPT_SOURCE, OPT_TABLE, OPT_TRUST, OPT_SNAPSHOT_JOBS},
    "changecat resnapshot -d source --table orders spool/",
    run,
};
