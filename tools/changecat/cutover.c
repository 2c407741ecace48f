/* The cutover command. */
#include "advice.h"
#include "moving.h"
#include "terminal.h"

static void say_what_remains(const arguments *args, const cf_cutover_result *result)
{
    const char *way_back = option_value(args, OPT_WAY_BACK);

    if (result->other_sessions > 0)
        say("warning: %llu other session%s still connected to the source; what is written there now is not carried "
            "over",
            (unsigned long long)result->other_sessions, result->other_sessions == 1 ? " is" : "s are");
    if (result->other_follower)
        say("warning: capture still runs on this spool; stop it, and its apply");
    if (result->slot[0])
        say("replication slot \"%s\" remains, and keeps WAL on the source until it is dropped:\n"
            "changecat capture%s -D %s --drop-slot",
            result->slot, connection_words(args, OPT_SOURCE, "-d"), shell_word(args->operands[0]));
    if (result->way_back_slot[0])
        say("the target's changes wait in its slot \"%s\"; these two keep the old side up to date:\n"
            "changecat capture%s%s -D %s\n"
            "%schangecat apply%s%s%s --sync-schema=all --follow %s",
            result->way_back_slot, connection_words(args, OPT_MOVE_TARGET, "-d"), trust_words(args),
            shell_word(way_back), result->made_read_only ? "PGOPTIONS=-cdefault_transaction_read_only=off " : "",
            connection_words(args, OPT_SOURCE, "-d"), trust_words(args), result->omit_owners ? " --no-owner" : "",
            shell_word(way_back));
}

static void print_verdict(const cf_cutover_result *result)
{
    if (result->is_safe)
        printf("It is safe to switch the application to the target%s%s.\n",
               result->uncarried[0] ? ", once that has what it needs of what is not carried: " : "", result->uncarried);
    else if (result->was_cut_over)
        puts("The cutover was made earlier. If the application has not switched yet, it is NOT safe to do so now.");
    else
        puts("It is NOT safe to switch. The application must stay on the source.");
}

static int run(const arguments *args)
{
    cf_cutover_result result;
    cf_error error;

    if (args->operand_count != 1)
        usage_error(args->command, "cutover takes one directory, the clone's");

    cf_cutover_options options = {.compare = compare_options(args),
                                  .make_read_only = has_option(args, OPT_READ_ONLY),
                                  .drop_slot = has_option(args, OPT_CUTOVER_DROP_SLOT),
                                  .way_back = option_value(args, OPT_WAY_BACK),
                                  .report_finding = print_finding};
    bool done = cf_cutover(&options, &result, &error);
    int status = done ? EXIT_DONE : report(&error);

    if (result.is_safe || (error.code == CF_ERROR_CONFLICT && !result.was_cut_over))
        say_comparison(args, &result.compared);
    if (result.is_safe)
        say_what_remains(args, &result);
    if (result.made_read_only)
        say("the source is read-only; this takes that back:\n"
            "BEGIN READ WRITE; ALTER DATABASE %s RESET default_transaction_read_only; COMMIT;",
            result.source_name);
    print_verdict(&result);
    return status;
}

const command cutover_command = {
    "cutover",
    "-d SOURCE --target TARGET [OPTION]... DIR",
    "Once writing has stopped: finish a clone, compare, and say whether it is safe to switch.",
    false,
    {OPT_SOURCE, OPT_MOVE_TARGET, OPT_READ_ONLY, OPT_CUTOVER_DROP_SLOT, OPT_WAY_BACK, OPT_MOVE_JOBS, OPT_MOVE_NO_OWNER,
     OPT_TRUST, OPT_NAME},
    "changecat cutover -d old --target new work/\n"
    "changecat cutover -d old --target new --read-only --drop-slot --way-back back/ work/",
    run,
};
