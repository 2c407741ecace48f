/*
 * A clone's first snapshot, which is not one transaction: the schema is committed, and rows and indexes then go in on
 * several connections. A mark on the target says so until the position is stored, and what a new attempt may keep.
 */
#ifndef APPLY_LOAD_H
#define APPLY_LOAD_H

#include "apply/builds.h"
#include "apply/load_mark.h"
#include "apply/load_rows.h"

typedef enum load_stage { LOAD_SCHEMA, LOAD_ROWS, LOAD_INDEXES, LOAD_REST } load_stage;

typedef struct load_hooks {
    void *context;
    /* Before the position is stored: waits until the snapshot is the spool's for good. */
    bool (*await_spool)(void *context, cf_error *error);
    /* Of rows, the total is not known here. */
    void (*report)(void *context, load_stage stage, uint64_t done, uint64_t total);
} load_hooks;

/* Zeros, with the first four set. */
typedef struct load {
    const load_hooks *hooks;
    batcher *batcher;
    object_describer *describer;
    uint64_t spool_id;

    load_stage stage;
    load_mark mark;
    bool has_rows; /* all of them, from an earlier attempt */
    uint64_t row_count;
    row_loader rows;
} load;

/* With the position's lock taken: removes what an earlier attempt left, unless that had all rows of this snapshot. */
bool load_open(load *l, cf_error *error);
void load_close(load *l);

/* For each CF_REPLACE, before it is applied; and in its place for each row. */
bool load_begin_table(load *l, cf_error *error);
bool load_row(load *l, bound_table *t, const cf_change *change, cf_error *error);
/* Whether a table's rows are those of an earlier attempt. */
bool load_has_leftovers(const load *l, const cf_table *actual);
/* Once a table is known to be empty: a later attempt may delete its rows. */
bool load_claim_table(load *l, const cf_table *actual, cf_error *error);
/* Before the tables are altered or bound anew. */
bool load_end_rows(load *l, cf_error *error);

/* After the rows: commits, runs this and the next builds of the plan side by side, and begins again. */
bool load_build(load *l, ddl_plan *plan, size_t first, cf_error *error);

/* Before the snapshot's commit. */
bool load_finish(load *l, cf_error *error);

#endif
