/* Turns what the server decodes into the library's changes, for a stream or for a spool. */
#ifndef PLUGIN_PRODUCER_H
#define PLUGIN_PRODUCER_H

#include "catalog.h"
#include "datum.h"
#include "options.h"

#include "base/map.h"
#include "codec/change.h"

#include "lib/ilist.h"

typedef struct table_entry {
    const cf_table *table; /* NULL if it is not selected */
    bool left_out;         /* by its name, although it is a logged table */
    bool entered;          /* the selection, which has yet to be said */
    bool stale;
    bool introduced; /* this definition has been sent */
    bool has_own_types;
    uint64 names_seen; /* the producer's counts when it was built */
    uint64 types_seen;
    MemoryContext memory;
    column_plan *plans; /* NULL until a row needs them */
} table_entry;

typedef struct producer {
    dlist_node link;
    MemoryContext memory;
    MemoryContext scratch; /* reset after each change */
    plugin_options options;
    cf_source source;
    change_sink sink;
    void *sink_context;

    /* If set, it is told of each relation that DDL touched, with its description if it is selected. */
    void (*watch)(void *sink_context, Oid oid, const description *selected);

    map tables;    /* OID to table_entry */
    map ancestors; /* OIDs whose names are in some partition's description */
    uint64 names_changed;
    uint64 types_changed;
    uint64 names_at_begin;     /* the count as the last transaction began */
    XLogRecPtr renamed_before; /* no name has changed since */
    bool sees_old_names;       /* that transaction may */
    buffer departed;           /* of cf_table *: those whose CF_LEFT waits for a transaction that is sent anyway */

    cf_transaction transaction;
    bool begun;    /* its CF_BEGIN is out */
    bool skipping; /* its origin is not selected */
    struct ddl_tracker *ddl;

    const cf_table *row_table;
    row_maker maker;
    Datum datums[MaxTupleAttributeNumber];
    bool nulls[MaxTupleAttributeNumber];
    cf_value rows[2][CF_MAX_COLUMNS];
} producer;

/* It lives as long as the current memory context. `options` is of DefElem. */
producer *producer_create(List *options, const char *database, change_sink sink, void *sink_context);

/* Sends a change, after the transaction's CF_BEGIN if that is not out yet. */
void producer_emit(producer *p, cf_change change);
void producer_begin(producer *p);

/* Ends the transaction. False if nothing of it was sent. */
bool producer_commit(producer *p);

/* Either tuple may be NULL. `layout` is theirs. */
void producer_emit_row(producer *p, table_entry *entry, cf_op op, TupleDesc layout, HeapTuple old_tuple,
                       HeapTuple new_tuple);

/* Sets the settings under which values are printed, and returns what producer_unpin needs to put them back. */
typedef struct pinned pinned;
pinned *producer_pin(void);
void producer_unpin(pinned *state);

/* In tables.c. */
void tables_watch(producer *p);
void tables_free(producer *p);

/* For each transaction, with the place of its first record. */
void tables_begin(producer *p, XLogRecPtr first_lsn);

/*
 * That a table has left the selection, where only the cache knows it. Another run of decoding has another cache, so
 * this must never be why a transaction is sent.
 */
void tables_note_departure(producer *p, const cf_table *table);
void tables_send_departures(producer *p);

/* The table's entry, up to date. A change that no DDL on the table announced is sent from here. */
table_entry *tables_use(producer *p, Oid oid);

table_entry *tables_entry(producer *p, Oid oid);
void tables_forget(producer *p, Oid oid);

/* The entry's table becomes the selected part of the one described, which may be NULL. */
void tables_rebuild(producer *p, table_entry *entry, description *d);

/* Sends a CF_SCHEMA, after those of the table's ancestors if they have not been sent. */
void tables_introduce(producer *p, const cf_table *table, const cf_table *previous, uint32 flags);

/* These give tables that live as long as the current memory context. The first has only the selected columns. */
const cf_table *tables_select(producer *p, description *d, bool former, const cf_table *present);
const cf_table *tables_keep(const cf_table *table);

#endif
