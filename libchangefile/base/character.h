/* One character at a time, escaped without allocating, so that errors can use it too. */
#ifndef BASE_CHARACTER_H
#define BASE_CHARACTER_H

#include "base/span.h"

#include <stdint.h>
#include <stdio.h>

enum { LONGEST_ESCAPE = 16 };

/* The length of the valid UTF-8 character at the start of `text`, or 0. */
static inline size_t utf8_length(span text)
{
    const uint8_t *b = (const uint8_t *)text.data;
    size_t length = b[0] < 0x80 ? 1 : b[0] < 0xC2 ? 0 : b[0] < 0xE0 ? 2 : b[0] < 0xF0 ? 3 : b[0] < 0xF5 ? 4 : 0;

    if (length > text.size)
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((b[i] & 0xC0) != 0x80)
            return 0;
    if (length >= 3 && ((b[0] == 0xE0 && b[1] < 0xA0) || (b[0] == 0xED && b[1] > 0x9F) ||
                        (b[0] == 0xF0 && b[1] < 0x90) || (b[0] == 0xF4 && b[1] > 0x8F)))
        return 0;
    return length;
}

static inline bool is_control(uint8_t byte)
{
    return byte < 0x20 || byte == 0x7F;
}

static inline size_t copy_character(char *out, span text, size_t length)
{
    memcpy(out, text.data, length);
    out[length] = '\0';
    return length;
}

static inline bool short_escape(char *out, uint8_t byte, const char *bytes, const char *letters)
{
    const char *found = byte ? strchr(bytes, byte) : NULL;

    if (found) {
        out[0] = '\\';
        out[1] = letters[found - bytes];
        out[2] = '\0';
    }
    return found != NULL;
}

/* Writes the first character as a terminated string that is safe in a terminal, and returns the bytes that it took. */
static inline size_t terminal_character(char *out, span text)
{
    const uint8_t *b = (const uint8_t *)text.data;
    size_t length = utf8_length(text);

    if (short_escape(out, b[0], "\n\r\t\\", "nrt\\"))
        return 1;
    if (length == 0 || is_control(b[0])) {
        snprintf(out, LONGEST_ESCAPE, "\\x%02x", b[0]);
        return 1;
    }

    /* C1 controls, line separators and the marks that reorder text. */
    unsigned code = length == 2   ? (b[0] & 0x1Fu) << 6 | (b[1] & 0x3Fu)
                    : length == 3 ? (b[0] & 0x0Fu) << 12 | (b[1] & 0x3Fu) << 6 | (b[2] & 0x3Fu)
                                  : 0;
    if ((code >= 0x80 && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069)) {
        snprintf(out, LONGEST_ESCAPE, "\\u%04x", code);
        return length;
    }
    return copy_character(out, text, length);
}

#endif
