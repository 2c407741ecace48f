/*
 * Where triggers fire, the server checks foreign keys at each row, and a patch may have a child before its parent. So
 * a change that fails waits, with all later changes to its row, and is tried again in the next sweep.
 */
#ifndef APPLY_WAITING_H
#define APPLY_WAITING_H

#include "history/change_queue.h"

/* Which failures wait. Each sweep that gets nowhere lowers it. */
typedef enum patience { WAITS_FOR_ALL, WAITS_FOR_KEYS, WAITS_FOR_NOTHING } patience;

/* Zeros, after waiting_init. It must not move. */
typedef struct waiting {
    patience patience;
    bool is_sweeping;
    change_queue queues[2];
    change_queue *filling;
    uint8_t *held_rows; /* a Bloom filter; a row too many can make a false conflict, but no wrong result */
    map failures;       /* by table and op, before the first sweep */
} waiting;

void waiting_init(waiting *w, sort_space *space);
void waiting_free(waiting *w);

static inline bool waiting_has_any(const waiting *w)
{
    return w->filling->items.count > 0;
}

/* Whether it is to wait without being tried. */
bool waiting_defers(const waiting *w, const cf_change *change);
bool waiting_add(waiting *w, const cf_change *change, uint32_t ordinal, cf_error *error);
/* Makes the later changes to its row wait, though it has gone through itself. */
void waiting_hold_row(waiting *w, const cf_change *change);

typedef struct sweeper {
    void *context;
    bool (*take)(void *context, const cf_change *change, uint32_t ordinal, cf_error *error);
    bool (*flush)(void *context, cf_error *error);
} sweeper;

/* Until nothing waits. The changes get the source and the transaction of `next`. */
bool waiting_sweep(waiting *w, const sweeper *s, const cf_change *next, cf_error *error);

#endif
