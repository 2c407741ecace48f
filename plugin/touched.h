/* The relations that a transaction touched, and a queue of those that may have changed since they were examined. */
#ifndef PLUGIN_TOUCHED_H
#define PLUGIN_TOUCHED_H

#include "serial_view.h"

typedef struct touched_relation {
    Oid oid;
    struct touched_relation *next_in_queue;
    bool queued;
    bool examined;
    bool holds_are_told; /* since a column lost its name in exclude-columns */
    bool was_unlogged;   /* when it was last examined */
    Oid transient;       /* of its last rewrite */
    const char *lineage; /* of a partitioned table, when it was last examined */
} touched_relation;

typedef struct touched_set touched_set;

/* It lives as long as the current memory context. */
touched_set *touched_create(serial_view *view);

/* The transaction's invalidation messages name the relations. The rest is only for one that has any. */
void touched_begin(touched_set *t);
bool touched_any(const touched_set *t);
void touched_end(touched_set *t);

touched_relation *touched_find(const touched_set *t, Oid oid); /* or NULL */
touched_relation *touched_add(touched_set *t, Oid oid);

/* It allocates nothing, so an invalidation callback may call it. `relation` may be NULL. */
void touched_enqueue(touched_set *t, touched_relation *relation);
void touched_enqueue_all(touched_set *t); /* with those that change only indirectly */
touched_relation *touched_dequeue(touched_set *t);

/* It lasts until the transaction's end. */
const char *touched_keep_text(const touched_set *t, const char *text);

#endif
