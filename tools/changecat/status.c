/* The status command. */
#include "options.h"
#include "status_consumers.h"
#include "terminal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

typedef struct status {
    cf_spool_status spool;
    cf_slot_status slot;
    bool has_target;
    cf_target_status target;
    uint64_t target_lag_bytes;
    double target_lag_seconds;
    consumer_list consumers;

    /* Each is one line, or "". */
    char spool_problem[128];
    char command_problem[192];
    char target_problem[192];
} status;

static double seconds_since(cf_time time)
{
    cf_time now = cf_time_now();

    return time > 0 && time < now ? (double)(now - time) / 1e6 : 0;
}

/* A target lags by the transactions that it lacks, and since the first of them committed. */
static bool measure_target_lag(const char *directory, status *s, cf_error *error)
{
    cf_selector *selector = cf_selector_create(error);
    char start[sizeof(cf_label) + 16];

    snprintf(start, sizeof start, "%u:%s", s->target.epoch, cf_lsn_label(s->target.position).text);

    bool has_start = s->target.has_position && s->target.epoch >= s->spool.pruned_epoch;
    bool ready = selector && (!has_start || cf_selector_add(selector, CF_START, start, error));
    cf_reader *reader = ready ? cf_reader_create(selector, error) : NULL;
    const cf_change *change;
    cf_step step =
        reader && cf_reader_add_path(reader, directory, error) ? cf_reader_next(reader, &change, error) : CF_FAILED;

    if (step == CF_MORE) {
        cf_lsn end =
            change->transaction->end_lsn > s->spool.complete_lsn ? change->transaction->end_lsn : s->spool.complete_lsn;

        bool is_comparable = s->target.has_position && s->target.epoch == change->source->epoch;

        /* Across a reseed, only a part of the lag has a size. */
        s->target_lag_bytes = end - (is_comparable ? s->target.position : change->transaction->commit_lsn);
        s->target_lag_bytes += s->target_lag_bytes == 0;
        s->target_lag_seconds = seconds_since(change->transaction->time);
    }
    cf_reader_close(reader);
    cf_selector_free(selector);
    return step != CF_FAILED;
}

static void find_spool_problems(status *s)
{
    const cf_spool_status *spool = &s->spool;
    char cause[32] = "its next file is missing";

    if (spool->discard_unfinished)
        strcpy(s->spool_problem, "prune --discard has not finished, so the spool cannot be read: run it again");
    if (spool->command_status != CF_FILE_MISSING)
        snprintf(cause, sizeof cause, "it ends with status %d", spool->command_status);
    if (spool->command_status != 0)
        snprintf(s->command_problem, sizeof s->command_problem,
                 "the command after sealing has been failing since %s: %s",
                 cf_time_label(spool->command_failing_since).text, cause);
}

static bool place_target(const char *directory, status *s, cf_error *error)
{
    cf_lsn position = s->target.position;

    if (s->target.window_end && !s->target.applier_running)
        snprintf(s->target_problem, sizeof s->target_problem,
                 "a window is unfinished: the changes up to %s are applied in part, until apply runs again",
                 cf_position_label(s->target.epoch, s->target.window_end).text);
    if (s->target.has_position && s->target.epoch == s->spool.pruned_epoch && position > s->spool.pruned_from &&
        position < s->spool.pruned_to)
        snprintf(s->target_problem, sizeof s->target_problem,
                 "the target is at %s, in history that was pruned: the spool goes on from %s",
                 cf_lsn_label(position).text, cf_lsn_label(s->spool.pruned_to).text);
    else if (s->spool.discard_unfinished)
        strcpy(s->target_problem, "its lag is unknown while the spool cannot be read");
    return s->target_problem[0] || !s->spool.ready || measure_target_lag(directory, s, error);
}

