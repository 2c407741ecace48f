/* The queue of waiting changes, and the order of a sweep. */
#include "apply/waiting.h"

#include "apply/verdicts.h"

#include <stdlib.h>

enum { HELD_BYTES = 32 * 1024 * 1024, BITS_FOR_A_ROW = 8, FAILURES_BEFORE_GIVING_UP = 16 };

void waiting_init(waiting *w, sort_space *space)
{
    w->queues[0].items.space = w->queues[1].items.space = space;
    w->filling = w->queues;
}

static void forget_rows(waiting *w)
{
    free(w->held_rows);
    w->held_rows = NULL;
    map_free(&w->failures, free);
    w->failures = (map){0};
}

void waiting_free(waiting *w)
{
    change_queue_clear(&w->queues[0]);
    change_queue_clear(&w->queues[1]);
    forget_rows(w);
}

/* Returns whether all its bits were set. */
static bool visit_bits(uint8_t *filter, uint64_t hash, bool sets)
{
    bool all = true;

    for (uint64_t i = 0, bit = hash; i < BITS_FOR_A_ROW && (all || sets); i++, bit += hash >> 32 | 1) {
        all &= filter[bit / 8 % HELD_BYTES] >> bit % 8 & 1;
        if (sets)
            filter[bit / 8 % HELD_BYTES] |= (uint8_t)(1 << bit % 8);
    }
    return all;
}

static bool row_is_held(const waiting *w, const cf_change *change)
{
    return w->held_rows && (visit_bits(w->held_rows, row_hash(change, false), false) ||
                            visit_bits(w->held_rows, row_hash(change, true), false));
}

void waiting_hold_row(waiting *w, const cf_change *change)
{
    for (int after = 0; w->held_rows && after < 2; after++)
        visit_bits(w->held_rows, row_hash(change, after), true);
}

static uint64_t kind_of(const cf_change *change)
{
    return (uint64_t)change->table->oid << 8 | change->op;
}

/* A failure is dear, and the children of one delete may be millions. */
bool waiting_defers(const waiting *w, const cf_change *change)
{
    const int *failures = map_get(&w->failures, kind_of(change));

    return (failures && *failures >= FAILURES_BEFORE_GIVING_UP) || row_is_held(w, change);
}

/*
 * The first of each row come in the opposite order to last time: for an undo, that is the order in which a cascade
 * ran. In the end, a conflict should come before those that follow from it, so parents are written first and deleted
 * last.
 */
static uint64_t rank_of_first(const waiting *w, const cf_change *change, uint32_t ordinal)
{
    bool is_undo = change->transaction->flags & CF_GUARDED;

    if (w->patience != WAITS_FOR_NOTHING)
        return UINT64_MAX - 1 - w->filling->items.count;
    return is_undo == (change->op == CF_DELETE) ? ordinal : UINT64_MAX - 1 - ordinal;
}

/* The later changes to a row come after all the first, in their own order. */
bool waiting_add(waiting *w, const cf_change *change, uint32_t ordinal, cf_error *error)
{
    bool follows = row_is_held(w, change);
    cf_change numbered = *change;

    if (!w->held_rows && !(w->held_rows = allocate(HELD_BYTES, error)))
        return false;
    if (!follows && !w->is_sweeping) {
        int *failures = map_ensure(&w->failures, kind_of(change), sizeof *failures, error);

        if (!failures)
            return false;
        *failures += *failures < FAILURES_BEFORE_GIVING_UP;
    }
    waiting_hold_row(w, change);
    numbered.flags = ordinal;
    return change_queue_add(w->filling, follows ? UINT64_MAX : rank_of_first(w, change, ordinal), &numbered, error);
}

typedef struct sweep {
    const sweeper *sweeper;
    const cf_change *next;
} sweep;

static bool hand_back(void *context, const cf_change *numbered, cf_error *error)
{
    const sweep *s = context;
    cf_change change = *numbered;

    change.flags = 0;
    change.source = s->next->source;
    change.transaction = s->next->transaction;
    return s->sweeper->take(s->sweeper->context, &change, numbered->flags, error);
}

static bool hand_all_back(waiting *w, const sweeper *s, const cf_change *next, cf_error *error)
{
    change_queue *queue = w->filling;

    w->filling = queue == w->queues ? w->queues + 1 : w->queues;
    forget_rows(w);
    return change_queue_replay(queue, hand_back, &(sweep){s, next}, error);
}

static bool add_again(void *w, const cf_change *change, uint32_t ordinal, cf_error *error)
{
    return waiting_add(w, change, ordinal, error);
}

bool waiting_sweep(waiting *w, const sweeper *s, const cf_change *next, cf_error *error)
{
    bool done = s->flush(s->context, error);

    w->is_sweeping = true;
    while (done && waiting_has_any(w)) {
        uint64_t count = w->filling->items.count;

        done = hand_all_back(w, s, next, error) && s->flush(s->context, error);
        if (done && w->filling->items.count == count && ++w->patience == WAITS_FOR_NOTHING)
            done = hand_all_back(w, &(sweeper){w, add_again, NULL}, next, error);
    }
    forget_rows(w);
    w->is_sweeping = false;
    w->patience = WAITS_FOR_ALL;
    return done;
}
