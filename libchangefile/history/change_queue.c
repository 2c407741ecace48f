/* Packs changes into a sorter, and unpacks them. */
#include "history/change_queue.h"

#include "codec/object.h"
#include "merge/row.h"

static bool keep_table(change_queue *q, const cf_table *table, cf_error *error)
{
    if (!table || map_get(&q->latest, table->oid) == table)
        return true;
    buffer_append(&q->tables, &table, sizeof(cf_table *));
    return buffer_check(&q->tables, error) && map_put(&q->latest, table->oid, (void *)cf_table_retain(table), error);
}

static void pack_object(buffer *out, const cf_object *object)
{
    size_t start = out->size;

    buffer_le64(out, 0);
    if (object)
        object_pack(out, object);
    if (!out->failed)
        store_le64(out->data + start, out->size - start - 8);
}

static bool unpack_object(const char **at, const cf_object **object, cf_error *error)
{
    span packed = {*at + 8, load_le64(*at)};

    *at = packed.data + packed.size;
    return packed.size == 0 || (*object = object_unpack(packed, error));
}

/* The change itself goes first, with its pointers to tables, which the queue keeps alive. */
bool change_queue_add(change_queue *q, uint64_t rank, const cf_change *change, cf_error *error)
{
    buffer *out = &q->packed;
    char key[8];

    buffer_reset(out);
    buffer_append(out, change, offsetof(cf_change, old_row));
    if (op_is_row(change->op)) {
        row_pack(out, change->table, change->old_row);
        row_pack(out, change->table, change->new_row);
    } else if (change->op == CF_MESSAGE) {
        buffer_append(out, change->prefix, strlen(change->prefix) + 1);
        buffer_append(out, change->content, change->content_size);
    } else if (change->op == CF_STALE) {
        buffer_append(out, change->content, change->content_size + 1);
    } else {
        buffer_char(out, (char)change->starts_run);
        pack_object(out, change->object);
        pack_object(out, change->previous_object);
    }
    store_be64(key, rank);
    return buffer_check(out, error) && keep_table(q, change->previous, error) && keep_table(q, change->table, error) &&
           sorter_add(&q->items, (span){key, sizeof key}, buffer_span(out), error);
}

static bool hand_out(span item, arena *memory, change_sink sink, void *context, cf_error *error)
{
    const char *rest = item.data + offsetof(cf_change, old_row);
    cf_change change = {0};
    bool done = true;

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
    } else if (change.op == CF_STALE) {
        change.content = rest;
        change.content_size = strlen(rest);
    } else {
        change.starts_run = *rest++;
        done = unpack_object(&rest, &change.object, error) && unpack_object(&rest, &change.previous_object, error);
    }
    done = done && (!memory->failed || fail_memory(error)) && sink(context, &change, error);
    cf_object_release(change.object);
    cf_object_release(change.previous_object);
    return done;
}

bool change_queue_replay(change_queue *q, change_sink sink, void *context, cf_error *error)
{
    arena memory = {0};
    sort_item item;
    cf_step step;

    while ((step = sorter_next(&q->items, &item, error)) == CF_MORE) {
        q->rank = load_be64(item.key.data);
        if (!hand_out(item.payload, &memory, sink, context, error))
            break;
    }
    arena_free(&memory);
    change_queue_clear(q);
    return step == CF_DONE;
}

void change_queue_clear(change_queue *q)
{
    for (size_t i = 0; i < BUFFER_COUNT(&q->tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&q->tables, const cf_table *)[i]);
    sorter_clear(&q->items);
    buffer_free(&q->tables);
    buffer_free(&q->packed);
    map_free(&q->latest, NULL);
}
