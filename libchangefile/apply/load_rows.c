/* Each window takes apply's fast path. One that fails there goes to the batcher, which finds the cause. */
#include "apply/load_rows.h"

#include "base/clock.h"

enum { WINDOW_BYTES = 6 * 1024 * 1024 };

static void *run_lane(void *argument)
{
    row_lane *lane = argument;

    lane->succeeded = pipeline_run(&lane->plan, &lane->target, &lane->outcome);
    return NULL;
}

static bool hand_to_batcher(row_loader *r, const window *w, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&w->entries, entry); i++) {
        cf_change change = entry_change(w, window_entry(w, i));

        if (!batcher_add(r->batcher, window_entry(w, i)->table, &change, error))
            return false;
    }
    return batcher_flush_all(r->batcher, error);
}

static bool settle(row_loader *r, row_lane *lane, cf_error *error)
{
    bool has_failed = false;

    if (lane->is_busy) {
        session_await_task(&lane->target.session, &lane->task);
        has_failed = !lane->succeeded;
    }
    lane->is_busy = false;
    if (!has_failed)
        return true;

    /* With the connection lost, nobody knows whether the rows were committed. */
    target_rollback(&lane->target);
    *error = lane->outcome.error;
    return !lane->target.session.lost && hand_to_batcher(r, &lane->window, error);
}

static row_lane *find_free_lane(row_loader *r)
{
    const cf_apply_options *options = r->batcher->runner.target->options;

    for (; !observer_stops(&options->observer); clock_sleep(1))
        for (row_lane *lane = r->lanes; lane < r->lanes + options->jobs; lane++)
            if (!lane->is_busy || task_join(&lane->task, 0))
                return lane;
    return r->lanes;
}

static bool plan_window(row_loader *r, row_lane *lane)
{
    collisions updates = UPDATE_IN_PLACE;
    buffer groups = {0};
    arena memory = {0};
    guard tables = {0};

    window_group(&lane->window, 0, BUFFER_COUNT(&lane->window.entries, entry), &groups, &memory);
    for (size_t i = 0; !memory.failed && i < BUFFER_COUNT(&groups, group); i++) {
        const bound_table *t = BUFFER_ITEMS(&groups, group)[i].table;

        guard_add_table(&tables, t->target.source, t->actual, 0);
    }
    pipeline_reset(&lane->plan);
    pipeline_add(&lane->plan, "BEGIN", 0, ANY_COUNT);
    pipeline_add(&lane->plan, SET_PARTS_PATIENCE, 0, ANY_COUNT);
    guard_queue(&tables, r->batcher->runner.target, &lane->plan);
    pipeline_add(&lane->plan, SET_TARGETS_PATH, 0, ANY_COUNT);

    bool is_planned =
        !memory.failed && plan_groups(&r->batcher->runner.rows, &lane->window, &groups, &updates, &lane->plan);

    pipeline_add(&lane->plan, "COMMIT", 0, ANY_COUNT);
    buffer_free(&groups);
    arena_free(&memory);
    return is_planned;
}

static bool send_window(row_loader *r, cf_error *error)
{
    row_lane *lane = find_free_lane(r);

    if (!settle(r, lane, error) || !lane_open(&lane->target, r->batcher->runner.target, error))
        return false;

    window spare = lane->window;

    lane->window = r->filling;
    r->filling = spare;
    window_clear(&r->filling);
    lane->is_busy = plan_window(r, lane);
    if (lane->is_busy)
        task_start(&lane->task, run_lane, lane);
    return lane->is_busy || hand_to_batcher(r, &lane->window, error);
}

bool row_loader_add(row_loader *r, bound_table *t, const cf_change *change, cf_error *error)
{
    if (t->fires || t->mute)
        return batcher_add(r->batcher, t, change, error);
    r->filling.source = r->batcher->runner.target->source;
    return (r->filling.transactions.size > 0 || window_begin(&r->filling, r->batcher->open, error)) &&
           window_add(&r->filling, t, change, 0, error) && (r->filling.bytes < WINDOW_BYTES || send_window(r, error));
}

bool row_loader_finish(row_loader *r, cf_error *error)
{
    bool done = r->filling.entries.size == 0 || send_window(r, error);

    for (size_t i = 0; done && i < LENGTH(r->lanes); i++)
        done = settle(r, &r->lanes[i], error);
    return done;
}

void row_loader_close(row_loader *r)
{
    for (row_lane *lane = r->lanes; lane < r->lanes + LENGTH(r->lanes); lane++) {
        if (lane->is_busy)
            session_await_task(&lane->target.session, &lane->task);
        target_close(&lane->target);
        window_free(&lane->window);
        pipeline_free(&lane->plan);
        *lane = (row_lane){0};
    }
    window_free(&r->filling);
    r->filling = (window){0};
}
