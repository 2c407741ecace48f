/* Advances the target's sequences to the values that the source's were sampled at. None ever moves back. */
#ifndef APPLY_SEQUENCES_H
#define APPLY_SEQUENCES_H

#include "apply/mapping.h"
#include "base/map.h"

#include <changefile/apply.h>

/* Zeros, with the first three set. */
typedef struct sequence_values {
    const cf_apply_options *options;
    mapping *mapping;
    bool selects_tables; /* the reader does */
    bool sets_cycling;   /* one that cycles may move back, since nothing else uses the target */
    bool input_selects;  /* as of the last sample, since a spool's selection can change */

    map gathered; /* by the source's OID */
    map warned;   /* by the target's */
    buffer parameters[2];
} sequence_values;

/* Takes a CF_SEQUENCE, in place of any earlier value of that sequence. */
bool sequences_gather(sequence_values *s, const cf_change *change, cf_error *error);

static inline bool sequences_are_waiting(const sequence_values *s)
{
    return s->gathered.count > 0;
}

/*
 * Call it while the target has the names that the source had at the sample, with an empty search path. Outside a
 * transaction it uses short ones of its own; inside one, that keeps a lock on each sequence. No rollback undoes it.
 * After a failure the values still wait.
 */
bool sequences_advance(sequence_values *s, session *connection, cf_error *error);

void sequences_free(sequence_values *s);

#endif
