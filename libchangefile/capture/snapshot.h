/* Copying the selected tables into a spool, as of an exported snapshot. */
#ifndef CAPTURE_SNAPSHOT_H
#define CAPTURE_SNAPSHOT_H

#include "capture/snapshot_slot.h"
#include "spool/healer.h"

typedef struct snapshot_job {
    capture_source *source; /* its session has the snapshot */
    capture_source *main;   /* the one that feeds the spool, which may be the same */
    spool_writer *spool;
    healer *healer;    /* after healer_begin; NULL for a spool's first snapshot */
    const char *trust; /* these two as in cf_capture_options */
    int jobs;

    /* With pgoutput, for a spool that has no snapshot. */
    bool is_only_baseline;
    const char *older_slot; /* the one where that starts, unless it is made later */
} snapshot_job;

/* Sets `*changed` if DDL slipped in, and the snapshot must be taken again. */
bool snapshot_copy(const snapshot_job *job, bool *changed, cf_error *error);

#endif
