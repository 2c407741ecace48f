/* Changes as the events of Debezium's PostgreSQL connector, with schemas off. */
#ifndef RENDER_DEBEZIUM_H
#define RENDER_DEBEZIUM_H

#include "render/debezium_values.h"
#include "render/phrases.h"

typedef struct debezium_event {
    char op;
    const cf_change *change;
    const phrases *phrases; /* NULL for a message */
    const cf_value *before;
    const cf_value *after;
    const cf_value *other_row; /* in each half of a change of key, that of the other half */
} debezium_event;

typedef struct debezium_state {
    value_printer values;
    size_t source_size; /* of the part of the printer's stamp that is in `source` */
    cf_label id;        /* of the last event */
    uint64_t ordinal;
    map names; /* in format 1: by a hash of a table's label, which table last had an event under it */
} debezium_state;

typedef bool (*event_sink)(void *context, const debezium_event *event, cf_error *error);

/* Give it every change. An event can be appended only while the sink has it. */
bool debezium_convert(cf_printer *p, const cf_change *change, event_sink sink, void *context, cf_error *error);
void debezium_append_event(cf_printer *p, buffer *out, const debezium_event *event);

/* Appends nothing for a truncate, or a table with no key. */
void debezium_append_key(cf_printer *p, buffer *out, const debezium_event *event, const cf_value *row);

#endif
