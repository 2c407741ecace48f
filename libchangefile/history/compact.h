/* Writes the net effect of all that a reader gives. */
#ifndef HISTORY_COMPACT_H
#define HISTORY_COMPACT_H

#include "history/rewrite.h"

bool compact_into(rewrite *w, cf_reader *reader, cf_error *error);

#endif
