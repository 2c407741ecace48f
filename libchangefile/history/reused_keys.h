/* The keys that other rows have taken since the selected changes, so that an undo must not write to them. */
#ifndef HISTORY_REUSED_KEYS_H
#define HISTORY_REUSED_KEYS_H

#include "history/aftermath.h"

typedef struct key_reuse {
    later_event left;  /* when the earlier row gave the key up */
    uint64_t moved_to; /* the hash of its new key; 0 if it was deleted */
} key_reuse;

/* Zeros, with `recall` set. */
typedef struct reused_keys {
    recall *recall;
    map holders; /* the hash of each key that a selected change wrote, to key_holder */
    map reuses;  /* some of the same, to key_reuse */
    arena memory;
    buffer text;
} reused_keys;

/* As a recall_user's `follow`. */
bool reused_keys_take(reused_keys *k, change_mark last, const cf_change *change, bool is_selected, cf_error *error);

/* NULL unless the key that the selected change left its row with is now another row's. */
const key_reuse *reused_keys_find(reused_keys *k, change_mark mark, const cf_change *change);

/* It can be used again afterwards. */
void reused_keys_clear(reused_keys *k);

#endif
