/* Which of a diff's objects are followed, and as what: by level, selection and mapping. */
#ifndef SCHEMA_SCOPE_H
#define SCHEMA_SCOPE_H

#include "schema/tracked.h"

/* Before the target is looked at. Each state becomes what the target should have of it. */
bool scope_project(schema_sync *f, schema_diff *s, const buffer *events, cf_error *error);

/* After that: what is missing there is created if a table needs it, or if everything is followed. */
void scope_choose(schema_diff *s);

#endif
