/* Whether the target's sequences would give values that the source's have given. */
#ifndef MOVE_COMPARE_SEQUENCES_H
#define MOVE_COMPARE_SEQUENCES_H

#include "move/compare_differences.h"
#include "move/compare_side.h"

/* The sides' objects are sorted. With `may_lag`, one that is behind is only a note. */
bool compare_sequences(compare_side *sides, unsigned aspects, bool may_lag, differences *found, uint64_t *count,
                       cf_error *error);

#endif
