/* The net effect of the changes to one table, for apply, compact, prune and undo. */
#ifndef MERGE_MERGE_H
#define MERGE_MERGE_H

#include "merge/row.h"
#include "merge/sorter.h"

typedef enum net_op {
    NET_DELETE, /* old_row has the key */
    NET_UPDATE, /* old_row, if not NULL, has the key that the row had first */
    NET_INSERT,
    NET_PROBE, /* a key that came and went, in old_row: it must not have been there before */
} net_op;

typedef struct net_change {
    net_op op;
    const cf_value *old_row;
    const cf_value *new_row;
} net_change;

typedef struct merge_output {
    void *context;
    bool (*net)(void *context, const net_change *change, cf_error *error);

    /* For each change that was added with a mark: all that is known of its row before it, and after it or NULL. */
    bool (*marked)(void *context, uint64_t mark, const cf_value *before, const cf_value *after, cf_error *error);
} merge_output;

/* An update that changes a key leaves one key and arrives at another, and a link carries the row between the two. */
typedef struct merge {
    const cf_table *table; /* it stays the caller's */
    bool borrows;
    bool irregular; /* a row was inserted twice, or changed when it was not there */
    uint64_t seed;
    sorter edits;
    sorter waiting;     /* results that need a link */
    sorter arrivals;    /* of an unordered transaction's updates, which all leave before any arrives */
    cf_lsn arrivals_of; /* that transaction's end */
    uint64_t link_count;
    buffer links;   /* if it borrows */
    int link_index; /* otherwise: a file that says where each is */
    buffer key;
    buffer packed;
    arena memory;
    arena spare;
} merge;

/*
 * If the space has no budget, the merge borrows: the rows that it is given must outlast it, and those that it gives
 * last until it is cleared. Otherwise it copies them, and those that it gives last for the call.
 */
void merge_init(merge *m, const cf_table *table, sort_space *space);

/* An insert, a row, an update or a delete. `mark` may be 0. Fails if nothing says which row is meant. */
bool merge_add(merge *m, const cf_change *change, uint64_t mark, cf_error *error);

/* In key order, but for rows whose key changed. Only merge_clear may follow. */
bool merge_drain(merge *m, const merge_output *output, cf_error *error);

static inline bool merge_is_empty(const merge *m)
{
    return m->edits.count == 0;
}

void merge_clear(merge *m);

#endif