static bool inspect(const arguments *args, status *s, cf_error *error)
{
    const char *database = option_value(args, OPT_EITHER_DATABASE);
    const char *target = option_value(args, OPT_STATUS_TARGET);

    if (!cf_spool_inspect(args->operands[0], &s->spool, error) ||
        !consumers_find(&s->consumers, args->operands[0], error) ||
        (database && !cf_slot_inspect(database, &s->spool, &s->slot, error)))
        return false;
    find_spool_problems(s);
    target = !target && !s->slot.is_source ? database : target;
    s->has_target = target != NULL;
    return !target || (cf_target_inspect(target, &s->spool.source, option_value(args, OPT_NAME), &s->target, error) &&
                       place_target(args->operands[0], s, error));
}

static void add_problem(cf_json *json, const char *problem)
{
    cf_json_string(json, "problem", *problem ? problem : NULL, "UTF8");
}

/* Where there is a problem, a number would only look healthy. */
static void add_bytes(cf_json *json, const char *key, const char *problem, uint64_t bytes)
{
    if (*problem)
        cf_json_string(json, key, NULL, "");
    else
        cf_json_unsigned(json, key, bytes);
}

static void add_lag(cf_json *json, const char *problem, uint64_t bytes, double seconds)
{
    add_bytes(json, "lag_bytes", problem, bytes);
    cf_json_double(json, "lag_seconds", *problem ? NAN : seconds, 3);
}

static void add_command(cf_json *json, const status *s)
{
    const cf_spool_status *spool = &s->spool;
    cf_label since = cf_time_label(spool->command_failing_since);

    cf_json_open(json, "on_seal", '{');
    cf_json_unsigned(json, "files_waiting", spool->files_waiting);
    cf_json_double(json, "status", spool->command_status, 0);
    cf_json_string(json, "failing_since", spool->command_status != 0 ? since.text : NULL, "UTF8");
    add_problem(json, s->command_problem);
    cf_json_close(json, '}');
}

static void add_slot(cf_json *json, const cf_slot_status *slot)
{
    cf_json_open(json, "source", '{');
    cf_json_bool(json, "slot_exists", slot->exists);
    cf_json_bool(json, "slot_active", slot->active);
    cf_json_string(json, "wal_status", slot->wal_status, "");
    cf_json_string(json, "wal_end", cf_lsn_label(slot->wal_end).text, "UTF8");
    add_lag(json, slot->problem, slot->lag_bytes, slot->lag_seconds);
    add_bytes(json, "held_bytes", slot->problem, slot->held_bytes);
    add_problem(json, slot->problem);
    cf_json_close(json, '}');
}

static void add_target(cf_json *json, const status *s)
{
    cf_json_open(json, "target", '{');
    cf_json_bool(json, "has_position", s->target.has_position);
    cf_json_bool(json, "applier_running", s->target.applier_running);
    cf_json_string(json, "position", cf_lsn_label(s->target.position).text, "UTF8");
    cf_json_unsigned(json, "epoch", s->target.epoch);
    cf_json_unsigned(json, "xid", s->target.xid);
    if (s->target.window_end)
        cf_json_string(json, "window_end", cf_lsn_label(s->target.window_end).text, "UTF8");
    add_lag(json, s->target_problem, s->target_lag_bytes, s->target_lag_seconds);
    add_problem(json, s->target_problem);
    cf_json_close(json, '}');
}

static void add_stale_table(void *json, const cf_stale_table *table)
{
    cf_json_open(json, NULL, '{');
    cf_json_string(json, "table", table->name, "UTF8");
    cf_json_string(json, "reason", table->reason, "UTF8");
    cf_json_string(json, "since_lsn", cf_lsn_label(table->since_lsn).text, "UTF8");
    cf_json_string(json, "since_time", cf_time_label(table->since_time).text, "UTF8");
    cf_json_bool(json, "failed", table->failed);
    cf_json_close(json, '}');
}

static bool add_healing(cf_json *json, const cf_spool_status *spool, cf_error *error)
{
    cf_json_open(json, "healing", '{');
    cf_json_bool(json, "selection_is_changing", spool->selection_is_changing);
    cf_json_open(json, "stale", '[');

    bool done = cf_spool_list_stale(spool->directory, add_stale_table, json, error);

    cf_json_close(json, ']');
    add_problem(json, spool->healing_problem.message);
    cf_json_close(json, '}');
    return done;
}

