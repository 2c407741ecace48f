/*
 * What a position was reached with. The input's selection may go on to a later version, and the tables that apply leaves
 * out may become more. The rest of its own selection, and the mapping, stay.
 */
#ifndef APPLY_SELECTION_H
#define APPLY_SELECTION_H

#include "stream/selector.h"

#include <changefile/apply.h>

/* The texts are as append_ascii gives them. */
typedef struct stored_selection {
    const char *whole; /* the input's selection, apply's own, and the mapping */
    const char *input; /* NULL in the state of an earlier release, as is the next */
    const char *own;   /* with the mapping, and without the tables that are left out */
    const char *left_out;
    uint32_t version;
    uint64_t spool_id; /* 0 if unknown */
} stored_selection;

/* Zeros, with the first three set. */
typedef struct target_selection {
    cf_selector *selector; /* the reader's */
    const char *mapping;
    const cf_apply_options *options;
    stored_selection now;
    buffer returning; /* the list of tables that were left out, and are to be taken back in */
    arena memory;
} target_selection;

/* For a target with no position. `spool_id` is 0 for other input. */
bool target_selection_begin(target_selection *s, const cf_source *source, uint64_t spool_id, cf_error *error);
/* After that, for one that has a position. The selector then also leaves out what has been left out so far. */
bool target_selection_resume(target_selection *s, const stored_selection *stored, const cf_source *source, const char *name,
                      cf_error *error);

bool selection_is_of_other_spool(const stored_selection *stored, uint64_t spool_id);
bool target_selection_is_current(const target_selection *s, const cf_source *source);
/* Takes another one of the input, or refuses it. */
bool target_selection_follow(target_selection *s, const cf_source *source, uint64_t spool_id, cf_error *error);
void target_selection_free(target_selection *s);

#endif
