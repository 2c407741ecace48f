/* While a selection changes, the control's options are the new ones, and the old ones under FORMER_PREFIX. */
#include "spool/selection.h"

#include "spool/writer_state.h"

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

static bool has_exclusion(const cf_selector *s, const char *text)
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
            if (!has_exclusion(other, BUFFER_ITEMS(&s->excluded_columns, pattern)[i].text))
                return true;
    return false;
}

cf_selector *exclusions_to_check(const control *c, option_list options, cf_error *error)
{
    cf_selector *old = selector_of_options(c ? (option_list){c->options, c->option_count} : (option_list){0}, error);
    cf_selector *s = old ? selector_of_options(options, error) : NULL;

    if (s && !selector_has_more_exclusions(old, s)) {
        pattern *entries = BUFFER_ITEMS(&s->excluded_columns, pattern);
        size_t count = 0;

        for (size_t i = 0; i < BUFFER_COUNT(&s->excluded_columns, pattern); i++)
            if (!has_exclusion(old, entries[i].text))
                entries[count++] = entries[i];
        s->excluded_columns.size = count * sizeof *entries;
    }
    cf_selector_free(old);
    return s;
}

static const char *joined(arena *memory, const char *first, const char *between, const char *second)
{
    buffer text = {0};

    buffer_printf(&text, "%s%s%s", first, *first && *second ? between : "", second);

    const char *kept = arena_take_text(memory, &text);

    buffer_free(&text);
    return kept;
}

bool spool_change_selection(spool_writer *w, option_list options, cf_error *error)
{
    control *c = &w->control;
    const char *next = spool_seal(w, error) ? selection_text(options, &c->memory, error) : NULL;
    cf_plugin_option *layers = arena_zeroed(&c->memory, c->option_count + options.count + 1, sizeof *layers);
    size_t count = 0;

    if (!next || !(layers || fail_memory(error)))
        return false;
    for (size_t i = 0; i < options.count; i++)
        layers[count++] = (cf_plugin_option){arena_string(&c->memory, options.items[i].name),
                                             arena_string(&c->memory, options.items[i].value)};
    for (size_t i = 0; i < c->option_count; i++)
        layers[count++] =
            (cf_plugin_option){joined(&c->memory, FORMER_PREFIX, "", c->options[i].name), c->options[i].value};

    /* A selection of everything is a layer too. */
    layers[count++] = (cf_plugin_option){FORMER_PREFIX HELD_COLUMNS_OPTION, ""};

    const char *both = joined(&c->memory, c->source.selection, " ", next);

    if (c->memory.failed)
        return fail_memory(error);
    c->options = layers;
    c->option_count = count;
    c->source.selection = both;
    c->source.selection_version++;
    c->next_selection = next;
    c->selection_is_changing = true;
    c->selection_changed_lsn = w->last.end_lsn;
    return spool_save_control(w, error);
}
