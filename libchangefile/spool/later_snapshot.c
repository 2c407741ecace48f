/*
 * A snapshot in a spool that is ready has a file of its own, which gets its name only when it is on disk. No slot would
 * send it again, so no follower may see it before.
 */
#include "spool/writer.h"
#include "spool/writer_state.h"

bool spool_open_snapshot(spool_writer *w, const cf_source *source, cf_error *error)
{
    batch place = {.spool_id = w->control.spool_id,
                   .number = w->control.sealed_number + 1,
                   .previous_checksum = w->sealed_checksum,
                   .start_lsn = source->epoch == w->control.source.epoch ? w->last.end_lsn : 0};
    spool_path path = batch_file(w->directory, place.number, BATCH_SEALED);

    if (w->last.xid != 0) {
        w->control.witness_lsn = w->last.end_lsn;
        w->control.witness_time = w->last.time;
        if (!spool_save_control(w, error))
            return false;
    }
    return (w->snapshot = writer_create(&(cf_output){.path = path.text}, source, &place, &w->access, error)) != NULL;
}

void spool_cancel_snapshot(spool_writer *w)
{
    cf_writer_close(w->snapshot);
    w->snapshot = NULL;
}

/* Once the file may have its name, only recovery can tell. */
static bool publish(spool_writer *w, const cf_change *commit, cf_error *error)
{
    const sealer *file = writer_result(w->snapshot);
    const cf_transaction *t = commit->transaction;

    if (!cf_writer_finish(w->snapshot, error))
        return false;
    spool_note_sealed(w, file);
    w->received_lsn = t->end_lsn > w->received_lsn ? t->end_lsn : w->received_lsn;
    w->received_time = t->time > w->received_time ? t->time : w->received_time;
    w->control.complete_lsn = t->end_lsn > w->control.complete_lsn ? t->end_lsn : w->control.complete_lsn;
    w->control.complete_time = w->received_time;
    w->control.sample_digest = w->sample_digest;
    return spool_follow_file(w, &file->source, error) && ledger_take(&w->control.ledger, commit, error) &&
           spool_save_control(w, error);
}

bool spool_write_snapshot(spool_writer *w, const cf_change *change, cf_error *error)
{
    if (!writer_write(w->snapshot, change, error))
        return false;
    if (change->op != CF_COMMIT)
        return ledger_meet(&w->control.ledger, change, error);

    bool done = keep_failure(&w->failure, publish(w, change, error), error);

    spool_cancel_snapshot(w);
    return done;
}

static void keep_problem(healing_problem *problem, const cf_error *cause)
{
    *problem = (healing_problem){0};
    if (cause)
        problem_from_error(problem, cause);
}

bool spool_record_healing(spool_writer *w, const cf_error *problem, uint64_t answered, const cf_error *answer,
                          cf_error *error)
{
    keep_problem(&w->control.healing_problem, problem);
    if (answered) {
        w->control.answered_request = answered;
        keep_problem(&w->control.request_problem, answer);
    }
    return spool_save_control(w, error);
}

bool spool_record_slot(spool_writer *w, const char *slot, cf_error *error)
{
    control *c = &w->control;

    c->slot = arena_string(&c->memory, slot);
    return (!c->memory.failed || fail_memory(error)) && spool_save_control(w, error);
}

bool spool_record_publication(spool_writer *w, const char *name, bool is_own, cf_error *error)
{
    control *c = &w->control;

    c->publication = arena_string(&c->memory, name);
    c->owns_publication = is_own;
    return (!c->memory.failed || fail_memory(error)) && spool_save_control(w, error);
}

bool spool_record_schema(spool_writer *w, bool is_behind, cf_lsn lsn, cf_error *error)
{
    w->control.schema_is_behind = is_behind;
    w->control.schema_lsn = lsn;
    return spool_save_control(w, error);
}
