/* What would stop a clone, and what it does not carry, found before it begins. */
#ifndef MOVE_READINESS_H
#define MOVE_READINESS_H

#include "spool/selection.h"

#include <changefile/move.h>

typedef struct readiness {
    const cf_clone_options *options;
    const control *spool;
    option_list selection;
    int jobs;
    const char *slot;
    bool may_own_slot;   /* an earlier run may have made it */
    bool needs_snapshot; /* the spool is not ready, so the source must give a slot and be read whole */
    bool is_half_loaded; /* what the target holds is this clone's */
} readiness;

/* Reports every finding, and then fails if any of them stops the clone. It changes nothing on either side. */
bool readiness_check(const readiness *r, cf_error *error);

/* Reports only what the source has that is not carried, and lists its kinds. Of the options it uses the source, and how
 * to report. */
bool readiness_report_uncarried(const cf_clone_options *options, option_list selection, buffer *kinds, cf_error *error);

#endif
