/* A trigger or rule that is enabled ALWAYS or for a REPLICA would do again on the target what it did on the source. */
#ifndef APPLY_FIRING_H
#define APPLY_FIRING_H

#include "apply/catalog.h"

/* Where a CF_OBJECT shows one that the target has too, that one is disabled, or is an error if nothing is altered. */
bool firing_check(target_catalog *c, const cf_change *change, cf_error *error);

#endif
