/* Builds the indexes of a plan, or validates its foreign keys, side by side, each in a transaction of its own. */
#ifndef APPLY_BUILDS_H
#define APPLY_BUILDS_H

#include "apply/target.h"

typedef struct build_reporter {
    void (*report)(void *context, uint64_t done, uint64_t total);
    void *context;
} build_reporter;

/*
 * Takes the DDL_BUILDS statements from `first` on, up to one that is about another kind of object. They lose that flag,
 * and those that succeed become DDL_DONE. The others are left for `own`, which must hold no lock meanwhile.
 */
bool builds_run(target *own, ddl_plan *plan, size_t first, build_reporter reporter, cf_error *error);

#endif
