/* A row that the target refuses is no matter if a later snapshot replaces its table: that is stale from there on. */
#ifndef APPLY_DRIFT_H
#define APPLY_DRIFT_H

#include "base/buffer.h"
#include "stream/position.h"

#include <changefile/reader.h>

/* The table and the transaction of a conflict. Zeros are none. */
typedef struct drift {
    uint32_t table_oid;
    epoch_lsn at;
} drift;

/* Reads on to a snapshot of the table after that point. False if there is none, or it cannot be reached. */
bool drift_is_mended(drift d, cf_reader *reader, const cf_observer *observer);

/* Whether the change is to the table of one of those drifts, in its transaction. */
bool drifts_have(const buffer *drifts, const cf_change *change);

#endif
