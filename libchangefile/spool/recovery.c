/* Finishing what a kill or a crash left in a spool. */
#include "spool/recovery.h"

#include "spool/reading.h"

static bool copy_transactions(spool_writer *w, cf_reader *r, cf_writer **out, cf_error *error)
{
    spool_path path = batch_file(w->directory, w->control.sealed_number + 1, BATCH_SEALED);
    const cf_change *change;
    cf_step step;

    while ((step = cf_reader_next(r, &change, error)) == CF_MORE) {
        if (!*out && !(*out = writer_create(&(cf_output){.path = path.text}, change->source, reader_place(r),
                                            &w->access, error)))
            return false;
        if (!writer_write(*out, change, error))
            return false;
    }
    return step == CF_DONE && (!*out || cf_writer_finish(*out, error));
}

bool spool_repack(spool_writer *w, cf_error *error)
{
    uint64_t number = w->control.sealed_number + 1;
    bool missing;
    input *in = batch_input(w->directory, w->control.spool_id, number, BATCH_OPEN, &missing, error);

    if (!in)
        return missing && (w->control.durable_size == 0 || fail_missing_batch(w->directory, number, BATCH_OPEN, error));

    /* What this writer has just written must be whole, though it is not synced. */
    in->durable_size = w->fd >= 0 ? w->whole_size : w->control.durable_size;
    file_close(&w->fd);

    cf_reader *r = cf_reader_create(NULL, error);
    cf_writer *out = NULL;
    if (!r) {
        input_free(in);
        return false;
    }
    reader_keep_empty_transactions(r);
    cf_reader_want_objects(r);

    bool done = reader_add_input(r, in, error) && copy_transactions(w, r, &out, error) &&
                file_remove(batch_file(w->directory, number, BATCH_OPEN).text, error);
    if (done && out)
        spool_note_sealed(w, writer_result(out));
    cf_writer_close(out);
    cf_reader_close(r);
    return done;
}

static bool find_last_transaction(spool_writer *w, const listing *files, cf_error *error)
{
    sealed_ends ends = {0};
    uint64_t size;

    w->last = (position){.end_lsn = w->control.start_lsn};
    if (files->last == 0)
        return true;

    bool done = batch_read_ends(w->directory, files, files->last, &ends, &size, error);
    if (done && (ends.place.spool_id != w->control.spool_id || ends.place.number != files->last))
        done = fail_damaged(error, "batch file \"%s\" does not belong to this spool",
                            batch_file(w->directory, files->last, BATCH_SEALED).text);
    w->sealed_checksum = ends.place.is_base ? ends.place.base_checksum : ends.checksum;

    /* A file of samples alone knows only the LSN of the transaction before it. */
    for (uint64_t number = files->last;
         done && !ends.footer->transactions && !ends.place.is_base && number > files->first;)
        done = batch_read_ends(w->directory, files, --number, &ends, &size, error);
    if (done) {
        const Chg__Footer *footer = ends.footer;

        w->last = footer->transactions ? (position){footer->last_end_lsn, footer->last_xid, footer->last_time,
                                                    ends.source.timeline, ends.source.epoch}
                                       : (position){.end_lsn = ends.place.start_lsn};
        done = spool_follow_file(w, &ends.source, error);
    }
    sealed_ends_free(&ends);
    return done;
}

/* The control file's ledger is as of its last sync. */
static bool bring_ledger_up(spool_writer *w, uint64_t recorded, cf_error *error)
{
    cf_reader *r = cf_reader_create(NULL, error);
    cf_step step = r ? CF_MORE : CF_FAILED;
    const cf_change *change;

    for (uint64_t number = recorded + 1; step == CF_MORE && number <= w->control.sealed_number; number++) {
        bool missing;
        input *in = batch_input(w->directory, w->control.spool_id, number, BATCH_SEALED, &missing, error);

        if (missing)
            in = batch_input(w->directory, w->control.spool_id, number, BATCH_BASE, &missing, error);
        if (!missing && !(in && reader_add_input(r, in, error)))
            step = CF_FAILED;
    }
    if (r)
        reader_keep_empty_transactions(r);
    while (step == CF_MORE && (step = cf_reader_next(r, &change, error)) == CF_MORE)
        if (!ledger_meet(&w->control.ledger, change, error))
            step = CF_FAILED;
    cf_reader_close(r);
    return step == CF_DONE;
}

static bool is_superseded_open_file(uint64_t number, batch_form form, uint64_t sealed)
{
    return form == BATCH_OPEN && number <= sealed;
}

bool spool_recover(spool_writer *w, cf_error *error)
{
    control *c = &w->control;
    listing files;

    if (!spool_list(w->directory, &files, error))
        return false;
    if (!c->exists && (files.last > 0 || files.last_open > 0)) {
        fail(error, CF_ERROR_REFUSED, "directory \"%s\" has batch files but no control file", w->directory);
        return with_reason(error, CF_REASON_MAYBE_A_COPY);
    }
    if (!c->exists || (!c->ready && c->sealed_number == 0))
        return true;
    if (files.last < c->sealed_number || files.last_open > files.last + 1)
        return fail_missing_batch(w->directory, files.last + 1, BATCH_SEALED, error);

    uint64_t recorded = c->sealed_number;

    if (files.last > c->sealed_number)
        c->durable_size = 0;
    c->sealed_number = files.last;

    /* A rename may not have been synced. It is made durable before anything that depends on it. */
    if (!file_sync_parent(spool_file(w->directory, CONTROL_FILE).text, error) ||
        !find_last_transaction(w, &files, error) ||
        (files.last_open > 0 && !spool_sweep(w->directory, is_superseded_open_file, files.last, error)) ||
        !spool_repack(w, error) || (c->sealed_number > recorded && !bring_ledger_up(w, recorded, error)))
        return false;
    w->received_lsn = c->complete_lsn = w->last.end_lsn > c->complete_lsn ? w->last.end_lsn : c->complete_lsn;
    w->received_time = c->complete_time;
    w->sample_digest = c->sample_digest;
    return spool_save_control(w, error);
}
