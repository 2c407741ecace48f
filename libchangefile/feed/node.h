/* An Arrow array that is being filled, with its children. */
#ifndef FEED_NODE_H
#define FEED_NODE_H

#include "base/bytes.h"
#include "base/calendar.h"

#include <changefile/arrow.h>

typedef enum arrow_kind {
    ARROW_BOOL,
    ARROW_INT16,
    ARROW_INT32,
    ARROW_INT64,
    ARROW_FLOAT32,
    ARROW_FLOAT64,
    ARROW_DECIMAL,
    ARROW_DATE,
    ARROW_TIME,
    ARROW_TIMESTAMP,
    ARROW_TIMESTAMPTZ,
    ARROW_UUID,
    ARROW_TEXT, /* from here to the map, they have offsets */
    ARROW_JSON,
    ARROW_BINARY,
    ARROW_LIST,
    ARROW_MAP,
    ARROW_STRUCT,
    ARROW_INTERVAL, /* a struct, since Parquet and Polars lack Arrow's own */
} arrow_kind;

typedef struct arrow_type {
    arrow_kind kind;
    int precision;
    int scale;
    bool is_list; /* of that kind */
} arrow_type;

/* One value that is no list. */
typedef struct cell {
    bool is_null;
    int128 number; /* of a float, its bits */
    span bytes;
} cell;

/* A failure to grow shows at the export. Names are borrowed. */
typedef struct node {
    arrow_type type;
    const char *name;
    bool is_required;
    int64_t length;
    int64_t null_count;
    buffer validity; /* only once there is a null */
    buffer offsets;
    buffer values;
    struct node *children;
    int child_count;
} node;

/* Into zeros. A map is from text to text. A struct has so many children, which the caller sets up. */
bool node_init(node *n, const char *name, arrow_type type, int child_count, cf_error *error);
void node_free(node *n);

void node_add_null(node *n);
void node_add(node *n, const cell *c);
/* Ends a value of a list, a map or a struct, once its children have their part. */
void node_end_value(node *n);
/* Takes back all values after the first `length`. They must be no lists or maps. */
void node_cut(node *n, int64_t length);

/* The metadata of the top, under the key "changefile", may be empty. */
bool node_export_schema(const node *n, span metadata, struct ArrowSchema *schema, cf_error *error);
/* It leaves the node empty. */
bool node_export_array(node *n, struct ArrowArray *array, cf_error *error);

#endif
