/* A place in a source's history. */
#ifndef STREAM_POSITION_H
#define STREAM_POSITION_H

#include <changefile/change.h>

/* A transaction, as far as it is needed to know it again. A later snapshot has xid 0. */
typedef struct position {
    cf_lsn end_lsn;
    uint32_t xid;
    cf_time time;
    uint32_t timeline;
    uint32_t epoch;
} position;

/* What positions are ordered by. */
typedef struct epoch_lsn {
    uint32_t epoch;
    cf_lsn lsn;
} epoch_lsn;

/* Samples share their positions. So those that have been read are told by their batch, and their count in it. */
typedef struct sample_mark {
    uint64_t batch;
    uint64_t count;
} sample_mark;

static inline bool sample_comes_before(sample_mark a, sample_mark b)
{
    return a.batch != b.batch ? a.batch < b.batch : a.count < b.count;
}

static inline epoch_lsn position_end(position p)
{
    return (epoch_lsn){p.epoch, p.end_lsn};
}

static inline bool comes_before(epoch_lsn a, epoch_lsn b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.lsn < b.lsn;
}

#endif
