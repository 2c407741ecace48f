/* A row that changes partition is a delete and an insert. A patch makes both or neither, or the row is lost or doubled.
 */
#ifndef APPLY_MOVES_H
#define APPLY_MOVES_H

#include "apply/verdicts.h"
#include "merge/sorter.h"

/* Zeros are none. */
typedef struct partition_moves {
    buffer pairs;        /* of partition_move */
    uint32_t deleted_at; /* the ordinal of the last row change, if that was a delete from a partition; or 0 */
    uint32_t partition;  /* its OID */
    uint32_t root;       /* and its topmost parent's */
    buffer cells;        /* a hash for each of its row's values */
    buffer text;
} partition_moves;

/* Each of the patch's changes, in its order. */
bool moves_take(partition_moves *m, const cf_change *change, uint32_t ordinal, cf_error *error);

/* After a pass: where only one half was skipped, that stays out and the other becomes a violation. */
bool moves_find_halves(const partition_moves *m, buffer *verdicts, sorter *violations, cf_error *error);

void moves_free(partition_moves *m);

#endif
