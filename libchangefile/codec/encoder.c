/* Adds changes to the block, and decides when that is full. */
#include "codec/encoder_block.h"

#include "codec/actor.h"
#include "codec/object.h"
#include "codec/stored.h"

#include <stdlib.h>

enum {
    MEGABYTE = 1024 * 1024,
    STREAM_BLOCK_WEIGHT = 4 * MEGABYTE,
    GATHERED_BLOCK_WEIGHT = MEGABYTE,
    STORED_BLOCK_BYTES = 96 * 1024,        /* such a block is not compressed, so it may as well stay in the caches */
    PACKED_BLOCK_WEIGHT = 8 * MEGABYTE,    /* cut at the next commit */
    HEAVIEST_BLOCK_WEIGHT = 12 * MEGABYTE, /* cut at once */
    INLINE_ROW_BYTES = 2 * MEGABYTE,       /* more than this goes as large values */
    LARGE_PIECE = 4 * MEGABYTE,
};

typedef struct encoder_table {
    const cf_table *table;
    uint32_t version;
    uint64_t described_in; /* a start_count */
    section *section;
    uint64_t section_in; /* a block_count */
} encoder_table;

bool encoder_start(encoder *e, const cf_source *source, const batch *place, cf_error *error)
{
    start_message message;

    e->start_count++;
    e->frames.has_objects = source->format >= 2;
    start_to_message(&message, source, place);
    buffer_reset(&e->payload);
    message_pack(&e->payload, &message.start.base);
    return buffer_check(&e->payload, error) &&
           frame_write(&e->frames, &(frame_draft){.kind = FRAME_START, .payload = buffer_span(&e->payload)}, error);
}

/* Sends a value in frames of its own, straight from the caller's memory. The block that uses it must come next. */
static bool write_large(encoder *e, span bytes, bool compressed, cf_error *error)
{
    if (bytes.size > VALUE_SIZE_LIMIT)
        return fail(error, CF_ERROR_REFUSED, "cannot write a value of %zu bytes: the limit is 1 GB", bytes.size);
    for (size_t at = 0; at < bytes.size; at += LARGE_PIECE) {
        frame_draft draft = {
            .kind = at == 0 ? FRAME_VALUE : FRAME_MORE_VALUE,
            .flags = FRAME_CONTINUES | FRAME_OPEN | (compressed ? 0 : FRAME_ZSTD),
            .payload = {bytes.data + at, bytes.size - at < LARGE_PIECE ? bytes.size - at : LARGE_PIECE},
        };
        if (!frame_write(&e->frames, &draft, error))
            return false;
    }
    e->large_count++;
    return true;
}

static Chg__Event *add_event(encoder *e, Chg__Event__Kind kind, uint32_t flags, cf_error *error)
{
    /* One change may bring many definitions. */
    if (e->weight >= HEAVIEST_BLOCK_WEIGHT && e->large_count == 0 && !end_block(e, error))
        return NULL;

    Chg__Event *event = arena_alloc(&e->memory, sizeof *event);

    if (!event || !push_pointer(&e->events, event)) {
        fail_memory(error);
        return NULL;
    }
    chg__event__init(event);
    event->kind = kind;
    event->flags = flags;
    event->starts_run = e->starts_run && e->in_run;
    e->starts_run = false;
    e->in_run = kind == CHG__EVENT__KIND__SCHEMA || kind == CHG__EVENT__KIND__DROP || kind == CHG__EVENT__KIND__OBJECT;
    record_change(e, RUN_EVENT);
    e->weight += EVENT_WEIGHT;
    return event;
}

static ProtobufCBinaryData keep_bytes(encoder *e, span bytes)
{
    e->weight += bytes.size;
    return field_of((span){arena_copy(&e->memory, bytes.data, bytes.size), bytes.size});
}

static bool add_table_event(encoder *e, Chg__Event__Kind kind, uint32_t flags, const encoder_table *entry,
                            cf_error *error)
{
    Chg__Event *event = add_event(e, kind, flags, error);

    if (!event)
        return false;
    event->table_oid = entry->table->oid;
    event->table_version = entry->version;
    if (kind == CHG__EVENT__KIND__SCHEMA || kind == CHG__EVENT__KIND__DROP)
        event->definition = keep_bytes(e, table_definition(entry->table));
    return true;
}

static bool describe(encoder *e, encoder_table *entry, uint32_t flags, cf_error *error)
{
    /* A partition can be created only after its ancestors. */
    for (int i = entry->table->ancestor_count - 1; i >= 0; i--) {
        encoder_table *ancestor = map_get(&e->tables, entry->table->ancestors[i].oid);

        if (ancestor && ancestor->described_in != e->start_count) {
            if (!add_table_event(e, CHG__EVENT__KIND__SCHEMA, 0, ancestor, error))
                return false;
            ancestor->described_in = e->start_count;
        }
    }
    entry->described_in = e->start_count;
    return add_table_event(e, CHG__EVENT__KIND__SCHEMA, flags, entry, error);
}

