/* The objects of two sides, matched by name. */
#ifndef MOVE_COMPARE_SCHEMA_H
#define MOVE_COMPARE_SCHEMA_H

#include "move/compare_differences.h"
#include "move/compare_side.h"

/* Sorts a side's objects, as the other two need them. */
void sort_objects(compare_side *side);
const cf_object *find_namesake(const compare_side *side, const cf_object *object);

/* Gives the number of the source's objects that were compared. */
uint64_t compare_schema(const compare_side *sides, bool omits_owners, differences *found);

#endif
