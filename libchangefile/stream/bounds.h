/* Which transactions a reader is to give, from its start to its end, and whether the input still has them. */
#ifndef STREAM_BOUNDS_H
#define STREAM_BOUNDS_H

#include "stream/continuity.h"
#include "stream/selector.h"

typedef enum hole_cause { NO_HOLE, HOLE_DISCARDED, HOLE_BETWEEN_FILES, HOLE_LOST } hole_cause;

/* Transactions that are missing before the next one, which may be needed to tell whether they matter. */
typedef struct hole {
    hole_cause cause;
    cf_lsn from; /* where the reader or its target was; 0 at the beginning */
    cf_lsn to;
    cf_time time; /* the latest in it; 0 if unknown */
} hole;

/* Zeros, with the first three set. */
typedef struct bounds {
    const cf_selector *selector;
    continuity *continuity;
    bool past_start;
    bool past_end;
    hole hole;
    batch file;
    bool overtaken; /* the file is a base that took the place of files which were still to be read */
} bounds;

/* At each start frame, once the continuity knows of it. */
void bounds_enter_file(bounds *b, const batch *place, bool takes_damaged);

/* At each transaction, before continuity_check. */
bool bounds_check(bounds *b, const cf_transaction *t, cf_error *error);

/* After that, for one that is no repeat: moves on to it, and says whether the selector takes it. */
bool bounds_admit(bounds *b, const cf_transaction *t);

/* In place of those two, for a CF_SAMPLE. One at the start's own position is taken, as is one at the end's. */
bool bounds_admit_sample(const bounds *b, const cf_transaction *sample);

/* Part of bounds_check. Call it with NULL whenever the input has no more. */
bool bounds_check_hole(bounds *b, const cf_transaction *next, cf_error *error);

#endif
