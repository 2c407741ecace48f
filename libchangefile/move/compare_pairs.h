/* Which tables of the target should have the rows of which of the source, and in which columns. */
#ifndef MOVE_COMPARE_PAIRS_H
#define MOVE_COMPARE_PAIRS_H

#include "apply/mapping.h"
#include "move/compare_differences.h"
#include "move/compare_side.h"

typedef struct paired_column {
    const cf_column *column; /* the source's */
    bool has_one_type;       /* on both sides */
    bool is_key;
} paired_column;

/* Partitions count together, since a hash or a collation may put a row elsewhere in another database. */
typedef struct table_pair {
    const char *name;      /* on the source, for people */
    buffer members[SIDES]; /* of side_table *: the tables that hold the rows */
    buffer columns;        /* of paired_column */
    bool has_key;

    /* Sums over the rows, of 1 and of their hashes. */
    uint64_t rows[SIDES];
    uint64_t digest[SIDES];
} table_pair;

#define MEMBERS_OF(pair, side) BUFFER_ITEMS(&(pair)->members[side], side_table *)
#define MEMBER_COUNT(pair, side) BUFFER_COUNT(&(pair)->members[side], side_table *)
#define COLUMNS_OF(pair) BUFFER_ITEMS(&(pair)->columns, paired_column)
#define COLUMN_COUNT(pair) BUFFER_COUNT(&(pair)->columns, paired_column)

/* `pairs` gets table_pair, whose members are marked as used. What the target lacks is left to the schema, if asked. */
bool pair_tables(compare_side *sides, mapping *maps, unsigned aspects, differences *found, buffer *pairs,
                 cf_error *error);
void pairs_free(buffer *pairs);

#endif
