/* Rows as parameters, as arrays and as COPY data. */
#include "apply/applier.h"

#include "codec/table.h"
#include "codec/wire.h"

#include <stdio.h>
#include <xxhash.h>

enum { MOST_STATEMENTS = 8192 };

typedef struct cached_statement {
    prepared prepared;
    span shape;
    span slots;
} cached_statement;

static span shape_bytes(const applier *a, const apply_table *t)
{
    return (span){(const char *)&a->shape,
                  offsetof(shape, columns) + (size_t)t->target.source->column_count * sizeof *a->shape.columns};
}

/* NULL if there are too many, or no memory: the statement is then in `scratch` and `slots`. */
static cached_statement *statement_for_shape(applier *a, apply_table *t)
{
    span bytes = shape_bytes(a, t);
    uint64_t hash = XXH3_64bits(bytes.data, bytes.size);
    cached_statement *cached = map_get(&t->statements, hash);
    cf_error ignored;

    if (cached && span_equal(cached->shape, bytes))
        return cached;
    buffer_reset(&a->scratch);
    buffer_reset(&a->slots);
    statement_with_parameters(&a->scratch, &t->target, &a->shape, &a->slots);
    if (cached || a->statement_count >= MOST_STATEMENTS || a->scratch.failed || a->slots.failed ||
        !(cached = arena_zeroed(&t->memory, 1, sizeof *cached)))
        return NULL;
    snprintf(cached->prepared.name, sizeof cached->prepared.name, "s%llu", (unsigned long long)++a->statement_serial);
    cached->prepared.sql = arena_text(&t->memory, a->scratch.data, a->scratch.size);
    cached->shape = (span){arena_copy(&t->memory, bytes.data, bytes.size), bytes.size};
    cached->slots = (span){arena_copy(&t->memory, a->slots.data, a->slots.size), a->slots.size};
    if (t->memory.failed || !map_put(&t->statements, hash, cached, &ignored))
        return NULL;
    a->statement_count++;
    return cached;
}

void add_row_step(applier *a, steps *s, apply_table *t, const cf_value *old_row, const cf_value *new_row, size_t tag)
{
    cached_statement *cached = statement_for_shape(a, t);
    span slot_bytes = cached ? cached->slots : buffer_span(&a->slots);
    const slot *slots = (const slot *)(const void *)slot_bytes.data;
    int count = (int)(slot_bytes.size / sizeof(slot));
    step *st = steps_add(s, cached ? NULL : buffer_text(&a->scratch), count, a->shape.kind == STATEMENT_PROBE ? 0 : 1);

    s->memory.failed |= !cached && (a->scratch.failed || a->slots.failed);
    st->prepared = cached ? &cached->prepared : NULL;
    st->tag = tag;
    for (int i = 0; i < count; i++) {
        const cf_value *value = slot_value(slots[i], old_row, new_row);
        bool binary = t->target.columns[slots[i].column].binary;

        if (!value_present(value))
            continue;
        if (binary && value->cell == CF_BYTES && value->type != CF_NUMERIC && value->type != CF_JSONB) {
            step_set(st, i, value_span(value), true);
            continue;
        }
        a->scratch.size = 0;
        (binary ? value_append_wire : value_append_text)(&a->scratch, value);
        step_set(st, i, steps_keep(s, &a->scratch), binary);
    }
}

/* With its length before it, as in both an array and a binary COPY. */
static inline void append_field(buffer *out, const cf_value *value, bool binary)
{
    size_t start = out->size;

    buffer_be32(out, UINT32_MAX);
    if (!value_present(value))
        return;
    (binary ? value_append_wire : value_append_text)(out, value);
    if (!out->failed)
        store_be32(out->data + start, (uint32_t)(out->size - start - 4));
}

static void start_array(buffer *out, cf_type type, size_t count)
{
    enum { DIMENSIONS = 1, MAY_HAVE_NULLS = 1, LOWER_BOUND = 1 };
    const uint32_t header[] = {DIMENSIONS, MAY_HAVE_NULLS, storage_rules[type].oid, (uint32_t)count, LOWER_BOUND};

    out->size = 0;
    for (size_t i = 0; i < LENGTH(header); i++)
        buffer_be32(out, header[i]);
}

static span array_of(applier *a, steps *s, const apply_table *t, slot which, bool binary, const row_pair *rows,
                     size_t count)
{
    cf_type type = which.role == SLOT_FLAG ? CF_BOOL
                   : binary                ? t->target.source->columns[which.column].storage
                                           : CF_TEXT;

    start_array(&a->scratch, type, count);
    for (size_t i = 0; i < count; i++) {
        const cf_value *value = slot_value(which, rows[i].old_row, rows[i].new_row);
        cf_value flag = value_of_integer(CF_BOOL, value->cell == CF_UNCHANGED);

        append_field(&a->scratch, which.role == SLOT_FLAG ? &flag : value, binary || which.role == SLOT_FLAG);
    }
    return steps_keep(s, &a->scratch);
}

