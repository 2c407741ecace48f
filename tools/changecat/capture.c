/* The capture command. */
#include "options.h"
#include "terminal.h"

#include <signal.h>
#include <strings.h>

static volatile sig_atomic_t seal_asked;

static void ask_to_seal(int signal_number)
{
    (void)signal_number;
    seal_asked = true;
}

static bool should_seal(void *context)
{
    bool asked = seal_asked;

    (void)context;
    if (asked)
        seal_asked = false;
    return asked;
}

static void check_usage(const arguments *args)
{
    if (args->operand_count > 0)
        usage_error(args->command, "capture takes no input; -D names the spool");
    require_with(args, OPT_NO_SNAPSHOT, OPT_CREATE_SLOT);
    require_with(args, OPT_FROM_SLOT, OPT_CREATE_SLOT);
    refuse_together(args, OPT_DROP_SLOT, OPT_FAILOVER);
    refuse_together(args, OPT_DROP_SLOT, OPT_CREATE_SLOT);
    refuse_together(args, OPT_DROP_SLOT, OPT_ENDPOS);
    refuse_together(args, OPT_DROP_SLOT, OPT_CHANGE_SELECTION);
    refuse_together(args, OPT_DROP_SLOT, OPT_RESEED);
}

static int run(const arguments *args)
{
    const char *end = option_value(args, OPT_ENDPOS);
    bool drops = has_option(args, OPT_DROP_SLOT);
    cf_capture_options options = {
        .connection = option_value(args, OPT_SOURCE),
        .slot = option_value(args, OPT_SLOT),
        .directory = drops ? option_value(args, OPT_DIRECTORY) : required_value(args, OPT_DIRECTORY),
        .create_slot = has_option(args, OPT_CREATE_SLOT),
        .no_snapshot = has_option(args, OPT_NO_SNAPSHOT),
        .from_slot = option_value(args, OPT_FROM_SLOT),
        .failover = has_option(args, OPT_FAILOVER),
        .end_now = end && strcasecmp(end, "now") == 0,
        .no_retry = has_option(args, OPT_NO_LOOP),
        .seal_bytes = option_bytes(args, OPT_SEAL_SIZE),
        .seal_seconds = (uint32_t)option_seconds(args, OPT_SEAL_AGE),
        .group_access = has_option(args, OPT_GROUP_ACCESS),
        .seal_command = option_value(args, OPT_ON_SEAL),
        .observer = terminal_observer(),
        .should_seal = should_seal,
        .trust = option_list(args, OPT_TRUST),
        .receive_seconds = (uint32_t)option_seconds(args, OPT_RECEIVE_TIMEOUT),
        .change_selection = has_option(args, OPT_CHANGE_SELECTION),
        .reseed = has_option(args, OPT_RESEED),
        .plugin = option_value(args, OPT_PLUGIN),
        .publication = option_value(args, OPT_PUBLICATION),
        .jobs = option_jobs(args, OPT_SNAPSHOT_JOBS),
    };
    cf_error error;

    check_usage(args);
    if (end && !options.end_now && (!cf_lsn_parse(end, &options.end_lsn) || options.end_lsn == 0))
        usage_error(args->command, "invalid value \"%s\" for --endpos: it takes an LSN such as 0/16B3748, or now", end);
    options.plugin_options = selection_options(args, &options.plugin_option_count);
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = ask_to_seal, .sa_flags = SA_RESTART}, NULL);
    terminal.timestamps = true;
    return (drops ? cf_capture_drop_slot : cf_capture)(&options, &error) ? EXIT_DONE : report(&error);
}

const command capture_command = {
    "capture",
    "-d CONN --slot NAME -D DIR [OPTION]...",
    "Keep a database's history in a spool of batch files.",
    false,
    {OPT_SOURCE,       OPT_SLOT,          OPT_DIRECTORY,        OPT_CREATE_SLOT,
     OPT_NO_SNAPSHOT,  OPT_FROM_SLOT,     OPT_FAILOVER,         OPT_DROP_SLOT,
     OPT_ENDPOS,       OPT_TABLE,         OPT_EXCLUDE_TABLE,    OPT_EXCLUDE_COLUMN,
     OPT_OP,           OPT_ORIGIN,        OPT_SEAL_SIZE,        OPT_SEAL_AGE,
     OPT_GROUP_ACCESS, OPT_ON_SEAL,       OPT_NO_LOOP,          OPT_RECEIVE_TIMEOUT,
     OPT_TRUST,        OPT_SNAPSHOT_JOBS, OPT_CHANGE_SELECTION, OPT_RESEED,
     OPT_PLUGIN,       OPT_PUBLICATION},
    "changecat capture -d source --slot archive --create-slot -D spool/\n"
    "changecat capture -d source --slot archive -D spool/ --on-seal 'cp %p /backup/%f'\n"
    "changecat capture -d source --slot archive -D spool/ --drop-slot",
    run,
};
