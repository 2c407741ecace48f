/* A line at each stage, and every few seconds within one. */
#include "move/clone_progress.h"

#include "base/clock.h"

#include <stdio.h>

enum { QUIET_MILLISECONDS = 10000 };

static cf_label estimate(int64_t milliseconds, uint64_t done, uint64_t total)
{
    cf_label text = {""};

    if (done == 0 || done >= total)
        return text;

    double seconds = (double)milliseconds / 1000 * (double)(total - done) / (double)done + 1;

    snprintf(text.text, sizeof text.text, ", %d%%, about %.0f %s left", (int)(100 * done / total),
             seconds < 120 ? seconds : seconds / 60, seconds < 120 ? "s" : "min");
    return text;
}

static void tell_stage(load_stage left, load_stage entered, const progress_teller *t, const load_progress *progress)
{
    if (left <= LOAD_ROWS && entered > LOAD_ROWS)
        observer_log(t->observer, "loaded %llu row%s; making indexes, constraints and the rest",
                     (unsigned long long)progress->rows, progress->rows == 1 ? "" : "s");
    else if (entered == LOAD_ROWS)
        observer_log(t->observer, "made the tables; loading their rows");
}

void progress_tell(progress_teller *t, const load_progress *progress, uint64_t expected_rows)
{
    int64_t now = clock_milliseconds();
    load_stage stage = progress->stage;
    uint64_t byte_count = progress->byte_count;
    cf_progress rows = {progress->rows, byte_count ? progress->bytes_read : progress->rows,
                        byte_count ? byte_count : expected_rows};

    if (stage != t->stage || !t->said_at) {
        tell_stage(t->stage, stage, t, progress);
        *t = (progress_teller){t->observer, stage, now, now};
    }
    if (stage == LOAD_ROWS && t->observer->progress)
        t->observer->progress(t->observer->context, &rows);
    if (now - t->said_at < QUIET_MILLISECONDS)
        return;
    t->said_at = now;
    if (stage == LOAD_ROWS && !t->observer->progress)
        observer_log(t->observer, "loaded %llu rows%s", (unsigned long long)rows.changes,
                     estimate(now - t->stage_began_at, rows.done, rows.total).text);
    else if (stage == LOAD_INDEXES)
        observer_log(t->observer, "%llu of %llu indexes or foreign keys are done, the largest first",
                     (unsigned long long)progress->indexes_done, (unsigned long long)progress->index_count);
}
