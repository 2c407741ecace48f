/* A transaction's changes, as the server decoded them, to a stage file and back. */
#ifndef PLUGIN_STAGED_CHANGES_H
#define PLUGIN_STAGED_CHANGES_H

#include "decoded_change.h"
#include "stage_file.h"

/* Where in its transaction a change stands. */
typedef struct change_place {
    TransactionId xid; /* of its subtransaction */
    CommandId command;
    uint32 invalidations; /* how many of the transaction's messages come before it */
    Oid relation;         /* 0 for a message */
} change_place;

/* A place holds for the changes up to the next. `layout` is that of the tuples. */
void stage_place(stage_channel *c, const change_place *place);
void stage_change(stage_channel *c, const decoded_change *change, TupleDesc layout);

/* True for a change, which is in the current memory context. False for a place. */
bool unstage_next(stage_channel *c, change_place *place, decoded_change *change);

#endif