/* The table's entry, with its definition sent. `flags` other than 0 sends it in any case. */
static encoder_table *use_table(encoder *e, const cf_table *table, uint32_t flags, cf_error *error)
{
    encoder_table *entry = map_get(&e->tables, table->oid);

    if (!entry && !(entry = map_ensure(&e->tables, table->oid, sizeof *entry, error)))
        return NULL;
    if (entry->table != table) {
        if (!entry->table || !table_identical(entry->table, table)) {
            entry->version++;
            entry->described_in = 0;
            entry->section = NULL;
        }
        table_assign(&entry->table, table);
    }
    return (entry->described_in == e->start_count && !flags) || describe(e, entry, flags, error) ? entry : NULL;
}

static void free_table(void *entry)
{
    if (entry)
        cf_table_release(((encoder_table *)entry)->table);
    free(entry);
}

static section *open_section(encoder *e, encoder_table *entry)
{
    if (entry->section && entry->section_in == e->block_count)
        return entry->section;

    section *s = arena_alloc(&e->memory, sizeof *s);
    int64_t index = (int64_t)BUFFER_COUNT(&e->sections, section *);
    if (!s || !push_pointer(&e->sections, s))
        return NULL;
    *s = (section){.table = cf_table_retain(entry->table), .version = entry->version, .index = index};
    entry->section = s;
    entry->section_in = e->block_count;
    e->weight += SECTION_WEIGHT;
    return s;
}

static bool append_row(encoder *e, columnar_rows *m, const cf_table *table, const cf_value *row, const cf_value *like)
{
    /* Odd capacities keep the columns out of each other's cache sets. */
    if (m->rows == m->capacity && !columnar_grow(m, table, m->capacity * 3 + (m->capacity ? 8 : 1), &e->memory))
        return false;
    columnar_append(m, table, row, like, &e->heap);
    e->weight += (size_t)(table->column_count + 1) * CELL_WEIGHT;
    return true;
}

typedef struct row_load {
    size_t bytes;
    size_t stored_bytes;
} row_load;

static inline void weigh_row(row_load *load, const cf_value *row, int count)
{
    for (int i = 0; row && i < count; i++) {
        size_t size = row[i].size & -(size_t)(row[i].cell >= CF_BYTES);

        load->bytes += size;
        if (row[i].cell > CF_BYTES)
            load->stored_bytes += size;
    }
}

/* Puts in place of the row a copy whose stored values are expanded, if they must be, and whose large ones are sent. */
static bool lighten_row(encoder *e, const cf_value **row, int count, size_t *inline_bytes, cf_error *error)
{
    if (!*row)
        return true;

    cf_value *copy = arena_copy(&e->row_memory, *row, (size_t)count * sizeof *copy);
    if (!copy)
        return fail_memory(error);
    *row = copy;
    for (cf_value *value = copy; value < copy + count; value++) {
        if (!tag_has_bytes(value->cell))
            continue;
        if (e->packed && value->cell != CF_BYTES && !stored_expand(value, &e->row_memory, error))
            return false;
        if (*inline_bytes + value->size <= INLINE_ROW_BYTES) {
            *inline_bytes += value->size;
            continue;
        }
        if ((e->large_count == 0 && !end_block(e, error)) ||
            !write_large(e, value_span(value), value->cell != CF_BYTES, error))
            return false;
        value->cell += TAG_LARGE_BYTES - TAG_BYTES;
        value->integer = e->large_count - 1;
    }
    return true;
}

static int64_t run_kind_of(const cf_change *change)
{
    if (change->op == CF_UPDATE)
        return change->old_row ? RUN_UPDATE_WITH_OLD : RUN_UPDATE;
    if (change->op == CF_DELETE)
        return change->old_row ? RUN_DELETE_WITH_OLD : RUN_DELETE;
    return change->op == CF_INSERT ? RUN_INSERT : RUN_ROW;
}

