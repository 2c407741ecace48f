/* What the source did to its schema and apply did not follow, to be said once. */
#ifndef APPLY_UNFOLLOWED_H
#define APPLY_UNFOLLOWED_H

#include "base/buffer.h"
#include "schema/kinds.h"

/* Zeros are nothing. */
typedef struct unfollowed {
    uint64_t counts[KIND_COUNT];
    uint64_t defaults;
    buffer named_kinds; /* those that have been warned of, each between newlines */
} unfollowed;

/* A kind that no level follows gets a warning at once. Of a table, it is the defaults that count. */
void unfollowed_note(unfollowed *u, const cf_object *object, const object_kind *kind, const cf_observer *observer);
/* Such as "3 indexes, 1 view", of what a higher level would follow. */
void unfollowed_sum_up(unfollowed *u, char *text, size_t capacity);

#endif
