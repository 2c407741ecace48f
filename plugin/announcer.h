/* Sends a table's definition before its first row, again for each DDL that changes it, and changed objects. */
#ifndef PLUGIN_ANNOUNCER_H
#define PLUGIN_ANNOUNCER_H

#include "emitter.h"
#include "object_tracker.h"
#include "table_cache.h"

typedef struct announcer announcer;

/* It lives as long as the current memory context. It works in `scratch`, and may reset that. */
announcer *announcer_create(cf_selector *selector, exclusions *excluded, table_cache *tables, emitter *out,
                            serial_view *view, MemoryContext scratch);

/* From now on it sends CF_OBJECT too. */
void announcer_track_objects(announcer *a, heartbeat heart);

/* It is told of each relation that DDL touched, with its description if it is selected. It may be NULL. */
typedef void (*ddl_watcher)(void *context, Oid oid, const description *selected);
void announcer_watch(announcer *a, ddl_watcher watcher, void *context);

/* From an invalidation callback. It allocates nothing. */
void announcer_relation_changed(announcer *a, Oid oid);

/* The next five are only for a transaction whose serial view is in force. */
void announcer_begin(announcer *a);
void announcer_commit(announcer *a);

/* In place of those, for a transaction whose origin is not selected. It tells only of columns that must be held. */
void announcer_skip(announcer *a);

/*
 * Whether to pass over a change to this table, or to none if it is 0, as though it had not happened. Objects wait for a
 * change that is sent, since each may be only once in a run.
 */
bool announcer_passes_over(announcer *a, Oid table);

/* Sends what DDL has changed since the last call. Call it before each change. */
void announce_ddl(announcer *a);

/* The table's entry, up to date and sent. A change that no DDL on the table announced is sent from here. */
table_entry *announce_table(announcer *a, Oid oid);

/* For a row of a rewrite: the real table's entry, after a CF_REPLACE if the row is the first. */
table_entry *announce_rewrite(announcer *a, Relation transient);

#endif
