/* What a transaction's catalog rows say of the schema's objects: which piece each command touched. */
#ifndef PLUGIN_TOUCHES_H
#define PLUGIN_TOUCHES_H

#include "serial_view.h"

#include "base/buffer.h"
#include "codec/object.h"

typedef enum touch_kind {
    TOUCH_CHANGES,
    TOUCH_CREATES,
    TOUCH_COMPLETES,  /* a sequence becomes a column's identity, which a rewrite's rows can precede */
    TOUCH_COLUMN,     /* a relation's column is defined, or defined anew */
    TOUCH_REWRITES,   /* a table's rows are copied to a new file, by ALTER TABLE, CLUSTER or VACUUM FULL */
    TOUCH_DEPENDENTS, /* what depends on it changes, though no row of theirs does */
} touch_kind;

typedef struct touch {
    object_key piece; /* an object, or a part of one, such as an array type */
    CommandId command;
    int16 column; /* for TOUCH_DEPENDENTS */
    uint8 kind;
} touch;

/* Appends them in the order of their commands. Temporary relations and what initdb made are left out. */
void list_touches(serial_view *view, buffer *touches);

#endif
