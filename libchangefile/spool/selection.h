/* A spool's selection: the options that its writer decodes with, and changing them. */
#ifndef SPOOL_SELECTION_H
#define SPOOL_SELECTION_H

#include "spool/writer.h"
#include "stream/selector.h"

typedef struct option_list {
    const cf_plugin_option *items;
    size_t count;
} option_list;

/* The caller frees it. NULL on failure. */
cf_selector *selector_of_options(option_list options, cf_error *error);

/* As files name it, in the arena. NULL on failure. */
const char *selection_text(option_list options, arena *memory, cf_error *error);

/* The selection that the spool has, or is changing to. */
static inline const char *spool_wanted_selection(const control *c)
{
    return c->selection_is_changing ? c->next_selection : c->source.selection;
}

/* Each list is in the arena, which also has any failure, and may point into the control. */
option_list spool_wanted_options(const control *c, arena *memory);

/* Adds the columns that the spool holds out, if the options exclude any. */
option_list options_with_holds(option_list options, const ledger *holder, arena *memory);

/* For the plugin: with the former selection while that counts, and with the held columns. */
option_list spool_decoding_options(const control *c, int format, arena *memory);

bool selector_has_exclusion(const cf_selector *s, const char *text);

/* Whether the first excludes a column by an entry that the second lacks. */
bool selector_has_more_exclusions(const cf_selector *s, const cf_selector *other);

/* Whether a later snapshot with the source `next` ends all holds: it takes out an entry, or is of another database. */
bool spool_forgets_holds(const control *c, const cf_source *next, bool *forgets, cf_error *error);

/* From here on the files have what both selections take. A healer's snapshot then completes the change. */
bool spool_change_selection(spool_writer *w, option_list options, cf_error *error);

#endif
