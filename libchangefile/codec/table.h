/* Table definitions to and from bytes. */
#ifndef CODEC_TABLE_H
#define CODEC_TABLE_H

#include "base/bytes.h"

#include <changefile/table.h>

const cf_table *table_unpack(span definition, const char *encoding, cf_error *error);

/* The serialized Table message, which lives as long as the table. */
span table_definition(const cf_table *table);

static inline bool table_identical(const cf_table *a, const cf_table *b)
{
    return a == b || span_equal(table_definition(a), table_definition(b));
}

/* Like the table's own label. */
const char *table_column_label(const cf_table *table, int column);

/* For each column, the length to which a char(n) value is padded, or 0. */
const uint16_t *table_padding(const cf_table *table);

/* The index of the column with this number, or -1. */
int table_column_numbered(const cf_table *table, int number);

/* Whether the column with this index is in the key. */
bool table_key_has(const cf_table *table, int column);

/* Removes columns from a description whose columns are `columns`, and any key that they were part of. */
void table_omit_columns(cf_table *description, cf_column *columns, const bool *omitted);

/* These go by column number, and so see through renames. */
bool table_same_primary_key(const cf_table *a, const cf_table *b);
bool table_same_identity(const cf_table *a, const cf_table *b);
bool table_same_parent(const cf_table *a, const cf_table *b);

bool table_same_name(const cf_table *a, const cf_table *b);
bool type_same(const cf_type_name *a, const cf_type_name *b);
bool type_is_builtin(const cf_type_name *type);

/* The system's schemas and our own, which are never captured or applied. */
bool schema_is_reserved(const char *schema);

/* The storage of a type that is no domain. */
cf_type type_storage(const cf_type_name *type);

/* Replaces the reference in `*holder`. Either may be NULL. */
void table_assign(const cf_table **holder, const cf_table *table);

#endif
