/* The check before a patch commits: which of its changes break a constraint that the server has not checked. */
#ifndef APPLY_VIOLATIONS_H
#define APPLY_VIOLATIONS_H

#include "apply/journal.h"
#include "merge/sorter.h"

typedef struct violation {
    uint32_t ordinal;
    cf_conflict_kind kind;
    const char *particulars; /* the constraint and the other row; UTF-8 and safe for a terminal */
} violation;

/*
 * Locks the parents that the patch relies on, and adds what it finds to `found`, one for each change. If the journal
 * traces, that includes the changes that would break a constraint once those are left out.
 */
bool violations_find(journal *j, sorter *found, cf_error *error);
bool violations_add(sorter *found, const violation *v, cf_error *error);
/* By rising ordinal. It lives until the next call. */
cf_step violations_next(sorter *found, violation *v, cf_error *error);

#endif
