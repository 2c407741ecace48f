/* Capture's later snapshots: of some tables at their place in the stream, and of all after a lost slot. */
#ifndef CAPTURE_HEAL_H
#define CAPTURE_HEAL_H

#include "capture/source.h"
#include "spool/healer.h"

/* Zeros, with `healer`, `source`, `trust` and `jobs` set. */
typedef struct healing {
    healer healer;
    capture_source *source;
    const char *trust;
    int jobs;

    capture_source side; /* its session holds the snapshot while the stream goes on */
    cf_lsn lsn;          /* where that belongs; 0 if none is held */
    cf_time time;
    bool has_patience; /* it waits for open transactions as long as it takes */
    int attempts;
} healing;

/* A failure of the source is recorded, and ends the round. These return only that of the spool. */
bool heal_prepare(healing *h, bool has_patience, cf_error *error);
/* When the stream has reached `lsn`. If DDL has spoiled the snapshot, it prepares another. */
bool heal_finish(healing *h, cf_error *error);
void heal_abandon(healing *h);

/* With the source connected, and no slot of its name there. */
bool heal_reseed(healing *h, cf_error *error);

/* Refuses a source that cannot send the format in which a spool heals. `slot` is one that is not in use. */
bool heal_check_format(capture_source *source, const char *slot, cf_error *error);

#endif
