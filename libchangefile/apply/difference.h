/* How the target's row differs from what a change expects, and the changes that remain once that is allowed for. */
#ifndef APPLY_DIFFERENCE_H
#define APPLY_DIFFERENCE_H

#include "apply/attempt.h"

/* It lives in the run's memory. */
typedef struct difference {
    bool has_row;
    bool is_recent;  /* the row has been written since our transaction began */
    cf_value *found; /* by column: CF_UNCHANGED where it is as expected, and otherwise the start of its text */
} difference;

/* For a guarded change to a table with a key. Marked columns differ, whatever they hold. It locks the row. */
bool difference_find(trouble *t, row_marks kept, difference *d, cf_error *error);
/* Column, expected and found, for people. */
void difference_describe(buffer *out, const trouble *t, const difference *d);
/* Whether the table has a row with all the values that `row` tells. */
bool difference_is_none(trouble *t, const cf_value *row, bool *has_row, cf_error *error);

/* Where triggers fire, each of these may take from the trouble's change what the server has done by itself. */
bool difference_allow_for_cascade(trouble *t, bool *amended, cf_error *error);
bool difference_allow_for_triggers(trouble *t, const difference *d, bool *amended, cf_error *error);

/* The update without the columns that differ, and the marks and the number of those. False if nothing is left of it. */
bool difference_merge(trouble *t, const difference *d, cf_change *rest, row_marks *kept, int *kept_count);

#endif
