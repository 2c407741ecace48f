/* The describer and the selection, over the catalogs of the past. Buffers are of object_key unless they say otherwise.
 */
#ifndef PLUGIN_OBJECT_LOOKUP_H
#define PLUGIN_OBJECT_LOOKUP_H

#include "catalog_asker.h"
#include "exclusions.h"

#include "schema/objects.h"

typedef struct object_lookup object_lookup;

/* It lives as long as the current memory context. */
object_lookup *lookup_create(cf_selector *selector, exclusions *excluded, heartbeat heart);

typedef struct found_object {
    object_key key;
    const cf_object *object;   /* NULL if there is none */
    const cf_object *selected; /* what the selection takes of it, or NULL */
    const char *failure;       /* why the server cannot describe it, which is then only named; or NULL */
    bool is_too_large;         /* is that failure */
} found_object;

/* Each call empties its input. This one gives each key once, in their order, and `take` must not add to `keys`. */
void lookup_objects(object_lookup *l, buffer *keys, void (*take)(void *context, const found_object *found),
                    void *context);
/* For one that was not found: it is only named if its row is still there. This lasts until the next call. */
found_object lookup_adopted(object_lookup *l, object_key key);
void lookup_owners(object_lookup *l, buffer *pieces, buffer *owners);
void lookup_dependents(object_lookup *l, buffer *columns, buffer *dependents); /* the first is of object_column */

#endif
