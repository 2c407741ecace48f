/* A place in a source's history. */
#ifndef STREAM_POSITION_H
#define STREAM_POSITION_H

#include <changefile/change.h>

/* A transaction, as far as it is needed to know it again. */
typedef struct position {
    cf_lsn end_lsn;
    uint32_t xid;
    cf_time time;
    uint32_t timeline;
} position;

#endif
