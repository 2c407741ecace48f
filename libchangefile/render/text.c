/* Words names, values and tables in UTF-8. */
#include "render/text.h"

#include "base/escape.h"
#include "schema/type.h"

#include <changefile/printer.h>

#include <math.h>
#include <stdlib.h>

span text_of_bytes(cf_text *text, span bytes, const char *encoding)
{
    return charset_to_utf8(&text->charset, encoding, bytes);
}

span text_of_value(cf_text *text, const cf_value *value, const char *encoding)
{
    return value_is_text(value) ? text_of_bytes(text, value_span(value), encoding) : value_text(&text->scratch, value);
}

span text_of_type(cf_text *text, const cf_type_name *type, const char *encoding)
{
    text->scratch.size = 0;
    type_append_display(&text->scratch, type);
    return text_of_bytes(text, buffer_span(&text->scratch), encoding);
}

void text_json_name(cf_text *text, buffer *out, const char *before, const char *name, const char *encoding)
{
    buffer_string(out, before);
    escape_json_text(out, text_of_bytes(text, span_of(name), encoding));
}

bool value_is_finite_number(const cf_value *value)
{
    double number;

    if (value->type == CF_NUMERIC)
        return value->cell == CF_INTEGER || value->bytes[value->size - 1] <= '9';
    return value->type >= CF_INT2 && (value->type <= CF_INT8 || (cf_value_double(value, &number) && isfinite(number)));
}

void text_plain_value(cf_text *text, buffer *out, const cf_value *value, const char *encoding)
{
    if (!value_present(value)) {
        buffer_string(out, value->cell == CF_NULL ? "NULL" : "(unchanged)");
    } else if (value->type == CF_BOOL) {
        buffer_string(out, value->integer ? "true" : "false");
    } else if (storage_is_number((cf_type)value->type)) {
        value_append_text(out, value);
    } else if (value_is_text(value)) {
        escape_terminal(out, text_of_value(text, value, encoding), '\'');
    } else {
        buffer_char(out, '\'');
        value_append_text(out, value);
        buffer_char(out, '\'');
    }
}

void text_json_value(cf_text *text, buffer *out, const cf_value *value, const char *encoding)
{
    if (!value_present(value)) {
        buffer_string(out, "null");
    } else if (value->type == CF_BOOL) {
        buffer_string(out, value->integer ? "true" : "false");
    } else if (value_is_finite_number(value)) {
        value_append_text(out, value);
    } else if (value_is_text(value)) {
        escape_json_text(out, text_of_value(text, value, encoding));
    } else {
        /* Of these, only bytea has a character that needs an escape: the backslash that it begins with. */
        buffer_string(out, value->type == CF_BYTEA ? "\"\\" : "\"");
        value_append_text(out, value);
        buffer_char(out, '"');
    }
}

const char *next_flag_name(uint32_t *flags, bool of_transaction)
{
    static const char *const transaction_names[] = {"snapshot", "unordered",  "guarded",   "nontransactional",
                                                    "sample",   "resnapshot", "incomplete"};
    static const char *const change_names[] = {"cascade", "restart_identity", "altered", "created", "entered",
                                               "left",    "rewritten"};
    size_t bit = *flags ? (size_t)__builtin_ctz(*flags) : SIZE_MAX;

    *flags &= *flags - 1;
    if (of_transaction)
        return bit < LENGTH(transaction_names) ? transaction_names[bit] : NULL;
    return bit < LENGTH(change_names) ? change_names[bit] : NULL;
}

static const char *identity_name(char identity)
{
    return identity == 'f' ? "full" : identity == 'i' ? "index" : identity == 'n' ? "nothing" : "default";
}

static void json_column(cf_text *text, buffer *out, const cf_column *column, const char *encoding)
{
    text_json_name(text, out, "{\"name\":", column->name, encoding);
    buffer_printf(out, ",\"number\":%d,\"type\":", column->number);
    escape_json_text(out, text_of_type(text, &column->type, encoding));
    if (column->not_null)
        buffer_string(out, ",\"not_null\":true");
    if (column->generated)
        buffer_string(out, ",\"generated\":true");
    if (value_present(&column->added_value)) {
        buffer_string(out, ",\"added_value\":");
        text_json_value(text, out, &column->added_value, encoding);
    }
    buffer_char(out, '}');
}

void text_json_table(cf_text *text, buffer *out, const cf_table *table)
{
    buffer_printf(out, "{\"oid\":%u,\"replica_identity\":\"%s\",\"key\":[", table->oid,
                  identity_name(table->replica_identity));
    for (int i = 0; i < table->key_count; i++)
        text_json_name(text, out, i ? "," : "", table->columns[table->key[i]].name, table->encoding);
    buffer_string(out, "],\"columns\":[");
    for (int i = 0; i < table->column_count; i++) {
        buffer_string(out, i ? "," : "");
        json_column(text, out, &table->columns[i], table->encoding);
    }
    buffer_char(out, ']');
    if (table->ancestor_count > 0) {
        text_json_name(text, out, ",\"partition_of\":{\"schema\":", table->ancestors[0].schema, table->encoding);
        text_json_name(text, out, ",\"table\":", table->ancestors[0].name, table->encoding);
        text_json_name(text, out, ",\"bound\":", table->partition_bound, table->encoding);
        buffer_char(out, '}');
    }
    buffer_char(out, '}');
}

bool text_failed(const cf_text *text)
{
    return text->scratch.failed || text->result.failed || text->charset.converted.failed;
}

void text_clear(cf_text *text)
{
    charset_free(&text->charset);
    buffer_free(&text->scratch);
    buffer_free(&text->result);
}

cf_text *cf_text_create(void)
{
    return calloc(1, sizeof(cf_text));
}

void cf_text_free(cf_text *text)
{
    if (text)
        text_clear(text);
    free(text);
}

static const char *finish(cf_text *text)
{
    const char *result = buffer_text(&text->result);

    if (!text_failed(text))
        return result;
    text_clear(text);
    return NULL;
}

const char *cf_value_text(cf_text *text, const cf_value *value, const char *encoding)
{
    if (!value_present(value))
        return NULL;
    buffer_reset(&text->result);
    if (value_is_text(value)) {
        span converted = text_of_value(text, value, encoding);
        buffer_append(&text->result, converted.data, converted.size);
    } else {
        value_append_text(&text->result, value);
    }
    return finish(text);
}

const char *cf_name_text(cf_text *text, const char *name, const char *encoding)
{
    buffer_reset(&text->result);
    escape_terminal(&text->result, text_of_bytes(text, span_of(name), encoding), 0);
    return finish(text);
}

const char *cf_name_json(cf_text *text, const char *name, const char *encoding)
{
    buffer_reset(&text->result);
    text_json_name(text, &text->result, "", name, encoding);
    return finish(text);
}
