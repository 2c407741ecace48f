/* Converts with iconv, and mends where that differs from the server. */
#include "base/charset.h"

#include <errno.h>
#include <stdio.h>

/* Where iconv's name differs from PostgreSQL's. Those with none are not converted. */
static const struct {
    const char *server;
    const char *iconv;
} names[] = {
    {"UTF8", NULL},
    {"SQL_ASCII", NULL},
    {"MULE_INTERNAL", NULL},
    {"", NULL},
    {"EUC_JP", "EUC-JP-MS"},
    {"EUC_JIS_2004", "EUC-JISX0213"},
    {"EUC_CN", "EUC-CN"},
    {"EUC_KR", "EUC-KR"},
    {"EUC_TW", "EUC-TW"},
    {"ISO_8859_5", "ISO-8859-5"},
    {"ISO_8859_6", "ISO-8859-6"},
    {"ISO_8859_7", "ISO-8859-7"},
    {"ISO_8859_8", "ISO-8859-8"},
    {"LATIN9", "ISO-8859-15"},
    {"KOI8R", "KOI8-R"},
    {"KOI8U", "KOI8-U"},
};

/* Where the server's EUC_JIS_2004 differs from iconv's, which gives the full-width forms. */
static const struct {
    const char *bytes;
    const char *utf8;
} jis_2004_exceptions[] = {{"\xa1\xb1", "\xe2\x80\xbe"}, {"\xa1\xef", "\xc2\xa5"}};

static void open_converter(charset *c, const char *encoding)
{
    char code_page[40];
    const char *name = encoding;

    if (strncmp(encoding, "WIN", 3) == 0) {
        snprintf(code_page, sizeof code_page, "CP%s", encoding + 3);
        name = code_page;
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(names[i].server, encoding) == 0)
            name = names[i].iconv;
    if (c->converts)
        iconv_close(c->converter);
    c->converts = name && (intptr_t)(c->converter = iconv_open("UTF-8", name)) != -1;
    if (name && !c->converts && errno == EINVAL)
        snprintf(c->lacking, sizeof c->lacking, "%s", encoding);
    else if (name && !c->converts)
        c->converted.failed = true;
    memset(c->upper_half, 0, sizeof c->upper_half);
    snprintf(c->encoding, sizeof c->encoding, "%s", encoding);
}

static bool is_ascii(span text)
{
    uint8_t all = 0;

    for (size_t i = 0; i < text.size; i++)
        all |= (uint8_t)text.data[i];
    return all < 0x80;
}

static void append_converted(charset *c, span text)
{
    buffer *out = &c->converted;
    char *in = (char *)text.data;

    for (size_t left = text.size; left > 0 && buffer_reserve(out, left + 16);) {
        char *end = out->data + out->size;
        size_t room = out->capacity - out->size - 8;
        bool stuck = iconv(c->converter, &in, &left, &end, &room) == (size_t)-1 && errno != E2BIG;

        /* Some converters hold a character back, in case an accent follows. */
        if (stuck || left == 0)
            iconv(c->converter, NULL, NULL, &end, &(size_t){room + 6});
        if (stuck) {
            *end++ = *in++;
            left--;
        }
        out->size = (size_t)(end - out->data);
    }
}

/* Given more than one byte, iconv would join a letter with its accent, which the server does not. */
static void append_byte_by_byte(charset *c, span text)
{
    buffer *out = &c->converted;

    for (const char *at = text.data; at < text.data + text.size && !out->failed; at++) {
        utf8_character *known = &c->upper_half[*at & 0x7F];
        size_t before = out->size;

        if ((uint8_t)*at < 0x80) {
            buffer_char(out, *at);
        } else if (known->size > 0) {
            buffer_append(out, known->bytes, known->size);
        } else {
            append_converted(c, (span){at, 1});
            if (out->size > before && out->size - before <= sizeof known->bytes) {
                known->size = (uint8_t)(out->size - before);
                memcpy(known->bytes, out->data + before, known->size);
            }
        }
    }
}

static void append_jis_2004(charset *c, span text)
{
    size_t done = 0;

    for (size_t at = 0; at + 1 < text.size;) {
        uint8_t lead = (uint8_t)text.data[at];

        for (size_t i = 0; i < LENGTH(jis_2004_exceptions); i++) {
            if (memcmp(text.data + at, jis_2004_exceptions[i].bytes, 2) == 0) {
                append_converted(c, (span){text.data + done, at - done});
                buffer_string(&c->converted, jis_2004_exceptions[i].utf8);
                done = at + 2;
            }
        }
        at += lead == 0x8F ? 3 : lead >= 0x80 ? 2 : 1;
    }
    append_converted(c, (span){text.data + done, text.size - done});
}

span charset_to_utf8(charset *c, const char *encoding, span text)
{
    bool is_open = strcmp(c->encoding, encoding) == 0;

    if ((is_open && !c->converts) || is_ascii(text))
        return text;
    if (!is_open)
        open_converter(c, encoding);
    if (!c->converts)
        return text;
    c->converted.size = 0;
    if (strncmp(encoding, "EUC_", 4) != 0)
        append_byte_by_byte(c, text);
    else if (strcmp(encoding, "EUC_JIS_2004") == 0)
        append_jis_2004(c, text);
    else
        append_converted(c, text);
    return buffer_span(&c->converted);
}

bool charset_fail_lacking(const charset *c, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot convert text from %s: this system's iconv does not have that encoding",
         c->lacking);
    return with_hint(error, "Install the C library's converters, such as the package glibc-gconv-extra.");
}

void charset_free(charset *c)
{
    if (c->converts)
        iconv_close(c->converter);
    buffer_free(&c->converted);
    *c = (charset){0};
}
