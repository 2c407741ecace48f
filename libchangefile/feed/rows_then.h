/* A table's rows as of the end of a history. */
#ifndef FEED_ROWS_THEN_H
#define FEED_ROWS_THEN_H

#include "feed/source.h"

/*
 * Writes a snapshot of the tables that have ever had a selected name, under the names that they have at the end.
 * `whole_parents` gets the OIDs of the partitioned tables that the input creates or has a snapshot of.
 */
bool fold_tables(const cf_arrow_input *input, cf_selector *names, int fd, map *whole_parents, cf_error *error);

/* Whether the table is, or is under, a selected parent that may have partitions of which the input says nothing. */
bool may_lack_partitions(const map *whole_parents, cf_selector *names, const cf_table *table);

#endif
