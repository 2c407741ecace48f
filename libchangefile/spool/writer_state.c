/* What writing and recovery both record: a sealed file, and the control file. */
#include "spool/writer_state.h"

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
        w->last = (position){summary->last.end_lsn, summary->last.xid, summary->last.time, file->source.timeline};
    w->control.sealed_number++;
    w->control.durable_size = 0;
    observer_log(&w->settings.observer, "sealed %s: %llu transaction%s up to %s, %llu bytes",
                 batch_file(w->directory, w->control.sealed_number, BATCH_SEALED).text,
                 (unsigned long long)summary->transactions, summary->transactions == 1 ? "" : "s",
                 cf_lsn_label(w->last.end_lsn).text, (unsigned long long)file->encoder.frames.offset);
}
