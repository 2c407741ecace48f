#include "codec/encoder.h"

#include "codec/stored.h"

#include <stdlib.h>

enum {
    MEGABYTE = 1024 * 1024,
    STREAM_BLOCK_WEIGHT = 4 * MEGABYTE,
    STORED_BLOCK_BYTES = 96 * 1024,        /* such a block is not compressed, so it may as well stay in the caches */
    PACKED_BLOCK_WEIGHT = 8 * MEGABYTE,    /* cut at the next commit */
    HEAVIEST_BLOCK_WEIGHT = 12 * MEGABYTE, /* cut at once */
    INLINE_ROW_BYTES = 2 * MEGABYTE,       /* more than this goes as large values */
    LARGE_PAYLOAD = 128 * 1024, /* below this, an entropy table for each column is not worth the source's time */
    LARGE_PIECE = 4 * MEGABYTE,
    CELL_WEIGHT = 8,
    RUN_WEIGHT = 16,
    TRANSACTION_WEIGHT = 64,
    EVENT_WEIGHT = 128,
    SECTION_WEIGHT = 256,
};

typedef struct section {
    const cf_table *table;
    uint32_t version;
    int64_t index;
    matrix old_rows;
    matrix new_rows;
} section;

typedef struct encoder_table {
    const cf_table *table;
    uint32_t version;
    uint64_t described_in; /* a start_count */
    section *section;
    uint64_t section_in; /* a block_count */
} encoder_table;

static void push_number(buffer *b, int64_t number)
{
    BUFFER_PUSH(b, number);
}

static bool push_pointer(buffer *b, const void *pointer)
{
    BUFFER_PUSH(b, pointer);
    return !b->failed;
}

static int64_t origin_place(encoder *e)
{
    Chg__Origin **origins = BUFFER_ITEMS(&e->origins, Chg__Origin *);
    size_t count = BUFFER_COUNT(&e->origins, Chg__Origin *);

    if (!e->transaction.origin)
        return 0;
    for (size_t i = 0; i < count; i++)
        if (origins[i]->id == e->transaction.origin_id &&
            span_equal(field_span(origins[i]->name), buffer_span(&e->origin)))
            return (int64_t)i + 1;

    Chg__Origin *origin = arena_alloc(&e->memory, sizeof *origin);
    if (origin) {
        chg__origin__init(origin);
        origin->id = e->transaction.origin_id;
        origin->name = field_of_text(arena_text(&e->memory, e->origin.data, e->origin.size));
        push_pointer(&e->origins, origin);
        e->weight += EVENT_WEIGHT + e->origin.size;
    }
    return (int64_t)count + 1;
}

/* Notes the open transaction, with as much of it as this block holds. */
static void record_transaction(encoder *e)
{
    const cf_transaction *t = &e->transaction;

    push_number(&e->fields[FIELD_XID], t->xid);
    push_number(&e->fields[FIELD_FLAGS], t->flags);
    push_number(&e->fields[FIELD_COMMIT_LSN], (int64_t)t->commit_lsn);
    push_number(&e->fields[FIELD_COMMIT_LENGTH], (int64_t)(t->end_lsn - t->commit_lsn));
    push_number(&e->fields[FIELD_TIME], t->time);
    push_number(&e->fields[FIELD_ORIGIN], origin_place(e));
    push_number(&e->fields[FIELD_CHANGES], e->changes);
    e->changes = 0;
    e->weight += TRANSACTION_WEIGHT;
}

static void record_change(encoder *e, int64_t code)
{
    size_t count = BUFFER_COUNT(&e->run_lengths, int64_t);

    e->changes++;
    if (count > 0 && !e->run_codes.failed && BUFFER_ITEMS(&e->run_codes, int64_t)[count - 1] == code) {
        BUFFER_ITEMS(&e->run_lengths, int64_t)[count - 1]++;
        return;
    }
    push_number(&e->run_codes, code);
    push_number(&e->run_lengths, 1);
    e->weight += RUN_WEIGHT;
}

