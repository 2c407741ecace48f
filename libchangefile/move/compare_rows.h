/* Counting and hashing the rows of all pairs, on several connections to both sides at once. */
#ifndef MOVE_COMPARE_ROWS_H
#define MOVE_COMPARE_ROWS_H

#include "move/compare_hash.h"

/* Sets the rows and the digest of each pair. */
bool digest_pairs(compare_side *sides, buffer *pairs, hashing h, int jobs, const cf_observer *observer,
                  cf_error *error);

#endif
