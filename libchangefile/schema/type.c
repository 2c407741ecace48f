/* The names of types, and constants that are checked as they are copied. */
#include "schema/type.h"

#include "base/escape.h"
#include "codec/table.h"
#include "codec/value.h"

enum { MODIFIER_HEADER = 4 };

typedef enum modifier_style { NO_MODIFIER, LENGTH_WITH_HEADER, PLAIN_NUMBER, DIGITS, INTERVAL_FIELDS } modifier_style;

typedef struct standard_type {
    const char *name;
    const char *before;
    const char *after;
    modifier_style style;
    bool needs_modifier; /* without one, the standard name means a length of 1 */
} standard_type;

static const standard_type standard_types[] = {
    {"bool", "boolean", "", NO_MODIFIER, false},
    {"int2", "smallint", "", NO_MODIFIER, false},
    {"int4", "integer", "", NO_MODIFIER, false},
    {"int8", "bigint", "", NO_MODIFIER, false},
    {"float4", "real", "", NO_MODIFIER, false},
    {"float8", "double precision", "", NO_MODIFIER, false},
    {"text", "text", "", NO_MODIFIER, false},
    {"numeric", "numeric", "", DIGITS, false},
    {"varchar", "character varying", "", LENGTH_WITH_HEADER, false},
    {"bpchar", "character", "", LENGTH_WITH_HEADER, true},
    {"bit", "bit", "", PLAIN_NUMBER, true},
    {"varbit", "bit varying", "", PLAIN_NUMBER, false},
    {"time", "time", " without time zone", PLAIN_NUMBER, false},
    {"timetz", "time", " with time zone", PLAIN_NUMBER, false},
    {"timestamp", "timestamp", " without time zone", PLAIN_NUMBER, false},
    {"timestamptz", "timestamp", " with time zone", PLAIN_NUMBER, false},
    {"interval", "interval", "", INTERVAL_FIELDS, false},
};

static void append_interval_fields(buffer *out, uint32_t modifier)
{
    enum { ALL_FIELDS = 0x7FFF, FULL_PRECISION = 0xFFFF };
    static const struct {
        int bit;
        const char *name;
    } fields[] = {{2, "year"}, {1, "month"}, {3, "day"}, {10, "hour"}, {11, "minute"}, {12, "second"}};
    const char *first = NULL;
    const char *last = NULL;

    for (size_t i = 0; modifier >> 16 != ALL_FIELDS && i < LENGTH(fields); i++) {
        if (modifier >> 16 >> fields[i].bit & 1) {
            first = first ? first : fields[i].name;
            last = fields[i].name;
        }
    }
    if (first)
        buffer_printf(out, " %s%s%s", first, first == last ? "" : " to ", first == last ? "" : last);
    if ((modifier & 0xFFFF) != FULL_PRECISION)
        buffer_printf(out, "(%u)", modifier & 0xFFFF);
}

static void append_modifier(buffer *out, modifier_style style, int32_t modifier)
{
    int32_t bare = modifier - MODIFIER_HEADER;

    if (style == LENGTH_WITH_HEADER || style == PLAIN_NUMBER)
        buffer_printf(out, "(%d)", style == PLAIN_NUMBER ? modifier : bare);
    else if (style == DIGITS) /* the scale is 11 bits, with a sign */
        buffer_printf(out, "(%d,%d)", bare >> 16, ((bare & 0x7FF) ^ 1024) - 1024);
    else if (style == INTERVAL_FIELDS)
        append_interval_fields(out, (uint32_t)modifier);
}

static bool append_standard_name(buffer *out, const cf_type_name *type, int32_t modifier)
{
    for (size_t i = 0; type_is_builtin(type) && i < LENGTH(standard_types); i++) {
        const standard_type *standard = &standard_types[i];

        if (strcmp(standard->name, type->name) != 0 || (standard->needs_modifier && modifier < 0))
            continue;
        buffer_string(out, standard->before);
        if (modifier >= 0)
            append_modifier(out, standard->style, modifier);
        buffer_string(out, standard->after);
        return true;
    }
    return false;
}

void type_append_sql(buffer *out, const cf_type_name *type, bool with_modifier)
{
    /* The other standard names are keywords, which no search path can give another meaning. */
    if (type_is_builtin(type) && strcmp(type->name, "text") == 0)
        buffer_string(out, "pg_catalog.");
    if (!append_standard_name(out, type, with_modifier ? type->modifier : -1)) {
        escape_qualified(out, type->schema, type->name);
        for (const char *at = type->arguments, *end; with_modifier && *at; at = end + (*end == ',')) {
            end = strchrnul(at, ',');
            buffer_char(out, at == type->arguments ? '(' : ',');
            escape_literal(out, (span){at, (size_t)(end - at)});
            if (!*end || !end[1])
                buffer_char(out, ')');
        }
    }
    if (type->array)
        buffer_string(out, "[]");
}

