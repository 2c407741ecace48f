/* Which transactions a reader is to give, from its start to its end, and whether the input still has them. */
#ifndef STREAM_BOUNDS_H
#define STREAM_BOUNDS_H

#include "stream/continuity.h"
#include "stream/selector.h"

typedef enum hole_cause { NO_HOLE, HOLE_DISCARDED, HOLE_BETWEEN_FILES, HOLE_LOST } hole_cause;

/* Transactions that are missing before the next one, which may be needed to tell whether they matter. */
typedef struct hole {
    hole_cause cause;
    epoch_lsn from; /* where the reader or its target was; zeros at the beginning */
    epoch_lsn to;
    cf_time time; /* the latest in it; 0 if unknown */
} hole;

/* Zeros, with the first five set. */
typedef struct bounds {
    const cf_selector *selector;
    continuity *continuity;
    bound start; /* the selector's, each in its epoch */
    bound end;
    bool past_start;
    uint32_t newest_epoch; /* of the input, as far as that is known */
    bool past_end;
    hole hole;
    batch file;
    uint32_t file_epoch;
    bool overtaken; /* the file is a base that took the place of files which were still to be read */
} bounds;

/* A position as a start or an end would name it: with its epoch, if the input has any but the first. */
cf_label bounds_label(const bounds *b, epoch_lsn at);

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
