#include "stream/condition.h"

#include "codec/table.h"
#include "codec/value.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static int truth_of(const char *text)
{
    static const char *const words[] = {"f", "t", "false", "true", "n", "y", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < LENGTH(words); i++)
        if (strcasecmp(text, words[i]) == 0)
            return (int)(i % 2);
    return -1;
}

static void parse_value(condition *c)
{
    char in_utc[128];
    cf_error ignored;
    char *end;

    errno = 0;
    c->integer = strtoll(c->text, &end, 10);
    c->is_integer = *c->text && !*end && errno == 0;
    c->real = strtod(c->text, &end);
    c->is_float = *c->text && !*end;
    c->truth = truth_of(c->text);
    c->is_local_time = cf_time_parse(c->text, &c->local_time, &ignored);
    snprintf(in_utc, sizeof in_utc, "%s UTC", c->text);
    c->is_plain_time = cf_time_parse(in_utc, &c->plain_time, &ignored);
}

bool condition_parse(const char *text, arena *memory, condition *result, cf_error *error)
{
    const char *at = text;

    *result = (condition){0};
    if (strchr(text, '=') && !pattern_parse(&at, "=", memory, &result->column, error))
        return false;
    if (*at != '=' || result->column.part_count != 1) {
        fail(error, CF_ERROR_USAGE, "condition \"%s\" is not of the form COLUMN=VALUE", text);
        return with_hint(error, "Write it as in id=7, and choose the table apart from it.");
    }

    /* In "id = 7", the space is no part of the value. */
    span value = span_of(at + 1 + (at[-1] == ' ' && at[1] == ' '));
    bool quoted = value.size >= 2 && value.data[0] == '\'' && value.data[value.size - 1] == '\'';
    result->text = arena_text(memory, value.data + quoted, value.size - 2 * (size_t)quoted);
    result->is_null = !quoted && strcasecmp(result->text, "null") == 0;
    parse_value(result);
    return !memory->failed || fail_memory(error);
}

int condition_column(condition *c, const cf_table *table, charset *names)
{
    if (c->table == table)
        return c->index;
    table_assign(&c->table, table);
    c->index = -1;
    for (int i = 0; i < table->column_count; i++) {
        span name = charset_to_utf8(names, table->encoding, span_of(table->columns[i].name));

        if (name_matches(&c->column.parts[0], name) &&
            (c->index < 0 || span_equal(name, span_of(c->column.parts[0].typed))))
            c->index = i;
    }
    c->column.matched |= c->index >= 0;
    return c->index;
}

static span trim_end(span text, char filler)
{
    while (text.size > 0 && text.data[text.size - 1] == filler)
        text.size--;
    return text;
}

static span shortest_decimal(span text)
{
    return memchr(text.data, '.', text.size) ? trim_end(trim_end(text, '0'), '.') : text;
}

static bool same_uuid(span printed, const char *typed)
{
    for (size_t i = 0; i < printed.size; i++) {
        typed += strspn(typed, "{-");
        if (printed.data[i] != '-' && printed.data[i] != tolower((unsigned char)*typed++))
            return false;
    }
    return !typed[*typed == '}'];
}

static bool float_matches(const condition *c, const cf_value *value)
{
    double number;

    return c->is_float && cf_value_double(value, &number) &&
           (number == (value->type == CF_FLOAT4 ? (float)c->real : c->real) || (isnan(number) && isnan(c->real)));
}

bool condition_holds(const condition *c, const cf_table *table, const cf_value *row, charset *names, buffer *scratch)
{
    if (!row || c->index < 0)
        return false;

    const cf_value *value = &row[c->index];
    span typed = span_of(c->text);
    if (!value_present(value))
        return value->cell == CF_NULL && c->is_null;
    if (value->type >= CF_INT2 && value->type <= CF_INT8)
        return c->is_integer && value->integer == c->integer;
    if (value->type == CF_BOOL)
        return value->integer == c->truth;
    if (value->type == CF_FLOAT4 || value->type == CF_FLOAT8)
        return float_matches(c, value);
    if (value->type == CF_TIMESTAMPTZ && c->is_local_time)
        return value->integer == c->local_time;
    if (value->type == CF_TIMESTAMP && c->is_plain_time)
        return value->integer == c->plain_time;

    span printed = charset_to_utf8(names, table->encoding, value_text(scratch, value));
    if (value->type == CF_UUID)
        return same_uuid(printed, c->text);
    if (value->type == CF_NUMERIC)
        return span_equal(shortest_decimal(printed), shortest_decimal(typed));
    if (strcmp(table->columns[c->index].base_type.name, "bpchar") == 0)
        return span_equal(trim_end(printed, ' '), trim_end(typed, ' '));
    return span_equal(printed, typed);
}
