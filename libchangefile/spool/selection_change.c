/* While a selection changes, the control's options are the new ones, and the old ones under FORMER_PREFIX. */
#include "spool/selection.h"

#include "spool/writer_state.h"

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
