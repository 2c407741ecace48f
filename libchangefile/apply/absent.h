/* What a snapshot says only by leaving it out: the tables that the source dropped where the target could not see it. */
#ifndef APPLY_ABSENT_H
#define APPLY_ABSENT_H

#include "apply/catalog.h"

/* Zeros, with the catalog set. */
typedef struct absentees {
    target_catalog *catalog;
    buffer former; /* of tracked_table, without bindings: those of the last epoch */
    bool is_settled;
} absentees;

/* Before the tracked tables are forgotten for a snapshot into which prune has folded a reseed. */
bool absent_remember(absentees *a, cf_error *error);

/*
 * Before a snapshot's tables are followed, with the target's transaction open and idle. An absent table is kept, and a
 * partition is detached, since its rows would show in its parent and its bounds may be another's.
 */
bool absent_settle(absentees *a, const buffer *events, cf_error *error);

/* Ready for the next transaction. */
void absent_clear(absentees *a);

#endif