static bool print_json(const status *s, cf_error *error)
{
    const cf_spool_status *spool = &s->spool;
    cf_json *json = begin_json_line();

    cf_json_string(json, "database", spool->source.database, spool->source.encoding);
    cf_json_string(json, "slot", spool->slot, "");
    cf_json_bool(json, "writer_running", spool->writer_running);
    cf_json_bool(json, "ready", spool->ready);
    cf_json_string(json, "complete_lsn", cf_lsn_label(spool->complete_lsn).text, "UTF8");
    cf_json_string(json, "complete_time", cf_time_label(spool->complete_time).text, "UTF8");
    cf_json_unsigned(json, "first_batch", spool->first_batch);
    cf_json_unsigned(json, "last_batch", spool->last_batch);
    cf_json_unsigned(json, "bytes", spool->bytes);
    cf_json_unsigned(json, "epoch", spool->source.epoch);
    add_problem(json, s->spool_problem);

    bool done = add_healing(json, spool, error);

    consumers_add_json(&s->consumers, json);
    if (spool->has_command)
        add_command(json, s);
    if (s->slot.is_source)
        add_slot(json, &s->slot);
    if (s->has_target)
        add_target(json, s);
    end_json_line(json, stdout);
    return done;
}

static void print_problem(const char *problem)
{
    if (*problem)
        printf("problem   %s\n", safe_text(problem, "UTF8"));
}

static void print_slot(const cf_slot_status *slot)
{
    if (slot->problem[0]) {
        print_problem(slot->problem);
        return;
    }
    if (slot->exists)
        printf("slot      %s, holds %s of WAL, wal_status %s\n", slot->active ? "active" : "not active",
               size_label(slot->held_bytes).text, safe_text(slot->wal_status, ""));
    else
        puts("slot      does not exist");
    printf("lag       %s, %s\n", size_label(slot->lag_bytes).text, duration_label(slot->lag_seconds).text);
}

static void print_target(const status *s)
{
    if (s->target.has_position)
        printf("target    at %s, xid %u, %s\n", cf_position_label(s->target.epoch, s->target.position).text,
               s->target.xid, cf_time_label(s->target.commit_time).text);
    printf("apply     %s%s", s->target.has_position ? "" : "no position yet, ",
           s->target.applier_running ? "running" : "not running");
    if (!s->target_problem[0])
        printf(", lag %s, %s", size_label(s->target_lag_bytes).text, duration_label(s->target_lag_seconds).text);
    putchar('\n');
    print_problem(s->target_problem);
}

static void print_stale_table(void *context, const cf_stale_table *table)
{
    (void)context;
    printf("stale     %s", safe_text(table->name, "UTF8"));
    printf(" since %s: %s\n", cf_time_label(table->since_time).text, safe_text(table->reason, "UTF8"));
}

static bool print_text(const status *s, cf_error *error)
{
    const cf_spool_status *spool = &s->spool;

    printf("source    database %s", safe_text(spool->source.database, spool->source.encoding));
    printf(", slot %s\nwriter    %s\n", safe_text(spool->slot, ""), spool->writer_running ? "running" : "not running");
    if (spool->ready)
        printf("complete  up to %s%s%s\n", cf_lsn_label(spool->complete_lsn).text,
               spool->complete_time ? ", as of " : "",
               spool->complete_time ? cf_time_label(spool->complete_time).text : "");
    else
        puts("complete  not yet: its start or its snapshot has not finished");
    printf("files     %llu sealed, %s\n",
           (unsigned long long)(spool->last_batch ? spool->last_batch - spool->first_batch + 1 : 0),
           size_label(spool->bytes).text);
    print_problem(s->spool_problem);
    if (spool->source.epoch > 0)
        printf("epoch     %u\n", spool->source.epoch);
    if (spool->selection_is_changing)
        puts("selection is changing: what joins is still to be copied");
    if (spool->schema_is_behind)
        puts("schema    has changed: the next snapshot carries that");
    if (!cf_spool_list_stale(spool->directory, print_stale_table, NULL, error))
        return false;
    print_problem(spool->healing_problem.message);
    if (spool->has_command)
        printf("on-seal   %llu file%s waiting\n", (unsigned long long)spool->files_waiting,
               plural(spool->files_waiting));
    print_problem(s->command_problem);
    consumers_print(&s->consumers);
    if (s->slot.is_source)
        print_slot(&s->slot);
    if (s->has_target)
        print_target(s);
    return true;
}

