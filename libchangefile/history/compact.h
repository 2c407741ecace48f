/* Writes the net effect of all that a reader gives. */
#ifndef HISTORY_COMPACT_H
#define HISTORY_COMPACT_H

#include "history/rewrite.h"

bool compact_into(rewrite *w, cf_reader *reader, cf_error *error);
/* The same, wherever the input begins. A table gets a CF_REPLACE only if the input has its whole history. */
bool compact_as_snapshot(rewrite *w, cf_reader *reader, cf_error *error);

#endif
