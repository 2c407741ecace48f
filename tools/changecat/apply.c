/* The apply command. */
#include "inputs.h"

#include <stdio.h>
#include <stdlib.h>

static void gather_lists(const arguments *args, cf_apply_options *options)
{
    const char **maps = lasting_memory(args->given_count, sizeof(char *));
    uint32_t *xids = lasting_memory(args->given_count, sizeof *xids);

    options->maps = maps;
    options->skip_xids = xids;
    for (given_option *given = args->given; given < args->given + args->given_count; given++) {
        if (given->id == OPT_MAP)
            maps[options->map_count++] = given->value;
        if (given->id == OPT_SKIP_XID)
            xids[options->skip_xid_count++] = (uint32_t)option_count(
                &(arguments){.command = args->command, .given = given, .given_count = 1}, OPT_SKIP_XID);
    }
}

/* In a dry run the conflicts are the result, so they go to standard output. */
static cf_resolution list_conflict(void *resolution, const cf_conflict *conflict)
{
    clear_progress();
    puts(conflict->description);
    return *(cf_resolution *)resolution;
}

static void list_table(void *context, const cf_table_result *counts)
{
    (void)context;
    clear_progress();
    printf("table %s: %s%llu inserted, %llu updated, %llu deleted, %llu conflict%s\n", counts->table,
           counts->emptied ? "truncated, " : "", (unsigned long long)counts->inserted,
           (unsigned long long)counts->updated, (unsigned long long)counts->deleted,
           (unsigned long long)counts->conflicts, plural(counts->conflicts));
    fflush(stdout);
}

static void say_conflicts(const cf_apply_options *options, const cf_apply_result *result)
{
    for (cf_conflict_kind kind = 0; kind < CF_CONFLICT_KINDS; kind++)
        if (result->conflicts[kind] > 0)
            say("%llu conflict%s %s", (unsigned long long)result->conflicts[kind], plural(result->conflicts[kind]),
                cf_conflict_name(kind));
    if (result->would_stop) {
        say("a real run would stop at a conflict; these counts are with such changes left out");
        return;
    }
    if (result->merged > 0)
        say("%s %llu change%s, keeping %llu value%s written since", options->dry_run ? "would merge" : "merged",
            (unsigned long long)result->merged, plural(result->merged), (unsigned long long)result->kept_values,
            plural(result->kept_values));
    if (result->patch && result->skipped > 0)
        say("the patch %s applied only in part: %llu of its %llu change%s skipped",
            options->dry_run ? "would be" : "was", (unsigned long long)result->skipped,
            (unsigned long long)result->changes, plural(result->changes));
}

static void say_result(const cf_apply_options *options, const cf_apply_result *result, double seconds)
{
    if (result->patch_repeated)
        say("this patch was applied before, so nothing was done; another --name applies it again");
    else if (result->transactions == 0)
        say("nothing to apply");
    else
        say("%s %llu transaction%s with %llu change%s%s in %s", options->dry_run ? "would apply" : "applied",
            (unsigned long long)result->transactions, plural(result->transactions), (unsigned long long)result->changes,
            plural(result->changes), result->patch ? ", as a patch," : "", duration_label(seconds).text);
    if (result->unfollowed[0])
        say("not followed: %s; --sync-schema=all follows those too", result->unfollowed);
    if (result->position)
        say("the target is at %s, %s", cf_position_label(result->epoch, result->position).text,
            cf_time_label(result->position_time).text);
}

static int run(const arguments *args)
{
    cf_apply_options options = {
        .connection = required_value(args, OPT_TARGET),
        .name = option_value(args, OPT_NAME),
        .follow = has_option(args, OPT_FOLLOW),
        .dry_run = has_option(args, OPT_DRY_RUN),
        .fire_triggers = has_option(args, OPT_FIRE_TRIGGERS),
        .sync_schema = has_option(args, OPT_SYNC_SCHEMA),
        .whole_schema = wants_whole_schema(args),
        .omit_owners = has_option(args, OPT_NO_OWNER),
        .drop = has_option(args, OPT_DROP),
        .accept_gaps = has_option(args, OPT_ACCEPT_GAPS),
        .on_conflict = (cf_resolution)option_choice(args, OPT_ON_CONFLICT),
        .resolve = has_option(args, OPT_DRY_RUN) ? list_conflict : NULL,
        .ordered_only = has_option(args, OPT_ORDERED),
        .window_bytes = option_bytes(args, OPT_WINDOW),
        .observer = terminal_observer(),
        .trust = option_list(args, OPT_TRUST),
        .include_tables = option_list(args, OPT_INCLUDE_TABLE),
        .report_table = has_option(args, OPT_DRY_RUN) ? list_table : NULL,
        .consumer = option_value(args, OPT_APPLY_CONSUMER),
        .jobs = option_jobs(args, OPT_APPLY_JOBS),
    };
    cf_time began = cf_time_now();
    cf_apply_result result = {0};
    inputs in;

    refuse_together(args, OPT_FOLLOW, OPT_DRY_RUN);
    gather_lists(args, &options);
    options.observer.context = &options.on_conflict;
    terminal.timestamps = options.follow;

    bool done = inputs_open(&in, args) && cf_apply(in.reader, &options, &result, &in.error);
    bool interrupted = done && stop_was_asked() && !options.follow;
    if (done || result.transactions > 0)
        say_result(&options, &result, (double)(cf_time_now() - began) / 1e6);
    if (interrupted)
        say("stopped before the end; the same command goes on from here");
    say_conflicts(&options, &result);

    int status = inputs_close(&in, done);
    return status != EXIT_DONE ? status : interrupted ? EXIT_TRY_AGAIN : result.would_stop ? EXIT_FAILED : EXIT_DONE;
}

const command apply_command = {
    "apply",
    "-d CONN [OPTION]... INPUT...",
    "Replay changes into a database, each transaction exactly once.",
    true,
    {OPT_TARGET, OPT_FOLLOW, OPT_APPLY_CONSUMER, OPT_ON_CONFLICT, OPT_SKIP_XID, OPT_INCLUDE_TABLE, OPT_MAP, OPT_NAME,
     OPT_SYNC_SCHEMA, OPT_DROP, OPT_NO_OWNER, OPT_FIRE_TRIGGERS, OPT_TRUST, OPT_ACCEPT_GAPS, OPT_DRY_RUN,
     OPT_APPLY_JOBS, OPT_ORDERED, OPT_WINDOW},
    "changecat apply -d target changes.chg\n"
    "changecat apply -d shop --on-conflict merge --dry-run fix.chg\n"
    "changecat apply -d replica --sync-schema=all --follow --consumer replica spool/\n"
    "changecat apply -d scratch --sync-schema --table orders --end '2027-01-02 14:01' spool/",
    run,
};
