/* Values in the forms that the server takes, and the statements that are worth preparing. */
#include "apply/rows.h"

#include "apply/window.h"
#include "codec/wire.h"
#include "merge/row.h"
#include "replay/statement.h"

#include <xxhash.h>

enum { MOST_STATEMENTS = 8192 };

typedef struct cached_statement {
    uint64_t number;
    const char *sql;
    span shape;
    span parameters;
} cached_statement;

static span shape_bytes(const row_writer *w, const bound_table *t)
{
    return (span){(const char *)&w->shape,
                  offsetof(shape, columns) + (size_t)t->target.source->column_count * sizeof *w->shape.columns};
}

/* NULL if there are too many, or no memory: the statement is then in `scratch` and `parameters`. */
static cached_statement *statement_for_shape(row_writer *w, bound_table *t)
{
    span bytes = shape_bytes(w, t);
    uint64_t hash = XXH3_64bits(bytes.data, bytes.size);
    cached_statement *cached = map_get(&t->statements, hash);
    cf_error ignored;

    if (cached && span_equal(cached->shape, bytes))
        return cached;
    buffer_reset(&w->scratch);
    buffer_reset(&w->parameters);
    statement_with_parameters(&w->scratch, &t->target, &w->shape, &w->parameters);
    if (cached || w->statement_count >= MOST_STATEMENTS || w->scratch.failed || w->parameters.failed ||
        !(cached = arena_zeroed(&t->memory, 1, sizeof *cached)))
        return NULL;
    cached->number = ++w->last_number;
    cached->sql = arena_text(&t->memory, w->scratch.data, w->scratch.size);
    cached->shape = (span){arena_copy(&t->memory, bytes.data, bytes.size), bytes.size};
    cached->parameters = (span){arena_copy(&t->memory, w->parameters.data, w->parameters.size), w->parameters.size};
    if (t->memory.failed || !map_put(&t->statements, hash, cached, &ignored))
        return NULL;
    w->statement_count++;
    return cached;
}

