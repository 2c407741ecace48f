/* What is sent in place of an object that exists but cannot be described, so that a target warns and leaves it be. */
#ifndef SCHEMA_NAMED_ONLY_H
#define SCHEMA_NAMED_ONLY_H

#include "schema/object_selection.h"
#include "schema/objects.h"

/* These go before the object's kind, which makes it one that is not followed. */
#define NAMED_UNPRINTABLE "unprintable"
#define NAMED_ADOPTED "adopted" /* by an extension or a reserved schema */

typedef struct named_only {
    const cf_object *object; /* a reference; NULL if its catalog row is gone */
    bool is_selected;
} named_only;

bool named_only_find(const object_describer *d, object_selection *selection, object_key key, const char *adjective,
                     named_only *found, cf_error *error);

#endif
