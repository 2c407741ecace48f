/* A load's rows, in windows that each go to the next free connection and commit there. */
#ifndef APPLY_LOAD_ROWS_H
#define APPLY_LOAD_ROWS_H

#include "apply/batcher.h"

typedef struct row_lane {
    target target;
    window window;
    pipeline plan;
    task task;
    bool is_busy;
    bool succeeded;
    outcome outcome;
} row_lane;

/* Zeros, with the batcher set. */
typedef struct row_loader {
    batcher *batcher; /* takes the rows that need apply's own connection */
    window filling;
    row_lane lanes[CF_MAX_JOBS];
} row_loader;

bool row_loader_add(row_loader *r, bound_table *t, const cf_change *change, cf_error *error);
bool row_loader_finish(row_loader *r, cf_error *error);
void row_loader_close(row_loader *r);

#endif
