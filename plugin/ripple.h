/* Which other objects' descriptions may change with an object's, since they repeat its names or its owner. */
#ifndef PLUGIN_RIPPLE_H
#define PLUGIN_RIPPLE_H

#include "compat.h"

#include "schema/objects.h"

/* Each is of object_column, and names what those others depend on. Zeros are none. */
typedef struct ripples {
    buffer near;       /* directly */
    buffer far;        /* directly or not */
    buffer to_queries; /* directly, and only if they hold a query */
} ripples;

void ripples_add(ripples *r, const cf_object *before, const cf_object *after);
void ripples_free(ripples *r);

bool may_hold_query(object_key key);

#endif
