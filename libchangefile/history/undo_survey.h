/* Undo reads its input twice: first for what is selected and which rows that needs, then for those rows' history. */
#ifndef HISTORY_UNDO_SURVEY_H
#define HISTORY_UNDO_SURVEY_H

#include "history/change_queue.h"
#include "history/net_rows.h"
#include "history/rewrite.h"

typedef struct undo_table {
    struct undo *undo;
    const cf_table *judged; /* the version that `selected` and `all_keys` are about */
    bool selected;
    bool all_keys;

    const cf_table *keyed; /* the version whose keys were noted; NULL if no history is needed */
    bool needs_all;
    net_rows rows;
    uint64_t emptied_at; /* the mark of the truncate or rewrite whose rows are being given */
    cf_lsn reshaped_in;  /* the last transaction that changed its columns */
} undo_table;

typedef struct undo {
    const cf_undo_options *options;
    rewrite rewrite;
    map tables; /* OID to undo_table */
    type_history types;
    map keys;            /* hashes of the keys whose history is needed */
    bloom_filter *bloom; /* of the same keys */
    buffer transactions; /* of cf_transaction: those with selected changes, in order */
    bool needs_history;
    bool must_restart; /* a needed row came from a key that was not */
    buffer key;
    change_queue inverse;
    arena scratch;
} undo;

/* The entry of the change's table, judged for its version; NULL on failure. */
undo_table *undo_table_of(undo *u, const cf_table *table, cf_error *error);
bool undo_selects(undo *u, const undo_table *t, const cf_change *change);
uint64_t undo_key_hash(undo *u, const cf_table *table, const cf_value *row, const cf_value *other);

/* Whether the change's own rows are not enough to reverse it. */
bool undo_needs_history(const cf_change *change);

/* A reader of the input. `selector` must outlive it. */
cf_reader *undo_open_input(const undo *u, cf_selector *selector, cf_error *error);

bool undo_survey(undo *u, cf_selector *by_transaction, cf_error *error);

#endif
