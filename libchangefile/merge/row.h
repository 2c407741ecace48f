/* Rows that outlive the reader's step: copies, keys, and the form in which they spill. */
#ifndef MERGE_ROW_H
#define MERGE_ROW_H

#include "base/arena.h"
#include "codec/table.h"
#include "codec/value.h"

#include <changefile/change.h>

typedef struct row_measures {
    size_t size; /* of a copy */
    bool is_whole;
} row_measures;

/* Each of these passes a NULL row through, and leaves a failure in the arena or buffer. */
const cf_value *row_copy(arena *memory, const cf_table *table, const cf_value *row);
const cf_value *row_copy_measuring(arena *memory, const cf_table *table, const cf_value *row, row_measures *measures);
void row_pack(buffer *out, const cf_table *table, const cf_value *row);

/* The bytes must be row_pack's own. The row points into them. */
const cf_value *row_unpack(const char **bytes, const cf_table *table, arena *memory);

/* `top` with its unchanged cells taken from `bottom`. Either may be NULL. It copies no bytes. */
const cf_value *row_overlay(arena *memory, const cf_table *table, const cf_value *bottom, const cf_value *top);

/* A row with only the key's cells. */
const cf_value *row_key_only(arena *memory, const cf_table *table, const cf_value *row);

/*
 * The key as bytes that sort as a B-tree would for common types. A cell that `row` lacks is taken from `other`.
 * False if it is in neither.
 */
bool row_append_key(buffer *out, const cf_table *table, const cf_value *row, const cf_value *other);
bool change_moves_key(const cf_change *change);

/* Whether rows of one version of a table can stand as rows of another, and are found by the same columns. */
bool table_same_shape(const cf_table *a, const cf_table *b);
bool table_same_key(const cf_table *a, const cf_table *b);

/* The row as it reads after DDL that did not rewrite the table. NULL if that cannot be worked out. */
const cf_value *row_convert(arena *memory, const cf_table *from, const cf_table *to, const cf_value *row);
bool cell_convert(arena *memory, const cf_column *from, const cf_column *to, cf_value *value);

#endif
