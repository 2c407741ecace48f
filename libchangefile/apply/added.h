/* A column that the target got ahead of time must have, in every row, the value that the source's rows got. */
#ifndef APPLY_ADDED_H
#define APPLY_ADDED_H

#include "apply/batcher.h"
#include "apply/catalog.h"

/* For a CF_SCHEMA, before it is followed. Where schema changes are, the rows get that value. */
bool added_columns_check(target_catalog *c, batcher *b, const tracked_table *tracked, const cf_change *change,
                         const cf_table *actual, cf_error *error);

#endif
