/* What the parts of the schema follower share. */
#ifndef SCHEMA_DDL_H
#define SCHEMA_DDL_H

#include "schema/follow.h"

/* One table on its way from `before` to `after`. */
typedef struct alteration {
    schema_follower *follower;
    const known_table *known;
    const cf_table *before; /* NULL if unknown: then things are only added */
    const cf_table *after;
    cf_table model;     /* the target's table, as the statements so far leave it */
    cf_column *columns; /* the model's */
    bool inherits;      /* it is a partition there, and gets its columns from its parent */
    bool shared;        /* other source tables go there too */
} alteration;

/* Each runs what is in `sql`, and empties that. */
bool ddl_run(schema_follower *f, cf_error *error);
bool ddl_run_apart(schema_follower *f, cf_error *error);

/* Starts `sql` with ALTER TABLE and the name. */
buffer *ddl_alter(schema_follower *f, const cf_table *table);

/* A name that nothing else will want. */
const char *ddl_name_aside(schema_follower *f, const char *name, uint32_t number);

bool ddl_ensure_schema(schema_follower *f, const char *schema, cf_error *error);

/* Creates the column's enum, or brings its labels up to date. Any other type must exist. `before` may be NULL. */
bool ddl_ensure_type(schema_follower *f, const cf_table *table, const cf_column *before, const cf_column *column,
                     cf_error *error);

/* The target's columns take their values from the source, whatever made them there. */
static inline void ddl_make_plain(cf_column *column)
{
    column->generated = false;
    column->identity = 0;
}

bool ddl_create_table(schema_follower *f, const cf_table *table, table_place place, const cf_table *parent,
                      cf_error *error);
bool ddl_append_bound(schema_follower *f, const cf_table *table, cf_error *error);
bool ddl_add_primary_key(schema_follower *f, const cf_table *table, const cf_table *target, cf_error *error);
bool ddl_set_identity(schema_follower *f, const cf_table *table, const cf_table *target, cf_error *error);
bool ddl_drop_identity_index(schema_follower *f, const cf_table *table, const cf_table *target, cf_error *error);

bool ddl_follow_columns(alteration *a, cf_error *error);

/* Gives `to` the columns that only `from` has, so that one can be attached to the other. */
bool ddl_share_columns(schema_follower *f, const cf_table *from, const cf_table *to, cf_error *error);

#endif
