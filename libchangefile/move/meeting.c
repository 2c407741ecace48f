/* Polls the spool's control file and the target's position, and reads the spool between the two. */
#include "move/meeting.h"

#include "base/clock.h"
#include "codec/change.h"
#include "spool/directory.h"
#include "spool/hold.h"
#include "stream/reader.h"

#include <changefile/apply.h>

#include <stdio.h>
#include <unistd.h>

enum { POLL_MILLISECONDS = 5, LONGEST_POLL_MILLISECONDS = 200, QUIET_MILLISECONDS = 5000, ABSENCE_MILLISECONDS = 1500 };

typedef struct waiting {
    int64_t began_at;
    int64_t absent_since; /* 0 while what is waited for runs; it may be reconnecting */
} waiting;

static bool fail_no_follower(const meeting *m, const char *what, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "nothing %s spool \"%s\", so the target stays behind", what, m->directory);
    return with_reason(error, CF_REASON_NO_FOLLOWER);
}

static bool pause_for(meeting *m, waiting *w, bool runs, const char *doing, const char *awaited, cf_error *error)
{
    int64_t now = clock_milliseconds();

    w->began_at = w->began_at ? w->began_at : now;
    w->absent_since = runs || spool_is_locked(m->directory, ROLE_CLONE) ? 0 : w->absent_since ? w->absent_since : now;
    if (w->absent_since && now - w->absent_since >= ABSENCE_MILLISECONDS)
        return fail_no_follower(m, doing, error);
    if (now - w->began_at >= QUIET_MILLISECONDS && now - m->said_at >= QUIET_MILLISECONDS) {
        observer_log(m->observer, "waiting for %s", awaited);
        m->said_at = now;
    }

    int64_t pause = POLL_MILLISECONDS + (now - w->began_at) / 20;

    return observer_sleep(m->observer, (int)(pause < LONGEST_POLL_MILLISECONDS ? pause : LONGEST_POLL_MILLISECONDS)) ||
           fail(error, CF_ERROR_TEMPORARY, "stopped while waiting for %s", awaited);
}

static bool look_at_spool(meeting *m, cf_error *error)
{
    if (!cf_spool_inspect(m->directory, &m->spool, error))
        return false;
    if (m->spool.healing_problem.code)
        *error = m->spool.healing_problem;
    return !m->spool.healing_problem.code;
}

static bool pause_for_target(meeting *m, waiting *w, const cf_target_status *target, cf_error *error)
{
    return pause_for(m, w, target->applier_running && (m->spool.writer_running || m->spool.stale_count == 0),
                     target->applier_running ? "writes" : "applies",
                     !target->has_position  ? "the target to be loaded"
                     : m->spool.stale_count ? "a stale table to be copied again"
                                            : "the target to catch up",
                     error) &&
           look_at_spool(m, error);
}

bool meeting_open(meeting *m, cf_error *error)
{
    cf_target_status target;
    waiting w = {0};

    while (access(spool_file(m->directory, CONTROL_FILE).text, F_OK) != 0 && spool_is_locked(m->directory, ROLE_CLONE))
        if (!pause_for(m, &w, true, "writes", "the spool to begin", error))
            return false;
    for (bool done = look_at_spool(m, error); done; done = pause_for_target(m, &w, &target, error)) {
        if (!cf_target_inspect(m->target, &m->spool.source, m->name, &target, error))
            return false;
        if (m->spool.ready && target.has_position && target.epoch == m->spool.source.epoch)
            return true;
    }
    return false;
}

bool meeting_hold(meeting *m, cf_lsn lsn, cf_error *error)
{
    m->hold = m->hold ? m->hold : hold_open(m->directory, error) + 1;
    return m->hold && hold_at(m->hold - 1, lsn, error);
}

void meeting_release(meeting *m)
{
    if (m->hold)
        close(m->hold - 1);
    m->hold = 0;
}

bool meeting_await_spool(meeting *m, cf_lsn lsn, cf_error *error)
{
    for (waiting w = {0}; look_at_spool(m, error);) {
        if (m->spool.complete_lsn >= lsn && !m->spool.schema_is_behind)
            return true;
        if (!pause_for(m, &w, m->spool.writer_running, "writes", "the spool to catch up", error))
            break;
    }
    return false;
}

