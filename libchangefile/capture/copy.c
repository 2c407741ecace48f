/* Writing a COPY statement, and parsing its rows. */
#include "capture/copy.h"

#include "base/escape.h"
#include "codec/wire.h"

bool copy_needs_query(const cf_table *table)
{
    for (int i = 0; i < table->column_count; i++)
        if (table->columns[i].generated)
            return true;
    return table->column_count == 0;
}

copy_form copy_best_form(const cf_table *table)
{
    bool printed = false;
    bool better_in_binary = false;

    /* As text, a bytea doubles, perhaps past the server's limit, and a NaN loses its sign. */
    for (int i = 0; i < table->column_count; i++) {
        cf_type storage = table->columns[i].storage;

        printed |= storage == CF_OTHER;
        better_in_binary |= storage == CF_BYTEA || storage == CF_FLOAT4 || storage == CF_FLOAT8;
    }
    return copy_needs_query(table) || (printed && better_in_binary) ? COPY_QUERY : printed ? COPY_TEXT : COPY_BINARY;
}

void copy_append_statement(buffer *sql, const cf_table *table, copy_form form)
{
    buffer_string(sql, form == COPY_QUERY ? "COPY (SELECT " : "COPY ");
    if (form != COPY_QUERY) {
        escape_qualified(sql, table->schema, table->name);
        buffer_string(sql, " (");
    }
    for (int i = 0; i < table->column_count; i++) {
        bool printed = form == COPY_QUERY && table->columns[i].storage == CF_OTHER;

        buffer_string(sql, i ? ", " : "");
        /* concat uses the type's output function, which a cast to text need not. */
        if (printed) {
            buffer_string(sql, "CASE WHEN num_nulls(");
            escape_identifier(sql, table->columns[i].name);
            buffer_string(sql, ") = 0 THEN concat(");
        }
        escape_identifier(sql, table->columns[i].name);
        buffer_string(sql, printed ? ") END" : "");
    }
    if (form == COPY_QUERY) {
        buffer_string(sql, " FROM ONLY ");
        escape_qualified(sql, table->schema, table->name);
    }
    buffer_string(sql, form == COPY_TEXT ? ") TO STDOUT" : ") TO STDOUT (FORMAT binary)");
}

int copy_header_size(copy_form form)
{
    return form == COPY_TEXT ? 0 : 19;
}

bool copy_is_trailer(copy_form form, span message)
{
    return form != COPY_TEXT && message.size == 2 && load_be16(message.data) == UINT16_MAX;
}

static bool parse_binary(const cf_table *table, span bytes, arena *memory, cf_value *row)
{
    size_t at = 2;

    if (bytes.size < 2 || load_be16(bytes.data) != table->column_count)
        return false;
    for (int i = 0; i < table->column_count; i++) {
        uint32_t size = at + 4 <= bytes.size ? load_be32(bytes.data + at) : 0;

        at += 4;
        if (size == UINT32_MAX)
            row[i] = value_without(table->columns[i].storage, CF_NULL);
        else if (at + size > bytes.size ||
                 !value_from_wire(table->columns[i].storage, (span){bytes.data + at, size}, memory, &row[i]))
            return false;
        else
            at += size;
    }
    return at == bytes.size;
}

/* The server writes no other escapes than these. */
static bool unescape(span *field, arena *memory)
{
    static const char meanings[256] = {
        ['b'] = '\b', ['f'] = '\f', ['n'] = '\n', ['r'] = '\r', ['t'] = '\t', ['v'] = '\v', ['\\'] = '\\'};
    char *plain = arena_alloc(memory, field->size);
    size_t size = 0;

    for (size_t at = 0; plain && at < field->size; at++) {
        char c = field->data[at];

        if (c == '\\' && (++at == field->size || !(c = meanings[(uint8_t)field->data[at]])))
            return false;
        plain[size++] = c;
    }
    *field = (span){plain, size};
    return plain != NULL;
}

static bool parse_text(const cf_table *table, span line, arena *memory, cf_value *row)
{
    const char *at = line.data;
    const char *end = line.data + line.size - 1;

    if (line.size == 0 || *end != '\n')
        return false;

    bool has_escapes = memchr(line.data, '\\', line.size);

    for (int i = 0; i < table->column_count; i++) {
        const char *tab = i + 1 == table->column_count ? end : memchr(at, '\t', (size_t)(end - at));

        if (!tab)
            return false;

        span field = {at, (size_t)(tab - at)};

        if (field.size == 2 && at[0] == '\\' && at[1] == 'N')
            row[i] = value_without(table->columns[i].storage, CF_NULL);
        else if ((has_escapes && memchr(at, '\\', field.size) && !unescape(&field, memory)) ||
                 !value_from_text(table->columns[i].storage, field, memory, &row[i]))
            return false;
        at = tab + 1;
    }
    return true;
}

bool copy_parse_row(const cf_table *table, copy_form form, span message, arena *memory, cf_value *row)
{
    return (form == COPY_TEXT ? parse_text : parse_binary)(table, message, memory, row);
}
