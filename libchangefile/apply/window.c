/* Gathering changes into windows, and cutting those into jobs. */
#include "apply/applier.h"

enum { FIRST_WINDOW = 1024 * 1024, LARGEST_WINDOW = 24 * 1024 * 1024, ENTRY_COST = 128 };

static size_t transaction_count(const window *w)
{
    return BUFFER_COUNT(&w->transactions, window_transaction);
}

bool window_begin(applier *a, cf_error *error)
{
    window *w = a->window;
    window_transaction t = {a->transaction, reader_source(a->reader)->timeline, BUFFER_COUNT(&w->entries, entry)};

    /* Windows start small, so that the server has work early. */
    if (a->window_limit == 0)
        a->window_limit = a->options->window_bytes ? a->options->window_bytes : FIRST_WINDOW;
    BUFFER_PUSH(&w->transactions, t);
    w->bytes += ENTRY_COST;
    return buffer_check(&w->transactions, error);
}

/* Goes on in the other window, whose job is done: job_submit has waited for it. */
static bool turn_window(applier *a, cf_error *error)
{
    window *w = a->window = a->window == a->windows ? a->windows + 1 : a->windows;

    arena_reset(&w->memory);
    w->entries.size = w->transactions.size = w->bytes = w->whole_count = 0;
    w->fires = false;
    return !a->in_transaction || window_begin(a, error);
}

static bool submit(applier *a, bool with_open, cf_error *error)
{
    window *w = a->window;
    size_t whole = w->whole_count;

    with_open = with_open && whole < transaction_count(w) &&
                window_transaction_at(w, whole)->first < BUFFER_COUNT(&w->entries, entry);
    if (whole == 0 && !with_open)
        return true;
    w->whole_count = 0;
    return (whole == 0 || job_submit(a, w, 0, whole, true, error)) &&
           (!with_open || job_submit(a, w, whole, whole + 1, false, error)) && turn_window(a, error);
}

static bool submit_full(applier *a, cf_error *error)
{
    if (!a->options->window_bytes)
        a->window_limit = a->window_limit * 2 < LARGEST_WINDOW ? a->window_limit * 2 : LARGEST_WINDOW;
    return submit(a, true, error);
}

bool window_add(applier *a, apply_table *t, const cf_change *change, cf_error *error)
{
    window *w = a->window;
    const cf_table *table = t->target.source;

    if (change->op != CF_INSERT && change->op != CF_ROW && !change->old_row &&
        (table->key_count == 0 || change->op == CF_DELETE))
        return fail_no_identity(change, error);
    if (change->op != CF_UPDATE && change->new_row && !row_is_whole(change->new_row, table->column_count))
        return shape_of_change(&a->shape, &t->target, change, error);

    entry e = {t,
               row_copy(&w->memory, table, change->old_row),
               row_copy(&w->memory, table, change->new_row),
               (uint32_t)transaction_count(w) - 1,
               (uint8_t)change->op,
               0};
    BUFFER_PUSH(&w->entries, e);
    if (w->memory.failed || w->entries.failed)
        return fail_memory(error);
    w->fires |= t->fires;
    w->bytes += ENTRY_COST + row_size(change->new_row, table->column_count) +
                row_size(change->old_row, table->column_count) +
                (size_t)table->column_count * sizeof(cf_value) * (change->old_row && change->new_row ? 2 : 1);

    /* A transaction is split only if it would make the window much too large. */
    return w->bytes < a->window_limit + (a->options->window_bytes ? a->window_limit : LARGEST_WINDOW) / 2 ||
           submit_full(a, error);
}

bool window_commit(applier *a, cf_error *error)
{
    window *w = a->window;

    a->in_transaction = false;
    w->whole_count = transaction_count(w);
    if (w->bytes >= a->window_limit)
        return submit_full(a, error);

    /* The rest of a split transaction commits alone, and so does one whose deferred triggers must fire. */
    return !((a->target_open && !a->one_transaction) || (w->fires && a->options->fire_triggers)) ||
           submit(a, false, error);
}

bool flush_whole(applier *a, cf_error *error)
{
    a->in_transaction = false;
    return submit(a, false, error) && job_await(a, error);
}

bool flush_all(applier *a, cf_error *error)
{
    return submit(a, true, error) && job_await(a, error) && target_begin(a, error);
}

void windows_free(applier *a)
{
    for (size_t i = 0; i < LENGTH(a->windows); i++) {
        arena_free(&a->windows[i].memory);
        buffer_free(&a->windows[i].entries);
        buffer_free(&a->windows[i].transactions);
        a->windows[i] = (window){0};
        steps_free(&a->jobs[i].plan);
        steps_free(&a->jobs[i].tail);
    }
    a->window = a->windows;
}
