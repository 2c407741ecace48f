/*
 * The tables that a net effect has marked stale. A spool's writer does not know of those that a prune has left out, so
 * its later snapshots may neither copy them nor mark them again. The reader then marks them.
 */
#ifndef STREAM_UNHEALED_H
#define STREAM_UNHEALED_H

#include "base/map.h"

#include <changefile/change.h>

/* Zeros are none. */
typedef struct unhealed {
    map tables; /* by OID */
    size_t next;
    cf_change mark;
} unhealed;

/* Takes each change but the rows. */
bool unhealed_take(unhealed *u, const cf_change *change, cf_error *error);

/* The next CF_STALE that is due before this commit, or NULL. */
const cf_change *unhealed_next(unhealed *u, const cf_change *commit);
void unhealed_free(unhealed *u);

#endif