/* A bare number, and one with a unit of time, is a time. */
static bool is_too_late(const arguments *args, const status *s, const char *limit, const char **consumer)
{
    double lag_seconds = s->slot.is_source ? s->slot.lag_seconds
                         : s->has_target   ? 0
                                           : seconds_since(s->spool.complete_time);
    double most_seconds;
    uint64_t most_bytes;

    if (parse_seconds(limit, &most_seconds))
        return (*consumer = consumers_find_late(&s->consumers, UINT64_MAX, most_seconds)) != NULL ||
               lag_seconds > most_seconds || s->target_lag_seconds > most_seconds;
    if (!parse_bytes(limit, true, &most_bytes))
        usage_error(args->command, "invalid value \"%s\" for --max-lag: it takes a size or a time, such as 1GB or 5min",
                    limit);
    if (!s->slot.is_source && !s->has_target && !s->consumers.first)
        usage_error(args->command, "a lag in bytes needs -d, or a consumer");
    return s->slot.lag_bytes > most_bytes || s->target_lag_bytes > most_bytes ||
           (*consumer = consumers_find_late(&s->consumers, most_bytes, INFINITY)) != NULL;
}

static int judge(const arguments *args, const status *s)
{
    const char *const problems[] = {s->spool_problem, s->command_problem, s->slot.problem, s->target_problem};
    const char *exceeded = NULL;
    const char *late_consumer = NULL;
    bool healthy = true;

    for (const given_option *given = args->given; given < args->given + args->given_count; given++) {
        const char *consumer = NULL;

        if (given->id == OPT_MAX_LAG && (is_too_late(args, s, given->value, &consumer) || !s->spool.ready) &&
            !exceeded) {
            exceeded = given->value;
            late_consumer = consumer;
        }
    }
    fflush(stdout);
    for (size_t i = 0; i < LENGTH(problems); i++) {
        if (*problems[i])
            say("%s", safe_text(problems[i], "UTF8"));
        healthy = healthy && !*problems[i];
    }
    if (s->spool.healing_problem.code)
        report(&s->spool.healing_problem);
    healthy = consumers_judge(&s->consumers) && healthy && !s->spool.healing_problem.code;
    if (healthy && late_consumer)
        say("the lag of consumer %s is above %s", late_consumer, safe_text(exceeded, ""));
    else if (healthy && exceeded && s->spool.ready)
        say("the lag is above %s", safe_text(exceeded, ""));
    else if (healthy && exceeded)
        say("the spool is not ready");
    return healthy && !exceeded ? EXIT_DONE : EXIT_FAILED;
}

static int run(const arguments *args)
{
    bool json = option_choice(args, OPT_REPORT_FORMAT) == 1;
    status s = {0};
    cf_error error;

    if (args->operand_count != 1)
        usage_error(args->command, "status takes one spool directory");
    if (!inspect(args, &s, &error))
        return report(&error);
    return (json ? print_json : print_text)(&s, &error) ? judge(args, &s) : report(&error);
}

const command status_command = {
    "status",
    "[-d CONN] [OPTION]... DIR",
    "Show how far a spool is, and the lag of its source, its consumers and a target.",
    false,
    {OPT_EITHER_DATABASE, OPT_STATUS_TARGET, OPT_NAME, OPT_MAX_LAG, OPT_REPORT_FORMAT},
    "changecat status -d source spool/\nchangecat status -d source --target replica --max-lag 5min --max-lag 1GB "
    "spool/",
    run,
};
