/* The JSON writer for front ends' reports. */
#include "base/charset.h"
#include "base/escape.h"

#include <changefile/json.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct cf_json {
    buffer out;
    charset charset;
};

cf_json *cf_json_create(void)
{
    return calloc(1, sizeof(cf_json));
}

void cf_json_free(cf_json *json)
{
    if (json) {
        buffer_free(&json->out);
        charset_free(&json->charset);
    }
    free(json);
}

static buffer *begin_value(cf_json *json, const char *key)
{
    buffer *out = &json->out;

    if (out->size > 0 && !strchr("{[", out->data[out->size - 1]))
        buffer_char(out, ',');
    if (key) {
        escape_json_text(out, span_of(key));
        buffer_char(out, ':');
    }
    return out;
}

void cf_json_open(cf_json *json, const char *key, char bracket)
{
    buffer_char(begin_value(json, key), bracket);
}

void cf_json_close(cf_json *json, char bracket)
{
    buffer_char(&json->out, bracket);
}

void cf_json_string(cf_json *json, const char *key, const char *text, const char *encoding)
{
    if (text)
        escape_json_text(begin_value(json, key), charset_to_utf8(&json->charset, encoding, span_of(text)));
    else
        buffer_string(begin_value(json, key), "null");
}

void cf_json_bool(cf_json *json, const char *key, bool value)
{
    buffer_string(begin_value(json, key), value ? "true" : "false");
}

void cf_json_unsigned(cf_json *json, const char *key, uint64_t value)
{
    buffer_printf(begin_value(json, key), "%" PRIu64, value);
}

void cf_json_double(cf_json *json, const char *key, double value, int decimals)
{
    buffer *out = begin_value(json, key);
    size_t at = out->size;

    buffer_printf(out, isfinite(value) ? "%.*f" : "null", decimals, value);

    /* The caller's locale may have a decimal comma. */
    for (; at < out->size; at++)
        out->data[at] = out->data[at] == ',' ? '.' : out->data[at];
}

const char *cf_json_finish(cf_json *json)
{
    const char *text = buffer_text(&json->out);

    json->out.size = 0;
    return json->out.failed || json->charset.converted.failed ? NULL : text;
}
