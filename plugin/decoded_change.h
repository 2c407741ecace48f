/* A change as the server decodes it, in one form for all versions. */
#ifndef PLUGIN_DECODED_CHANGE_H
#define PLUGIN_DECODED_CHANGE_H

#include "compat.h"

#include "base/span.h"

#include <changefile/change.h>

/* A row, the truncation of one relation, or a message. */
typedef struct decoded_change {
    cf_op op;
    uint32 flags;
    HeapTuple old_tuple; /* either may be NULL */
    HeapTuple new_tuple;
    const char *prefix;
    span content;
} decoded_change;

#endif
