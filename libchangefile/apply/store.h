/* How far the target is with a source, and which patches it has. */
#ifndef APPLY_STORE_H
#define APPLY_STORE_H

#include "apply/selection.h"
#include "apply/state.h"
#include "apply/unfinished.h"
#include "stream/position.h"

typedef struct position_store {
    target_state state;
    target_selection selection;
    bool has_position;
    position stored;
    unfinished_window unfinished; /* as an earlier run left it */
    bool began_with_snapshot;     /* so every table that has sent rows is tracked */
    bool has_whole_schema;        /* no change to an object has been passed over */
    bool unflushed;               /* a commit may not be on disk */
} position_store;

/* Takes the position's lock, and loads it and the tracked tables. With `stays_open`, so does the transaction. */
bool store_open(position_store *s, uint64_t spool_id, bool stays_open, cf_error *error);
void store_close(position_store *s);

/* The requests that store a position, with the tables that have changed; and what follows their commit. */
void store_queue(position_store *s, pipeline *p, position at);
void store_note_begin(position_store *s, const cf_transaction *t);
void store_note_object(position_store *s);
void store_note_commit(position_store *s, position at);
/* Commits do not wait for the disk, since the position is in each. This one does, and so makes them all durable. */
bool store_flush(position_store *s, position at, cf_error *error);

bool store_claim_patch(position_store *s, uint64_t identity, bool *is_new, cf_error *error);

#endif
