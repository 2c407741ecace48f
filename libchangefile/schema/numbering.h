/* Which of the target's columns, attributes or labels stands for which of the source's. */
#ifndef SCHEMA_NUMBERING_H
#define SCHEMA_NUMBERING_H

#include "schema/tracked.h"

/*
 * A copy of the target's object whose parts have the source's numbers, or 0, and their own as the trait
 * "target_number". `bound` is the table's entry, if that knows this one.
 */
const cf_object *number_parts(schema_diff *s, const object_diff *d, const cf_object *found, const tracked_table *bound);

/* Whether it has all the other's parts, by name and in that order. */
bool has_parts_of(const cf_object *object, const cf_object *other);

#endif