static bool write_row(encoder *e, const cf_change *change, cf_error *error)
{
    const cf_table *table = change->table;
    const cf_value *old_row = change->op == CF_UPDATE || change->op == CF_DELETE ? change->old_row : NULL;
    const cf_value *new_row = change->op == CF_DELETE ? NULL : change->new_row;
    encoder_table *entry = use_table(e, table, 0, error);
    row_load load = {0};

    if (!entry)
        return false;
    weigh_row(&load, new_row, table->column_count);
    weigh_row(&load, old_row, table->column_count);
    if (load.bytes > INLINE_ROW_BYTES || (e->packed && load.stored_bytes > 0)) {
        load = (row_load){0};
        if (!lighten_row(e, &new_row, table->column_count, &load.bytes, error) ||
            !lighten_row(e, &old_row, table->column_count, &load.bytes, error))
            return false;
    }

    section *s = open_section(e, entry);
    size_t heap_before = e->heap.size;
    if (!s || !buffer_reserve(&e->heap, load.bytes + HEAP_SLACK) ||
        (new_row && !append_row(e, &s->new_rows, table, new_row, NULL)) ||
        (old_row && !append_row(e, &s->old_rows, table, old_row, new_row)))
        return fail_memory(error);
    record_change(e, s->index * RUN_KINDS + run_kind_of(change));
    e->weight += e->heap.size - heap_before + 1 + (new_row || old_row ? 0 : CELL_WEIGHT);
    e->stored_bytes += load.stored_bytes;
    if (e->row_memory.size > 0)
        arena_reset(&e->row_memory);
    return true;
}

static bool write_message(encoder *e, const cf_change *change, cf_error *error)
{
    span content = {change->content, change->content_size};
    span prefix = span_of(change->prefix);
    bool large_content = content.size > INLINE_ROW_BYTES;
    bool large_prefix = prefix.size > INLINE_ROW_BYTES;

    if (((large_content || large_prefix) && !end_block(e, error)) ||
        (large_content && !write_large(e, content, false, error)) ||
        (large_prefix && !write_large(e, prefix, false, error)))
        return false;

    Chg__Event *event = add_event(e, CHG__EVENT__KIND__MESSAGE, 0, error);
    if (!event)
        return false;
    event->large_content = large_content;
    event->large_prefix = large_prefix;
    if (!large_content)
        event->content = keep_bytes(e, content);
    if (!large_prefix)
        event->prefix = keep_bytes(e, prefix);
    return true;
}

static bool write_schema(encoder *e, const cf_change *change, cf_error *error)
{
    const encoder_table *known = map_get(&e->tables, change->table->oid);
    bool news_to_reader = !known || known->described_in != e->start_count;

    if (!use_table(e, change->table, change->flags, error))
        return false;
    if (news_to_reader && change->previous && !table_identical(change->previous, change->table)) {
        Chg__Event *event = BUFFER_ITEMS(&e->events, Chg__Event *)[BUFFER_COUNT(&e->events, Chg__Event *) - 1];
        event->former = keep_bytes(e, table_definition(change->previous));
    }
    return true;
}

static ProtobufCBinaryData keep_object(encoder *e, const cf_object *object)
{
    buffer_reset(&e->payload);
    if (object)
        object_pack(&e->payload, object);
    e->memory.failed |= e->payload.failed;
    return keep_bytes(e, buffer_span(&e->payload));
}

/* A reader tells by an object's table, and by those that it needs, whether its selection takes the object. */
static bool describe_again(encoder *e, uint32_t oid, cf_error *error)
{
    const encoder_table *entry = map_get(&e->tables, oid);

    return !entry || use_table(e, entry->table, 0, error);
}

static bool write_object(encoder *e, const cf_change *change, cf_error *error)
{
    const cf_object *object = change_object(change);
    bool done =
        change->table ? use_table(e, change->table, 0, error) != NULL : describe_again(e, object->table_oid, error);

    for (int i = 0; done && object->table_oid && i < object->need_count; i++)
        done = object->needs[i].catalog != CATALOG_RELATION || describe_again(e, object->needs[i].oid, error);

    Chg__Event *event =
        done ? add_event(e, change->op == CF_OBJECT ? CHG__EVENT__KIND__OBJECT : CHG__EVENT__KIND__SEQUENCE,
                         change->flags, error)
             : NULL;

    if (event) {
        event->object = keep_object(e, change->object);
        event->former_object = keep_object(e, change->previous_object);
    }
    return event != NULL;
}

static bool write_stale(encoder *e, const cf_change *change, cf_error *error)
{
    if (!e->frames.has_objects)
        return fail(error, CF_ERROR_REFUSED, "cannot write in format 1 that table %s is stale: %s",
                    change->table->label, change->content);

    encoder_table *entry = use_table(e, change->table, 0, error);

    if (!entry || !add_table_event(e, CHG__EVENT__KIND__STALE, 0, entry, error))
        return false;
    BUFFER_ITEMS(&e->events, Chg__Event *)
    [BUFFER_COUNT(&e->events, Chg__Event *) - 1]->content = keep_bytes(e, span_of(change->content));
    return true;
}

