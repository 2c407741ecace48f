/* Running DDL, and creating schemas, enums, tables and keys. */
#ifndef SCHEMA_CREATE_H
#define SCHEMA_CREATE_H

#include "schema/tracked.h"

/* Each runs what is in `sql`, and empties that. */
bool ddl_run(schema_sync *f, cf_error *error);
bool ddl_run_apart(schema_sync *f, cf_error *error);

/* Starts `sql` with ALTER TABLE and the name. */
buffer *ddl_alter(schema_sync *f, const cf_table *table);

/* A name that nothing else will want. */
const char *ddl_name_aside(schema_sync *f, const char *name, uint32_t number);
bool name_is_aside(const char *name);

bool ddl_ensure_schema(schema_sync *f, const char *schema, cf_error *error);

/* Creates the column's enum, or brings its labels up to date. Any other type must exist. `before` may be NULL. */
bool ddl_ensure_type(schema_sync *f, const cf_table *table, const cf_column *before, const cf_column *column,
                     cf_error *error);

/* The target's columns take their values from the source, whatever made them there. */
static inline void ddl_make_plain(cf_column *column)
{
    column->generated = false;
    column->identity = 0;
}

bool ddl_create_table(schema_sync *f, const cf_table *table, table_place place, const cf_table *parent,
                      cf_error *error);
bool ddl_append_bound(schema_sync *f, const cf_table *table, cf_error *error);
bool ddl_add_primary_key(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error);
bool ddl_set_identity(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error);
bool ddl_drop_identity_index(schema_sync *f, const cf_table *table, const cf_table *target, cf_error *error);

#endif
