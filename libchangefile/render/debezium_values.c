/* As with decimal.handling.mode and interval.handling.mode set to string, the only forms that lose nothing. */
#include "render/debezium_values.h"

#include "base/calendar.h"
#include "base/escape.h"
#include "codec/nested_text.h"

#include <inttypes.h>
#include <stdlib.h>

#define PLACEHOLDER "__debezium_unavailable_value"
#define PLACEHOLDER_UUID "b68a35a7-17ad-35b3-af2a-ae46edb4545a" /* of version 3, from that name */

enum { FRACTION_DIGITS = 6 };

void append_base64(buffer *out, span bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    const uint8_t *b = (const uint8_t *)bytes.data;

    buffer_char(out, '"');
    for (size_t left = bytes.size; left > 0; b += 3, left -= left < 3 ? left : 3) {
        uint32_t bits = (uint32_t)b[0] << 16 | (left > 1 ? (uint32_t)b[1] << 8 : 0) | (left > 2 ? b[2] : 0);
        char four[] = {digits[bits >> 18], digits[bits >> 12 & 63], digits[left > 1 ? bits >> 6 & 63 : 64],
                       digits[left > 2 ? bits & 63 : 64]};

        buffer_append(out, four, sizeof four);
    }
    buffer_char(out, '"');
}

static bool is_infinite(const cf_value *value)
{
    return value->integer == storage_rules[value->type].least || value->integer == storage_rules[value->type].most;
}

static bool counts_milliseconds(const value_form *form)
{
    return form->modifier >= 0 && form->modifier <= 3;
}

static void print_numeric(buffer *out, const cf_value *value)
{
    buffer_char(out, '"');
    if (value_is_finite_number(value))
        value_append_text(out, value);
    else
        buffer_string(out, *value->bytes == 'N'   ? "NAN"
                           : *value->bytes == '-' ? "NEGATIVE_INFINITY"
                                                  : "POSITIVE_INFINITY");
    buffer_char(out, '"');
}

static void print_timestamp(buffer *out, const value_form *form, const cf_value *value)
{
    int64_t unit = counts_milliseconds(form) ? 1000 : 1;
    int128 count = ((int128)value->integer + SECONDS_FROM_1970_TO_2000 * MICROSECONDS) / unit;

    if (is_infinite(value))
        buffer_string(out, value->integer > 0 ? "9223372036825200000" : "-9223372036832400000");
    else if (count > INT64_MAX)
        buffer_printf(out, "%" PRIu64, (uint64_t)count);
    else
        append_integer(out, (int64_t)count);
}

/* From "2027-01-02 14:05:00.5+00", where " BC" may follow. */
static void print_zoned(buffer *out, const value_form *form, span text)
{
    enum { AFTER_YEAR = sizeof "-01-02 14:05:00" - 1 };
    const char *month = memchr(text.data, '-', text.size);
    bool is_before_christ = text.data[text.size - 1] == 'C';
    size_t digits =
        (size_t)(form->modifier >= 0 && form->modifier < FRACTION_DIGITS ? form->modifier : FRACTION_DIGITS);
    const char *zone = memrchr(text.data, '+', text.size);
    char rest[] = "-01-02T14:05:00.000000";

    memcpy(rest, month, (size_t)(zone - month));
    rest[strlen("-01-02")] = 'T';
    buffer_char(out, '"');
    if (is_before_christ) {
        long year = strtol(text.data, NULL, 10) - 1;

        buffer_printf(out, "%s%04ld", year ? "-" : "", year);
    } else {
        buffer_string(out, month - text.data > 4 ? "+" : "");
        buffer_append(out, text.data, (size_t)(month - text.data));
    }
    buffer_append(out, rest, AFTER_YEAR + (digits ? digits + 1 : 0));
    buffer_string(out, "Z\"");
}

