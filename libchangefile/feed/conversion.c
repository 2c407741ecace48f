/* A type follows from the column's declaration alone, so that it is the same for every reading. */
#include "feed/conversion.h"

#include "base/character.h"
#include "codec/nested_text.h"

/* Engines read a wider decimal as a double, or not at all. */
enum { MOST_DIGITS = 38, MONEY_DIGITS = 19 };

static arrow_type decimal_type(int whole_digits, int scale, bool is_list)
{
    return whole_digits + scale > MOST_DIGITS ? (arrow_type){.kind = ARROW_TEXT, .is_list = is_list}
                                              : (arrow_type){ARROW_DECIMAL, whole_digits + scale, scale, is_list};
}

/* The modifier has the precision above, and a signed scale in its lowest eleven bits. */
static arrow_type numeric_type(const value_form *form)
{
    enum { HEADER_SIZE = 4, SCALE_SIGN = 1024 };

    if (form->special == IS_MONEY)
        return decimal_type(MONEY_DIGITS - 2, 2, form->is_array);
    if (form->modifier < HEADER_SIZE)
        return (arrow_type){.kind = ARROW_TEXT, .is_list = form->is_array};

    int precision = (form->modifier - HEADER_SIZE) >> 16;
    int scale = (((form->modifier - HEADER_SIZE) & (2 * SCALE_SIGN - 1)) ^ SCALE_SIGN) - SCALE_SIGN;

    if (precision == 0)
        return TEXT_TYPE;
    return decimal_type(precision > scale ? precision - scale : 0, scale > 0 ? scale : 0, form->is_array);
}

arrow_type arrow_type_of(const value_form *form)
{
    static const arrow_kind kinds[] = {[CF_OTHER] = ARROW_TEXT,          [CF_BOOL] = ARROW_BOOL,
                                       [CF_INT2] = ARROW_INT16,          [CF_INT4] = ARROW_INT32,
                                       [CF_INT8] = ARROW_INT64,          [CF_FLOAT4] = ARROW_FLOAT32,
                                       [CF_FLOAT8] = ARROW_FLOAT64,      [CF_TEXT] = ARROW_TEXT,
                                       [CF_BYTEA] = ARROW_BINARY,        [CF_UUID] = ARROW_UUID,
                                       [CF_DATE] = ARROW_DATE,           [CF_TIME] = ARROW_TIME,
                                       [CF_TIMESTAMP] = ARROW_TIMESTAMP, [CF_TIMESTAMPTZ] = ARROW_TIMESTAMPTZ,
                                       [CF_INTERVAL] = ARROW_INTERVAL,   [CF_JSON] = ARROW_JSON,
                                       [CF_JSONB] = ARROW_JSON};

    return form->type == CF_NUMERIC ? numeric_type(form)
                                    : (arrow_type){.kind = kinds[form->type], .is_list = form->is_array};
}

static int larger(int a, int b)
{
    return a > b ? a : b;
}

static bool is_integer(arrow_type type)
{
    return type.kind >= ARROW_INT16 && type.kind <= ARROW_INT64;
}

static int whole_digits(arrow_type type)
{
    return type.kind == ARROW_INT16   ? 5
           : type.kind == ARROW_INT32 ? 10
           : type.kind == ARROW_INT64 ? 19
                                      : type.precision - type.scale;
}

arrow_type arrow_type_widen(arrow_type a, arrow_type b)
{
    if (a.is_list != b.is_list)
        return TEXT_TYPE;
    if ((a.kind == b.kind && a.kind != ARROW_DECIMAL) || (is_integer(a) && is_integer(b)))
        return a.kind > b.kind ? a : b;
    if ((is_integer(a) || a.kind == ARROW_DECIMAL) && (is_integer(b) || b.kind == ARROW_DECIMAL))
        return decimal_type(larger(whole_digits(a), whole_digits(b)), larger(a.scale, b.scale), a.is_list);
    return (arrow_type){.kind = ARROW_TEXT, .is_list = a.is_list};
}

static bool is_utf8(span text)
{
    for (size_t at = 0, length; at < text.size; at += length) {
        bool is_ascii = at + 8 <= text.size && !(load_le64(text.data + at) & 0x8080808080808080u);

        if ((length = is_ascii ? 8 : utf8_length((span){text.data + at, text.size - at})) == 0)
            return false;
    }
    return true;
}

static int128 power_of_ten(int exponent)
{
    static const int64_t powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000, 10000000, 100000000, 1000000000};
    int128 power = powers[exponent % 9];

    for (; exponent >= 9; exponent -= 9)
        power *= powers[9];
    return power;
}