static void encode_sequence(encoder *e, buffer *numbers)
{
    e->streams.numbers.failed |= numbers->failed;
    sequence_encode(&e->streams, BUFFER_ITEMS(numbers, int64_t), BUFFER_COUNT(numbers, int64_t));
}

static void encode_section(encoder *e, section *s)
{
    streams *out = &e->streams;
    size_t numbers_before = out->numbers.size;
    size_t data_before = out->data.size;

    matrix_encode(&s->old_rows, s->table, e->heap.data, out);
    matrix_encode(&s->new_rows, s->table, e->heap.data, out);

    uint32_t fields[SECTION_FIELD_COUNT] = {
        [SECTION_OID] = s->table->oid,
        [SECTION_VERSION] = s->version,
        [SECTION_OLD_ROWS] = (uint32_t)s->old_rows.rows,
        [SECTION_NEW_ROWS] = (uint32_t)s->new_rows.rows,
        [SECTION_NUMBERS] = (uint32_t)((out->numbers.size - numbers_before) / sizeof(int64_t)),
        [SECTION_DATA] = (uint32_t)(out->data.size - data_before),
    };
    buffer_append(&e->section_fields, fields, sizeof fields);
}

static bool pack_block(encoder *e, cf_error *error)
{
    streams *out = &e->streams;
    Chg__Block block = CHG__BLOCK__INIT;

    streams_reset(out);
    buffer_reset(&e->section_fields);
    buffer_reset(&e->payload);
    block.transaction_count = (uint32_t)BUFFER_COUNT(&e->fields[0], int64_t);
    block.run_count = (uint32_t)BUFFER_COUNT(&e->run_codes, int64_t);
    for (int i = 0; i < FIELD_COUNT; i++)
        encode_sequence(e, &e->fields[i]);
    encode_sequence(e, &e->run_codes);
    encode_sequence(e, &e->run_lengths);
    for (size_t i = 0; i < BUFFER_COUNT(&e->sections, section *); i++)
        encode_section(e, BUFFER_ITEMS(&e->sections, section *)[i]);
    if (streams_failed(out) || e->section_fields.failed || e->memory.failed || e->origins.failed || e->origin.failed)
        return fail_memory(error);
    if (out->scratch.size > 0)
        arena_reset(&out->scratch);

    block.n_sections = BUFFER_COUNT(&e->section_fields, uint32_t);
    block.sections = BUFFER_ITEMS(&e->section_fields, uint32_t);
    block.n_events = BUFFER_COUNT(&e->events, Chg__Event *);
    block.events = BUFFER_ITEMS(&e->events, Chg__Event *);
    block.n_origins = BUFFER_COUNT(&e->origins, Chg__Origin *);
    block.origins = BUFFER_ITEMS(&e->origins, Chg__Origin *);
    block.n_numbers = BUFFER_COUNT(&out->numbers, int64_t);
    block.numbers = BUFFER_ITEMS(&out->numbers, int64_t);
    block.data = field_of(buffer_span(&out->data));

    /* An upper bound spares a pass over the numbers: each takes at most 10 bytes, and the weight covers the events. */
    uint8_t *room =
        (uint8_t *)buffer_reserve(&e->payload, 64 + 10 * (block.n_numbers + block.n_sections) + out->data.size +
                                                   (block.n_events || block.n_origins ? e->weight : 0));
    if (!room)
        return fail_memory(error);
    e->payload.size = protobuf_c_message_pack(&block.base, room);

    /* The data is the last field. */
    for (size_t i = 0; i < BUFFER_COUNT(&out->cuts, size_t); i++)
        BUFFER_ITEMS(&out->cuts, size_t)[i] += e->payload.size - out->data.size;
    return true;
}

static void clear_block(encoder *e)
{
    for (size_t i = 0; i < BUFFER_COUNT(&e->sections, section *); i++)
        cf_table_release(BUFFER_ITEMS(&e->sections, section *)[i]->table);
    for (int i = 0; i < FIELD_COUNT; i++)
        e->fields[i].size = 0;
    e->heap.size = e->run_codes.size = e->run_lengths.size = e->sections.size = e->events.size = e->origins.size = 0;
    e->weight = e->stored_bytes = 0;
    e->changes = e->large_count = 0;
    e->continues = e->in_transaction;
    e->block_count++;
    arena_reset(&e->memory);
}

