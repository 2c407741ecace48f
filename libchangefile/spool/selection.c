/* The selectors and options that follow from a control file. */
#include "spool/selection.h"

#include <inttypes.h>

cf_selector *selector_of_options(option_list options, cf_error *error)
{
    cf_selector *s = cf_selector_create(error);

    for (size_t i = 0; s && i < options.count; i++) {
        cf_step taken = selector_add_option(s, options.items[i].name, options.items[i].value, error);

        if (taken == CF_DONE)
            fail(error, CF_ERROR_USAGE, "plugin option \"%s\" is not one that selects", options.items[i].name);
        if (taken != CF_MORE) {
            cf_selector_free(s);
            return NULL;
        }
    }
    return s;
}

const char *selection_text(option_list options, arena *memory, cf_error *error)
{
    cf_selector *s = selector_of_options(options, error);
    const char *described = s ? selector_describe(s, "") : NULL;
    const char *text = described ? arena_string(memory, described) : NULL;

    if (s && (!text || memory->failed))
        text = fail_memory(error) ? text : NULL;
    cf_selector_free(s);
    return text;
}

option_list spool_wanted_options(const control *c, arena *memory)
{
    cf_plugin_option *items = arena_zeroed(memory, c->option_count, sizeof *items);
    size_t count = 0;

    for (size_t i = 0; items && i < c->option_count; i++)
        if (!option_is_former(c->options[i].name))
            items[count++] = c->options[i];
    return (option_list){items, count};
}

option_list options_with_holds(option_list options, const ledger *holder, arena *memory)
{
    cf_plugin_option *items = arena_zeroed(memory, options.count + 1, sizeof *items);
    bool excludes = false;
    const buffer *columns;
    buffer list = {0};

    for (size_t i = 0; items && i < options.count; i++) {
        items[i] = options.items[i];
        excludes |= strcasestr(items[i].name, "exclude-columns") != NULL;
    }
    if (!excludes)
        return options;
    for (size_t at = 0; (columns = map_next(&holder->held, &at));)
        for (size_t i = 0; i < BUFFER_COUNT(columns, uint64_t); i++)
            buffer_printf(&list, "%s%" PRIu64, list.size ? "," : "", BUFFER_ITEMS(columns, uint64_t)[i]);
    items[options.count] = (cf_plugin_option){HELD_COLUMNS_OPTION, arena_take_text(memory, &list)};
    buffer_free(&list);
    return (option_list){items, options.count + 1};
}

option_list spool_decoding_options(const control *c, int format, arena *memory)
{
    option_list own = {c->options, c->option_count};

    /* A plugin that has only format 1 does not know the option. */
    return format >= 2 || c->ledger.held.count > 0 ? options_with_holds(own, &c->ledger, memory) : own;
}

bool selector_has_exclusion(const cf_selector *s, const char *text)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->excluded_columns, pattern); i++)
        if (strcmp(BUFFER_ITEMS(&s->excluded_columns, pattern)[i].text, text) == 0)
            return true;
    return false;
}

bool selector_has_more_exclusions(const cf_selector *s, const cf_selector *other)
{
    for (; s; s = s->former)
        for (size_t i = 0; i < BUFFER_COUNT(&s->excluded_columns, pattern); i++)
            if (!selector_has_exclusion(other, BUFFER_ITEMS(&s->excluded_columns, pattern)[i].text))
                return true;
    return false;
}

bool spool_forgets_holds(const control *c, const cf_source *next, bool *forgets, cf_error *error)
{
    arena memory = {0};
    cf_selector *layers = selector_of_options((option_list){c->options, c->option_count}, error);
    cf_selector *wanted = layers ? selector_of_options(spool_wanted_options(c, &memory), error) : NULL;
    bool done = wanted && (!memory.failed || fail_memory(error));

    *forgets = done && (selector_has_more_exclusions(layers, wanted) || !source_same_present(&c->source, next));
    cf_selector_free(layers);
    cf_selector_free(wanted);
    arena_free(&memory);
    return done;
}
