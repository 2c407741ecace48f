/* What a writer with a selection says of an object: the one rule, for the plugin, the worker and capture. */
#ifndef SCHEMA_OBJECT_SELECTION_H
#define SCHEMA_OBJECT_SELECTION_H

#include "base/map.h"
#include "codec/object.h"
#include "stream/selector.h"

/*
 * Zeros, with the first three set. It asks about each table once, so it serves one state of the catalogs. All its
 * memory hangs from the struct, so `find_table` may leave by longjmp.
 */
typedef struct object_selection {
    cf_selector *selector;
    /*
     * Describes an ordinary or partitioned table, logged or not, with all its columns, which the caller then changes.
     * Leaves `*columns` NULL for any other relation. What it gives must last until its next call.
     */
    bool (*find_table)(void *context, uint32_t oid, cf_table *description, cf_column **columns, cf_error *error);
    void *context;

    map tables;
    arena memory;
} object_selection;

/* `*selected` is a new reference, to the object or to a copy with less in it; or NULL if it is left out. */
bool object_select(object_selection *s, const cf_object *object, const cf_object **selected, cf_error *error);

/* After this it may be used again, for another state of the catalogs. */
void object_selection_free(object_selection *s);

#endif
