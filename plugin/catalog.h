/*
 * A table's description, from the catalogs. It is read through a snapshot and past the caches, so that it can also be
 * had as it was before the transaction that is being decoded. All of it is allocated in the current memory context.
 */
#ifndef PLUGIN_CATALOG_H
#define PLUGIN_CATALOG_H

#include "compat.h"

#include "access/genam.h"

#include <changefile/table.h>

typedef struct description {
    cf_table table;
    cf_column *columns;
    bool logged;
    HeapTuple row; /* of pg_class */
    Snapshot snapshot;
    const TransactionId *own_xids; /* sorted: those of the transaction whose DDL is being examined */
    size_t own_xid_count;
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

typedef struct catalog_scan {
    Relation catalog;
    SysScanDesc scan;
    ScanKeyData keys[2];
} catalog_scan;

/* The rows whose `column`, the first of `index`, is `oid`; or all rows, without an index. */
void catalog_open(catalog_scan *s, Oid catalog, Oid index, AttrNumber column, Oid oid, Snapshot snapshot);

/* Closes the scan when it returns NULL. */
HeapTuple catalog_next(catalog_scan *s);

#endif
