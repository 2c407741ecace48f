/* Naming a conflict, and deciding about it. */
#ifndef APPLY_CONFLICT_H
#define APPLY_CONFLICT_H

#include <changefile/apply.h>

/* With CF_STOP, the error is set; any other outcome is counted. `particulars` may be empty, and `decided` NULL. */
cf_resolution conflict_resolve(const cf_apply_options *options, cf_apply_result *counts, cf_conflict_kind kind,
                               const cf_change *change, const char *particulars, uint8_t *decided, cf_error *error);
/* Puts the table, key and transaction before the message, and returns false. */
bool blame_change(const cf_change *change, cf_error *error);

#endif
