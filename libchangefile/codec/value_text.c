/* Natively stored values, printed as PostgreSQL prints them. */
#include "codec/value.h"

#include "base/clock.h"

#define DAY (86400 * MICROSECONDS)

enum { LONGEST_TEXT = 128 };

/* At least `width` digits, which must be at most 20. */
static char *put_digits(char *out, uint64_t number, int width)
{
    char digits[40];
    char *end = digits + 20;
    char *first = end;

    do {
        *--first = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0 || end - first < width);
    memcpy(out, first, 20);
    return out + (end - first);
}

static char *put_two(char *out, char before, uint64_t number)
{
    out[0] = before;
    out[1] = (char)('0' + number / 10);
    out[2] = (char)('0' + number % 10);
    return out + 3;
}

static uint64_t magnitude(int64_t number)
{
    return number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
}

static char *put_decimal(char *out, int64_t integer, int scale)
{
    if (integer < 0)
        *out++ = '-';
    out = put_digits(out, magnitude(integer), scale + 1);
    if (scale == 0)
        return out;
    memmove(out - scale + 1, out - scale, (size_t)scale);
    out[-scale] = '.';
    return out + 1;
}

static char *put_clock(char *out, uint64_t microseconds)
{
    uint64_t seconds = microseconds / MICROSECONDS;

    out = put_digits(out, seconds / 3600, 2);
    out = put_two(out, ':', seconds / 60 % 60);
    out = put_two(out, ':', seconds % 60);
    if (microseconds % MICROSECONDS == 0)
        return out;
    *out++ = '.';
    out = put_digits(out, microseconds % MICROSECONDS, 6);
    while (out[-1] == '0')
        out--;
    return out;
}

/* Counts in 400-year eras whose years begin in March, so that the leap day comes last. */
static char *put_date(char *out, int64_t days, bool *before_christ)
{
    enum { ERA_DAYS = 146097, JANUARY_AND_FEBRUARY_2000 = 60 };
    int64_t since_march = days - JANUARY_AND_FEBRUARY_2000;
    int64_t era = since_march / ERA_DAYS - (since_march % ERA_DAYS < 0);
    int64_t day = since_march - era * ERA_DAYS;
    int64_t year = (day - day / 1460 + day / 36524 - day / (ERA_DAYS - 1)) / 365;

    day -= year * 365 + year / 4 - year / 100;
    int64_t month = (day * 5 + 2) / 153;
    day -= (month * 153 + 2) / 5;
    year += 2000 + era * 400 + (month >= 10);
    *before_christ = year <= 0;
    out = put_digits(out, (uint64_t)(year <= 0 ? 1 - year : year), 4);
    out = put_two(out, '-', (uint64_t)((month + 2) % 12 + 1));
    return put_two(out, '-', (uint64_t)day + 1);
}

static char *put_moment(char *out, const cf_value *value)
{
    const storage_rule *rule = &storage_rules[value->type];
    int64_t number = value->integer;
    bool before_christ;

    if (number == rule->least || number == rule->most)
        return stpcpy(out, number < 0 ? "-infinity" : "infinity");
    if (value->type == CF_DATE) {
        out = put_date(out, number, &before_christ);
    } else {
        out = put_date(out, number / DAY - (number % DAY < 0), &before_christ);
        *out++ = ' ';
        out = put_clock(out, (uint64_t)((number % DAY + DAY) % DAY));
        if (value->type == CF_TIMESTAMPTZ)
            out = stpcpy(out, "+00");
    }
    return before_christ ? stpcpy(out, " BC") : out;
}

static char *put_interval(char *out, const char *bytes)
{
    interval_parts interval = interval_parts_of(bytes);
    int64_t time = interval.microseconds;
    const struct {
        int32_t count;
        const char *unit;
    } parts[] = {{interval.months / 12, " year"}, {interval.months % 12, " mon"}, {interval.days, " day"}};
    const char *start = out;
    bool after_negative = false;

    if (interval_is_infinite(interval))
        return stpcpy(out, time < 0 ? "-infinity" : "infinity");
    for (size_t i = 0; i < LENGTH(parts); i++) {
        if (parts[i].count == 0)
            continue;
        out = stpcpy(out, out == start ? "" : after_negative && parts[i].count > 0 ? " +" : " ");
        out = stpcpy(put_decimal(out, parts[i].count, 0), parts[i].unit);
        out = stpcpy(out, parts[i].count == 1 ? "" : "s");
        after_negative = parts[i].count < 0;
    }
    if (time == 0 && out != start)
        return out;
    out = stpcpy(out, out == start ? "" : " ");
    out = stpcpy(out, time < 0 ? "-" : after_negative ? "+" : "");
    return put_clock(out, magnitude(time));
}

static char *put_hex(char *out, const char *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";

    for (size_t i = 0; i < size; i++) {
        *out++ = digits[(uint8_t)bytes[i] >> 4];
        *out++ = digits[bytes[i] & 15];
    }
    return out;
}

static char *put_uuid(char *out, const char *bytes)
{
    out = put_hex(out, bytes, 4);
    for (int at = 4; at <= 10; at += 2) {
        *out++ = '-';
        out = put_hex(out, bytes + at, 2);
    }
    return put_hex(out, bytes + 12, 4);
}

void append_hex(buffer *out, span bytes)
{
    enum { PIECE = 16384 };

    for (size_t at = 0; at < bytes.size; at += PIECE) {
        size_t size = bytes.size - at < PIECE ? bytes.size - at : PIECE;
        char *room = buffer_extend(out, size * 2);

        if (room)
            put_hex(room, bytes.data + at, size);
    }
}

void append_integer(buffer *out, int64_t integer)
{
    char *room = buffer_reserve(out, LONGEST_TEXT);

    if (room)
        out->size += (size_t)(put_decimal(room, integer, 0) - room);
}

static char *put_short_value(char *out, const cf_value *value)
{
    switch (value->type) {
    case CF_BOOL:
        *out = value->integer ? 't' : 'f';
        return out + 1;
    case CF_UUID:
        return put_uuid(out, value->bytes);
    case CF_TIME:
        return put_clock(out, (uint64_t)value->integer);
    case CF_DATE:
    case CF_TIMESTAMP:
    case CF_TIMESTAMPTZ:
        return put_moment(out, value);
    case CF_INTERVAL:
        return put_interval(out, value->bytes);
    default:
        return put_decimal(out, value->integer, value->scale);
    }
}

void value_append_text(buffer *out, const cf_value *value)
{
    double number;

    if (value_is_text(value)) {
        buffer_append(out, value->bytes, value->size);
    } else if (value->type == CF_BYTEA) {
        buffer_string(out, "\\x");
        append_hex(out, value_span(value));
    } else if (cf_value_double(value, &number)) {
        append_float(out, number, value->type == CF_FLOAT4);
    } else {
        char *room = buffer_reserve(out, LONGEST_TEXT);

        if (room)
            out->size += (size_t)(put_short_value(room, value) - room);
    }
}

span value_text(buffer *scratch, const cf_value *value)
{
    if (value_is_text(value))
        return value_span(value);
    scratch->size = 0;
    value_append_text(scratch, value);
    return buffer_span(scratch);
}
