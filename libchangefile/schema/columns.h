/* Following a table's columns and keys. */
#ifndef SCHEMA_COLUMNS_H
#define SCHEMA_COLUMNS_H

#include "schema/tracked.h"

/* One table on its way from `before` to `after`. */
typedef struct alteration {
    schema_sync *sync;
    const tracked_table *tracked;
    const cf_table *before; /* NULL if unknown: then things are only added */
    const cf_table *after;
    cf_table model;     /* the target's table, as the statements so far leave it */
    cf_column *columns; /* the model's */
    bool inherits;      /* it is a partition there, and gets its columns from its parent */
    bool shared;        /* other source tables go there too */
} alteration;

bool ddl_follow_columns(alteration *a, cf_error *error);

/* Gives `to` the columns that only `from` has, so that one can be attached to the other. */
bool ddl_share_columns(schema_sync *f, const cf_table *from, const cf_table *to, cf_error *error);

#endif
