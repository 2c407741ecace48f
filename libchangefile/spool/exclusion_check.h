/* Which entries of exclude-columns must name a column of the source, before a spool takes a selection or a reseed. */
#ifndef SPOOL_EXCLUSION_CHECK_H
#define SPOOL_EXCLUSION_CHECK_H

#include "spool/selection.h"

/* Zeros, with the first three set. */
typedef struct exclusion_check {
    const control *spool; /* NULL for one that is new, or is of another database */
    bool is_reseed;
    bool needs_tables; /* a new entry must name a table that exists */

    cf_selector *wanted;
    cf_selector *added; /* has only the entries that no hold can stand for */
    cf_selector *old;
} exclusion_check;

/* Call exclusion_check_free after it, also if it fails. */
bool exclusion_check_begin(exclusion_check *x, option_list options, cf_error *error);

/* For each table that an entry of `wanted` names. It needs only the names and ancestors, and the columns' names. */
bool exclusion_check_table(exclusion_check *x, const cf_table *table, bool is_logged, cf_error *error);
bool exclusion_check_finish(const exclusion_check *x, cf_error *error);
void exclusion_check_free(exclusion_check *x);

#endif
