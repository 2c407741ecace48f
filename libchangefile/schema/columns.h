/* The statements for the columns of a table, and the attributes of a composite type. */
#ifndef SCHEMA_COLUMNS_H
#define SCHEMA_COLUMNS_H

#include "schema/ddl.h"

/* In the order in which they are needed. Parents go before their children, but for the last. */
void columns_loosen(ddl_plan *p, object_diff *d);
void columns_drop(ddl_plan *p, object_diff *d);
void columns_alter(ddl_plan *p, object_diff *d);
void columns_restore_defaults(ddl_plan *p, object_diff *d);
void columns_tighten(ddl_plan *p, object_diff *d);

/* A new column's definition, which also makes its draft what that gives. */
const char *column_definition(ddl_plan *p, subject column, bool with_not_null);
/* For a column that a new table only inherits: its own constraint, or NULL. */
const char *column_own_not_null(ddl_plan *p, subject column);
/* Adding it would evaluate its domain's default, and give that to old rows, unless it has one of its own. */
bool type_may_have_default(const cf_part *column);
/* For a statement that has the column's definition. */
void column_judge(const ddl_plan *p, ddl_statement *statement, subject column);

#endif
