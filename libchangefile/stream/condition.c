/* Parses conditions, and holds rows against them. */
#include "stream/condition.h"

#include "base/scan.h"
#include "codec/table.h"

#include <stdio.h>
#include <strings.h>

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
    literal_parse(result->text, memory, &result->literal);
    return !memory->failed || fail_memory(error);
}

void condition_free(condition *c)
{
    cf_table_release(c->table);
    cf_table_release(c->misfit.table);
    cf_table_release(c->printed.table);
}

static bool is_ascii(const char *text)
{
    while (*text && (uint8_t)*text < 0x80)
        text++;
    return !*text;
}

static comparison comparison_for(const cf_column *column)
{
    const cf_type_name *type = &column->base_type;
    bool built_in = strcmp(type->schema, "pg_catalog") == 0;

    if (column->storage == CF_TEXT)
        return strcmp(type->name, "bpchar") == 0 ? AS_PADDED_TEXT : AS_TEXT;
    if (column->storage != CF_OTHER && column->storage != CF_JSON && column->storage != CF_JSONB)
        return AS_VALUE;
    if (type->array)
        return AS_PRINTED;
    if (type->kind == 'e')
        return AS_LABEL;
    if (strcmp(type->name, "citext") == 0)
        return AS_CASELESS_TEXT;
    if (built_in && strcmp(type->name, "oid") == 0)
        return AS_DIGITS;
    return built_in && (strcmp(type->name, "name") == 0 || strcmp(type->name, "char") == 0) ? AS_TEXT : AS_PRINTED;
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
    if (c->index >= 0) {
        c->column.matched = true;
        c->comparison = comparison_for(&table->columns[c->index]);
    }
    return c->index;
}

static bool column_can_hold(const condition *c, const cf_column *column, charset *names)
{
    if (c->comparison == AS_VALUE || c->comparison == AS_DIGITS)
        return value_present(&c->literal.as[c->comparison == AS_VALUE ? column->storage : CF_INT8]);
    for (int i = 0; c->comparison == AS_LABEL && i < column->label_count; i++)
        if (span_equal(charset_to_utf8(names, c->table->encoding, span_of(column->labels[i].name)), span_of(c->text)))
            return true;
    return c->comparison != AS_LABEL;
}

static void note_column(const condition *c, met_column *met)
{
    table_assign(&met->table, c->table);
    met->index = c->index;
}

bool condition_meet(condition *c, charset *names)
{
    const cf_column *column = &c->table->columns[c->index];

    if (c->is_null || column_can_hold(c, column, names)) {
        c->fits = true;
        return true;
    }
    note_column(c, &c->misfit);

    /* The server takes more forms of these than we do, so the value may well be one. */
    return column->storage < CF_DATE || column->storage > CF_INTERVAL;
}

static span without_padding(span text)
{
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static bool equal_but_for_case(span a, span b)
{
    for (size_t i = 0; a.size == b.size && i < a.size; i++)
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    return a.size == b.size;
}

/* Whether an equal value could go unnoticed, because it is spelled in another way. */
static bool spelling_matters(const condition *c, const cf_value *value)
{
    return !c->is_null && (c->comparison == AS_PRINTED || (c->comparison == AS_CASELESS_TEXT && !is_ascii(c->text)) ||
                           (value->type == CF_BYTEA && !c->literal.is_hex));
}

static bool value_matches(const condition *c, const cf_value *value, charset *names, buffer *scratch)
{
    if (c->comparison == AS_VALUE)
        return literal_equals(&c->literal, value, scratch);

    span text = charset_to_utf8(names, c->table->encoding, value_span(value));
    span typed = span_of(c->text);
    return c->comparison == AS_PADDED_TEXT     ? span_equal(without_padding(text), without_padding(typed))
           : c->comparison == AS_CASELESS_TEXT ? equal_but_for_case(text, typed)
           : c->comparison == AS_DIGITS        ? span_equal(text, c->literal.number)
                                               : span_equal(text, typed);
}

static void keep_sample(condition *c, const cf_value *value, charset *names, buffer *scratch)
{
    span text = charset_to_utf8(names, c->table->encoding, value_text(scratch, value));
    size_t size = text.size < LONGEST_SAMPLE ? text.size : LONGEST_SAMPLE;

    while (size > 0 && size < text.size && (text.data[size] & 0xC0) == 0x80)
        size--;
    snprintf(c->sample, sizeof c->sample, "%.*s%s", (int)size, text.data, size < text.size ? "..." : "");
    note_column(c, &c->printed);
}

bool condition_holds(condition *c, const cf_value *row, charset *names, buffer *scratch)
{
    if (!row || c->index < 0)
        return false;

    const cf_value *value = &row[c->index];
    if (!value_present(value))
        return value->cell == CF_NULL && c->is_null;
    if (value_matches(c, value, names, scratch))
        return c->has_held = true;
    if (!c->printed.table && spelling_matters(c, value))
        keep_sample(c, value, names, scratch);
    return false;
}

/* Such as: column "d" of table public.t, of type date. */
static const char *describe(const met_column *met, buffer *out)
{
    const cf_column *column = &met->table->columns[met->index];
    const char *known = literal_type_name(column->storage);
    charset names = {0};
    span text = charset_to_utf8(&names, met->table->encoding, span_of(column->name));

    buffer_printf(out, "column \"%.*s\" of table %s, of type ", (int)text.size, text.data, met->table->label);
    text = charset_to_utf8(&names, met->table->encoding, span_of(known ? known : column->base_type.name));
    buffer_printf(out, "%.*s%s", (int)text.size, text.data, column->base_type.array ? "[]" : "");
    charset_free(&names);
    return buffer_text(out);
}

static void hint_labels(const cf_table *table, const cf_column *column, cf_error *error)
{
    charset names = {0};
    buffer list = {0};

    for (int i = 0; i < column->label_count; i++) {
        span label = charset_to_utf8(&names, table->encoding, span_of(column->labels[i].name));

        buffer_printf(&list, "%s\"%.*s\"", i ? ", " : "", (int)label.size, label.data);
    }
    error_add_hint(error, "Its labels are %s.", column->label_count ? buffer_text(&list) : "none");
    buffer_free(&list);
    charset_free(&names);
}

bool condition_fail_unreadable(const condition *c, cf_error *error)
{
    const cf_column *column = &c->misfit.table->columns[c->misfit.index];
    buffer place = {0};
    cf_error cause;

    fail(error, CF_ERROR_USAGE, "cannot read \"%s\" as a value for %s", c->text, describe(&c->misfit, &place));
    buffer_free(&place);
    if (column->storage == CF_TIMESTAMPTZ && !cf_time_parse(c->text, &(cf_time){0}, &cause))
        error_add_detail(error, "%s", cause.message);
    if (comparison_for(column) == AS_LABEL)
        hint_labels(c->misfit.table, column, error);
    else
        error_add_hint(error, "Write it as %s.", literal_forms(column->storage ? column->storage : CF_INT8));
    return with_reason(error, CF_REASON_OTHER_COLUMN);
}

bool condition_finish(const condition *c, cf_error *error)
{
    buffer place = {0};

    if (c->has_held)
        return true;
    if (c->misfit.table && !c->fits)
        return condition_fail_unreadable(c, error);
    if (!c->printed.table)
        return true;
    fail(error, CF_ERROR_REFUSED, "\"%s\" matched nothing in %s, which is compared as it prints", c->text,
         describe(&c->printed, &place));
    buffer_free(&place);
    with_detail(error, "One of its values prints as: %s", c->sample);
    return with_hint(error, "Spell the value in just that way. If you did, no selected row has it.");
}
