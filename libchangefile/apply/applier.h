/* One stay on the target, from connecting to disconnecting: a reader's changes, one after another. */
#ifndef APPLY_APPLIER_H
#define APPLY_APPLIER_H

#include "apply/load.h"
#include "apply/lookahead.h"
#include "apply/mapping.h"
#include "apply/patch.h"
#include "apply/tally.h"
#include "apply/unfollowed.h"
#include "stream/position.h"

#include <changefile/apply.h>
#include <changefile/consumer.h>

typedef struct applier applier;

/* What outlasts a connection. */
typedef struct apply_context {
    const cf_apply_options *options;
    cf_apply_result *result;
    cf_reader *reader;
    cf_consumer *consumer; /* or NULL */
    cf_source source;
    uint64_t spool_id; /* 0 for other input */
    lookahead lookahead;
    buffer drifts; /* of drift: those that a later snapshot mends */
    bool is_undo;
    bool has_told_of_missed_history;
    mapping mapping;
    unfollowed unfollowed;
    const load_hooks *load; /* or NULL */
    patch *patch;           /* or NULL */
    tally tally;
} apply_context;

/* Connects, and takes the position's lock. */
applier *applier_open(apply_context *context, cf_error *error);
/* NULL if the target has none. */
const position *applier_position(const applier *a);
bool applier_claim_patch(applier *a, uint64_t checksum, bool *is_new, cf_error *error);
/* A patch that has violations afterwards was rolled back. */
bool applier_run(applier *a, cf_error *error);
/* After a run that went well: it has stopped before a stale stretch, and another must begin at the target's position.
 */
bool applier_has_read_ahead(const applier *a);
/* After a failure: where a row met a conflict, if that was the cause. */
drift applier_drift(const applier *a);
void applier_close(applier *a);

#endif
