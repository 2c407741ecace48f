/* It trusts the server's output, and only sees to it that other text ends. */
#include "codec/nested_text.h"

#include <strings.h>

#define SPACES " \t\n\r\v\f"

const item_syntax of_array = {",}", "\"\\{}," SPACES, true};
const item_syntax of_record = {",)", "\"\\()," SPACES, false};
const item_syntax of_range = {",)]", "\"\\()[]," SPACES, false};

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

bool nested_pass(span *text, const char *set, buffer *out)
{
    if (text->size == 0 || !is_among(*text->data, set))
        return false;
    if (out)
        buffer_char(out, *text->data);
    *text = (span){text->data + 1, text->size - 1};
    return true;
}

bool nested_take(span *text, const item_syntax *s, buffer *item)
{
    bool quoted = nested_pass(text, "\"", NULL);
    const char *at = text->data;
    const char *end = at + text->size;

    item->size = 0;
    for (; at < end; at++) {
        bool is_escape = quoted && at + 1 < end && (*at == '\\' || (!s->is_array && *at == '"' && at[1] == '"'));

        if (!is_escape && (quoted ? *at == '"' : is_among(*at, s->enders)))
            break;
        at += is_escape;
        buffer_char(item, *at);
    }
    at += quoted && at < end;
    *text = (span){at, (size_t)(end - at)};
    return quoted || !span_equal(buffer_span(item), span_of(s->is_array ? "NULL" : ""));
}

void nested_append(buffer *out, const item_syntax *s, span item)
{
    bool quoted = item.size == 0 || (s->is_array && item.size == 4 && strncasecmp(item.data, "null", 4) == 0);

    for (size_t i = 0; !quoted && i < item.size; i++)
        quoted = is_among(item.data[i], s->specials);
    buffer_string(out, quoted ? "\"" : "");
    for (const char *c = item.data; c < item.data + item.size; c++) {
        if (*c == '"' || *c == '\\')
            buffer_append(out, s->is_array ? "\\" : c, 1);
        buffer_char(out, *c);
    }
    buffer_string(out, quoted ? "\"" : "");
}