typedef struct stretch {
    cf_selector *selector;
    cf_reader *reader;
} stretch;

static bool open_stretch(stretch *s, const meeting *m, cf_lsn from, cf_lsn to, cf_error *error)
{
    uint32_t epoch = m->spool.source.epoch;

    return (s->selector = cf_selector_create(error)) &&
           cf_selector_add(s->selector, CF_START, cf_position_label(epoch, from).text, error) &&
           cf_selector_add(s->selector, CF_END, cf_position_label(epoch, to).text, error) &&
           (s->reader = cf_reader_create(s->selector, error)) && cf_reader_add_path(s->reader, m->directory, error);
}

static void close_stretch(stretch *s)
{
    cf_reader_close(s->reader);
    cf_selector_free(s->selector);
}

static bool takes_no_table(void *context, const cf_table *table)
{
    (void)context;
    (void)table;
    return false;
}

/* The end of the last transaction in the stretch, or its beginning if there is none. */
static bool find_last(const meeting *m, cf_lsn from, cf_lsn to, cf_lsn *last, cf_error *error)
{
    stretch s = {0};
    const cf_change *change;
    cf_step step = open_stretch(&s, m, from, to, error) ? CF_MORE : CF_FAILED;

    *last = from;
    if (step == CF_MORE) {
        cf_reader_set_filter(s.reader, takes_no_table, NULL);
        reader_keep_empty_transactions(s.reader);
    }
    while (step == CF_MORE && (step = cf_reader_next(s.reader, &change, error)) == CF_MORE)
        *last = change->transaction->end_lsn;
    close_stretch(&s);
    return step == CF_DONE;
}

/* The follower may prune what it has applied at any moment. */
static bool was_overtaken(const cf_error *error)
{
    return error->code == CF_ERROR_TEMPORARY || error->reason == CF_REASON_GAP;
}

bool meeting_await_target(meeting *m, cf_lsn lsn, bool *has_more, cf_error *error)
{
    cf_target_status target;
    cf_lsn failed_from = 0;
    cf_lsn last = 0;
    waiting w = {0};

    if (!meeting_await_spool(m, lsn, error))
        return false;
    /* From pgoutput, the DDL before a position may come with a snapshot after it. */
    *has_more = m->spool.schema_lsn > lsn;
    if (*has_more && m->hold)
        return true;
    lsn = *has_more ? m->spool.schema_lsn : lsn;
    for (bool done = true; done; done = pause_for_target(m, &w, &target, error)) {
        if (!cf_target_inspect(m->target, &m->spool.source, m->name, &target, error))
            return false;
        if (!last && target.position < lsn && !find_last(m, target.position, lsn, &last, error)) {
            if (!was_overtaken(error) || failed_from == target.position)
                return false;
            failed_from = target.position;
            last = 0;
        }
        *has_more = target.position > lsn || target.epoch != m->spool.source.epoch;
        if (*has_more || (target.position >= (last ? last : lsn) && !target.window_end))
            return true;
    }
    return false;
}

static bool is_write(const cf_change *change)
{
    return !(change->transaction->flags & (CF_SAMPLE | CF_RESNAPSHOT)) &&
           (change->op == CF_OBJECT || change->op == CF_SCHEMA ? change->flags != 0 : change->table != NULL);
}

bool meeting_find_write(const meeting *m, cf_lsn from, cf_lsn to, cf_transaction *write, char *what, size_t what_size,
                        cf_error *error)
{
    stretch s = {0};
    const cf_change *change;
    cf_step step = from >= to ? CF_DONE : open_stretch(&s, m, from, to, error) ? CF_MORE : CF_FAILED;

    *write = (cf_transaction){0};
    if (step == CF_MORE)
        cf_reader_want_objects(s.reader);
    while (step == CF_MORE && (step = cf_reader_next(s.reader, &change, error)) == CF_MORE && !is_write(change))
        continue;
    if (step == CF_MORE) {
        *write = transaction_without_texts(change->transaction);
        snprintf(what, what_size, "%s%s", change->table ? "table " : "the schema",
                 change->table ? change->table->label : "");
    }
    close_stretch(&s);
    return step != CF_FAILED;
}
