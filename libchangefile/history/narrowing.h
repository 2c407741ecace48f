/* Takes the columns that a later selection excludes out of the changes that came before it. */
#ifndef HISTORY_NARROWING_H
#define HISTORY_NARROWING_H

#include "history/thinning.h"

/* Zeros, with `thinning` read from that selection. */
typedef struct narrowing {
    thinning thinning;
    map tables; /* OID to narrowed_table */
    cf_change change;
    const cf_table *previous;
    arena rows;
    arena scratch;
} narrowing;

/* Before any change: a table's last version. What is excluded from that goes under its earlier names too. */
bool narrowing_note(narrowing *n, const cf_table *last, cf_error *error);

/* The change without those columns, or NULL. It lives until the next call. */
const cf_change *narrowing_apply(narrowing *n, const cf_change *change, cf_error *error);
void narrowing_free(narrowing *n);

#endif
