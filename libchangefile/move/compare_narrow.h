/* Finding which rows of a pair differ. */
#ifndef MOVE_COMPARE_NARROW_H
#define MOVE_COMPARE_NARROW_H

#include "move/compare_hash.h"

/* Adds the table with its counts, and its first rows. */
bool narrow_pair(compare_side *sides, const table_pair *pair, hashing h, differences *found,
                 const cf_observer *observer, cf_error *error);

#endif
