/* Lets a target's table take rows without the columns that the spool has begun to leave out. */
#ifndef APPLY_EXCLUDED_H
#define APPLY_EXCLUDED_H

#include "apply/catalog.h"

/* With the target's transaction open and idle. `now` is the table's new description. */
bool excluded_columns_check(target_catalog *c, tracked_table *tracked, const cf_table *now, cf_error *error);

/* The same for the columns that `before` has and `now` has not, by their names. */
bool excluded_release_missing(target_catalog *c, const cf_table *before, const cf_table *now, const cf_table *actual,
                              cf_error *error);

#endif
