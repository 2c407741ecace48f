/*
 * A patch runs in passes, each a transaction on the target. One that breaks constraints is rolled back, and the next
 * leaves out the changes that did.
 */
#ifndef APPLY_PATCH_H
#define APPLY_PATCH_H

#include "apply/moves.h"
#include "apply/verdicts.h"
#include "apply/violations.h"
#include "apply/waiting.h"

/* Zeros, after patch_init. It must not move. */
typedef struct patch {
    bool has_ddl;
    buffer verdicts;
    bool has_left_out;
    bool would_stop; /* in a dry run, at a violation */
    sort_space space;
    sorter violations; /* that the last pass found */

    /* Of the pass that runs. */
    uint32_t ordinal; /* of the change that is being taken */
    journal journal;
    waiting waiting;
    map marks;
    partition_moves moves;
} patch;

/* Whether it alters or empties a table, or another object. */
bool patch_change_is_ddl(const cf_change *change);

void patch_init(patch *p);
void patch_free(patch *p);

void patch_begin_pass(patch *p, target *on, row_writer *rows);
void patch_end_pass(patch *p);
/* Reads the patch once more, and makes each violation a conflict. True if all of them are to be left out. */
bool patch_judge_violations(patch *p, cf_reader *reader, const cf_apply_options *options, cf_error *error);

#endif