static void print_interval(buffer *out, interval_parts interval)
{
    int64_t time = interval.microseconds;
    cf_value seconds = value_of_decimal(CF_NUMERIC, time % (60 * MICROSECONDS), FRACTION_DIGITS);

    for (; seconds.scale > 0 && seconds.integer % 10 == 0; seconds.scale--)
        seconds.integer /= 10;
    buffer_printf(out, "\"P%dY%dM%dDT%" PRId64 "H%" PRId64 "M", interval.months / 12, interval.months % 12,
                  interval.days, time / (3600 * MICROSECONDS), time / (60 * MICROSECONDS) % 60);
    value_append_text(out, &seconds);
    buffer_string(out, "S\"");
}

/* The last bit is the lowest of the first byte. */
static void print_bits(value_printer *p, buffer *out, const value_form *form, span bits)
{
    if (form->modifier == 1) {
        buffer_string(out, span_equal(bits, span_of("1")) ? "true" : "false");
        return;
    }

    size_t size = (bits.size + 7) / 8;
    uint8_t *bytes = arena_zeroed(&p->memory, size + 1, 1);

    for (size_t i = 0; bytes && i < bits.size; i++)
        bytes[i / 8] |= (uint8_t)((bits.data[bits.size - 1 - i] == '1') << i % 8);
    append_base64(out, (span){(const char *)bytes, bytes ? size : 0});
}

static void print_point(value_printer *p, buffer *out, span text)
{
    for (const char *const *key = (const char *const[]){"{\"x\":", ",\"y\":", NULL}; *key; key++) {
        cf_value number;

        nested_pass(&text, "(,", NULL);
        nested_take(&text, &of_record, &p->scratch);
        if (!value_from_text(CF_FLOAT8, buffer_span(&p->scratch), &p->memory, &number))
            number = value_without(CF_FLOAT8, CF_NULL);
        buffer_string(out, *key);
        text_json_value(p->text, out, &number, "");
    }
    buffer_char(out, '}');
}

/* An offset of whole hours prints with no minutes. */
static void print_timetz(value_printer *p, buffer *out, span text)
{
    const char *offset = text.data + (text.size > 3 ? text.size - 3 : 0);
    bool is_utc = text.size > 3 && memcmp(offset, "+00", 3) == 0;

    p->scratch.size = 0;
    buffer_append(&p->scratch, text.data, is_utc ? text.size - 3 : text.size);
    buffer_string(&p->scratch, is_utc ? "Z" : text.size > 3 && *offset != ':' ? ":00" : "");
    escape_json_text(out, buffer_span(&p->scratch));
}

/* From "key"=>"value", "other"=>NULL to a string of JSON. */
static void print_hstore(value_printer *p, buffer *out, span text)
{
    buffer json = {0};

    buffer_char(&json, '{');
    for (bool is_key = true; text.size > 0; is_key = !is_key) {
        if (nested_take(&text, &of_array, &p->scratch))
            escape_json_text(&json, buffer_span(&p->scratch));
        else
            buffer_string(&json, "null");
        if (!nested_pass(&text, "=,", NULL) || !nested_pass(&text, "> ", NULL))
            break;
        buffer_char(&json, is_key ? ':' : ',');
    }
    buffer_char(&json, '}');
    escape_json_text(out, buffer_span(&json));
    out->failed |= json.failed;
    buffer_free(&json);
}

static void print_other(value_printer *p, buffer *out, const value_form *form, span text)
{
    if (form->special == IS_BITS)
        print_bits(p, out, form, text);
    else if (form->special == IS_POINT)
        print_point(p, out, text);
    else if (form->special == IS_TIMETZ)
        print_timetz(p, out, text);
    else if (form->special == IS_HSTORE)
        print_hstore(p, out, text);
    else
        escape_json_text(out, text);
}

