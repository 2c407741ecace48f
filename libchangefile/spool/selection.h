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

/* Whether the first excludes a column by an entry that the second lacks. */
bool selector_has_more_exclusions(const cf_selector *s, const cf_selector *other);

/*
 * The entries of exclude-columns that must name a column of the source before the spool takes these options: the new
 * ones, or all if the held columns will be forgotten. `c` may be NULL for a spool that holds none.
 */
cf_selector *exclusions_to_check(const control *c, option_list options, cf_error *error);

/* From here on the files have what both selections take. A healer's snapshot then completes the change. */
bool spool_change_selection(spool_writer *w, option_list options, cf_error *error);

#endif
