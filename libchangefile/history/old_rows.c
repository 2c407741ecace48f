/* Keeps the recalled rows in the order of their changes, and puts them into those as a reader comes to them. */
#include "history/recall.h"

#include <stdlib.h>

struct cf_old_rows {
    cf_rewrite_options options;
    rewrite rewrite;
    recall recall;
    sorter rows; /* by mark; one for each */
    buffer packed;
    mark_counter counter;
    arena memory;
    cf_change filled;
};

static bool keep_row(void *context, change_mark mark, const cf_change *change, cf_error *error)
{
    cf_old_rows *o = context;
    char key[8];

    store_be64(key, mark);
    buffer_reset(&o->packed);
    row_pack(&o->packed, change->table, change->old_row);
    return buffer_check(&o->packed, error) &&
           sorter_add(&o->rows, (span){key, sizeof key}, buffer_span(&o->packed), error);
}

static void forget_rows(void *context)
{
    sorter_clear(&((cf_old_rows *)context)->rows);
}

cf_old_rows *cf_old_rows_find(const cf_rewrite_options *options, cf_selector *selector, const char *const *paths,
                              size_t path_count, cf_error *error)
{
    cf_old_rows *o = allocate(sizeof *o, error);

    if (!o)
        return NULL;
    o->options = *options;
    rewrite_init(&o->rewrite, &o->options);
    o->rows.space = &o->rewrite.space;
    o->recall = (recall){.selector = selector,
                         .paths = paths,
                         .path_count = path_count,
                         .rewrite = &o->rewrite,
                         .user = {.context = o, .give = keep_row, .start = forget_rows}};
    if (recall_survey(&o->recall, error) && (o->recall.transactions.size == 0 || recall_rows(&o->recall, error)))
        return o;
    cf_old_rows_free(o);
    return NULL;
}

cf_step cf_old_rows_fill(cf_old_rows *o, const cf_change **change, cf_error *error)
{
    const cf_change *plain = *change;
    sort_item item;

    if (plain->op == CF_BEGIN &&
        comes_before(o->recall.surveyed_to, (epoch_lsn){plain->source->epoch, plain->transaction->end_lsn}))
        return CF_DONE;
    if (plain->op == CF_BEGIN)
        recall_begin_transaction(&o->recall, &o->counter, plain);
    if (!o->counter.is_inside || !recall_selects(&o->recall, plain))
        return CF_MORE;

    cf_step step = sorter_next(&o->rows, &item, error);

    if (step == CF_FAILED)
        return CF_FAILED;
    if (step == CF_DONE || load_be64(item.key.data) != ++o->counter.last) {
        fail(error, CF_ERROR_TEMPORARY, "the input changed between its readings");
        return CF_FAILED;
    }
    arena_reset(&o->memory);
    o->filled = *plain;
    o->filled.old_row = row_unpack(&item.payload.data, plain->table, &o->memory);
    *change = &o->filled;
    return !o->memory.failed || fail_memory(error) ? CF_MORE : CF_FAILED;
}

void cf_old_rows_free(cf_old_rows *o)
{
    if (!o)
        return;
    sorter_clear(&o->rows);
    recall_free(&o->recall);
    rewrite_close(&o->rewrite, false, NULL);
    buffer_free(&o->packed);
    arena_free(&o->memory);
    free(o);
}
