/* The one spool writer, for capture and the worker. */
#ifndef SPOOL_WRITER_H
#define SPOOL_WRITER_H

#include "spool/control.h"
#include "spool/directory.h"
#include "spool/settings.h"
#include "stream/sealed.h"

/*
 * Files are only ever appended to, renamed or removed, and spool_open finishes whatever a kill left. A failed fsync
 * cannot be tried again, so after a failure each call gives the same error and changes nothing. A refusal of the source
 * is no such failure.
 */
typedef struct spool_writer spool_writer;

/* Creates the directory if need be. The control's `exists` and `ready` say what was found. */
spool_writer *spool_open(const char *directory, const spool_settings *settings, cf_error *error);
void spool_close(spool_writer *w);

/* It lives as long as the writer, and is always up to date. */
const control *spool_control(const spool_writer *w);

typedef struct spool_progress {
    cf_lsn last_lsn;     /* the end of the last whole transaction, or where the spool starts */
    cf_lsn received_lsn; /* all up to here has been given to the writer */
    cf_lsn durable_lsn;  /* and up to here it is on disk, and may be confirmed */
} spool_progress;

spool_progress spool_reached(const spool_writer *w);
bool spool_in_transaction(const spool_writer *w);
uint64_t spool_open_file_size(const spool_writer *w);

/* Begins anew, in a spool that is not ready. Until spool_make_ready, readers find nothing in it. */
bool spool_create(spool_writer *w, const cf_source *source, const char *slot, bool snapshot,
                  const cf_plugin_option *options, size_t option_count, cf_error *error);

/* Records where the slot starts. A snapshot is written after this, as one transaction that ends there. */
bool spool_set_start(spool_writer *w, cf_lsn start_lsn, cf_time time, cf_error *error);
bool spool_make_ready(spool_writer *w, cf_error *error);

/* Whether a slot at this position was made for the spool by a run that was killed too early to say so. */
bool spool_was_begun_with(const spool_writer *w, cf_lsn confirmed);

/* Refuses a source or a selection that is not the spool's own, and a slot that has gone past the spool. */
bool spool_check_source(const spool_writer *w, const cf_source *source, cf_error *error);
bool spool_check_selection(const spool_writer *w, const char *selection, cf_error *error);
bool spool_check_slot(const spool_writer *w, bool exists, const char *invalidation, cf_lsn confirmed, cf_lsn wal_end,
                      cf_error *error);

/* The source's timeline, which left the spool's at `switch_lsn`; 0 if it does not come from that one. */
bool spool_change_timeline(spool_writer *w, uint32_t timeline, cf_lsn switch_lsn, cf_error *error);

/* Before each run of decoding, which starts where the slot was confirmed. Repeats are then checked and dropped. */
bool spool_resume(spool_writer *w, cf_lsn confirmed, cf_error *error);
void spool_expect_last_again(spool_writer *w); /* the source is refused unless it repeats the last transaction */
void spool_set_server_version(spool_writer *w, uint32_t version);
bool spool_set_format(spool_writer *w, int format, cf_error *error); /* of the files to come */
bool spool_write(spool_writer *w, const cf_change *change, cf_error *error);

/* For a snapshot's rows that are encoded elsewhere. The version is the one that the table would get if written now. */
uint32_t spool_table_version(const spool_writer *w, const cf_table *table);
bool spool_splice(spool_writer *w, const spliced_rows *rows, cf_error *error);

/*
 * In a spool that is ready, between transactions. The changes that follow go to a file of their own, which is part of
 * the spool from their commit on. A `source` with a later epoch or selection then becomes the spool's.
 */
bool spool_begin_snapshot(spool_writer *w, const cf_source *source, cf_error *error);
void spool_cancel_snapshot(spool_writer *w);

/* These set the control's fields of healing; with `answered` 0, not those of requests. The errors may be NULL. */
bool spool_record_healing(spool_writer *w, const cf_error *problem, uint64_t answered, const cf_error *answer,
                          cf_error *error);
bool spool_record_slot(spool_writer *w, const char *slot, cf_error *error);

/* These set the control's fields of pgoutput. */
bool spool_record_publication(spool_writer *w, const char *name, bool is_own, cf_error *error);
bool spool_record_schema(spool_writer *w, bool is_behind, cf_lsn lsn, cf_error *error);

/* The transaction for a sample of sequences that is written next. False if the spool cannot take one now. */
bool spool_place_sample(const spool_writer *w, cf_transaction *sample);
/* The control has this digest once all that was written so far is durable. */
void spool_note_sampled(spool_writer *w, uint64_t digest);

/* Between transactions: all up to `lsn` has been written. `time` is when that was all there was, or 0. */
bool spool_advance(spool_writer *w, cf_lsn lsn, cf_time time, cf_error *error);

/* These are for between transactions. Flushing lets followers see; syncing makes all durable. */
bool spool_flush(spool_writer *w, cf_error *error);
bool spool_sync(spool_writer *w, cf_error *error);
bool spool_seal(spool_writer *w, cf_error *error);

/* Gives up the open transaction, and what else is only in memory, and seals the rest. */
bool spool_abandon(spool_writer *w, cf_error *error);

/* These set the control's fields of the worker, and of the command after sealing. They may precede spool_create. */
bool spool_record_worker(spool_writer *w, uint32_t role, bool wanted, cf_error *error);
bool spool_record_command(spool_writer *w, bool in_use, uint64_t handed_number, int status, cf_error *error);

#endif
