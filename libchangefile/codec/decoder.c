/* Walks through a block's transactions and rows. */
#include "codec/decoder_events.h"

enum { LONGEST_PAIRED_SEARCH = 16 };

typedef struct decoder_section {
    const uint32_t *fields;
    cursor streams;
    const cf_table *table; /* bound at its first row, since the block may define it before that */
    bool wanted;
    bool decoded;
    columnar_rows old_rows;
    columnar_rows new_rows;
    size_t next_old;
    size_t next_new;
} decoder_section;

static void free_large_values(decoder *d)
{
    for (size_t i = 0; i < BUFFER_COUNT(&d->large, buffer); i++)
        buffer_free(&BUFFER_ITEMS(&d->large, buffer)[i]);
    d->large.size = 0;
}

static void close_block(decoder *d)
{
    if (!d->block)
        return;
    for (size_t i = 0; i < d->section_count; i++)
        cf_table_release(d->sections[i].table);
    d->section_count = 0;
    d->block = NULL;
    free_large_values(d);
}

void decoder_abandon(decoder *d)
{
    close_block(d);
    free_large_values(d);
    d->in_transaction = false;
}

static bool load_start(decoder *d, span payload, cf_error *error)
{
    cf_source before = d->source;

    decoder_abandon(d);
    d->started = false;
    d->start_count++;
    arena_reset(&d->start_memory);

    const Chg__Start *start = message_unpack(&chg__start__descriptor, &d->start_memory, payload, error);
    if (!start || !start_from_message(start, &d->start_memory, &d->source, &d->place, error))
        return false;
    if (!source_same_database(&before, &d->source) || before.epoch != d->source.epoch ||
        strcmp(before.encoding, d->source.encoding) != 0)
        decoder_forget_tables(d);

    d->started = true;
    return true;
}

static bool load_piece(decoder *d, const frame *f, span payload, cf_error *error)
{
    size_t count = BUFFER_COUNT(&d->large, buffer);

    if (d->find_lost_table && !d->in_transaction)
        return true;
    if (!d->in_transaction || (f->kind == FRAME_MORE_VALUE ? count == 0 : count == 2 * (size_t)CF_MAX_COLUMNS))
        return fail_damaged(error, "piece of a large value is out of place");
    if (f->kind == FRAME_VALUE) {
        buffer_append(&d->large, &(buffer){0}, sizeof(buffer));
        if (!buffer_check(&d->large, error))
            return false;
        count++;
    }

    buffer *value = &BUFFER_ITEMS(&d->large, buffer)[count - 1];
    if (value->size + payload.size > VALUE_SIZE_LIMIT)
        return fail_damaged(error, "value is larger than the limit of 1 GB");
    buffer_append(value, payload.data, payload.size);
    return buffer_check(value, error);
}

static bool locate_sections(decoder *d, cursor *c)
{
    const Chg__Block *block = d->block;
    size_t count = block->n_sections / SECTION_FIELD_COUNT;

    if (block->n_sections % SECTION_FIELD_COUNT != 0 || count > block->run_count)
        return false;
    d->sections = arena_alloc(&d->memory, count * sizeof *d->sections);
    for (size_t i = 0; d->sections && i < count; i++) {
        const uint32_t *fields = block->sections + i * SECTION_FIELD_COUNT;
        decoder_section *s = &d->sections[i];

        s->fields = fields;
        s->streams = *c;
        s->table = NULL;
        s->wanted = s->decoded = false;
        s->next_old = s->next_new = 0;
        d->section_count++;
        if (fields[SECTION_NUMBERS] > c->numbers_end - c->numbers || !cursor_take(c, fields[SECTION_DATA]))
            return false;
        c->numbers += fields[SECTION_NUMBERS];
        s->streams.numbers_end = c->numbers;
        s->streams.data_end = c->data;
    }
    return d->sections && c->numbers == c->numbers_end && c->data == c->data_end;
}

