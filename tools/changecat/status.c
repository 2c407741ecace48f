#include "options.h"
#include "terminal.h"

#include <stdio.h>
#include <string.h>

typedef struct status {
    cf_spool_status spool;
    cf_slot_status slot;
    bool has_target;
    cf_target_status target;
    uint64_t target_lag_bytes;
    double target_lag_seconds;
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
    bool ready = selector && cf_selector_add(selector, CF_START, cf_lsn_label(s->target.position).text, error);
    cf_reader *reader = ready ? cf_reader_create(selector, error) : NULL;
    const cf_change *change;
    cf_step step =
        reader && cf_reader_add_path(reader, directory, error) ? cf_reader_next(reader, &change, error) : CF_FAILED;

    if (step == CF_MORE) {
        cf_lsn end =
            change->transaction->end_lsn > s->spool.complete_lsn ? change->transaction->end_lsn : s->spool.complete_lsn;

        s->target_lag_bytes = end - (s->target.has_position ? s->target.position : change->transaction->commit_lsn);
        s->target_lag_seconds = seconds_since(change->transaction->time);
    }
    cf_reader_close(reader);
    cf_selector_free(selector);
    return step != CF_FAILED;
}

static bool inspect(const arguments *args, status *s, cf_error *error)
{
    const char *database = option_value(args, OPT_EITHER_DATABASE);
    const char *target = option_value(args, OPT_STATUS_TARGET);

    if (!cf_spool_inspect(args->operands[0], &s->spool, error) ||
        (database && !cf_slot_inspect(database, &s->spool, &s->slot, error)))
        return false;
    target = !target && !s->slot.is_source ? database : target;
    s->has_target = target != NULL;
    return !target || (cf_target_inspect(target, &s->spool.source, option_value(args, OPT_NAME), &s->target, error) &&
                       (!s->spool.ready || measure_target_lag(args->operands[0], s, error)));
}

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void print_json(const status *s)
{
    const cf_spool_status *spool = &s->spool;

    printf("{\"database\":%s", json_text(spool->source.database, spool->source.encoding));
    printf(",\"slot\":%s,\"writer_running\":%s,\"ready\":%s,\"complete_lsn\":\"%s\",\"complete_time\":\"%s\",\"first_"
           "batch\":%llu,\"last_batch\":%llu,\"bytes\":%llu",
           json_text(spool->slot, ""), truth(spool->writer_running), truth(spool->ready),
           cf_lsn_label(spool->complete_lsn).text, cf_time_label(spool->complete_time).text,
           (unsigned long long)spool->first_batch, (unsigned long long)spool->last_batch,
           (unsigned long long)spool->bytes);
    if (s->slot.is_source)
        printf(",\"source\":{\"slot_exists\":%s,\"slot_active\":%s,\"wal_status\":%s,\"wal_end\":\"%s\",\"lag_bytes\":%"
               "llu,\"lag_seconds\":%.3f,\"held_bytes\":%llu}",
               truth(s->slot.exists), truth(s->slot.active), json_text(s->slot.wal_status, ""),
               cf_lsn_label(s->slot.wal_end).text, (unsigned long long)s->slot.lag_bytes, s->slot.lag_seconds,
               (unsigned long long)s->slot.held_bytes);
    if (s->has_target)
        printf(",\"target\":{\"has_position\":%s,\"applier_running\":%s,\"position\":\"%s\",\"xid\":%u,\"lag_bytes\":%"
               "llu,\"lag_seconds\":%.3f}",
               truth(s->target.has_position), truth(s->target.applier_running), cf_lsn_label(s->target.position).text,
               s->target.xid, (unsigned long long)s->target_lag_bytes, s->target_lag_seconds);
    puts("}");
}

static void print_text(const status *s)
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
    if (s->slot.is_source && !s->slot.exists)
        puts("slot      does not exist");
    else if (s->slot.is_source)
        printf("slot      %s, holds %s of WAL, wal_status %s\n", s->slot.active ? "active" : "not active",
               size_label(s->slot.held_bytes).text, safe_text(s->slot.wal_status, ""));
    if (s->slot.is_source)
        printf("lag       %s, %s\n", size_label(s->slot.lag_bytes).text, duration_label(s->slot.lag_seconds).text);
    if (s->has_target && s->target.has_position)
        printf("target    at %s, xid %u, %s\n", cf_lsn_label(s->target.position).text, s->target.xid,
               cf_time_label(s->target.commit_time).text);
    if (s->has_target)
        printf("apply     %s%s, lag %s, %s\n", s->target.has_position ? "" : "no position yet, ",
               s->target.applier_running ? "running" : "not running", size_label(s->target_lag_bytes).text,
               duration_label(s->target_lag_seconds).text);
}

/* A bare number, and one with a unit of time, is a time. */
static bool is_too_late(const arguments *args, const status *s, const char *limit)
{
    double lag_seconds = s->slot.is_source ? s->slot.lag_seconds
                         : s->has_target   ? 0
                                           : seconds_since(s->spool.complete_time);
    double most_seconds;
    uint64_t most_bytes;

    if (parse_seconds(limit, &most_seconds))
        return lag_seconds > most_seconds || s->target_lag_seconds > most_seconds;
    if (!parse_bytes(limit, true, &most_bytes))
        usage_error(args->command, "invalid value \"%s\" for --max-lag: it takes a size or a time, such as 1GB or 5min",
                    limit);
    if (!s->slot.is_source && !s->has_target)
        usage_error(args->command, "a lag in bytes needs -d");
    return s->slot.lag_bytes > most_bytes || s->target_lag_bytes > most_bytes;
}

static int judge(const arguments *args, const status *s)
{
    bool slot_is_lost =
        s->slot.is_source && s->spool.ready && (!s->slot.exists || strcmp(s->slot.wal_status, "lost") == 0);

    for (const given_option *given = args->given; given < args->given + args->given_count; given++) {
        if (given->id == OPT_MAX_LAG && (is_too_late(args, s, given->value) || slot_is_lost || !s->spool.ready)) {
            fflush(stdout);
            if (slot_is_lost || !s->spool.ready)
                say(slot_is_lost ? "the slot is lost" : "the spool is not ready");
            else
                say("the lag is above %s", safe_text(given->value, ""));
            return EXIT_FAILED;
        }
    }
    return EXIT_DONE;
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
    (json ? print_json : print_text)(&s);
    return judge(args, &s);
}

const command status_command = {
    "status",
    "[-d CONN] [OPTION]... DIR",
    "Show how far a spool is, and how far its source or a target is from it.",
    false,
    {OPT_EITHER_DATABASE, OPT_STATUS_TARGET, OPT_NAME, OPT_MAX_LAG, OPT_REPORT_FORMAT},
    "changecat status -d source spool/\nchangecat status -d source --target replica --max-lag 5min --max-lag 1GB "
    "spool/",
    run,
};
