/*
 * Hash partitioning of an enum hashes the OIDs of its labels, which differ between databases. So the rows of one such
 * partition are scattered over all of the target's, and must go through their parent.
 */
#ifndef APPLY_SCATTER_H
#define APPLY_SCATTER_H

#include "apply/target.h"

typedef struct scatter {
    const cf_table *root; /* a reference to that parent; NULL if the table is no such partition */
    int leaf_count;
} scatter;

bool scatter_find(target *t, const cf_table *actual, scatter *found, cf_error *error);

#endif
