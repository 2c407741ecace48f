/* Sends a table's definition before its first row, and again for each DDL that changes it. */
#ifndef PLUGIN_ANNOUNCER_H
#define PLUGIN_ANNOUNCER_H

#include "emitter.h"
#include "table_cache.h"

typedef struct announcer announcer;

/* It lives as long as the current memory context. It works in `scratch`, and may reset that. */
announcer *announcer_create(cf_selector *selector, table_cache *tables, emitter *out, MemoryContext scratch);

/* It is told of each relation that DDL touched, with its description if it is selected. It may be NULL. */
typedef void (*ddl_watcher)(void *context, Oid oid, const description *selected);
void announcer_watch(announcer *a, ddl_watcher watcher, void *context);

/* From an invalidation callback. It allocates nothing. */
void announcer_relation_changed(announcer *a, Oid oid);

void announcer_begin(announcer *a, ReorderBufferTXN *txn);
void announcer_commit(announcer *a);

/* Sends what DDL has changed since the last call. Call it before each change. */
void announce_ddl(announcer *a);

/* The table's entry, up to date and sent. A change that no DDL on the table announced is sent from here. */
table_entry *announce_table(announcer *a, Oid oid);

/* For a row of a rewrite: the real table's entry, after a CF_REPLACE if the row is the first. */
table_entry *announce_rewrite(announcer *a, Relation transient);

#endif
