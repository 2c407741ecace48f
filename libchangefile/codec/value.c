/* Checks values against their storage types, and gives them out. */
#include "codec/value.h"

#include "base/clock.h"

#define LARGEST_DECIMAL INT64_C(999999999999999999)

const storage_rule storage_rules[] = {
    [CF_OTHER] = {"text", 25, 0, false, true, 0, 0},
    [CF_BOOL] = {"bool", 16, 1, true, false, 0, 1},
    [CF_INT2] = {"int2", 21, 2, true, false, INT16_MIN, INT16_MAX},
    [CF_INT4] = {"int4", 23, 4, true, false, INT32_MIN, INT32_MAX},
    [CF_INT8] = {"int8", 20, 8, true, false, INT64_MIN, INT64_MAX},
    [CF_FLOAT4] = {"float4", 700, 4, true, false, 0, UINT32_MAX},
    [CF_FLOAT8] = {"float8", 701, 8, true, false, INT64_MIN, INT64_MAX},
    [CF_NUMERIC] = {"numeric", 1700, 0, true, true, -LARGEST_DECIMAL, LARGEST_DECIMAL},
    [CF_TEXT] = {"text", 25, 0, false, true, 0, 0},
    [CF_BYTEA] = {"bytea", 17, 0, false, true, 0, 0},
    [CF_UUID] = {"uuid", 2950, 16, false, true, 0, 0},
    [CF_DATE] = {"date", 1082, 4, true, false, INT32_MIN, INT32_MAX},
    [CF_TIME] = {"time", 1083, 8, true, false, 0, 86400 * MICROSECONDS},
    [CF_TIMESTAMP] = {"timestamp", 1114, 8, true, false, INT64_MIN, INT64_MAX},
    [CF_TIMESTAMPTZ] = {"timestamptz", 1184, 8, true, false, INT64_MIN, INT64_MAX},
    [CF_INTERVAL] = {"interval", 1186, 16, false, true, 0, 0},
    [CF_JSON] = {"json", 114, 0, false, true, 0, 0},
    [CF_JSONB] = {"jsonb", 3802, 0, false, true, 0, 0},
};

const pinned_setting pinned_settings[] = {
    {"DateStyle", "ISO, MDY"},   {"IntervalStyle", "postgres"},    {"TimeZone", "UTC"},
    {"extra_float_digits", "3"}, {"bytea_output", "hex"},          {"lc_monetary", "C"},
    {"search_path", ""},         {"quote_all_identifiers", "off"}, {"standard_conforming_strings", "on"},
    {"array_nulls", "on"},       {"xmloption", "content"},         {"transform_null_equals", "off"},
};

void append_pinned_settings(buffer *sql)
{
    for (size_t i = 0; i < LENGTH(pinned_settings); i++)
        buffer_printf(sql, "SET %s = '%s';\n", pinned_settings[i].name, pinned_settings[i].value);
}

static size_t skip_digits(span text, size_t at)
{
    while (at < text.size && text.data[at] >= '0' && text.data[at] <= '9')
        at++;
    return at;
}

static bool is_numeric_text(span text)
{
    enum { MOST_WHOLE_DIGITS = 131072, MOST_FRACTION_DIGITS = 16383 };
    size_t first = text.size > 0 && text.data[0] == '-';
    size_t point = skip_digits(text, first);

    if (point == first)
        return span_equal(text, span_of("NaN")) || span_equal(text, span_of("Infinity")) ||
               span_equal(text, span_of("-Infinity"));
    if (point - first > MOST_WHOLE_DIGITS || (text.data[first] == '0' && point - first > 1))
        return false;
    return point == text.size ||
           (text.data[point] == '.' && point + 1 < text.size && text.size - point - 1 <= MOST_FRACTION_DIGITS &&
            skip_digits(text, point + 1) == text.size);
}

bool bytes_are_valid(span bytes, cf_type type)
{
    const storage_rule *rule = &storage_rules[type];

    if (!rule->bytes || bytes.size > VALUE_SIZE_LIMIT)
        return false;
    return type == CF_NUMERIC ? is_numeric_text(bytes) : rule->width == 0 || bytes.size == rule->width;
}

bool value_is_valid(const cf_value *value, cf_type type)
{
    const storage_rule *rule = &storage_rules[type];

    if (value->cell == CF_INTEGER)
        return rule->integer && value->integer >= rule->least && value->integer <= rule->most &&
               value->scale <= (type == CF_NUMERIC ? LARGEST_SCALE : 0);
    return value->cell == CF_BYTES ? bytes_are_valid(value_span(value), type) : !value_present(value);
}

size_t row_size(const cf_value *row, int column_count)
{
    size_t size = 0;

    for (int i = 0; row && i < column_count; i++) {
        if (row[i].cell > CF_BYTES)
            size += stored_expanded_size(value_span(&row[i]));
        else
            size += row[i].cell == CF_BYTES ? row[i].size : row[i].cell == CF_INTEGER ? 8 : 0;
    }
    return size;
}

bool row_is_whole(const cf_value *row, int column_count)
{
    for (int i = 0; row && i < column_count; i++)
        if (row[i].cell == CF_UNCHANGED)
            return false;
    return row != NULL;
}

bool cf_value_bool(const cf_value *value, bool *result)
{
    if (value->cell != CF_INTEGER || value->type != CF_BOOL)
        return false;
    *result = value->integer != 0;
    return true;
}

bool cf_value_int64(const cf_value *value, int64_t *result)
{
    if (value->cell != CF_INTEGER || value->type < CF_INT2 || value->type > CF_INT8)
        return false;
    *result = value->integer;
    return true;
}

bool cf_value_double(const cf_value *value, double *result)
{
    if (value->cell != CF_INTEGER || (value->type != CF_FLOAT4 && value->type != CF_FLOAT8))
        return false;
    if (value->type == CF_FLOAT8) {
        memcpy(result, &value->integer, sizeof *result);
    } else {
        float single;

        memcpy(&single, &(uint32_t){(uint32_t)value->integer}, sizeof single);
        *result = single;
    }
    return true;
}

bool cf_value_timestamp(const cf_value *value, cf_time *result)
{
    if (value->cell != CF_INTEGER || (value->type != CF_TIMESTAMP && value->type != CF_TIMESTAMPTZ))
        return false;
    *result = value->integer;
    return true;
}
