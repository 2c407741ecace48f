/* Words and keeps differences. A lack of memory shows when they are reported. */
#include "move/compare_differences.h"

#include "base/escape.h"

#include <stdarg.h>
#include <stdio.h>

const char *differences_text(differences *f, const char *text)
{
    escape_terminal(&f->scratch, charset_to_utf8(&f->converter, f->encoding, span_of(text)), 0);
    return arena_take_text(&f->memory, &f->scratch);
}

const char *differences_name(differences *f, const char *schema, const char *table, const char *name)
{
    const char *parts[] = {schema, table, name};

    for (size_t i = 0; i < LENGTH(parts); i++) {
        if (!*parts[i])
            continue;
        buffer_string(&f->scratch, f->scratch.size ? "." : "");
        escape_label(&f->scratch, charset_to_utf8(&f->converter, f->encoding, span_of(parts[i])));
    }
    return arena_take_text(&f->memory, &f->scratch);
}

const char *differences_format(differences *f, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = arena_alloc(&f->memory, size);

    if (!text)
        return "";
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void differences_add(differences *f, cf_difference difference)
{
    f->count += !difference.is_note && !difference.key;
    BUFFER_PUSH(&f->list, difference);
}

bool differences_report(const differences *f, const cf_compare_options *options, cf_error *error)
{
    if (f->memory.failed || f->list.failed)
        return fail_memory(error);
    for (size_t i = 0; options->report_difference && i < BUFFER_COUNT(&f->list, cf_difference); i++)
        options->report_difference(options->observer.context, &BUFFER_ITEMS(&f->list, cf_difference)[i]);
    return true;
}

void differences_free(differences *f)
{
    buffer_free(&f->list);
    buffer_free(&f->scratch);
    arena_free(&f->memory);
    charset_free(&f->converter);
    *f = (differences){0};
}
