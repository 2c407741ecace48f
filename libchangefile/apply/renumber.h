/* Release 0.1 stored only the numbers of a target's columns, and the target may have been through pg_dump since. */
#ifndef APPLY_RENUMBER_H
#define APPLY_RENUMBER_H

#include "apply/target.h"

bool renumber_bindings(target *t, tracked_table *tracked, cf_error *error);

#endif
