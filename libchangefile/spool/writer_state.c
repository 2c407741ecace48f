/* What writing and recovery both record: a sealed file, and the control file. */
#include "spool/writer_state.h"

#include "spool/selection.h"

bool spool_save_control(spool_writer *w, cf_error *error)
{
    if (!has_not_failed(&w->failure, error))
        return false;
    if (w->control.durable_size == 0)
        w->control.sealed_lsn = w->control.complete_lsn;
    return keep_failure(&w->failure, control_write(w->directory, &w->control, &w->access, error), error);
}

void spool_note_sealed(spool_writer *w, const sealer *file)
{
    const cf_summary *summary = &file->summary;

    w->sealed_checksum = file->checksum;
    if (summary->transactions > 0)
        w->last = (position){summary->last.end_lsn, summary->last.xid, summary->last.time, file->source.timeline,
                             file->source.epoch};
    w->control.sealed_number++;
    w->control.durable_size = 0;
    observer_log(&w->settings.observer, "sealed %s: %llu transaction%s up to %s, %llu bytes",
                 batch_file(w->directory, w->control.sealed_number, BATCH_SEALED).text,
                 (unsigned long long)summary->transactions, summary->transactions == 1 ? "" : "s",
                 cf_lsn_label(w->last.end_lsn).text, (unsigned long long)file->encoder.frames.offset);
}

bool spool_follow_file(spool_writer *w, const cf_source *file, cf_error *error)
{
    control *c = &w->control;
    bool is_reseed = file->epoch > c->source.epoch;
    bool changes_selection = file->selection_version > c->source.selection_version;
    size_t count = 0;

    if (!is_reseed && !changes_selection)
        return true;
    if (!spool_forgets_holds(c, file, &c->ledger.forgets_holds, error))
        return false;
    if (is_reseed) {
        w->received_lsn = c->complete_lsn = c->start_lsn = w->last.end_lsn;
        w->received_time = c->complete_time = w->last.time;
        c->selection_changed_lsn = c->witness_lsn = 0;
        c->snapshot = true;
    }
    if (changes_selection) {
        for (size_t i = 0; i < c->option_count; i++)
            if (!option_is_former(c->options[i].name))
                c->options[count++] = c->options[i];
        c->option_count = count;
        c->selection_is_changing = false;
        c->selection_changed_lsn = w->last.end_lsn;
    }
    c->source = *file;
    c->source.selection = arena_string(&c->memory, file->selection);
    return !c->memory.failed || fail_memory(error);
}
