/* One change by itself: what its failure means, and what is done about it. */
#ifndef APPLY_SETTLE_H
#define APPLY_SETTLE_H

#include "apply/attempt.h"

/* Whether what became of earlier changes bears on this one, so that it cannot go with others. */
bool settle_is_needed(const ordered_run *r, const entry *e);
bool settle_entry(ordered_run *r, entry *e, cf_error *error);

#endif
