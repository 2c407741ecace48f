/*
 * The one describer of a database's objects: for the plugin at a commit, for a snapshot, and for a target. It keeps
 * nothing between calls, and all its memory hangs from the struct, so an asker may leave by longjmp.
 */
#ifndef SCHEMA_OBJECTS_H
#define SCHEMA_OBJECTS_H

#include "base/arena.h"
#include "base/map.h"
#include "codec/object.h"
#include "schema/query.h"

/* Zeros, with the asker set. */
typedef struct object_describer {
    catalog_asker ask;
    void *context;

    buffer parameters[MOST_CATALOG_PARAMETERS];
    buffer sorted;
    buffer drafts;
    map by_key;
    arena memory;
} object_describer;

/* `keys` and `found` are of object_key. Each call appends, and may give keys of what is no object. */

/* `objects` gets references, of `const cf_object *`, in an order that only the keys decide. Repeats count once. */
bool objects_describe(object_describer *d, const buffer *keys, buffer *objects, cf_error *error);

bool objects_list(object_describer *d, buffer *found, cf_error *error);

/* The objects that pieces belong to, as an array type to its element, or a default to its table. */
bool objects_owning(object_describer *d, const buffer *keys, buffer *found, cf_error *error);

/* Those that depend directly on an object, or on one column of it. `found` is of object_dependent. */
typedef struct object_column {
    object_key key;
    int column; /* 0 for any */
} object_column;

typedef struct object_dependent {
    object_key key;
    size_t on; /* its index among the columns */
} object_dependent;

bool objects_depending(object_describer *d, const buffer *columns, buffer *found, cf_error *error);

/* Those of any kind that have the schema, table and name of one of `named`, which is of `const cf_object *`. */
bool objects_named(object_describer *d, const buffer *named, buffer *found, cf_error *error);

void objects_free(object_describer *d);

#endif
