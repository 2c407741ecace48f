/* Parses typed values, type by type. */
#include "codec/literal.h"

#include "base/duration.h"
#include "base/scan.h"
#include "base/typed_time.h"

#include <errno.h>
#include <math.h>

#define WHOLE_NUMBERS "a whole number that the type has room for, such as 7, -7 or 1e3"
#define NUMBERS "a number, such as 1.5, .5, 5e-1, NaN or infinity"
#define TIMESTAMPS "\"2027-01-02 14:05:30\", \"2027-01-02T14:05+01\", \"yesterday 2pm\" or \"infinity\""

static const struct {
    const char *name;
    const char *forms;
} types[CF_JSONB + 1] = {
    [CF_BOOL] = {"boolean", "true, false, yes, no, on, off, 1 or 0"},
    [CF_INT2] = {"smallint", WHOLE_NUMBERS},
    [CF_INT4] = {"integer", WHOLE_NUMBERS},
    [CF_INT8] = {"bigint", WHOLE_NUMBERS},
    [CF_FLOAT4] = {"real", NUMBERS},
    [CF_FLOAT8] = {"double precision", NUMBERS},
    [CF_NUMERIC] = {"numeric", NUMBERS},
    [CF_BYTEA] = {"bytea", "\\x and two hex digits for each byte, such as \\xdeadbeef"},
    [CF_UUID] = {"uuid", "32 hex digits, with or without hyphens"},
    [CF_DATE] = {"date", "\"2027-01-02\", \"20270102\", \"today\", \"yesterday\" or \"infinity\""},
    [CF_TIME] = {"time", "\"14:05\", \"14:05:30.25\" or \"2pm\""},
    [CF_TIMESTAMP] = {"timestamp", TIMESTAMPS},
    [CF_TIMESTAMPTZ] = {"timestamp with time zone", TIMESTAMPS},
    [CF_INTERVAL] = {"interval", "\"90min\", \"1 day 2 hours\" or \"01:30:00\""},
};

const char *literal_type_name(cf_type type)
{
    return types[type].name;
}

const char *literal_forms(cf_type type)
{
    return types[type].forms;
}

static bool is_word(const char *text, const char *words)
{
    return take_word(&text, words) && !*text;
}

static void read_printed(literal *l, cf_type type, span text, arena *memory)
{
    cf_value value;

    if (value_from_text(type, text, memory, &value))
        l->as[type] = value;
}

static void take_digits(const char **at, buffer *digits)
{
    for (const char *first = *at; is_digit(**at) || (**at == '_' && *at > first && is_digit((*at)[1])); ++*at)
        if (**at != '_')
            buffer_char(digits, **at);
}

/* Writes the digits out in full, given how many of them come before the point, with no zero that is not needed. */
static void append_plainly(buffer *out, bool negative, span digits, ptrdiff_t point)
{
    for (; digits.size > 0 && digits.data[0] == '0'; digits.size--, point--)
        digits.data++;
    while (digits.size > 0 && digits.data[digits.size - 1] == '0')
        digits.size--;

    ptrdiff_t count = (ptrdiff_t)digits.size;
    point = count > 0 ? point : 0;
    buffer_string(out, negative && count > 0 ? "-" : "");
    buffer_string(out, point <= 0 ? "0" : "");
    for (ptrdiff_t i = point < 0 ? point : 0; i < count || i < point; i++) {
        buffer_string(out, i == point ? "." : "");
        buffer_append(out, i >= 0 && i < count ? &digits.data[i] : "0", 1);
    }
}

/* As the shortest numeric of that value prints, or "" if it is no number. */
static const char *shortest_number(const char *at, arena *memory)
{
    bool negative = !take_one_of(&at, "+") && take_one_of(&at, "-");
    buffer digits = {0};
    buffer out = {0};
    int exponent = 0;

    if (is_word(at, "inf infinity"))
        return negative ? "-Infinity" : "Infinity";
    if (is_word(at, "nan"))
        return "NaN";
    take_digits(&at, &digits);

    ptrdiff_t point = (ptrdiff_t)digits.size;
    if (take_one_of(&at, "."))
        take_digits(&at, &digits);

    bool has_exponent = take_one_of(&at, "eE");
    int direction = has_exponent && !take_one_of(&at, "+") && take_one_of(&at, "-") ? -1 : 1;
    if (digits.size > 0 && (!has_exponent || take_number(&at, 1, 6, &exponent)) && !*at)
        append_plainly(&out, negative, buffer_span(&digits), point + (ptrdiff_t)direction * exponent);
    out.failed |= digits.failed;

    const char *text = arena_take_text(memory, &out);
    buffer_free(&digits);
    buffer_free(&out);
    return text;
}

static void read_numbers(literal *l, const char *text, arena *memory)
{
    l->number = span_of(shortest_number(text, memory));
    for (cf_type type = CF_INT2; type <= CF_INT8; type++)
        read_printed(l, type, l->number, memory);
    read_printed(l, CF_NUMERIC, l->number, memory);
    for (cf_type type = CF_FLOAT4; type <= CF_FLOAT8; type++) {
        cf_value value;
        double number;

        errno = 0;
        if (float_from_text(type, l->number.data, &value) && cf_value_double(&value, &number) &&
            !(errno == ERANGE && (number == 0 || isinf(number))))
            l->as[type] = value;
    }
}

