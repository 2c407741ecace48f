/* The schema "changefile" on the target: positions, the tables as they were last seen, and patches. */
#ifndef APPLY_STORE_H
#define APPLY_STORE_H

#include "apply/guard.h"
#include "apply/selection.h"
#include "apply/unfinished.h"
#include "stream/position.h"

typedef struct position_store {
    target *target;
    schema_sync *sync;
    buffer keys[3]; /* the position's: system identifier, database OID and name, as text */
    target_selection selection;
    buffer database_stamp; /* what the target's OIDs and column numbers are good for */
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
void store_guard(guard *g, size_t tag);

/* The requests that store a position, with the tables that have changed; and what follows their commit. */
void store_queue(position_store *s, pipeline *p, position at);
void store_note_begin(position_store *s, const cf_transaction *t);
void store_note_object(position_store *s);
void store_note_commit(position_store *s, position at);
/* Commits do not wait for the disk, since the position is in each. This one does, and so makes them all durable. */
bool store_flush(position_store *s, position at, cf_error *error);
/* In the open transaction of the connection that has run that part. */
bool store_record_part(position_store *s, session *lane, cf_lsn end, const window_split *split, int parts_done,
                       cf_error *error);
/* In the target's open transaction. */
bool store_forget_tables(position_store *s, cf_error *error);
/* At once, and if it can: the tables of these events as they were before them. */
void store_save_tables(position_store *s, const buffer *events);

bool store_claim_patch(position_store *s, uint64_t identity, bool *is_new, cf_error *error);
/* Whether another source, or another name, sends a table of its own there. `hint` then says how to forget that. */
bool store_find_other_claim(position_store *s, const cf_table *source, uint32_t target_oid, bool *found, buffer *hint,
                            cf_error *error);

#endif
