/* Finds in the catalogs the tables that depend on a schema, an enum or a parent. */
#include "dependents.h"

#include "catalog_scan.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "storage/sinval.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

/* A message names a catalog row only by the hash of its OID. */
static List *changed_hashes(const ReorderBufferTXN *txn, int cache)
{
    List *hashes = NIL;

    for (uint32 i = 0; i < txn->ninvalidations; i++)
        if (txn->invalidations[i].id == cache)
            hashes = list_append_unique_oid(hashes, txn->invalidations[i].cc.hashValue);
    return hashes;
}

static List *add_dependent_tables(List *tables, Oid catalog, Oid object)
{
    catalog_scan s = {.catalog = table_open(DependRelationId, AccessShareLock)};

    ScanKeyInit(&s.keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog));
    ScanKeyInit(&s.keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
    s.scan = systable_beginscan(s.catalog, DependReferenceIndexId, true, NULL, 2, s.keys);
    for (HeapTuple row; (row = catalog_next(&s));)
        if (((Form_pg_depend)GETSTRUCT(row))->classid == RelationRelationId)
            tables = lappend_oid(tables, ((Form_pg_depend)GETSTRUCT(row))->objid);
    return tables;
}

static List *add_tables_in_schemas(List *tables, const List *hashes)
{
    catalog_scan scan;

    catalog_open(&scan, NamespaceRelationId, InvalidOid, 0, InvalidOid, NULL);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Oid schema = ((Form_pg_namespace)GETSTRUCT(row))->oid;

        if (!list_member_oid(hashes, GetSysCacheHashValue1(NAMESPACEOID, ObjectIdGetDatum(schema))))
            continue;
        tables = add_dependent_tables(tables, NamespaceRelationId, schema);
    }
    return tables;
}

static List *add_tables_with_enums(List *tables, const List *hashes)
{
    List *types = NIL;
    catalog_scan scan;
    ListCell *cell;

    catalog_open(&scan, EnumRelationId, InvalidOid, 0, InvalidOid, NULL);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_enum label = (Form_pg_enum)GETSTRUCT(row);

        if (list_member_oid(hashes, GetSysCacheHashValue1(ENUMOID, ObjectIdGetDatum(label->oid))))
            types = list_append_unique_oid(types, label->enumtypid);
    }
    foreach (cell, types) {
        tables = add_dependent_tables(tables, TypeRelationId, lfirst_oid(cell));
        tables = add_dependent_tables(tables, TypeRelationId, get_array_type(lfirst_oid(cell)));
    }
    return tables;
}

List *tables_changed_indirectly(const ReorderBufferTXN *txn)
{
    List *schemas = changed_hashes(txn, NAMESPACEOID);
    List *labels = changed_hashes(txn, ENUMOID);
    List *tables = schemas ? add_tables_in_schemas(NIL, schemas) : NIL;

    return labels ? add_tables_with_enums(tables, labels) : tables;
}

List *partitions_of(Oid parent)
{
    List *partitions = NIL;
    catalog_scan scan;

    catalog_open(&scan, InheritsRelationId, InheritsParentIndexId, Anum_pg_inherits_inhparent, parent, NULL);
    for (HeapTuple row; (row = catalog_next(&scan));)
        partitions = lappend_oid(partitions, ((Form_pg_inherits)GETSTRUCT(row))->inhrelid);
    return partitions;
}