static void append_name_as_printed(buffer *out, const char *name)
{
    bool plain = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")] && *name > '9';

    if (plain && strcmp(name, "char") != 0 && strcmp(name, "bit") != 0)
        buffer_string(out, name);
    else
        escape_identifier(out, name);
}

void type_append_display(buffer *out, const cf_type_name *type)
{
    if (!append_standard_name(out, type, type->modifier)) {
        if (!type_is_builtin(type) && strcmp(type->schema, "public") != 0) {
            append_name_as_printed(out, type->schema);
            buffer_char(out, '.');
        }
        append_name_as_printed(out, type->name);
        if (*type->arguments)
            buffer_printf(out, "(%s)", type->arguments);
    }
    if (type->array)
        buffer_string(out, "[]");
}

static bool is_object_number(const char *name)
{
    return strcmp(name, "int4") == 0 || strcmp(name, "oid") == 0 || strncmp(name, "reg", 3) == 0;
}

bool type_casts_in_place(const cf_type_name *from, const cf_type_name *to)
{
    static const char *const pairs[][2] = {{"xml", "text"},  {"xml", "varchar"}, {"xml", "bpchar"},
                                           {"cidr", "inet"}, {"bit", "varbit"},  {"varbit", "bit"}};

    if (!type_is_builtin(from) || !type_is_builtin(to) || from->array || to->array)
        return false;
    for (size_t i = 0; i < LENGTH(pairs); i++)
        if (strcmp(from->name, pairs[i][0]) == 0 && strcmp(to->name, pairs[i][1]) == 0)
            return true;
    return is_object_number(from->name) && is_object_number(to->name) && (from->name[0] != 'r' || to->name[0] != 'r');
}

void type_append_equals(buffer *out, const cf_column *column)
{
    const cf_type_name *base = &column->base_type;
    bool has_own = base->kind == 'b' && !base->array && !type_is_builtin(base);

    /* An operator that someone made for the domain would win over its base type's. */
    if (has_own && column->type.kind == 'd') {
        buffer_string(out, "::");
        type_append_sql(out, base, false);
    }
    buffer_string(out, " OPERATOR(");
    if (has_own)
        escape_identifier(out, base->schema);
    buffer_string(out, has_own ? ".=)" : "pg_catalog.=)");
}

static const char *append_quoted_constant(buffer *out, const char *at)
{
    buffer value = {0};

    for (at++; *at && (*at != '\'' || at[1] == '\''); at += 1 + (*at == '\''))
        buffer_char(&value, *at);
    escape_literal(out, buffer_span(&value));
    out->failed |= value.failed;
    buffer_free(&value);
    return *at ? at + 1 : NULL;
}

static const char *skip_word(buffer *out, const char *at, const char *word)
{
    if (!at || strncmp(at, word, strlen(word)) != 0)
        return NULL;
    buffer_string(out, word);
    return at + strlen(word);
}

static const char *append_constant(buffer *out, const char *at)
{
    static const char *const words[] = {"NULL", "MINVALUE", "MAXVALUE", "true", "false"};
    const char *after = NULL;

    if (*at == '\'')
        return append_quoted_constant(out, at);
    for (size_t i = 0; i < LENGTH(words) && !after; i++)
        after = skip_word(out, at, words[i]);
    if (after)
        return after;
    after = skip_word(out, at, "modulus ");
    after = after ? after : skip_word(out, at, "remainder ");
    at = after ? after : at;

    size_t length = strspn(at, "0123456789.");
    buffer_append(out, at, length);
    return length > 0 ? at + length : NULL;
}

static const char *append_constants(buffer *out, const char *at)
{
    for (const char *next = skip_word(out, at, "("); next; next = skip_word(out, at, ", "))
        at = append_constant(out, next);
    return skip_word(out, at, ")");
}

bool bound_append_sql(buffer *out, const char *bound)
{
    const char *at = skip_word(out, bound, "DEFAULT");
    const char *list;

    if (!at && ((list = skip_word(out, bound, "FOR VALUES IN ")) || (list = skip_word(out, bound, "FOR VALUES WITH "))))
        at = append_constants(out, list);
    else if (!at && (list = skip_word(out, bound, "FOR VALUES FROM ")))
        at = append_constants(out, skip_word(out, append_constants(out, list), " TO "));
    return at && !*at;
}

void append_literal(buffer *sql, const cf_value *value)
{
    if (!value_present(value)) {
        buffer_string(sql, "NULL");
    } else if (value_is_text(value)) {
        escape_literal(sql, value_span(value));
    } else {
        buffer_string(sql, value->type == CF_BYTEA ? "E'\\" : "'");
        value_append_text(sql, value);
        buffer_char(sql, '\'');
    }
}