static bool read_layout(decoder *d)
{
    const Chg__Block *block = d->block;
    size_t transactions = block->transaction_count;
    size_t runs = block->run_count;
    span data = field_span(block->data);

    if (transactions < 1 || transactions > BLOCK_TRANSACTION_LIMIT || runs > BLOCK_RUN_LIMIT || block->n_numbers == 0)
        return false;

    cursor c = {block->numbers, block->numbers + block->n_numbers, data.data, data.data + data.size, &d->scratch};
    int64_t *numbers = arena_alloc(&d->memory, (transactions * FIELD_COUNT + runs * 2) * sizeof *numbers);
    if (!numbers)
        return false;
    if (d->scratch.size > 0)
        arena_reset(&d->scratch);
    for (int i = 0; i < FIELD_COUNT; i++, numbers += transactions) {
        d->fields[i] = numbers;
        if (!sequence_decode(&c, numbers, transactions))
            return false;
    }
    d->run_codes = numbers;
    d->run_lengths = numbers + runs;
    d->context_of_rows =
        (columnar_context){data.data, BUFFER_ITEMS(&d->large, buffer), BUFFER_COUNT(&d->large, buffer), &d->expanded};
    return sequence_decode(&c, d->run_codes, runs) && sequence_decode(&c, d->run_lengths, runs) &&
           locate_sections(d, &c);
}

static bool load_block(decoder *d, const frame *f, span payload, cf_error *error)
{
    d->continues = f->flags & FRAME_CONTINUES;
    d->open = f->flags & FRAME_OPEN;
    if (d->continues != d->in_transaction && !(d->continues && d->find_lost_table))
        return fail_damaged(error, "frame does not go on where the one before it ended");
    arena_reset(&d->memory);
    d->block = message_unpack(&chg__block__descriptor, &d->memory, payload, error);
    d->inside = false;
    d->next_transaction = d->next_run = d->next_event = 0;
    d->changes_left = d->run_left = 0;
    d->cells_left = BLOCK_CELL_LIMIT;
    if (!d->block)
        return false;
    if (read_layout(d))
        return true;
    block_malformed(d, "layout", error);
    close_block(d);
    return false;
}

bool decoder_load(decoder *d, const frame *f, cf_error *error)
{
    span payload;

    close_block(d);
    if (f->kind >= FRAME_FOOTER || f->kind < FRAME_START)
        return true;
    if (!frame_open(&d->opener, f, &payload, error))
        return false;
    if (f->kind == FRAME_START)
        return load_start(d, payload, error);
    if (!d->started)
        return fail_damaged(error, "frame comes before any start frame");
    return f->kind == FRAME_BLOCK ? load_block(d, f, payload, error) : load_piece(d, f, payload, error);
}

uint32_t decoder_first_table(decoder *d, const frame *f)
{
    cf_error ignored;
    span payload;

    if (f->kind != FRAME_BLOCK || !frame_open(&d->opener, f, &payload, &ignored))
        return 0;

    const Chg__Block *block = message_unpack(&chg__block__descriptor, &d->scratch, payload, &ignored);
    return block && block->n_sections > 0 ? block->sections[SECTION_OID] : 0;
}

static uint32_t actor_place(const Chg__Block *block, size_t transaction)
{
    size_t count = block->n_actor_places;

    return count == 0 ? 0 : block->actor_places[transaction < count ? transaction : count - 1];
}

/* CF_DONE if the transaction only goes on from the last block. */
static cf_step enter_transaction(decoder *d, cf_error *error)
{
    size_t i = d->next_transaction++;
    uint64_t origin = (uint64_t)d->fields[FIELD_ORIGIN][i];
    uint32_t actor = actor_place(d->block, i);
    cf_transaction t = {
        .xid = (uint32_t)d->fields[FIELD_XID][i],
        .flags = (uint32_t)d->fields[FIELD_FLAGS][i],
        .commit_lsn = (cf_lsn)d->fields[FIELD_COMMIT_LSN][i],
        .end_lsn = (cf_lsn)d->fields[FIELD_COMMIT_LSN][i] + (cf_lsn)d->fields[FIELD_COMMIT_LENGTH][i],
        .time = d->fields[FIELD_TIME][i],
    };

    d->inside = true;
    d->changes_left = (uint64_t)d->fields[FIELD_CHANGES][i];
    if (d->fields[FIELD_FLAGS][i] & ~(int64_t)KNOWN_TRANSACTION_FLAGS) {
        fail(error, CF_ERROR_REFUSED, "transaction with flags 0x%x needs a newer reader", t.flags);
        return CF_FAILED;
    }
    if (origin > d->block->n_origins || actor > d->block->n_actors || t.end_lsn < t.commit_lsn ||
        d->changes_left > BLOCK_CELL_LIMIT)
        return block_malformed(d, "transactions", error);
    if (d->in_transaction)
        return t.xid == d->transaction.xid && t.end_lsn == d->transaction.end_lsn
                   ? CF_DONE
                   : block_malformed(d, "transactions", error);
    if (origin > 0) {
        buffer_reset(&d->origin);
        buffer_append(&d->origin, d->block->origins[origin - 1]->name.data, d->block->origins[origin - 1]->name.len);
        t.origin_id = d->block->origins[origin - 1]->id;
        t.origin = buffer_text(&d->origin);
        if (!buffer_check(&d->origin, error))
            return CF_FAILED;
    }
    if (actor > 0 && !(t.actor = actor_unpack(&d->actor, field_span(d->block->actors[actor - 1]), error)))
        return CF_FAILED;
    d->transaction = t;
    d->in_transaction = true;
    d->in_run = false;
    d->skipping = d->broken = i == 0 && d->continues;
    return hand_out(d, CF_BEGIN, NULL);
}

