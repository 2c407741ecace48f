/* The ordered path, which defines what apply does: one statement for each change. */
#ifndef APPLY_ORDERED_H
#define APPLY_ORDERED_H

#include "apply/attempt.h"

bool ordered_apply(ordered_run *r, size_t first, size_t end, cf_error *error);
void ordered_free(ordered_run *r);

#endif
