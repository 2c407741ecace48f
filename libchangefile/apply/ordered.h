/* The ordered path, which defines what apply does: one statement for each change. */
#ifndef APPLY_ORDERED_H
#define APPLY_ORDERED_H

#include "apply/rows.h"
#include "apply/window.h"

typedef struct ordered_run {
    target *target; /* in an open transaction */
    row_writer *rows;
    cf_apply_result *counts;
    window *window;
    size_t stopped_at;              /* after a failure: the entry that failed */
    const cf_table *refusing_table; /* and its table, if that refused a value for no reason that its types show */
    pipeline requests;
} ordered_run;

bool ordered_apply(ordered_run *r, size_t first, size_t end, cf_error *error);

#endif
