/* Finds what stands for each of a diff's objects on a target that can be asked. */
#ifndef SCHEMA_MATCH_H
#define SCHEMA_MATCH_H

#include "schema/tracked.h"

/* Sets each entry's `found`, and adds entries for what only has a name that is needed. */
bool match_target(schema_sync *f, schema_diff *s, cf_error *error);

#endif
