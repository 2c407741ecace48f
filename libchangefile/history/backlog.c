#include "history/backlog.h"

#include "merge/row.h"

static bool keep_table(backlog *b, const cf_table *table, cf_error *error)
{
    if (!table || map_get(&b->latest, table->oid) == table)
        return true;
    buffer_append(&b->tables, &table, sizeof(cf_table *));
    return buffer_check(&b->tables, error) && map_put(&b->latest, table->oid, (void *)cf_table_retain(table), error);
}

/* The change itself goes first, with its pointers to tables, which the backlog keeps alive. */
bool backlog_add(backlog *b, uint64_t rank, const cf_change *change, cf_error *error)
{
    buffer *out = &b->packed;
    char key[8];

    buffer_reset(out);
    buffer_append(out, change, offsetof(cf_change, old_row));
    if (op_is_row(change->op)) {
        row_pack(out, change->table, change->old_row);
        row_pack(out, change->table, change->new_row);
    } else if (change->op == CF_MESSAGE) {
        buffer_append(out, change->prefix, strlen(change->prefix) + 1);
        buffer_append(out, change->content, change->content_size);
    }
    store_be64(key, rank);
    return buffer_check(out, error) && keep_table(b, change->previous, error) && keep_table(b, change->table, error) &&
           sorter_add(&b->items, (span){key, sizeof key}, buffer_span(out), error);
}

static bool hand_out(span item, arena *memory, change_sink sink, void *context, cf_error *error)
{
    const char *rest = item.data + offsetof(cf_change, old_row);
    cf_change change = {0};

    memcpy(&change, item.data, offsetof(cf_change, old_row));
    change.source = NULL;
    change.transaction = NULL;
    if (op_is_row(change.op)) {
        arena_reset(memory);
        change.old_row = row_unpack(&rest, change.table, memory);
        change.new_row = row_unpack(&rest, change.table, memory);
    } else if (change.op == CF_MESSAGE) {
        change.prefix = rest;
        change.content = rest + strlen(rest) + 1;
        change.content_size = (size_t)(item.data + item.size - change.content);
    }
    return (!memory->failed || fail_memory(error)) && sink(context, &change, error);
}

bool backlog_replay(backlog *b, change_sink sink, void *context, cf_error *error)
{
    arena memory = {0};
    sort_item item;
    cf_step step;

    while ((step = sorter_next(&b->items, &item, error)) == CF_MORE &&
           hand_out(item.payload, &memory, sink, context, error))
        continue;
    arena_free(&memory);
    backlog_clear(b);
    return step == CF_DONE;
}

void backlog_clear(backlog *b)
{
    for (size_t i = 0; i < BUFFER_COUNT(&b->tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&b->tables, const cf_table *)[i]);
    sorter_clear(&b->items);
    buffer_free(&b->tables);
    buffer_free(&b->packed);
    map_free(&b->latest, NULL);
}
