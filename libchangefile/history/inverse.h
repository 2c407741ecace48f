/* Turns a recalled change round, and words it for its table as that is at the input's end. */
#ifndef HISTORY_INVERSE_H
#define HISTORY_INVERSE_H

#include "history/aftermath.h"

typedef struct patched_table {
    uint32_t oid;
    const table_fate *fate;
    const cf_table *table; /* the last version, without the columns that the target is to fill in */
    change_mark first_mark;
    change_mark last_mark;
    bool is_revived;
    bool hides_columns;
    bool restores_rows;
    uint64_t written;
    uint64_t moot;      /* changes whose rows are gone */
    uint64_t displaced; /* changes whose keys other rows have taken */
} patched_table;

/* Zeros, with the first two set. */
typedef struct inverter {
    aftermath *aftermath;
    const cf_undo_options *options;
    arena scratch;
    buffer text;
} inverter;

/* Once its marks are set. */
bool inverter_prepare(inverter *v, patched_table *t, const table_fate *fate, cf_error *error);

/* CF_DONE if nothing is left to undo. The inverse lives until the next call. */
cf_step inverter_turn(inverter *v, patched_table *t, change_mark mark, const cf_change *change, cf_change *inverse,
                      cf_error *error);
void inverter_free(inverter *v);

#endif