/* The text without the `ignored` characters, as a bytea prints. */
static span as_hex(const char *text, const char *ignored, arena *memory)
{
    char *hex = arena_alloc(memory, strlen(text) + 2);
    size_t size = 2;

    if (!hex)
        return span_of("");
    hex[0] = '\\';
    hex[1] = 'x';
    for (; *text; text++)
        if (!strchr(ignored, *text))
            hex[size++] = *text;
    return (span){hex, size};
}

static void read_bytes(literal *l, const char *text, arena *memory)
{
    const char *at = skip_blanks(text);
    cf_value bytes;

    if (value_from_text(CF_BYTEA, as_hex(text, BLANKS "{-}", memory), memory, &bytes) &&
        bytes_are_valid(value_span(&bytes), CF_UUID))
        l->as[CF_UUID] = value_of_bytes(CF_UUID, bytes.bytes, bytes.size);
    l->is_hex = take_one_of(&at, "\\") && take_one_of(&at, "xX");
    if (l->is_hex)
        read_printed(l, CF_BYTEA, as_hex(at, BLANKS, memory), memory);
    else if (!strchr(text, '\\'))
        l->as[CF_BYTEA] = value_of_bytes(CF_BYTEA, text, strlen(text));
}

/* As on the server, a type ignores the parts that it has no place for. */
static void read_times(literal *l, const char *text)
{
    cf_error ignored;
    typed_time t;
    cf_time moment;

    if (cf_time_parse(text, &moment, &ignored))
        l->as[CF_TIMESTAMPTZ] = value_of_integer(CF_TIMESTAMPTZ, moment);
    if (!typed_time_parse(text, &t, &ignored) || (*t.zone && !value_present(&l->as[CF_TIMESTAMPTZ])))
        return;
    l->as[CF_TIMESTAMP] = value_of_integer(CF_TIMESTAMP, typed_time_wall(&t));
    if (t.has_day)
        l->as[CF_DATE] = value_of_integer(CF_DATE, t.day);
    if (t.has_clock)
        l->as[CF_TIME] = value_of_integer(CF_TIME, t.clock);
}

static void read_interval(literal *l, const char *text, arena *memory)
{
    char *bytes = arena_alloc(memory, storage_rules[CF_INTERVAL].width);
    duration d;

    if (!bytes || !duration_parse(text, &d))
        return;

    int128 days = d.microseconds / MICROSECONDS_IN_DAY;
    store_be64(bytes, (uint64_t)(d.microseconds % MICROSECONDS_IN_DAY));
    store_be32(bytes + 8, (uint32_t)days);
    store_be32(bytes + 12, (uint32_t)d.months);
    if (days == (int32_t)days && d.months == (int32_t)d.months)
        l->as[CF_INTERVAL] = value_of_bytes(CF_INTERVAL, bytes, storage_rules[CF_INTERVAL].width);
}

void literal_parse(const char *text, arena *memory, literal *l)
{
    span bare = span_of(skip_blanks(text));

    while (bare.size > 0 && strchr(BLANKS, bare.data[bare.size - 1]))
        bare.size--;

    const char *trimmed = arena_text(memory, bare.data, bare.size);
    bool is_true = is_word(trimmed, "t tr tru true y ye yes on 1");
    *l = (literal){0};
    if (is_true || is_word(trimmed, "f fa fal fals false n no of off 0"))
        l->as[CF_BOOL] = value_of_integer(CF_BOOL, is_true);
    read_numbers(l, trimmed, memory);
    read_bytes(l, text, memory);
    read_times(l, trimmed);
    read_interval(l, trimmed, memory);

    /* The printed forms reach further than the typed ones: to infinity, and past the year 9999. */
    if (strstr(l->number.data, "Infinity"))
        bare = span_of(*trimmed == '-' ? "-infinity" : "infinity");
    for (cf_type type = CF_DATE; type <= CF_INTERVAL; type++)
        read_printed(l, type, bare, memory);
}

static span without_trailing_zeros(span text)
{
    if (!memchr(text.data, '.', text.size))
        return text;
    while (text.data[text.size - 1] == '0')
        text.size--;
    text.size -= text.data[text.size - 1] == '.';
    return text;
}

static int128 interval_length(const cf_value *interval)
{
    int128 days = (int32_t)load_be32(interval->bytes + 8);

    return duration_length(
        &(duration){.months = (int32_t)load_be32(interval->bytes + 12),
                    .microseconds = days * MICROSECONDS_IN_DAY + (int64_t)load_be64(interval->bytes)});
}

bool literal_equals(const literal *l, const cf_value *value, buffer *scratch)
{
    const cf_value *typed = &l->as[value->type];
    double a, b;

    if (!value_present(typed))
        return false;
    if (cf_value_double(typed, &a) && cf_value_double(value, &b))
        return a == b || (isnan(a) && isnan(b));
    if (value->type == CF_NUMERIC)
        return span_equal(without_trailing_zeros(value_text(scratch, value)), l->number);
    if (value->type == CF_INTERVAL)
        return interval_length(typed) == interval_length(value);
    return value_identical(typed, value);
}
