/* Scans of a system catalog under a given snapshot. Unlike SPI, they work while a transaction is in progress. */
#ifndef PLUGIN_CATALOG_SCAN_H
#define PLUGIN_CATALOG_SCAN_H

#include "compat.h"

#include "access/genam.h"

typedef struct catalog_scan {
    Relation catalog;
    SysScanDesc scan;
    ScanKeyData keys[2];
} catalog_scan;

/* The rows whose `column`, the first of `index`, is `oid`; or all rows, without an index. */
void catalog_open(catalog_scan *s, Oid catalog, Oid index, AttrNumber column, Oid oid, Snapshot snapshot);

/* Closes the scan when it returns NULL. */
HeapTuple catalog_next(catalog_scan *s);

/* A copy of the one row whose first column is `oid`, or NULL. */
HeapTuple catalog_fetch(Oid catalog, Oid index, Oid oid, Snapshot snapshot);

#endif
