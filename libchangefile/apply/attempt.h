/* Requests under a savepoint, and one change that is dealt with alone. */
#ifndef APPLY_ATTEMPT_H
#define APPLY_ATTEMPT_H

#include "apply/patch.h"

typedef struct ordered_run {
    target *target; /* in an open transaction */
    row_writer *rows;
    cf_apply_result *counts;
    window *window;
    patch *patch;                   /* or NULL */
    size_t stopped_at;              /* after a failure: the entry that failed */
    const cf_table *refusing_table; /* and its table, if that refused a value for no reason that its types show */
    pipeline requests;
    PGresult *answer; /* of the last request that asked for it */
    arena memory;     /* for the change that is dealt with */
} ordered_run;

/* Whether changes that fail may wait for others. */
static inline bool run_reorders(const ordered_run *r)
{
    return r->patch && r->target->options->fire_triggers;
}

pipeline *attempt_start(ordered_run *r);
/* The entry says where the change goes, and whether it is an undo's. */
bool attempt_add_change(ordered_run *r, const entry *e, const cf_change *change, size_t tag, cf_error *error);
/* CF_MORE if the requests all went through. CF_DONE if they were undone, and the outcome says why. */
cf_step attempt_run(ordered_run *r, outcome *out, cf_error *error);
/* The same, but they are undone in any case. */
cf_step attempt_rehearse(ordered_run *r, outcome *out, cf_error *error);

/* One change that did not go through. */
typedef struct trouble {
    ordered_run *run;
    entry *entry;
    cf_change change;
    outcome outcome;
    int checked_column; /* 1 + the one whose value would not fit */
    bool meets_child;   /* a foreign key's action would have reached one; the run's answer has words for it */
} trouble;

/* The change with other rows, which is then matched by its key alone, or else by all the old values. */
cf_change trouble_variant(const trouble *t, cf_op op, const cf_value *old_row, const cf_value *new_row, bool guarded);
/* Runs a change of apply's own making, and as a move if an identity column asks for that. */
cf_step trouble_try(trouble *t, const cf_change *change, cf_error *error);
/* Whether a foreign key is what the last try failed on. */
bool trouble_breaks_key(const trouble *t);
/* Makes the error of the last try, and returns false. */
bool trouble_fail(trouble *t, cf_error *error);

#endif