static bool decode_section(decoder *d, decoder_section *s)
{
    uint64_t rows = (uint64_t)s->fields[SECTION_OLD_ROWS] + s->fields[SECTION_NEW_ROWS];
    uint64_t cells = rows * (uint64_t)(s->table->column_count ? s->table->column_count : 1);
    const char *data = d->context_of_rows.data;
    cursor *c = &s->streams;

    if (cells > d->cells_left)
        return false;
    d->cells_left -= cells;
    s->decoded = columnar_decode(&s->old_rows, s->table, s->fields[SECTION_OLD_ROWS], data, c, &d->memory) &&
                 columnar_decode(&s->new_rows, s->table, s->fields[SECTION_NEW_ROWS], data, c, &d->memory) &&
                 c->numbers == c->numbers_end && c->data == c->data_end;
    return s->decoded;
}

static const struct {
    cf_op op;
    bool has_old;
    bool has_new;
} run_kinds[RUN_KINDS] = {
    [RUN_INSERT] = {CF_INSERT, false, true},          [RUN_UPDATE] = {CF_UPDATE, false, true},
    [RUN_UPDATE_WITH_OLD] = {CF_UPDATE, true, true},  [RUN_DELETE] = {CF_DELETE, false, false},
    [RUN_DELETE_WITH_OLD] = {CF_DELETE, true, false}, [RUN_ROW] = {CF_ROW, false, true},
};

/* How many of the next `limit` rows of the run can be passed over. False if they are malformed. */
static bool count_misses(decoder *d, decoder_section *s, bool has_old, bool has_new, uint64_t *limit)
{
    const bloom_filter *keys = d->find_bloom(d->bloom_context, &d->transaction, s->table);
    const char *data = d->context_of_rows.data;

    if (keys && !keys->has_keys)
        return true;
    if (!keys || !(has_old || has_new)) {
        *limit = 0;
        return true;
    }
    if ((!s->decoded && !decode_section(d, s)) || (has_old && s->next_old + *limit > s->old_rows.rows) ||
        (has_new && s->next_new + *limit > s->new_rows.rows))
        return false;

    /* Taken in short stretches, a run with old and new rows is not searched again and again. */
    *limit = has_old && has_new && *limit > LONGEST_PAIRED_SEARCH ? LONGEST_PAIRED_SEARCH : *limit;
    if (has_new)
        *limit = bloom_count_misses(keys, s->table, &s->new_rows, data, s->next_new, *limit);
    if (has_old)
        *limit = bloom_count_misses(keys, s->table, &s->old_rows, data, s->next_old, *limit);
    return true;
}

