/* The forget command. */
#include "options.h"
#include "terminal.h"

static int run(const arguments *args)
{
    const char *name = required_value(args, OPT_FORGOTTEN_CONSUMER);
    cf_error error;

    if (args->operand_count != 1)
        usage_error(args->command, "forget takes one spool directory");
    if (!cf_consumer_forget(args->operands[0], name, &error))
        return report(&error);
    say("consumer %s is forgotten, and prune keeps nothing more for it", name);
    return EXIT_DONE;
}

const command forget_command = {
    "forget", "--consumer NAME DIR",    "Remove a consumer's position from a spool.",
    false,    {OPT_FORGOTTEN_CONSUMER}, "changecat forget --consumer feed spool/",
    run,
};
