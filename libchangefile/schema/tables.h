/* The statements that create a table, and that give it its parents. */
#ifndef SCHEMA_TABLES_H
#define SCHEMA_TABLES_H

#include "schema/ddl.h"

/* Also a composite type. Its draft is what the source has, and becomes what the statement gives. */
void table_create(ddl_plan *p, object_diff *d);
void table_alter(ddl_plan *p, object_diff *d);

/* Rows are not carried while a table is unlogged, and the old ones may not fit its new types and constraints. */
void table_empty_if_unlogged(ddl_plan *p, object_diff *d);

/* Also of a table that was dropped and is kept. */
void table_detach(ddl_plan *p, object_diff *d);
bool table_needs_attaching(const object_diff *d);
void table_attach(ddl_plan *p, object_diff *d);
/* Its first, if that is in the diff. */
object_diff *table_parent(const ddl_plan *p, const cf_object *state);

#endif
