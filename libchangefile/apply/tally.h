/* What a patch or a dry run does to each table. */
#ifndef APPLY_TALLY_H
#define APPLY_TALLY_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"

#include <changefile/apply.h>

/* Zeros are an empty one. A failure sticks in the arena. */
typedef struct tally {
    map by_table;
    buffer in_order; /* of cf_table_result * */
    arena memory;
} tally;

/* `done` is what became of the change: a row's op, or any other for nothing. */
void tally_add(tally *t, const cf_table *table, cf_op done, bool had_conflict);
bool tally_report(const tally *t, const cf_apply_options *options, cf_error *error);
/* It can be used again. */
void tally_free(tally *t);

#endif