static bool read_digits(span text, int128 *number, int *scale)
{
    const char *point = memchr(text.data, '.', text.size);
    bool is_negative = *text.data == '-';

    *number = 0;
    *scale = point ? (int)(text.data + text.size - point - 1) : 0;
    for (const char *at = text.data + is_negative; at < text.data + text.size; at++)
        if (at != point && (*at < '0' || *at > '9' || __builtin_mul_overflow(*number, 10, number) ||
                            __builtin_add_overflow(*number, is_negative ? '0' - *at : *at - '0', number)))
            return false;
    return true;
}

/* A column that was added with a default, or that rests on a domain, need not keep to its modifier. */
static bool convert_decimal(const arrow_type *type, const cf_value *value, int128 *result)
{
    int128 number = value->integer;
    int scale = value->scale;

    if ((value->cell == CF_BYTES && !read_digits(value_span(value), &number, &scale)) || scale > type->scale ||
        (scale < type->scale && __builtin_mul_overflow(number, power_of_ten(type->scale - scale), &number)))
        return false;

    int128 limit = power_of_ten(type->precision);

    *result = number;
    return number < limit && number > -limit;
}

static bool convert_scalar(converter *c, const arrow_type *type, const cf_value *value, const char *encoding,
                           cell *result)
{
    const storage_rule *rule = &storage_rules[value->type];

    result->is_null = false;
    switch (type->kind) {
    case ARROW_TEXT:
    case ARROW_JSON:
        return is_utf8(result->bytes = text_of_value(&c->text, value, encoding));
    case ARROW_BINARY:
    case ARROW_UUID:
    case ARROW_INTERVAL:
        result->bytes = value_span(value);
        return type->kind != ARROW_INTERVAL || !interval_is_infinite(interval_parts_of(value->bytes));
    case ARROW_DECIMAL:
        return convert_decimal(type, value, &result->number);
    case ARROW_DATE:
        result->number = value->integer + DAYS_FROM_1970_TO_2000;
        return value->integer != rule->least && value->integer != rule->most && result->number < INT32_MAX;
    case ARROW_TIMESTAMP:
    case ARROW_TIMESTAMPTZ:
        result->number = (int128)value->integer + SECONDS_FROM_1970_TO_2000 * MICROSECONDS;
        return value->integer != rule->least && result->number < INT64_MAX;
    default:
        result->number = value->integer;
        return type->kind != ARROW_TIME || value->integer < MICROSECONDS_IN_DAY;
    }
}

static bool convert_value_into(converter *c, node *n, const cf_value *value, const char *encoding)
{
    cell result;

    if (!convert_scalar(c, &n->type, value, encoding, &result))
        return false;
    node_add(n, &result);
    return true;
}

static bool convert_text_into(converter *c, node *n, const value_form *form, span text, const char *encoding)
{
    cf_value value = value_of_bytes(CF_OTHER, text.data, text.size);

    if (c->memory.size > 0 && !c->memory.failed)
        arena_reset(&c->memory);
    return (n->type.kind == ARROW_TEXT || form_read(form, text, &c->memory, &value)) &&
           convert_value_into(c, n, &value, encoding);
}

/* A list has one dimension, and counts from 1. */
static bool convert_list_into(converter *c, node *list, const value_form *form, span text, const char *encoding)
{
    node *elements = list->children;
    int64_t before = elements->length;

    if (!nested_pass(&text, "{", NULL))
        return false;
    for (; text.size > 0 && *text.data != '}'; nested_pass(&text, ",", NULL)) {
        bool is_nested = *text.data == '{';

        if (!is_nested && !nested_take(&text, &of_array, &c->element)) {
            node_add_null(elements);
        } else if (is_nested || !convert_text_into(c, elements, form, buffer_span(&c->element), encoding)) {
            node_cut(elements, before);
            return false;
        }
    }
    node_end_value(list);
    return true;
}

bool convert_into(converter *c, node *n, const value_form *form, const cf_value *value, const char *encoding)
{
    if (n->type.kind == ARROW_LIST)
        return convert_list_into(c, n, form, value_span(value), encoding);
    return value->type == CF_OTHER ? convert_text_into(c, n, form, value_span(value), encoding)
                                   : convert_value_into(c, n, value, encoding);
}

span convert_to_text(converter *c, const cf_value *value, const char *encoding)
{
    span text = text_of_value(&c->text, value, encoding);
    cf_value bytes = value_of_bytes(CF_BYTEA, value->bytes, value->size);

    return is_utf8(text) ? text : value_text(&c->element, &bytes);
}

bool converter_check(const converter *c, cf_error *error)
{
    return charset_check(&c->text.charset, error) &&
           (!(text_failed(&c->text) || c->memory.failed || c->element.failed) || fail_memory(error));
}

void converter_free(converter *c)
{
    text_clear(&c->text);
    arena_free(&c->memory);
    buffer_free(&c->element);
}
