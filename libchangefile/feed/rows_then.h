/* A table's rows as of the end of a history. */
#ifndef FEED_ROWS_THEN_H
#define FEED_ROWS_THEN_H

#include "feed/source.h"

/* Writes a snapshot of the tables that have ever had a selected name, under the names that they have at the end. */
bool fold_tables(const cf_arrow_input *input, cf_selector *names, int fd, cf_error *error);

#endif
