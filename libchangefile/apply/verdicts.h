/* What has been decided about a patch's changes and rows. A change is known by its ordinal, its place in the patch. */
#ifndef APPLY_VERDICTS_H
#define APPLY_VERDICTS_H

#include "base/buffer.h"
#include "base/map.h"

#include <changefile/apply.h>

typedef struct verdict {
    uint8_t kind : 4;     /* of its conflict */
    uint8_t decided : 3;  /* 1 + the resolution; 0 if it has had no conflict */
    uint8_t left_out : 1; /* it is not even tried again */
} verdict;

/* A buffer holds them, so that no pass asks or logs what an earlier one has. */
verdict verdict_of(const buffer *verdicts, uint32_t ordinal);
bool verdict_set(buffer *verdicts, uint32_t ordinal, verdict v, cf_error *error);

/* Of the key that a change's row has before it or after it; without a key, of all its values. */
uint64_t row_hash(const cf_change *change, bool after);

/* What the later changes to a row must leave alone: some columns, or all of it, as it is another row than they mean. */
typedef uintptr_t row_marks;

#define STRANGER ((row_marks)1)

/* Those beyond the bits share the last. */
static inline row_marks column_mark(int column)
{
    enum { LAST = sizeof(row_marks) * 8 - 1 };

    return (row_marks)1 << (column < LAST ? column + 1 : LAST);
}

/* A map holds them. Rows without a key have none. */
row_marks marks_of(const map *marks, const cf_change *change, bool after);
bool marks_set(map *marks, const cf_change *change, bool after, row_marks value, cf_error *error);

#endif
