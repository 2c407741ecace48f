/* The text of a value, as the server prints it after labels were renamed, or attributes added or dropped. */
#ifndef MERGE_REPRINT_H
#define MERGE_REPRINT_H

#include "base/arena.h"
#include "merge/type_history.h"

/* The value was printed after the run `from`. False if it cannot be known how it reads after `to`. */
bool reprint_cell(arena *memory, type_history *h, uint32_t type, run_number from, run_number to, cf_value *value);

/* The same for a column that has labels, from one version of its table to another. */
bool reprint_labels(buffer *out, const cf_column *from, const cf_column *to, span text);

#endif
