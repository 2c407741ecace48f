/* What a target has of its own that would block a change: it is dropped, and made again around that. */
#ifndef SCHEMA_BLOCKERS_H
#define SCHEMA_BLOCKERS_H

#include "schema/ddl.h"
#include "schema/objects.h"

/* Adds them to the diff. If it says so in `*added`, the plan must be made anew. */
bool blockers_add(object_describer *describer, const ddl_plan *p, bool *added, cf_error *error);

#endif
