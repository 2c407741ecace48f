/* The selector and the reader for a cf_arrow_input. */
#ifndef FEED_SOURCE_H
#define FEED_SOURCE_H

#include "stream/reader.h"

#include <changefile/arrow.h>

static inline bool rule_is_on_tables(cf_rule rule)
{
    return rule == CF_TABLES || rule == CF_EXCLUDE_TABLES;
}

/* With the rules that `takes` does, or with all if that is NULL. These give NULL on failure. */
cf_selector *input_selector(const cf_arrow_input *input, bool (*takes)(cf_rule), cf_error *error);
cf_reader *input_reader(const cf_arrow_input *input, cf_selector *selector, bool follows, cf_error *error);

/* Fails at a gap that no snapshot makes up for. */
cf_step input_next(cf_reader *reader, const cf_change **change, cf_error *error);

/* It tells one version of one table from all others in a history. */
uint64_t table_version(uint32_t epoch, const cf_table *table);

#endif
