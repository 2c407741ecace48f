/* Apply, as a clone calls it for the first snapshot. */
#ifndef APPLY_APPLY_LOAD_H
#define APPLY_APPLY_LOAD_H

#include "apply/load.h"

/* As cf_apply. With hooks, the input is that snapshot alone, and `jobs` is at least 1. */
bool apply_load(cf_reader *reader, const cf_apply_options *options, const load_hooks *hooks, cf_apply_result *result,
                cf_error *error);

#endif