bool encoder_holds_changes(const encoder *e)
{
    return e->in_transaction || e->fields[0].size > 0 || e->fields[0].failed;
}

/* A stream is compressed on the source's time. Its numbers are packed tightly as they are, and so is stored TOAST. */
static bool is_worth_compressing(const encoder *e)
{
    size_t size = e->payload.size;
    bool only_numbers = e->streams.text_bytes * 3 < e->streams.data.size && e->events.size == 0;

    return e->packed || e->frames.level > 1 || (e->stored_bytes * 2 < size && (size >= LARGE_PAYLOAD || !only_numbers));
}

bool encoder_flush(encoder *e, cf_error *error)
{
    if (!encoder_holds_changes(e))
        return true;
    if (e->in_transaction)
        record_transaction(e);
    if (!pack_block(e, error))
        return false;

    frame_draft draft = {
        .kind = FRAME_BLOCK,
        .flags = (e->continues ? FRAME_CONTINUES : 0) | (e->in_transaction ? FRAME_OPEN : 0) |
                 (is_worth_compressing(e) ? FRAME_ZSTD : 0),
        .payload = buffer_span(&e->payload),
        .cuts = BUFFER_ITEMS(&e->streams.cuts, size_t),
        .cut_count = e->packed || e->payload.size >= LARGE_PAYLOAD ? BUFFER_COUNT(&e->streams.cuts, size_t) : 0,
    };
    clear_block(e);
    return frame_write(&e->frames, &draft, error);
}

void encoder_discard(encoder *e)
{
    e->in_transaction = false;
    clear_block(e);
}

bool encoder_start(encoder *e, const cf_source *source, const batch *place, cf_error *error)
{
    start_message message;

    e->start_count++;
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
    Chg__Event *event = arena_alloc(&e->memory, sizeof *event);

    if (!event || !push_pointer(&e->events, event)) {
        fail_memory(error);
        return NULL;
    }
    chg__event__init(event);
    event->kind = kind;
    event->flags = flags;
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

static bool append_row(encoder *e, matrix *m, const cf_table *table, const cf_value *row, const cf_value *like)
{
    /* Odd capacities keep the columns out of each other's cache sets. */
    if (m->rows == m->capacity && !matrix_grow(m, table, m->capacity * 3 + (m->capacity ? 8 : 1), &e->memory))
        return false;
    matrix_append(m, table, row, like, &e->heap);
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
        load->bytes += tag_has_bytes(row[i].cell) ? row[i].size : 0;
        load->stored_bytes += row[i].cell == CELL_PGLZ || row[i].cell == CELL_LZ4 ? row[i].size : 0;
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
        if ((e->large_count == 0 && !encoder_flush(e, error)) ||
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

    if (((large_content || large_prefix) && !encoder_flush(e, error)) ||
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
        e->transaction = *change->transaction;
        e->origin.size = 0;
        if (e->transaction.origin)
            buffer_string(&e->origin, e->transaction.origin);
        return true;
    }
    if (change->op == CF_COMMIT) {
        record_transaction(e);
        e->in_transaction = false;

        /* A follower waits for a frame that ends between transactions, so one follows each that does not. */
        return (e->packed && !e->continues && e->weight < PACKED_BLOCK_WEIGHT) || encoder_flush(e, error);
    }
    if (!write_change(e, change, error))
        return false;
    return (e->large_count == 0 && e->stored_bytes < STORED_BLOCK_BYTES &&
            e->weight < (e->packed ? HEAVIEST_BLOCK_WEIGHT : STREAM_BLOCK_WEIGHT)) ||
           encoder_flush(e, error);
}

uint32_t encoder_table_version(const encoder *e, uint32_t oid)
{
    const encoder_table *entry = map_get(&e->tables, oid);

    return entry ? entry->version : 0;
}

void encoder_free(encoder *e)
{
    buffer *buffers[] = {&e->origin, &e->heap,    &e->run_codes,      &e->run_lengths, &e->sections,
                         &e->events, &e->origins, &e->section_fields, &e->payload};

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
