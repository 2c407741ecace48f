/* Changes that wait to be written, in memory or on disk. */
#ifndef HISTORY_CHANGE_QUEUE_H
#define HISTORY_CHANGE_QUEUE_H

#include "base/map.h"
#include "codec/change.h"
#include "merge/sorter.h"

/* Zeros, with `items.space` set. */
typedef struct change_queue {
    sorter items;
    buffer tables; /* of const cf_table *: a reference to each that an item points to */
    map latest;    /* OID to the last of them */
    buffer packed;
    uint64_t rank; /* of the change that is being handed out */
} change_queue;

/* They come out by rising `rank`, and then in the order in which they came. */
bool change_queue_add(change_queue *q, uint64_t rank, const cf_change *change, cf_error *error);

/* Hands out the changes, with no source or transaction, and empties the queue. */
bool change_queue_replay(change_queue *q, change_sink sink, void *context, cf_error *error);
void change_queue_clear(change_queue *q);

#endif
