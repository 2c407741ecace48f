/* Writes the net effect of all that a reader gives. */
#ifndef HISTORY_COMPACT_H
#define HISTORY_COMPACT_H

#include "history/rewrite.h"

/* `tables` may be NULL. Those that it does not take are stale in the output. */
bool compact_into(rewrite *w, cf_reader *reader, cf_selector *tables, cf_error *error);

#endif