void add_array_step(applier *a, steps *s, apply_table *t, const row_pair *rows, size_t count, int64_t expected)
{
    buffer_reset(&a->scratch);
    buffer_reset(&a->slots);
    statement_with_arrays(&a->scratch, &t->target, &a->shape, &a->slots);

    int slot_count = (int)BUFFER_COUNT(&a->slots, slot);
    step *st = steps_add(s, buffer_text(&a->scratch), slot_count, expected);
    s->memory.failed |= a->scratch.failed || a->slots.failed;
    for (int i = 0; i < slot_count; i++) {
        slot which = BUFFER_ITEMS(&a->slots, slot)[i];
        step_set(st, i, array_of(a, s, t, which, t->target.columns[which.column].binary, rows, count), true);
    }
}

void add_fit_steps(applier *a, steps *s, const apply_table *t, const row_pair *rows, size_t count, size_t tag)
{
    for (int i = 0; t->checks_fit && count > 0 && i < t->target.source->column_count; i++) {
        if (!t->facts[i].fit_check)
            continue;

        step *st = steps_add(s, t->facts[i].fit_check, 1, 0);
        st->tag = tag;
        st->checked_column = i + 1;
        step_set(st, 0, array_of(a, s, t, (slot){i, SLOT_NEW}, false, rows, count), true);
    }
}

static void append_binary_rows(buffer *out, const target_table *target, const row_pair *rows, size_t count)
{
    static const char header[19] = "PGCOPY\n\377\r\n";
    int column_count = target->source->column_count;
    uint16_t written = 0;

    for (int c = 0; c < column_count; c++)
        written += !target->columns[c].generated;
    buffer_append(out, header, sizeof header);
    for (size_t i = 0; i < count; i++) {
        buffer_be16(out, written);
        for (int c = 0; c < column_count; c++)
            if (!target->columns[c].generated)
                append_field(out, &rows[i].new_row[c], target->columns[c].binary);
    }
    buffer_be16(out, UINT16_MAX);
}

static void append_copy_text(buffer *out, const cf_value *value)
{
    static const char escapes[256] = {['\\'] = '\\', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};

    if (!value_is_text(value)) {
        buffer_string(out, !value_present(value) ? "\\N" : value->type == CF_BYTEA ? "\\" : "");
        if (value_present(value))
            value_append_text(out, value);
        return;
    }
    for (size_t at = 0, plain; at < value->size; at = plain + 1) {
        for (plain = at; plain < value->size && !escapes[(uint8_t)value->bytes[plain]];)
            plain++;
        buffer_append(out, value->bytes + at, plain - at);
        if (plain < value->size)
            buffer_append(out, (char[]){'\\', escapes[(uint8_t)value->bytes[plain]]}, 2);
    }
}

static void append_text_rows(buffer *out, const target_table *target, const row_pair *rows, size_t count)
{
    for (size_t i = 0; i < count && !out->failed; i++) {
        for (int c = 0; c < target->source->column_count; c++) {
            if (!target->columns[c].generated) {
                append_copy_text(out, &rows[i].new_row[c]);
                buffer_char(out, '\t');
            }
        }
        if (!out->failed)
            out->data[out->size - 1] = '\n';
    }
}

void add_copy_step(applier *a, steps *s, apply_table *t, const row_pair *rows, size_t count)
{
    buffer_reset(&a->scratch);
    statement_copy(&a->scratch, &t->target, t->copies_binary);

    step *st = steps_add(s, buffer_text(&a->scratch), 0, (int64_t)count);
    a->scratch.size = 0;
    (t->copies_binary ? append_binary_rows : append_text_rows)(&a->scratch, &t->target, rows, count);
    st->copy_data = steps_keep(s, &a->scratch);
}

bool update_is_lifted(const apply_table *t, const cf_change *change)
{
    return change->op == CF_UPDATE && (change->transaction->flags & CF_UNORDERED) &&
           (t->has_other_unique || change_moves_key(change));
}

bool add_change_steps(applier *a, steps *s, const cf_change *change, apply_table *t, size_t tag, cf_error *error)
{
    if (!shape_of_change(&a->shape, &t->target, change, error))
        return false;
    if (update_is_lifted(t, change))
        shape_relocate(&a->shape, &t->target, STATEMENT_LIFT);
    if (change->new_row)
        add_fit_steps(a, s, t, &(row_pair){change->old_row, change->new_row}, 1, tag);
    add_row_step(a, s, t, change->old_row, change->new_row, tag);
    return true;
}
