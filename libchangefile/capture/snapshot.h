/* Copying the selected tables into a spool, as of an exported snapshot. */
#ifndef CAPTURE_SNAPSHOT_H
#define CAPTURE_SNAPSHOT_H

#include "capture/source.h"
#include "spool/healer.h"

/* A temporary slot, which starts where its snapshot stands. */
typedef struct snapshot_slot {
    char name[64];
    cf_lsn lsn;
    cf_time time;
} snapshot_slot;

/* Makes the slot, and begins the transaction that snapshot_copy ends. */
bool snapshot_open(capture_source *source, snapshot_slot *slot, cf_error *error);

/*
 * Drops it; with `keeps`, after it is copied to the source's own. That comes only once the snapshot is on disk, so an
 * attempt that is killed leaves no slot behind.
 */
bool snapshot_close(capture_source *source, const snapshot_slot *slot, bool keeps, cf_error *error);

typedef struct snapshot_job {
    capture_source *source;
    sampler *sequences;
    spool_writer *spool;
    healer *healer;    /* after healer_begin; NULL for a spool's first snapshot */
    const char *trust; /* these two as in cf_capture_options */
    int jobs;
} snapshot_job;

/* Sets `*changed` if DDL slipped in, and the snapshot must be taken again. */
bool snapshot_copy(const snapshot_job *job, bool *changed, cf_error *error);

#endif
