/* Fills in templates. */
#include "schema/ddl.h"

#include "base/escape.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define ASIDE "_old_"

static const cf_object *named_state(const object_diff *d)
{
    return d->actual ? d->actual : diff_state(d);
}

/* An index, or an identity's sequence, is in its table's schema, wherever that has gone. */
static const char *schema_of(const object_diff *d)
{
    return named_state(d->host && !diff_is(d, KIND_STATISTICS) ? d->host : d)->schema;
}

static const char *trait_at(subject about, const char *start, const char **end)
{
    bool wanted = *start == '{';
    char name[64];

    *end = strchr(start, wanted ? '}' : '>');
    snprintf(name, sizeof name, "%.*s", (int)(*end - start - 1), start + 1);
    if (about.wanted || about.actual)
        return part_trait(wanted ? about.wanted : about.actual, name);
    return object_trait(wanted ? about.of->after : named_state(about.of), name);
}

static void expand(buffer *out, subject about, const char *template, va_list *arguments);

static void expand_code(buffer *out, subject about, char code, va_list *arguments)
{
    const object_diff *d = about.of;
    const char *argument = strchr("sil", code) ? va_arg(*arguments, const char *) : NULL;

    if (code == 'Q')
        escape_qualified(out, schema_of(d), named_state(d)->name);
    else if (code == 'T')
        escape_qualified(out, schema_of(d), d->host ? named_state(d->host)->name : named_state(d)->table);
    else if (code == 'n')
        escape_identifier(out, named_state(d)->name);
    else if (code == 'i')
        escape_identifier(out, argument ? argument : "");
    else if (code == 'c' && (about.actual || about.wanted))
        escape_identifier(out, (about.actual ? about.actual : about.wanted)->name);
    else if (code == 'N')
        expand(out, WHOLE(about.of), kind_of(named_state(d))->naming, arguments);
    else if (code == 'K')
        buffer_string(out, kind_of(named_state(d))->keyword);
    else if (code == 'P')
        buffer_string(out, diff_is(d, KIND_COMPOSITE) ? "ATTRIBUTE" : "COLUMN");
    else if (code == 'l' && argument)
        escape_literal(out, span_of(argument));
    else
        buffer_string(out, argument ? argument : "NULL");
}

static void expand(buffer *out, subject about, const char *template, va_list *arguments)
{
    size_t option_start = 0;
    bool is_missing = false;

    for (const char *at = template; *at; at++) {
        if (*at == '%') {
            expand_code(out, about, *++at, arguments);
        } else if (*at == '{' || *at == '<') {
            const char *value = trait_at(about, at, &at);

            is_missing |= !value;
            buffer_string(out, value ? value : "");
        } else if (*at == '[') {
            option_start = out->size;
            is_missing = false;
        } else if (*at == ']') {
            out->size = is_missing ? option_start : out->size;
        } else {
            buffer_char(out, *at);
        }
    }
}

const char *ddl_text(ddl_plan *p, subject about, const char *template, ...)
{
    va_list arguments;

    va_start(arguments, template);
    expand(&p->text, about, template, &arguments);
    va_end(arguments);
    return arena_take_text(&p->diff->memory, &p->text);
}

ddl_statement *ddl_add(ddl_plan *p, subject about, unsigned flags, const char *template, ...)
{
    ddl_statement *statement = buffer_extend(&p->statements, sizeof *statement);
    const object_diff *d = about.of;
    va_list arguments;

    va_start(arguments, template);
    expand(&p->text, about, template, &arguments);
    va_end(arguments);

    p->diff->memory.failed |= !statement;
    statement = statement ? statement : &p->spare;
    *statement = (ddl_statement){.sql = arena_take_text(&p->diff->memory, &p->text), .flags = flags, .about = d};
    if (flags & DDL_APART)
        statement->probe =
            diff_is(d, KIND_ENUM) && d->actual
                ? ddl_text(p, about,
                           "SELECT (SELECT concat(n.oid, ':', t.oid) FROM pg_namespace n LEFT JOIN pg_type t"
                           " ON typnamespace = n.oid AND typname = %l WHERE nspname = %l)",
                           d->actual->name, d->actual->schema)
                : ddl_text(p, about, "SELECT (SELECT oid FROM pg_namespace WHERE nspname = %l)",
                           diff_is(d, KIND_SCHEMA) ? d->after->name : d->after->schema);
    return statement;
}

void ddl_note_altered(ddl_plan *p, subject about, alteration how)
{
    const char *number = part_trait(about.actual, "target_number");
    altered_piece piece = {about.of, number ? (int)strtol(number, NULL, 10) : 0, how};

    BUFFER_PUSH(&p->altered, piece);
    p->diff->memory.failed |= p->altered.failed;
}

unsigned ddl_code_flags(const object_diff *d)
{
    return DDL_HAS_CODE | (diff_has(d, KIND_RUNS_CODE) && object_trait(d->after, "authors") ? DDL_RUNS_CODE : 0);
}

bool ddl_has_parents(const object_diff *table)
{
    return !table || !table->actual || object_trait(table->actual, "parents");
}

const char *ddl_name_aside(ddl_plan *p, const char *name, uint32_t number)
{
    enum { LONGEST_STEM = 48 };
    char aside[64];
    int length = (int)strnlen(name, LONGEST_STEM);

    /* Cut only after an ASCII character, which is safe in every server encoding. */
    while (name[length] && length > 0 && (uint8_t)name[length - 1] >= 0x80)
        length--;
    snprintf(aside, sizeof aside, "%.*s" ASIDE "%u", length, name, number);
    return arena_string(&p->diff->memory, aside);
}

bool name_is_aside(const char *name)
{
    size_t stem = strlen(name);

    while (stem > 0 && name[stem - 1] >= '0' && name[stem - 1] <= '9')
        stem--;
    return name[stem] && stem >= strlen(ASIDE) && strncmp(name + stem - strlen(ASIDE), ASIDE, strlen(ASIDE)) == 0;
}

void ddl_plan_free(ddl_plan *p)
{
    buffer_free(&p->statements);
    buffer_free(&p->altered);
    buffer_free(&p->sorted);
    buffer_free(&p->text);
    map_free(&p->schemas, NULL);
    *p = (ddl_plan){.diff = p->diff};
}
