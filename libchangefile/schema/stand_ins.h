/* Objects that are made up from a table's description, for input that has none, and for keys at the level "tables". */
#ifndef SCHEMA_STAND_INS_H
#define SCHEMA_STAND_INS_H

#include "schema/diff.h"

/* No server has catalogs with these OIDs. Each such object has its table's OID. */
enum { STAND_IN_KEY = 1, STAND_IN_IDENTITY = 2 };

/* Each lives as long as the diff, and is NULL if the table is, or has no such thing. */
const cf_object *stand_in_table(schema_diff *s, const cf_table *table);
const cf_object *stand_in_key(schema_diff *s, const cf_table *table, const cf_table *parent);
const cf_object *stand_in_identity(schema_diff *s, const cf_table *table);
const cf_object *stand_in_enum(schema_diff *s, const cf_column *column);

/* An enum is known by its first label, since a column does not give its OID. */
object_key stand_in_enum_key(const cf_column *column);

#endif
