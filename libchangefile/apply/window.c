/* Copying changes into a window, and sorting them by table. */
#include "apply/window.h"

#include "codec/change.h"
#include "merge/row.h"

enum { ENTRY_COST = 128 };

bool window_begin(window *w, window_transaction t, cf_error *error)
{
    t.first = BUFFER_COUNT(&w->entries, entry);
    BUFFER_PUSH(&w->transactions, t);
    w->bytes += ENTRY_COST;
    return buffer_check(&w->transactions, error);
}

bool window_add(window *w, bound_table *t, const cf_change *change, uint32_t ordinal, cf_error *error)
{
    const cf_table *table = t->target.source;

    if (change->op != CF_INSERT && change->op != CF_ROW && !change->old_row &&
        (table->key_count == 0 || change->op == CF_DELETE))
        return fail_no_identity(change, error);

    row_measures before;
    row_measures after;
    entry e = {t,
               row_copy_measuring(&w->memory, table, change->old_row, &before),
               row_copy_measuring(&w->memory, table, change->new_row, &after),
               (uint32_t)BUFFER_COUNT(&w->transactions, window_transaction) - 1,
               ordinal,
               (uint8_t)change->op,
               ENTRY_APPLIED,
               (uint8_t)change->op,
               0};

    if (change->op != CF_UPDATE && change->new_row && !after.is_whole)
        return shape_of_change(&(shape){0}, &t->target, change, error);
    BUFFER_PUSH(&w->entries, e);
    if (w->memory.failed || w->entries.failed)
        return fail_memory(error);
    w->fires |= t->fires;
    w->bytes += ENTRY_COST + before.size + after.size;
    return true;
}

bool window_has_summary(const window *w)
{
    for (size_t i = 0; i < BUFFER_COUNT(&w->transactions, window_transaction); i++)
        if (window_transaction_at(w, i)->transaction.flags & (CF_SNAPSHOT | CF_RESNAPSHOT | CF_UNORDERED))
            return true;
    return false;
}

void window_clear(window *w)
{
    arena_reset(&w->memory);
    w->entries.size = w->transactions.size = w->bytes = 0;
    w->fires = false;
}

void window_free(window *w)
{
    arena_free(&w->memory);
    buffer_free(&w->entries);
    buffer_free(&w->transactions);
}

void window_group(const window *w, size_t first, size_t end, buffer *groups, arena *memory)
{
    groups->size = 0;
    for (size_t i = first; i < end; i++) {
        bound_table *t = window_entry(w, i)->table;

        if (t->group >= BUFFER_COUNT(groups, group) || BUFFER_ITEMS(groups, group)[t->group].table != t) {
            t->group = BUFFER_COUNT(groups, group);
            buffer_append(groups, &(group){.table = t}, sizeof(group));
        }
        if ((memory->failed |= groups->failed))
            return;
        BUFFER_ITEMS(groups, group)[t->group].count++;
    }
    for (size_t i = 0; i < BUFFER_COUNT(groups, group); i++) {
        group *g = &BUFFER_ITEMS(groups, group)[i];

        g->entries = arena_alloc(memory, g->count * sizeof *g->entries);
        g->count = 0;
    }
    for (size_t i = first; !memory->failed && i < end; i++) {
        group *g = &BUFFER_ITEMS(groups, group)[window_entry(w, i)->table->group];

        g->entries[g->count++] = i;
    }
}
