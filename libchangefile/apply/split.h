/* Which part of a window each change belongs to. A later run must come to the same answer, also in a later release. */
#ifndef APPLY_SPLIT_H
#define APPLY_SPLIT_H

#include "apply/window.h"

/* Zeros are none. */
typedef struct window_split {
    int part_count;
    map shares; /* a source table's OID to its part, or to how its rows are shared out */
    buffer key;
    arena memory;
} window_split;

/* `groups` are those of whole transactions of the window. */
bool split_choose(window_split *s, const window *w, const buffer *groups, int part_count, cf_error *error);

/* -1 for a table that the window does not have. A failure to allocate shows in `key`. */
int split_part_of(window_split *s, const cf_change *change);

/* The form in which the target stores it. */
void split_append_text(buffer *out, const window_split *s);
bool split_parse(window_split *s, const char *text, cf_error *error);

void split_free(window_split *s);

#endif
