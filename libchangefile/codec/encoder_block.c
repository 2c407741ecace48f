/* Packs the block that was filled into a frame. */
#include "codec/encoder_block.h"

#include <xxhash.h>

/* Below this, an entropy table for each column is not worth the source's time. */
enum { LARGE_PAYLOAD = 128 * 1024 };

/* Short JSON documents are mostly repeated keys, and this is the first level of zstd that chooses among matches. */
enum { RECORD_LEVEL = 5 };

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

static bool actor_is_at(const encoder *e, uint32_t place)
{
    return place > 0 &&
           span_equal(field_span(BUFFER_ITEMS(&e->actors, ProtobufCBinaryData)[place - 1]), buffer_span(&e->actor));
}

static uint32_t actor_place(encoder *e)
{
    uint32_t count = (uint32_t)BUFFER_COUNT(&e->actors, ProtobufCBinaryData);
    cf_error ignored;

    if (e->actor.size == 0)
        return 0;
    if (actor_is_at(e, count))
        return count;

    /* A stream's block has one transaction. Otherwise, all that a collision or a lack of memory costs is a repeat. */
    if (e->packed || e->gathers) {
        uint64_t hash = XXH3_64bits(e->actor.data, e->actor.size);
        uint32_t *known = map_get(&e->actors_by_hash, hash);

        if (known && *known <= count && actor_is_at(e, *known))
            return *known;
        if ((known = arena_copy(&e->memory, &(uint32_t){count + 1}, sizeof *known)))
            map_put(&e->actors_by_hash, hash, known, &ignored);
    }

    ProtobufCBinaryData actor = field_of((span){arena_copy(&e->memory, e->actor.data, e->actor.size), e->actor.size});
    if (actor.data)
        BUFFER_PUSH(&e->actors, actor);
    e->weight += EVENT_WEIGHT + e->actor.size;
    return count + 1;
}

/* Only the block in which a transaction begins has its actor. */
static void record_actor(encoder *e)
{
    uint32_t place = actor_place(e);

    BUFFER_PUSH(&e->actor_places, place);
    e->actor.size = 0;
}

void record_transaction(encoder *e)
{
    const cf_transaction *t = &e->transaction;

    push_number(&e->fields[FIELD_XID], t->xid);
    push_number(&e->fields[FIELD_FLAGS], t->flags);
    push_number(&e->fields[FIELD_COMMIT_LSN], (int64_t)t->commit_lsn);
    push_number(&e->fields[FIELD_COMMIT_LENGTH], (int64_t)(t->end_lsn - t->commit_lsn));
    push_number(&e->fields[FIELD_TIME], t->time);
    push_number(&e->fields[FIELD_ORIGIN], origin_place(e));
    push_number(&e->fields[FIELD_CHANGES], e->changes);
    record_actor(e);
    e->changes = 0;
    e->weight += TRANSACTION_WEIGHT;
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

    columnar_encode(&s->old_rows, s->table, e->heap.data, out);
    columnar_encode(&s->new_rows, s->table, e->heap.data, out);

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

/* Gives the block its actors, and returns how many bytes they take if any cut needs to know. */
static size_t attach_actors(const encoder *e, Chg__Block *block)
{
    Chg__Block alone = CHG__BLOCK__INIT;
    uint32_t *places = BUFFER_ITEMS(&e->actor_places, uint32_t);
    size_t count = BUFFER_COUNT(&e->actor_places, uint32_t);

    if (e->actors.size == 0)
        return 0;
    while (count > 1 && places[count - 1] == places[count - 2])
        count--;
    alone.n_actors = block->n_actors = BUFFER_COUNT(&e->actors, ProtobufCBinaryData);
    alone.actors = block->actors = BUFFER_ITEMS(&e->actors, ProtobufCBinaryData);
    alone.n_actor_places = block->n_actor_places = count;
    alone.actor_places = block->actor_places = places;
    return e->streams.cuts.size > 0 ? protobuf_c_message_get_packed_size(&alone.base) : 0;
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
    if (streams_failed(out) || e->section_fields.failed || e->memory.failed || e->origins.failed || e->origin.failed ||
        e->actor.failed || e->actors.failed || e->actor_places.failed)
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

    size_t actor_bytes = attach_actors(e, &block);

    /* An upper bound spares a pass over the numbers: each takes at most 10 bytes, and the weight covers the rest. */
    uint8_t *room = (uint8_t *)buffer_reserve(
        &e->payload, 64 + 10 * (block.n_numbers + block.n_sections) + out->data.size +
                         (block.n_events || block.n_origins || block.n_actors ? e->weight : 0));
    if (!room)
        return fail_memory(error);
    e->payload.size = protobuf_c_message_pack(&block.base, room);

    /* Only the actors come after the data. */
    for (size_t i = 0; i < BUFFER_COUNT(&out->cuts, size_t); i++)
        BUFFER_ITEMS(&out->cuts, size_t)[i] += e->payload.size - actor_bytes - out->data.size;
    return true;
}

static void clear_block(encoder *e)
{
    for (size_t i = 0; i < BUFFER_COUNT(&e->sections, section *); i++)
        cf_table_release(BUFFER_ITEMS(&e->sections, section *)[i]->table);
    for (int i = 0; i < FIELD_COUNT; i++)
        e->fields[i].size = 0;
    e->heap.size = e->run_codes.size = e->run_lengths.size = e->sections.size = e->events.size = e->origins.size = 0;
    e->actors.size = e->actor_places.size = 0;
    if (e->actors_by_hash.capacity > 0)
        map_free(&e->actors_by_hash, NULL);
    e->weight = e->stored_bytes = 0;
    e->changes = e->large_count = 0;
    e->continues = e->in_transaction;
    e->block_count++;
    arena_reset(&e->memory);
}

static bool has_block(const encoder *e)
{
    return e->in_transaction || e->fields[0].size > 0 || e->fields[0].failed;
}

bool encoder_holds_changes(const encoder *e)
{
    return has_block(e) || e->frames.is_deferred;
}

/* A stream is compressed on the source's time. Its numbers are packed tightly as they are, and so is stored TOAST. */
static bool is_worth_compressing(const encoder *e)
{
    size_t size = e->payload.size;
    bool only_numbers = e->streams.text_bytes * 3 < e->streams.data.size && e->events.size == 0;

    return e->packed || e->frames.level > 1 || (e->stored_bytes * 2 < size && (size >= LARGE_PAYLOAD || !only_numbers));
}

bool end_block(encoder *e, cf_error *error)
{
    if (!has_block(e))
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
        .level = e->packed && e->streams.record_bytes * 2 > e->payload.size ? RECORD_LEVEL : 0,
        .cuts = BUFFER_ITEMS(&e->streams.cuts, size_t),
        .cut_count = e->packed || e->payload.size >= LARGE_PAYLOAD ? BUFFER_COUNT(&e->streams.cuts, size_t) : 0,
    };
    clear_block(e);
    return frame_write_soon(&e->frames, &draft, &e->payload, error);
}

bool encoder_flush(encoder *e, cf_error *error)
{
    return end_block(e, error) && frame_write_deferred(&e->frames, error);
}

void encoder_discard(encoder *e)
{
    frame_drop_deferred(&e->frames);
    e->in_transaction = false;
    clear_block(e);
}