/* Takes one row of the present run; or, if those are not wanted, all that the transaction has, and says CF_DONE. */
static cf_step read_row(decoder *d, cf_error *error)
{
    decoder_section *s = &d->sections[d->run_code / RUN_KINDS];
    bool has_old = run_kinds[d->run_code % RUN_KINDS].has_old;
    bool has_new = run_kinds[d->run_code % RUN_KINDS].has_new;

    if (!s->table) {
        decoder_table *entry;

        if (!decoder_find_table(d, s->fields[SECTION_OID], s->fields[SECTION_VERSION], &entry, error))
            return CF_FAILED;
        s->table = entry ? cf_table_retain(entry->table) : NULL;
        s->wanted = entry && entry->wanted;
    }

    bool taken = s->wanted && !d->skipping;
    uint64_t count = d->run_left < d->changes_left ? d->run_left : d->changes_left;
    if (taken && d->find_bloom) {
        if (!count_misses(d, s, has_old, has_new, &count))
            return block_malformed(d, "rows", error);
        taken = count == 0;
    }
    count = taken ? 1 : count;
    d->run_left -= count;
    d->changes_left -= count;
    s->next_old += has_old ? count : 0;
    s->next_new += has_new ? count : 0;
    if (s->next_old > s->fields[SECTION_OLD_ROWS] || s->next_new > s->fields[SECTION_NEW_ROWS])
        return block_malformed(d, "order", error);
    if (!taken)
        return CF_DONE;
    if (!s->decoded && !decode_section(d, s))
        return block_malformed(d, "rows", error);
    if (d->expanded.size > 0)
        arena_reset(&d->expanded);

    cf_value *new_row = has_new ? d->rows[0] : NULL;
    cf_value *old_row = has_old ? d->rows[1] : NULL;
    if ((new_row &&
         !columnar_row(&s->new_rows, s->table, s->next_new - 1, NULL, &d->context_of_rows, new_row, error)) ||
        (old_row &&
         !columnar_row(&s->old_rows, s->table, s->next_old - 1, new_row, &d->context_of_rows, old_row, error)))
        return CF_FAILED;
    hand_out(d, run_kinds[d->run_code % RUN_KINDS].op, s->table);
    d->change.old_row = old_row;
    d->change.new_row = new_row;
    return CF_MORE;
}

static bool enter_run(decoder *d)
{
    if (d->next_run == d->block->run_count)
        return false;
    d->run_code = d->run_codes[d->next_run];
    d->run_left = (uint64_t)d->run_lengths[d->next_run++];
    return d->run_left > 0 && (d->run_code == RUN_EVENT || ((uint64_t)d->run_code / RUN_KINDS < d->section_count &&
                                                            op_is_row(run_kinds[d->run_code % RUN_KINDS].op)));
}

static cf_step read_change(decoder *d, cf_error *error)
{
    if (d->run_left == 0 && !enter_run(d))
        return block_malformed(d, "order", error);
    if (d->run_code != RUN_EVENT) {
        d->in_run = false;
        return read_row(d, error);
    }
    d->run_left--;
    d->changes_left--;

    cf_step step = decoder_read_event(d, error);
    if (step != CF_MORE || d->skipping)
        return step == CF_FAILED ? step : CF_DONE;
    d->change.starts_run = !d->in_run && op_is_schema(d->change.op);
    d->in_run = op_is_schema(d->change.op);
    return CF_MORE;
}

cf_step decoder_next(decoder *d, cf_error *error)
{
    while (d->block) {
        bool last = d->next_transaction == d->block->transaction_count;
        cf_step step = CF_DONE;

        if (d->changes_left > 0) {
            step = read_change(d, error);
        } else if (d->inside && !(last && d->open)) {
            d->inside = d->in_transaction = false;
            step = hand_out(d, CF_COMMIT, NULL);
        } else if (!last) {
            step = enter_transaction(d, error);
        } else if (d->run_left > 0 || d->next_run < d->block->run_count || d->next_event < d->block->n_events) {
            step = block_malformed(d, "order", error);
        } else {
            close_block(d);
        }
        if (step != CF_DONE)
            return step;
    }
    return CF_DONE;
}

void decoder_free(decoder *d)
{
    decoder_abandon(d);
    cf_table_release(d->event_table);
    for (size_t i = 0; i < LENGTH(d->event_objects); i++)
        cf_object_release(d->event_objects[i]);
    decoder_forget_tables(d);
    buffer_free(&d->origin);
    actor_free(&d->actor);
    buffer_free(&d->large);
    frame_opener_free(&d->opener);
    arena_free(&d->start_memory);
    arena_free(&d->memory);
    arena_free(&d->scratch);
    arena_free(&d->expanded);
}
