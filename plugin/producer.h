/* The parts that turn what the server decodes into the library's changes, for a stream or for a spool. */
#ifndef PLUGIN_PRODUCER_H
#define PLUGIN_PRODUCER_H

#include "announcer.h"
#include "catcher.h"
#include "decoded_change.h"
#include "options.h"

#include "lib/ilist.h"

typedef struct producer {
    dlist_node link;
    MemoryContext scratch; /* reset after each change */
    plugin_options options;
    cf_source source;
    cf_transaction transaction;
    serial_view view;
    emitter *out;
    table_cache *tables;
    announcer *announcer;
    row_maker *rows;
    catch_point printing;
} producer;

/* This database. It needs a transaction. */
cf_source present_source(const char *selection, int format);

/* So does this. It lives as long as the current memory context. `options` is of DefElem. */
producer *producer_create(List *options, change_sink sink, void *sink_context);

/* Sends a change of the transaction that has begun, after what DDL has changed. `relation` is NULL for a message. */
void producer_take(producer *p, Relation relation, const decoded_change *change);

/* Either tuple may be NULL. `layout` is theirs. A row that cannot be printed leaves its table stale. */
void producer_emit_row(producer *p, table_entry *entry, cf_op op, TupleDesc layout, HeapTuple old_tuple,
                       HeapTuple new_tuple);

#endif
