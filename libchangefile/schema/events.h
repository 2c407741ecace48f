/* Schema changes that wait to be followed. */
#ifndef SCHEMA_EVENTS_H
#define SCHEMA_EVENTS_H

#include "base/buffer.h"

#include <changefile/change.h>

/* A CF_SCHEMA or CF_DROP that waits for its fellows, since they make sense only together. */
typedef struct schema_event {
    cf_op op;
    uint32_t flags;
    const cf_table *table;
    const cf_table *previous;
    const cf_object *object;
    const cf_object *previous_object;
} schema_event;

bool schema_events_add(buffer *events, const cf_change *change, cf_error *error);
void schema_events_clear(buffer *events);

/*
 * Whether the rows of the event's table are all about to be replaced, given that those of `rewritten` are next. When a
 * column's type changes in a partitioned table, that holds for every partition.
 */
bool schema_event_is_rewritten(const buffer *events, const schema_event *event, const cf_table *rewritten);

#endif
