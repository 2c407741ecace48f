/* The stages of a load, and the commits between them. */
#include "apply/load.h"

enum { ROWS_BETWEEN_REPORTS = 4096 };

static target_state *state_of(const load *l)
{
    return &l->batcher->runner.store->state;
}

static void enter(load *l, load_stage stage)
{
    l->stage = stage;
    l->hooks->report(l->hooks->context, stage, 0, 0);
}

bool load_open(load *l, cf_error *error)
{
    const load_mark *mark = &l->mark;

    l->rows.batcher = l->batcher;
    if (!load_mark_read(state_of(l), &l->mark, error))
        return false;
    l->has_rows = mark->has_rows && mark->spool_id == l->spool_id;
    if (mark->exists)
        observer_log(&state_of(l)->target->options->observer,
                     l->has_rows ? "the target has the snapshot's rows already"
                                 : "removing what an unfinished load left on the target");
    return !mark->exists || l->has_rows || load_mark_drop_objects(state_of(l), error);
}

void load_close(load *l)
{
    row_loader_close(&l->rows);
    load_mark_free(&l->mark);
}

static bool commit(load *l, cf_error *error)
{
    l->batcher->target_open = false;
    return session_run(&state_of(l)->target->session, SET_TARGETS_PATH "; COMMIT", error);
}

static bool commit_stage(load *l, bool has_rows, cf_error *error)
{
    l->mark.spool_id = l->spool_id;
    l->mark.has_rows = has_rows || l->has_rows;

    /* The server sets no hint bit for a commit that is not on disk. */
    return batcher_flush_all(l->batcher, error) && load_mark_write(state_of(l), l->describer, &l->mark, error) &&
           session_run(&state_of(l)->target->session, "SET LOCAL synchronous_commit = local", error) &&
           commit(l, error);
}

bool load_begin_table(load *l, cf_error *error)
{
    if (l->stage != LOAD_SCHEMA)
        return true;
    enter(l, LOAD_ROWS);
    return commit_stage(l, false, error);
}

bool load_has_leftovers(const load *l, const cf_table *actual)
{
    return map_get(&l->mark.claimed, actual->oid) != NULL;
}

/* The commit also lets the other connections see that its leftovers are gone. */
bool load_claim_table(load *l, const cf_table *actual, cf_error *error)
{
    return map_get(&l->mark.made, key_of(CATALOG_RELATION, actual->oid)) ||
           ((load_has_leftovers(l, actual) || load_mark_claim(state_of(l), actual->oid, error)) && commit(l, error));
}

bool load_row(load *l, bound_table *t, const cf_change *change, cf_error *error)
{
    if (++l->row_count % ROWS_BETWEEN_REPORTS == 0)
        l->hooks->report(l->hooks->context, LOAD_ROWS, l->row_count, 0);
    return l->has_rows || row_loader_add(&l->rows, t, change, error);
}

bool load_end_rows(load *l, cf_error *error)
{
    if (l->stage != LOAD_ROWS)
        return true;
    l->hooks->report(l->hooks->context, LOAD_ROWS, l->row_count, 0);

    bool done = row_loader_finish(&l->rows, error) && commit_stage(l, true, error);

    if (done)
        enter(l, LOAD_REST);
    row_loader_close(&l->rows);
    return done;
}

static void report_builds(void *context, uint64_t done, uint64_t total)
{
    const load *l = context;

    l->hooks->report(l->hooks->context, LOAD_INDEXES, done, total);
}

bool load_build(load *l, ddl_plan *plan, size_t first, cf_error *error)
{
    bool done = commit_stage(l, true, error) &&
                builds_run(l->batcher->runner.target, plan, first, (build_reporter){report_builds, l}, error);

    enter(l, LOAD_REST);
    return done && batcher_flush_all(l->batcher, error);
}

bool load_finish(load *l, cf_error *error)
{
    return load_end_rows(l, error) && l->hooks->await_spool(l->hooks->context, error) &&
           batcher_flush_all(l->batcher, error) && load_mark_remove(state_of(l), error);
}
