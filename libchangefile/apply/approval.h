/* What must hold on the target before any statement of a plan is run. */
#ifndef APPLY_APPROVAL_H
#define APPLY_APPROVAL_H

#include "apply/target.h"

/* Its roles exist, and neither the code that it brings nor the code that it meets would run with borrowed rights. */
bool approve_plan(target *t, const ddl_plan *plan, cf_error *error);

/* Nobody whom we do not trust has a function or an operator on the target's search path. */
bool approve_path(target *t, cf_error *error);

#endif
