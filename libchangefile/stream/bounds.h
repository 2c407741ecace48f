/* Whether the input still has the transactions that the reader is to give, from its start to its end. */
#ifndef STREAM_BOUNDS_H
#define STREAM_BOUNDS_H

#include "codec/message.h"

#include <changefile/reader.h>

typedef enum hole_cause { NO_HOLE, HOLE_DISCARDED, HOLE_BETWEEN_FILES, HOLE_LOST } hole_cause;

/* Transactions that are missing before the next one, which may be needed to tell whether they matter. */
typedef struct hole {
    hole_cause cause;
    cf_lsn from; /* where the reader or its target was; 0 at the beginning */
    cf_lsn to;
    cf_time time; /* the latest in it; 0 if unknown */
} hole;

typedef struct bounds {
    hole hole;
    batch file;
    bool overtaken; /* the file is a base that took the place of files which were still to be read */
} bounds;

/* At each start frame, once the reader's continuity knows of it. */
void bounds_enter_file(cf_reader *r, const batch *place);

/* Before continuity_check, and before `past_start` takes the transaction in. */
bool bounds_check(cf_reader *r, const cf_transaction *t, cf_error *error);

/* After that, for one that is no repeat: sets `past_start` and `past_end`. */
void bounds_advance(cf_reader *r, const cf_transaction *t);

/* Whenever the input has no more. */
bool bounds_finish(cf_reader *r, cf_error *error);

#endif
