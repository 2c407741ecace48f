/*
 * Finds a transaction's table DDL, with no event trigger. Its invalidation messages name the relations that it touched,
 * and the server replays them in order among its rows. Each such table is compared with how it stood before.
 */
#ifndef PLUGIN_DDL_H
#define PLUGIN_DDL_H

#include "producer.h"

void ddl_begin(producer *p, ReorderBufferTXN *txn);

/* From an invalidation callback. It allocates nothing. */
void ddl_notice(producer *p, Oid oid);

/* Sends what has changed since the last call. Call it before each change. */
void ddl_announce(producer *p);
void ddl_announce_table(producer *p, Oid oid); /* out of its turn */
void ddl_commit(producer *p);

/* For a row of a rewrite: the real table's entry, after a CF_REPLACE if the row is the first. */
table_entry *ddl_rewrite(producer *p, Relation transient);

/* Whether the table's entry comes from this transaction, rather than from the cache. */
bool ddl_has_examined(const producer *p, Oid oid);

/* During SET LOGGED, the real table still reads as unlogged. */
bool ddl_is_becoming_logged(const producer *p, Oid oid);
void ddl_free(producer *p);

/* In dependents.c: the tables that change with a schema's name or an enum's labels, for which no message is sent. */
List *tables_changed_indirectly(const ReorderBufferTXN *txn);

/* Likewise for a partition when its parent is renamed or detached. These are only the direct ones. */
List *partitions_of(Oid parent);

#endif
