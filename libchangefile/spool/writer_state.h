/* The spool writer's fields, for its own files only. */
#ifndef SPOOL_WRITER_STATE_H
#define SPOOL_WRITER_STATE_H

#include "spool/control.h"
#include "spool/directory.h"
#include "spool/settings.h"
#include "stream/continuity.h"
#include "stream/writer.h"

typedef struct spool_writer {
    char directory[PATH_MAX - 64];
    spool_settings settings;
    file_access access;
    int lock;
    control control; /* as it is on disk */

    uint64_t sealed_checksum; /* what the last sealed file is known by */
    position last;            /* of the last whole transaction, or where the spool starts */
    cf_lsn received_lsn;      /* all up to here has been given to the writer */
    cf_time received_time;
    bool repeating; /* the open transaction is in the spool already */
    continuity order;
    bool awaits_witness;
    uint64_t sample_digest; /* for the control, once the sample is durable */

    int fd; /* of the open file, or -1 */
    spool_path open_path;
    uint64_t whole_size; /* of its frames, up to the last that ends between transactions */
    sealer sealer;
    cf_writer *snapshot; /* a later one, which takes all changes while it is open */
    first_failure failure;

    int64_t opened_at;
    int64_t flushed_at;
    int64_t synced_at;
    int64_t looked_for_hold_at;
} spool_writer;

bool spool_save_control(spool_writer *w, cf_error *error);
void spool_note_sealed(spool_writer *w, const sealer *file);

/*
 * A later snapshot's file takes effect before the control file says so. `w->last` is that file's end, and the ledger
 * has yet to take its commit.
 */
bool spool_follow_file(spool_writer *w, const cf_source *file, cf_error *error);
bool spool_open_snapshot(spool_writer *w, const cf_source *source, cf_error *error); /* after a seal */
bool spool_write_snapshot(spool_writer *w, const cf_change *change, cf_error *error);

#endif
