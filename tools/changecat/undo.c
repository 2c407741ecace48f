/* The undo command. */
#include "inputs.h"

static void check_usage(const arguments *args)
{
    bool selects = false;

    for (size_t i = 0; i < args->given_count; i++)
        selects |= args->given[i].id <= OPT_END;
    if (!selects)
        usage_error(args->command, "undo needs to be told what to undo: give --xid, or --start and --end");
    refuse_pipes(args, "undo");
}

static int run(const arguments *args)
{
    cf_summary written = {0};
    inputs in;

    check_usage(args);

    bool done = inputs_prepare(&in, args) &&
                cf_undo(&(cf_undo_options){rewrite_options(args), in.selector, args->operands, args->operand_count,
                                           has_option(args, OPT_PARTIAL), has_option(args, OPT_TRUST_REWRITES)},
                        &written, &in.error);
    if (done) {
        say_what_was_written(args, &written);
        say("look at it with \"changecat dump\", and try it with \"changecat apply --dry-run\"");
    }
    cf_summary_clear(&written);
    return inputs_close(&in, done);
}

const command undo_command = {
    "undo",
    "-o OUT [OPTION]... INPUT...",
    "Write a patch that reverses the selected changes.",
    true,
    {OPT_OUTPUT, OPT_FORCE, OPT_PARTIAL, OPT_TRUST_REWRITES, OPT_MEMORY},
    "changecat undo --xid 7731 -o fix.chg spool/\nchangecat apply -d production fix.chg",
    run,
};
