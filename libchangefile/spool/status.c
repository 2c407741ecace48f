/* A spool's state, as its control file and its directory show it. */
#include "spool/pruned_tables.h"
#include "spool/reading.h"

#include <stdio.h>
#include <stdlib.h>

/* A base that cannot be read is for readers to report: a prune may have replaced it just now. */
static void note_pruned(const char *directory, const listing *files, cf_spool_status *status)
{
    sealed_ends ends = {0};
    cf_error ignored;
    uint64_t size;

    if (files->base > 0 && batch_read_ends(directory, files, files->base, &ends, &size, &ignored)) {
        status->pruned_epoch = ends.source.epoch;
        status->pruned_from = ends.place.discarded ? 0 : ends.place.start_lsn;
        status->pruned_to = ends.footer->transactions ? ends.footer->last_end_lsn : ends.place.start_lsn;
    }
    sealed_ends_free(&ends);
}

static uint64_t count_waiting(const control *c, const listing *files)
{
    uint64_t done = files->base > c->handed_number ? files->base - 1 : c->handed_number;

    return c->has_command && files->last > done ? files->last - done : 0;
}

bool spool_find_healing_problem(const control *c, cf_error *problem)
{
    const cf_stale_table *stale;

    problem->code = 0;
    if (c->healing_problem.code && (c->ledger.stale.count > 0 || c->selection_is_changing || c->schema_is_behind)) {
        problem_to_error(&c->healing_problem, problem);
        return true;
    }
    for (size_t at = 0; !problem->code && (stale = map_next(&c->ledger.stale, &at));) {
        if (stale->failed)
            fail(problem, CF_ERROR_REFUSED, "table %s is stale, and cannot be copied: %s", stale->name, stale->reason);
        else if (!c->snapshot && !control_has_pgoutput(c))
            fail(problem, CF_ERROR_REFUSED,
                 "table %s is stale, and a spool that began with no snapshot takes none by itself", stale->name);
        if (problem->code)
            with_facts(problem, stale->failed ? CF_REASON_CANNOT_COPY : CF_REASON_NEEDS_SNAPSHOT, stale->name, "");
    }
    return problem->code != 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(const cf_stale_table *const *)a)->name, (*(const cf_stale_table *const *)b)->name);
}

bool cf_spool_list_stale(const char *directory, void (*visit)(void *context, const cf_stale_table *table),
                         void *context, cf_error *error)
{
    control c = {0};
    buffer sorted = {0};
    const cf_stale_table *stale;
    listing files;
    bool done = spool_list(directory, &files, error) && control_read(directory, &c, error) &&
                (c.exists || fail_not_a_spool(directory, error)) &&
                pruned_tables_add(directory, &files, &c.ledger.stale, error);

    for (size_t at = 0; done && (stale = map_next(&c.ledger.stale, &at));)
        buffer_append(&sorted, &stale, sizeof(cf_stale_table *));
    done = done && buffer_check(&sorted, error);
    if (done && sorted.size > 0)
        qsort(sorted.data, c.ledger.stale.count, sizeof(cf_stale_table *), compare_names);
    for (size_t i = 0; done && i < c.ledger.stale.count; i++)
        visit(context, BUFFER_ITEMS(&sorted, const cf_stale_table *)[i]);
    buffer_free(&sorted);
    control_free(&c);
    return done;
}

bool cf_spool_inspect(const char *directory, cf_spool_status *status, cf_error *error)
{
    control c = {0};
    listing files;
    bool done = spool_list(directory, &files, error) && control_read(directory, &c, error) &&
                (c.exists || fail_not_a_spool(directory, error));

    if (done) {
        *status = (cf_spool_status){
            .source = c.source,
            .writer_running = spool_is_locked(directory, ROLE_WRITER),
            .ready = c.ready,
            .complete_lsn = c.complete_lsn,
            .complete_time = c.complete_time,
            .first_batch = files.first,
            .last_batch = files.last,
            .bytes = spool_size(directory),
            .has_command = c.has_command,
            .files_waiting = count_waiting(&c, &files),
            .command_status = c.command_status,
            .command_failing_since = c.command_failing_since,
            .discard_unfinished = base_is_owed(&files) && !spool_is_locked(directory, ROLE_PRUNER),
            .selection_is_changing = c.selection_is_changing,
            .schema_is_behind = c.schema_is_behind,
            .schema_lsn = c.schema_lsn,
        };
        snprintf(status->publication, sizeof status->publication, "%s", c.publication);
        status->source.selection = "";
        memcpy(status->slot, c.slot, strnlen(c.slot, sizeof status->slot - 1));
        snprintf(status->directory, sizeof status->directory, "%s", directory);
        spool_find_healing_problem(&c, &status->healing_problem);
        done = pruned_tables_add(directory, &files, &c.ledger.stale, error);
        status->stale_count = c.ledger.stale.count;
        note_pruned(directory, &files, status);
    }
    control_free(&c);
    return done;
}