static bool write_change(encoder *e, const cf_change *change, cf_error *error)
{
    encoder_table *entry;

    switch (change->op) {
    case CF_TRUNCATE:
    case CF_REPLACE:
        entry = use_table(e, change->table, 0, error);
        return entry &&
               add_table_event(e, change->op == CF_TRUNCATE ? CHG__EVENT__KIND__TRUNCATE : CHG__EVENT__KIND__REPLACE,
                               change->flags, entry, error);
    case CF_SCHEMA:
        return write_schema(e, change, error);
    case CF_DROP:
        free_table(map_remove(&e->tables, change->table->oid));
        return add_table_event(e, CHG__EVENT__KIND__DROP, 0, &(encoder_table){.table = change->table}, error);
    case CF_MESSAGE:
        return write_message(e, change, error);
    case CF_OBJECT:
    case CF_SEQUENCE:
        return !e->frames.has_objects || write_object(e, change, error);
    case CF_STALE:
        return write_stale(e, change, error);
    case CF_GAP:
        return add_event(e, CHG__EVENT__KIND__GAP, 0, error) != NULL;
    default:
        return write_row(e, change, error);
    }
}

bool encoder_write(encoder *e, const cf_change *change, cf_error *error)
{
    if ((change->op == CF_BEGIN) == e->in_transaction)
        return fail(error, CF_ERROR_USAGE, "cannot write %s %s a transaction", cf_op_name(change->op),
                    e->in_transaction ? "inside" : "outside");
    if (change->op == CF_BEGIN) {
        e->in_transaction = true;
        e->in_run = false;
        e->transaction = *change->transaction;
        e->origin.size = 0;
        if (e->transaction.origin)
            buffer_string(&e->origin, e->transaction.origin);
        e->actor.size = 0;
        if (e->transaction.actor)
            actor_pack(&e->actor, e->transaction.actor);
        return true;
    }
    if (change->op == CF_COMMIT) {
        record_transaction(e);
        e->in_transaction = false;

        /* A reader waits for a frame that ends between transactions, so one follows each that does not. */
        return (!e->continues && e->weight < (e->packed    ? PACKED_BLOCK_WEIGHT
                                              : e->gathers ? GATHERED_BLOCK_WEIGHT
                                                           : 0)) ||
               end_block(e, error);
    }
    e->starts_run |= change->starts_run && e->frames.has_objects;
    if (!write_change(e, change, error))
        return false;
    e->in_run &= op_is_schema(change->op);
    return (e->large_count == 0 && e->stored_bytes < STORED_BLOCK_BYTES &&
            e->weight < (e->packed ? HEAVIEST_BLOCK_WEIGHT : STREAM_BLOCK_WEIGHT)) ||
           end_block(e, error);
}

uint32_t encoder_table_version(const encoder *e, uint32_t oid)
{
    const encoder_table *entry = map_get(&e->tables, oid);

    return entry ? entry->version : 0;
}

uint32_t encoder_next_version(const encoder *e, const cf_table *table)
{
    const encoder_table *entry = map_get(&e->tables, table->oid);

    return entry ? entry->version + (entry->table != table && !table_identical(entry->table, table)) : 1;
}

bool encoder_join(encoder *e, const cf_transaction *t, const cf_table *table, uint32_t version, cf_error *error)
{
    encoder_discard(e);
    map_free(&e->tables, free_table);

    encoder_table *entry = map_ensure(&e->tables, table->oid, sizeof *entry, error);

    if (!entry)
        return false;
    *entry = (encoder_table){.table = cf_table_retain(table), .version = version, .described_in = e->start_count};
    e->continues = true;
    return encoder_write(e, &(cf_change){.op = CF_BEGIN, .transaction = t}, error);
}

bool encoder_cut(encoder *e, cf_error *error)
{
    return (e->continues && e->changes == 0) || encoder_flush(e, error);
}

bool encoder_splice(encoder *e, span frame_bytes, cf_error *error)
{
    frame f;
    frame_state state = frame_parse(frame_bytes, &f);

    if (state != FRAME_WHOLE)
        return frame_fail(state, &f, error);
    return encoder_cut(e, error) &&
           frame_write(&e->frames,
                       &(frame_draft){.kind = f.kind, .flags = f.flags, .payload = f.stored, .is_stored = true}, error);
}

void encoder_free(encoder *e)
{
    buffer *buffers[] = {&e->origin,   &e->heap,   &e->run_codes, &e->run_lengths,
                         &e->sections, &e->events, &e->origins,   &e->section_fields,
                         &e->payload,  &e->actor,  &e->actors,    &e->actor_places};

    encoder_discard(e);
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    for (int i = 0; i < FIELD_COUNT; i++)
        buffer_free(&e->fields[i]);
    map_free(&e->tables, free_table);
    arena_free(&e->memory);
    arena_free(&e->row_memory);
    streams_free(&e->streams);
    frame_writer_free(&e->frames);
}
