/* A transaction that is selected by its xid, and is not in the input, may have been lost before a reseed. */
#ifndef STREAM_LOST_XIDS_H
#define STREAM_LOST_XIDS_H

#include "stream/selector.h"

/* Zeros are ready for use. */
typedef struct lost_xids {
    map met;
    epoch_lsn reseed; /* the last one between the start and the end */
} lost_xids;

/* The input has these transactions. */
bool lost_xids_meet(lost_xids *l, const cf_selector *s, uint32_t least, uint32_t greatest, cf_error *error);

/* At the end of the input. */
bool lost_xids_check(const lost_xids *l, const cf_selector *s, cf_error *error);
void lost_xids_free(lost_xids *l);

#endif
