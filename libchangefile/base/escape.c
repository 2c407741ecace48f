/* Escapes text for each place where it may end up. */
#include "base/escape.h"

#include "base/character.h"

/* How many bytes at the start are printable ASCII other than a backslash and `quote`. */
static inline size_t plain_length(span text, char quote)
{
    const uint64_t ones = 0x0101010101010101u;
    size_t i = 0;

    for (; i + 8 <= text.size; i += 8) {
        uint64_t word = load_le64(text.data + i);
        uint64_t special = word | (word + ones) | (word - ones * 0x20) | ((word ^ (ones * '\\')) - ones) |
                           ((word ^ (ones * (uint8_t)quote)) - ones);
        if (special & (ones * 0x80))
            break;
    }
    for (; i < text.size; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (byte < 0x20 || byte >= 0x7F || byte == '\\' || byte == (uint8_t)quote)
            break;
    }
    return i;
}

/* Each of these writes the first character of `text` as a terminated string, and returns the bytes that it took. */
typedef size_t (*escape_fn)(char *out, span text);

static size_t json_character(char *out, span text)
{
    uint8_t byte = (uint8_t)text.data[0];
    size_t length = utf8_length(text);

    if (short_escape(out, byte, "\"\\\n\r\t\b\f", "\"\\nrtbf"))
        return 1;
    if (length == 0 || byte < 0x20) {
        snprintf(out, LONGEST_ESCAPE, length ? "\\u%04x" : "\\udc%02x", byte);
        return 1;
    }
    return copy_character(out, text, length);
}

static size_t json_byte(char *out, span text)
{
    return (uint8_t)text.data[0] < 0x80 ? json_character(out, text) : copy_character(out, text, 1);
}

static size_t literal_character(char *out, span text)
{
    uint8_t byte = (uint8_t)text.data[0];

    if (short_escape(out, byte, "\n\r\t\\", "nrt\\"))
        return 1;
    if (!is_control(byte))
        return copy_character(out, text, 1);
    snprintf(out, LONGEST_ESCAPE, "\\%03o", byte);
    return 1;
}

/* Copies plain runs whole. With `doubled`, a quote is written twice; everything else goes through `escape`. */
static inline void escape_text(buffer *out, span text, char quote, bool doubled, escape_fn escape)
{
    if (quote)
        buffer_char(out, quote);
    for (size_t at = 0; at < text.size;) {
        size_t plain = plain_length((span){text.data + at, text.size - at}, quote);
        char escaped[LONGEST_ESCAPE];

        buffer_append(out, text.data + at, plain);
        at += plain;
        if (at == text.size)
            break;
        if (doubled && text.data[at] == quote)
            buffer_char(out, quote);
        at += escape(escaped, (span){text.data + at, text.size - at});
        buffer_string(out, escaped);
    }
    if (quote)
        buffer_char(out, quote);
}

void escape_terminal(buffer *out, span text, char quote)
{
    escape_text(out, text, quote, quote != 0, terminal_character);
}

void escape_json_text(buffer *out, span text)
{
    escape_text(out, text, '"', false, json_character);
}

void escape_json_bytes(buffer *out, span text)
{
    escape_text(out, text, '"', false, json_byte);
}

void escape_literal(buffer *out, span text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '\\' || is_control((uint8_t)text.data[i])) {
            buffer_char(out, 'E');
            break;
        }
    }
    escape_text(out, text, '\'', true, literal_character);
}

void escape_label(buffer *out, span name)
{
    bool plain = name.size > 0 && !(name.data[0] >= '0' && name.data[0] <= '9');

    for (size_t i = 0; plain && i < name.size; i++) {
        char c = name.data[i];
        plain = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_';
    }
    escape_terminal(out, name, plain ? 0 : '"');
}

void escape_identifier(buffer *out, const char *name)
{
    bool unicode = false;

    for (const char *c = name; *c; c++)
        unicode |= is_control((uint8_t)*c);
    buffer_string(out, unicode ? "U&\"" : "\"");
    for (const char *c = name; *c; c++) {
        if (is_control((uint8_t)*c)) {
            buffer_printf(out, "\\%04X", (uint8_t)*c);
            continue;
        }
        if (*c == '"' || (unicode && *c == '\\'))
            buffer_char(out, *c);
        buffer_char(out, *c);
    }
    buffer_char(out, '"');
}

void escape_regclass(buffer *out, const char *schema, const char *name)
{
    escape_quoted(out, schema, '"');
    buffer_char(out, '.');
    escape_quoted(out, name, '"');
}

void escape_qualified(buffer *out, const char *schema, const char *name)
{
    escape_identifier(out, schema);
    buffer_char(out, '.');
    escape_identifier(out, name);
}

void escape_quoted(buffer *out, const char *text, char escape)
{
    buffer_char(out, '"');
    for (; *text; text++) {
        if (*text == '"' || *text == escape)
            buffer_char(out, escape);
        buffer_char(out, *text);
    }
    buffer_char(out, '"');
}

void escape_array_element(buffer *array, const char *element)
{
    buffer_char(array, array->size ? ',' : '{');
    escape_quoted(array, element, '\\');
}
