/* Writing a COPY statement, and receiving and parsing its rows. */
#include "capture/copy.h"

#include "base/escape.h"
#include "codec/wire.h"

void copy_append_import(buffer *sql, const char *snapshot)
{
    buffer_string(sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ");
    escape_literal(sql, span_of(snapshot));
    buffer_char(sql, ';');
}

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

void copy_append_statement(buffer *sql, const cf_table *table, copy_form form, page_range pages)
{
    bool is_query = form == COPY_QUERY || !range_is_whole(pages);

    buffer_string(sql, is_query ? "COPY (SELECT " : "COPY ");
    if (!is_query) {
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
    if (is_query) {
        buffer_string(sql, " FROM ONLY ");
        escape_qualified(sql, table->schema, table->name);
    }
    if (!range_is_whole(pages))
        buffer_printf(sql, " WHERE ctid OPERATOR(pg_catalog.>=) '(%u,0)'::pg_catalog.tid", pages.first);
    if (pages.end)
        buffer_printf(sql, " AND ctid OPERATOR(pg_catalog.<) '(%u,0)'::pg_catalog.tid", pages.end);
    buffer_string(sql, form == COPY_TEXT ? ") TO STDOUT" : ") TO STDOUT (FORMAT binary)");
}

bool copy_hint_at_access(session *sql, cf_error *error)
{
    if (!error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return false;
    escape_identifier(&sql->sql, PQuser(sql->connection));
    with_hint(error,
              strstr(error->message, "row-level")
                  ? "A snapshot must see every row: ALTER ROLE %s BYPASSRLS;"
                  : "A snapshot reads every selected table: GRANT pg_read_all_data TO %s;",
              buffer_text(&sql->sql));
    buffer_reset(&sql->sql);
    return false;
}

bool copy_may_go_on(const cf_observer *observer, cf_error *error)
{
    return !observer_stops(observer) || fail(error, CF_ERROR_TEMPORARY, "the snapshot was stopped");
}

int copy_header_size(copy_form form)
{
    return form == COPY_TEXT ? 0 : 19;
}

bool copy_is_trailer(copy_form form, span message)
{
    return form != COPY_TEXT && message.size == 2 && load_be16(message.data) == UINT16_MAX;
}

bool copy_receive(session *sql, const cf_table *table, copy_form form, copy_sink sink, void *context, cf_error *error)
{
    /* The server sends each row as one message, and the header with the first. */
    for (int skipped = copy_header_size(form);; skipped = 0) {
        char *bytes;
        int size = session_next_row(sql, &bytes);

        if (size < 0)
            break;

        span message = {bytes + skipped, size > skipped ? (size_t)(size - skipped) : 0};
        bool taken = copy_is_trailer(form, message) || sink(context, message, error);

        PQfreemem(bytes);
        if (!taken)
            return false;
    }
    return session_end_copy(sql, error) || with_prefix(error, "could not copy table %s: ", table->label);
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

const cf_value *copy_parse_row(copy_parser *p, const cf_table *table, copy_form form, span message, cf_error *error)
{
    if (p->memory.size > 0)
        arena_reset(&p->memory);
    if ((form == COPY_TEXT ? parse_text : parse_binary)(table, message, &p->memory, p->row))
        return p->row;
    if (p->memory.failed)
        fail_memory(error);
    else
        fail(error, CF_ERROR_TEMPORARY, "a row of table %s does not match its columns", table->label);
    return NULL;
}

void copy_parser_free(copy_parser *p)
{
    arena_free(&p->memory);
}
