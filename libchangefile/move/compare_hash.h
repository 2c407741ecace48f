/* SQL for 64-bit hashes that are equal on two servers just if the values are identical. */
#ifndef MOVE_COMPARE_HASH_H
#define MOVE_COMPARE_HASH_H

#include "move/compare_pairs.h"

typedef struct hashing {
    bool converts;         /* the sides have different encodings */
    bool mixes_byte_order; /* so their hashes of bytes differ */
} hashing;

/* These name the columns of a table that append_member has called t. */
void append_column_hash(buffer *sql, hashing h, const table_pair *pair, size_t column);
/* Rows' hashes can be summed. Without a key, that of the key is that of the row. */
void append_row_hash(buffer *sql, hashing h, const table_pair *pair, bool only_key);

/* A FROM clause. */
void append_member(buffer *sql, const side_table *member);

#endif