request *rows_add_one(row_writer *w, pipeline *s, bound_table *t, const cf_value *old_row, const cf_value *new_row,
                      size_t tag)
{
    cached_statement *cached = statement_for_shape(w, t);
    span parameter_bytes = cached ? cached->parameters : buffer_span(&w->parameters);
    const parameter *parameters = (const parameter *)(const void *)parameter_bytes.data;
    int count = (int)(parameter_bytes.size / sizeof(parameter));
    request *rq =
        pipeline_add(s, cached ? NULL : buffer_text(&w->scratch), count, w->shape.kind == STATEMENT_PROBE ? 0 : 1);

    s->memory.failed |= !cached && (w->scratch.failed || w->parameters.failed);
    rq->sql = cached ? cached->sql : rq->sql;
    rq->number = cached ? cached->number : 0;
    rq->tag = tag;
    for (int i = 0; i < count; i++) {
        const cf_value *value = parameter_value(parameters[i], old_row, new_row);
        bool binary = t->target.columns[parameters[i].column].binary;

        if (!value_present(value))
            continue;
        if (binary && value->cell == CF_BYTES && value->type != CF_NUMERIC && value->type != CF_JSONB) {
            request_set(rq, i, value_span(value), true);
            continue;
        }
        w->scratch.size = 0;
        (binary ? value_append_wire : value_append_text)(&w->scratch, value);
        request_set(rq, i, pipeline_keep(s, &w->scratch), binary);
    }
    return rq;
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

static span array_of(row_writer *w, pipeline *s, const bound_table *t, parameter which, bool binary,
                     const row_pair *rows, size_t count)
{
    cf_type type = which.role == PARAMETER_FLAG ? CF_BOOL
                   : binary                     ? t->target.source->columns[which.column].storage
                                                : CF_TEXT;

    start_array(&w->scratch, type, count);
    for (size_t i = 0; i < count; i++) {
        const cf_value *value = parameter_value(which, rows[i].old_row, rows[i].new_row);
        cf_value flag = value_of_integer(CF_BOOL, value->cell == CF_UNCHANGED);

        append_field(&w->scratch, which.role == PARAMETER_FLAG ? &flag : value, binary || which.role == PARAMETER_FLAG);
    }
    return pipeline_keep(s, &w->scratch);
}

span rows_text_array(row_writer *w, pipeline *s, const bound_table *t, int column, const row_pair *rows, size_t count)
{
    return array_of(w, s, t, (parameter){column, PARAMETER_OLD}, false, rows, count);
}

void rows_add_arrays(row_writer *w, pipeline *s, bound_table *t, const row_pair *rows, size_t count, int64_t expected)
{
    buffer_reset(&w->scratch);
    buffer_reset(&w->parameters);
    statement_with_arrays(&w->scratch, &t->target, &w->shape, &w->parameters);

    int parameter_count = (int)BUFFER_COUNT(&w->parameters, parameter);
    request *rq = pipeline_add(s, buffer_text(&w->scratch), parameter_count, expected);
    s->memory.failed |= w->scratch.failed || w->parameters.failed;
    for (int i = 0; i < parameter_count; i++) {
        parameter which = BUFFER_ITEMS(&w->parameters, parameter)[i];
        request_set(rq, i, array_of(w, s, t, which, t->target.columns[which.column].binary, rows, count), true);
    }
}

void rows_add_fit_checks(row_writer *w, pipeline *s, const bound_table *t, const row_pair *rows, size_t count,
                         size_t tag)
{
    for (int i = 0; t->checks_fit && count > 0 && i < t->target.source->column_count; i++) {
        if (!t->fit_checks[i])
            continue;

        request *rq = pipeline_add(s, t->fit_checks[i], 1, 0);
        rq->tag = tag;
        rq->checked_column = i + 1;
        request_set(rq, 0, array_of(w, s, t, (parameter){i, PARAMETER_NEW}, false, rows, count), true);
    }
}

enum { LENGTH_SIZE = 4, ROOM_FOR_NUMBER = LENGTH_SIZE + 8, NOT_A_NUMBER = 0, NOT_WRITTEN = 0xFF };

/* `widths` has each column's in binary form. No branch tells NULL from a number, since nothing could predict it. */
static void append_binary_fields(buffer *out, const target_table *target, const uint8_t *widths, const cf_value *row)
{
    int count = target->source->column_count;
    char *at = buffer_reserve(out, (size_t)count * ROOM_FOR_NUMBER);

    for (int c = 0; at && c < count; c++) {
        uint32_t width = widths[c];
        uint32_t present = -(uint32_t)value_present(&row[c]);

        if (width == NOT_WRITTEN)
            continue;
        if (width == NOT_A_NUMBER && present) {
            out->size = (size_t)(at - out->data);
            append_field(out, &row[c], target->columns[c].binary);
            at = buffer_reserve(out, (size_t)(count - c) * ROOM_FOR_NUMBER);
            continue;
        }
        store_be32(at, width | ~present);
        store_be64(at + LENGTH_SIZE, (uint64_t)row[c].integer << (-8 * width & 63));
        at += LENGTH_SIZE + (width & present);
    }
    if (at)
        out->size = (size_t)(at - out->data);
}

static void append_binary_rows(buffer *out, const target_table *target, const row_pair *rows, size_t count)
{
    static const char header[19] = "PGCOPY\n\377\r\n";
    uint8_t widths[CF_MAX_COLUMNS];
    uint16_t written = 0;

    for (int c = 0; c < target->source->column_count; c++) {
        const storage_rule *rule = &storage_rules[target->source->columns[c].storage];

        widths[c] = target->columns[c].generated                ? NOT_WRITTEN
                    : target->columns[c].binary && !rule->bytes ? rule->width
                                                                : NOT_A_NUMBER;
        written += !target->columns[c].generated;
    }
    buffer_append(out, header, sizeof header);
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(rows[i + PREFETCH_DISTANCE].new_row);
        buffer_be16(out, written);
        append_binary_fields(out, target, widths, rows[i].new_row);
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

void rows_add_copy(row_writer *w, pipeline *s, bound_table *t, const row_pair *rows, size_t count)
{
    buffer_reset(&w->scratch);
    statement_copy(&w->scratch, &t->target, t->copies_binary);

    request *rq = pipeline_add(s, buffer_text(&w->scratch), 0, (int64_t)count);
    w->scratch.size = 0;
    (t->copies_binary ? append_binary_rows : append_text_rows)(&w->scratch, &t->target, rows, count);
    rq->copy_data = pipeline_keep(s, &w->scratch);
}

bool update_is_staged(const bound_table *t, const cf_change *change)
{
    return change->op == CF_UPDATE && (change->transaction->flags & CF_UNORDERED) &&
           (t->has_other_unique || change_moves_key(change));
}

bool rows_add_change(row_writer *w, pipeline *s, const cf_change *change, bound_table *t, size_t tag, cf_error *error)
{
    if (!shape_of_change(&w->shape, &t->target, change, error))
        return false;
    if (update_is_staged(t, change))
        shape_relocate(&w->shape, &t->target, STATEMENT_STAGE);
    if (change->new_row)
        rows_add_fit_checks(w, s, t, &(row_pair){change->old_row, change->new_row}, 1, tag);
    rows_add_one(w, s, t, change->old_row, change->new_row, tag);
    return true;
}

bool rows_release_table(row_writer *w, target *on, bound_table *t, cf_error *error)
{
    const cached_statement *cached;

    for (size_t at = 0; t && (cached = map_next(&t->statements, &at)); w->statement_count--)
        pipeline_deallocate(on, cached->number);
    binding_free(t);
    return on->session.sql.size == 0 || session_run_buffer(&on->session, error);
}

void rows_free(row_writer *w)
{
    buffer_free(&w->scratch);
    buffer_free(&w->parameters);
}
