/* Opens, steps and closes a scan of a system catalog. */
#include "catalog_scan.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "utils/fmgroids.h"

void catalog_open(catalog_scan *s, Oid catalog, Oid index, AttrNumber column, Oid oid, Snapshot snapshot)
{
    s->catalog = table_open(catalog, AccessShareLock);
    if (column)
        ScanKeyInit(s->keys, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(oid));
    s->scan = systable_beginscan(s->catalog, index, OidIsValid(index), snapshot, column ? 1 : 0, s->keys);
}

HeapTuple catalog_next(catalog_scan *s)
{
    HeapTuple row = systable_getnext(s->scan);

    if (!row) {
        systable_endscan(s->scan);
        table_close(s->catalog, AccessShareLock);
    }
    return row;
}

HeapTuple catalog_fetch(Oid catalog, Oid index, Oid oid, Snapshot snapshot)
{
    HeapTuple copy = NULL;
    catalog_scan scan;

    catalog_open(&scan, catalog, index, 1, oid, snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));)
        copy = heap_copytuple(row);
    return copy;
}
