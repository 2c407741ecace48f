/* A table's description, from the server's own catalogs. */
#ifndef PLUGIN_CATALOG_H
#define PLUGIN_CATALOG_H

#include "serial_view.h"

#include "schema/describe.h"

/*
 * It is read through a snapshot and past the caches, so that it can also be had as it was before the transaction that
 * is being decoded. All of it is allocated in the current memory context.
 */
typedef struct description {
    cf_table table;
    cf_column *columns;
    bool logged;
    HeapTuple row; /* of pg_class */
    Snapshot snapshot;
    bool former;             /* its types may be gone by now */
    const serial_view *view; /* of the transaction whose DDL is being examined, or NULL */
    List *flaws;             /* of column_flaw */
} description;

/*
 * The names and ancestors of an ordinary or partitioned table in a user's schema; NULL for anything else. `*exists`
 * says whether there is any relation with this OID. A NULL snapshot is the catalogs' present one.
 */
description *catalog_find_table(Oid oid, Snapshot snapshot, bool *exists);

/*
 * Adds the rest. Printing a value needs its type to exist now, so for a former state such parts are copied from
 * `present`, or left out if that is NULL too.
 */
void catalog_complete(description *d, bool former, const cf_table *present);

/* Leaves out the largest added values and lists of labels, until a frame can hold the description. */
void catalog_fit(description *d);

#endif
