/* A snapshot of the source, with its place in the stream. */
#ifndef CAPTURE_SNAPSHOT_SLOT_H
#define CAPTURE_SNAPSHOT_SLOT_H

#include "capture/source.h"

/* A temporary slot, which starts where its snapshot stands. */
typedef struct snapshot_slot {
    char name[64];
    cf_lsn lsn;
    cf_time time;
} snapshot_slot;

/* Makes the slot, and begins the transaction that snapshot_copy ends. `publication` may be NULL. */
bool snapshot_open(capture_source *source, const char *publication, snapshot_slot *slot, cf_error *error);

/*
 * Drops it; with `keeps`, after it is copied to the source's own. That comes only once the snapshot is on disk, so an
 * attempt that is killed leaves no slot behind.
 */
bool snapshot_close(capture_source *source, const snapshot_slot *slot, bool keeps, cf_error *error);

#endif
