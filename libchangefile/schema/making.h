/* The statements that create an object, or give one that is there its new definition. */
#ifndef SCHEMA_MAKING_H
#define SCHEMA_MAKING_H

#include "schema/ddl.h"

/* Whichever of those it needs, if any. */
void object_make(ddl_plan *p, object_diff *d);

/* Those that another connection adds. It knows only the old names, so this comes before the renames. */
void labels_add_ahead(ddl_plan *p);

void constraint_validate(ddl_plan *p, object_diff *d);

/* Whether the server makes it and drops it, for the like of it on its table's parent. */
bool object_comes_from_parent(const object_diff *d, const cf_object *state);

#endif