static void print_scalar(value_printer *p, buffer *out, const value_form *form, const cf_value *value,
                         const char *encoding)
{
    switch (value->type) {
    case CF_INT2:
    case CF_INT4:
    case CF_INT8:
        append_integer(out, value->integer);
        return;
    case CF_NUMERIC:
        print_numeric(out, value);
        return;
    case CF_BYTEA:
        append_base64(out, value_span(value));
        return;
    case CF_DATE:
        append_integer(out, value->integer + (is_infinite(value) ? 0 : DAYS_FROM_1970_TO_2000));
        return;
    case CF_TIME:
        append_integer(out, value->integer / (counts_milliseconds(form) ? 1000 : 1));
        return;
    case CF_TIMESTAMP:
        print_timestamp(out, form, value);
        return;
    case CF_TIMESTAMPTZ:
        if (is_infinite(value))
            break;

        span text = value_text(&p->scratch, value);

        if (!p->scratch.failed)
            print_zoned(out, form, text);
        return;
    case CF_INTERVAL:
        if (interval_is_infinite(interval_parts_of(value->bytes)))
            break;
        print_interval(out, interval_parts_of(value->bytes));
        return;
    case CF_OTHER:
        print_other(p, out, form, text_of_value(p->text, value, encoding));
        return;
    default:
        break;
    }
    text_json_value(p->text, out, value, encoding);
}

static void print_from_text(value_printer *p, buffer *out, const value_form *form, span text, const char *encoding)
{
    cf_value value;

    if (form_read(form, text, &p->memory, &value))
        print_scalar(p, out, form, &value, encoding);
    else
        escape_json_text(out, text_of_bytes(p->text, text, encoding));
}

static void print_array(value_printer *p, buffer *out, const value_form *form, span text, const char *encoding)
{
    while (text.size > 0) {
        char next = *text.data;

        if (nested_pass(&text, "{},", NULL))
            buffer_string(out, next == '{' ? "[" : next == '}' ? "]" : ",");
        else if (nested_take(&text, &of_array, &p->element))
            print_from_text(p, out, form, buffer_span(&p->element), encoding);
        else
            buffer_string(out, "null");
    }
}

/* Where Debezium has a form in which the field keeps its type, it is that. */
static void print_placeholder(buffer *out, const value_form *form)
{
    buffer_string(out, form->is_array ? "[" : "");
    if (form->is_array && form->type >= CF_INT2 && form->type <= CF_INT8)
        for (const char *at = PLACEHOLDER; *at; at++)
            buffer_printf(out, at[1] ? "%d," : "%d", *at);
    else if (form->type == CF_BYTEA || form->special == IS_BITS)
        append_base64(out, span_of(PLACEHOLDER));
    else if (form->type == CF_UUID && form->is_array)
        buffer_string(out, "\"" PLACEHOLDER_UUID "\"");
    else if (form->special == IS_HSTORE)
        escape_json_text(out, span_of("{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}"));
    else
        buffer_string(out, "\"" PLACEHOLDER "\"");
    buffer_string(out, form->is_array ? "]" : "");
}

void debezium_value(value_printer *p, buffer *out, const value_form *form, const cf_value *value, const char *encoding)
{
    if (value->cell == CF_NULL) {
        buffer_string(out, "null");
    } else if (value->cell == CF_UNCHANGED) {
        print_placeholder(out, form);
    } else if (value->type != CF_OTHER) {
        print_scalar(p, out, form, value, encoding);
    } else if (form->is_array && (value->size == 0 || *value->bytes != '{')) {
        text_json_value(p->text, out, value, encoding); /* a JSON array would lose its lower bounds */
    } else {
        (form->is_array ? print_array : print_from_text)(p, out, form, value_span(value), encoding);
        out->failed |= p->memory.failed || p->element.failed;
        if (p->memory.size > 0)
            arena_reset(&p->memory);
    }
    out->failed |= p->scratch.failed;
}

void value_printer_free(value_printer *p)
{
    arena_free(&p->memory);
    buffer_free(&p->element);
    buffer_free(&p->scratch);
}
