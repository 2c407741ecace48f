/* Tells a selected rewrite as updates by key, so that its undo touches only the values that it changed. */
#ifndef HISTORY_REWRITTEN_ROWS_H
#define HISTORY_REWRITTEN_ROWS_H

#include "history/change_queue.h"
#include "history/recall_survey.h"

/* Zeros, with the first three set, and `rows.items.space`. */
typedef struct rewritten_rows {
    recall *recall;
    bool (*give)(void *context, change_mark mark, const cf_change *change, cf_error *error);
    void *context;

    change_queue rows; /* old and new, by the hash of their keys */
    change_mark mark;  /* of the rewrite */
    uint32_t oid;
    map unique; /* the columns that a unique index has had */
    cf_change old;
    uint64_t old_hash;
    arena memory;
} rewritten_rows;

/* As a recall_user's `give` and `watch`. What belongs to no rewrite is given on at once. */
bool rewritten_take(rewritten_rows *w, change_mark mark, const cf_change *change, cf_error *error);
bool rewritten_watch(rewritten_rows *w, const cf_change *change, cf_error *error);

/* It can be used again afterwards. */
void rewritten_clear(rewritten_rows *w);

#endif
