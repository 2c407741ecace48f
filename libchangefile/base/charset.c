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
    snprintf(c->encoding, sizeof c->encoding, "%s", encoding);
}

static bool is_ascii(span text)
{
    uint8_t all = 0;

    for (size_t i = 0; i < text.size; i++)
        all |= (uint8_t)text.data[i];
    return all < 0x80;
}

span charset_to_utf8(charset *c, const char *encoding, span text)
{
    if (strcmp(c->encoding, encoding) != 0)
        open_converter(c, encoding);
    if (!c->converts || is_ascii(text))
        return text;

    buffer *out = &c->converted;
    char *in = (char *)text.data;
    out->size = 0;
    for (size_t left = text.size; buffer_reserve(out, left + 16);) {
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
        if (left == 0)
            break;
    }
    return buffer_span(out);
}

void charset_free(charset *c)
{
    if (c->converts)
        iconv_close(c->converter);
    buffer_free(&c->converted);
    *c = (charset){0};
}
