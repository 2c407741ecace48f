/* Changes that are gathered in memory, to be applied together. */
#ifndef APPLY_WINDOW_H
#define APPLY_WINDOW_H

#include "apply/binding.h"

typedef enum entry_fate { ENTRY_APPLIED, ENTRY_SKIPPED, ENTRY_WAITS } entry_fate;

typedef struct entry {
    bound_table *table;
    const cf_value *old_row;
    const cf_value *new_row;
    uint32_t transaction; /* its index in the window */
    uint32_t ordinal;     /* in a patch */
    uint8_t op;
    uint8_t fate;
    uint8_t done;       /* the op that it was applied as; one that is no row's if there was nothing to do */
    uint8_t resolution; /* 1 + what was decided about its conflict, so that a second pass does not ask again */
} entry;

typedef struct window_transaction {
    cf_transaction transaction;
    uint32_t timeline;
    uint32_t epoch;
    size_t first; /* entry */
} window_transaction;

/* Zeros, with the source set. */
typedef struct window {
    const cf_source *source;
    arena memory;
    buffer entries;
    buffer transactions;
    size_t bytes;
    bool fires;
} window;

bool window_begin(window *w, window_transaction t, cf_error *error);
bool window_add(window *w, bound_table *t, const cf_change *change, uint32_t ordinal, cf_error *error);
/* Snapshots and net effects, which another input may give as other changes. */
bool window_has_summary(const window *w);
void window_clear(window *w);
void window_free(window *w);

/* One table's entries in a stretch of a window. */
typedef struct group {
    bound_table *table;
    size_t count;
    size_t *entries;
} group;

/* Fills `groups`, in the order of each table's first entry. A failure shows in the arena. */
void window_group(const window *w, size_t first, size_t end, buffer *groups, arena *memory);

static inline entry *window_entry(const window *w, size_t index)
{
    return &BUFFER_ITEMS(&w->entries, entry)[index];
}

/* A window is far larger than the processor's cache. */
enum { PREFETCH_DISTANCE = 12 };

/* For a walk through the group that reads its rows. */
static inline const entry *group_entry(const window *w, const group *g, size_t index)
{
    if (index + PREFETCH_DISTANCE < g->count) {
        const entry *coming = window_entry(w, g->entries[index + PREFETCH_DISTANCE]);

        __builtin_prefetch(coming->old_row ? coming->old_row : coming->new_row);
    }
    return window_entry(w, g->entries[index]);
}

static inline window_transaction *window_transaction_at(const window *w, size_t index)
{
    return &BUFFER_ITEMS(&w->transactions, window_transaction)[index];
}

static inline cf_change entry_change(const window *w, const entry *e)
{
    return (cf_change){.op = e->op,
                       .source = w->source,
                       .transaction = &window_transaction_at(w, e->transaction)->transaction,
                       .table = e->table->target.source,
                       .old_row = e->old_row,
                       .new_row = e->new_row};
}

#endif
