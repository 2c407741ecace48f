/* Changes that wait to be written, in memory or on disk. */
#ifndef HISTORY_BACKLOG_H
#define HISTORY_BACKLOG_H

#include "base/map.h"
#include "codec/change.h"
#include "merge/sorter.h"

/* Zeros, with `items.space` set. */
typedef struct backlog {
    sorter items;
    buffer tables; /* of const cf_table *: a reference to each that an item points to */
    map latest;    /* OID to the last of them */
    buffer packed;
} backlog;

/* They come out by rising `rank`, and then in the order in which they came. */
bool backlog_add(backlog *b, uint64_t rank, const cf_change *change, cf_error *error);

/* Hands out the changes, with no source or transaction, and empties the backlog. */
bool backlog_replay(backlog *b, change_sink sink, void *context, cf_error *error);
void backlog_clear(backlog *b);

#endif
