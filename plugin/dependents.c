/* Finds in the catalogs what depends on a schema, an enum, a domain or a parent. */
#include "dependents.h"

#include "catalog_scan.h"
#include "written_rows.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Adds those of the objects that depend on `object` which are in the catalog `wanted`. */
static List *add_dependents(List *found, Oid wanted, Oid catalog, Oid object)
{
    catalog_scan s = {.catalog = table_open(DependRelationId, AccessShareLock)};

    ScanKeyInit(&s.keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(catalog));
    ScanKeyInit(&s.keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
    s.scan = systable_beginscan(s.catalog, DependReferenceIndexId, true, NULL, 2, s.keys);
    for (HeapTuple row; (row = catalog_next(&s));)
        if (((Form_pg_depend)GETSTRUCT(row))->classid == wanted)
            found = lappend_oid(found, ((Form_pg_depend)GETSTRUCT(row))->objid);
    return found;
}

typedef struct changed_objects {
    List *schemas; /* that have another name now */
    List *enums;
} changed_objects;

static void note_row(void *context, const written_row *row)
{
    changed_objects *changed = context;

    if (row->catalog == EnumRelationId) {
        changed->enums = lappend_oid(changed->enums, ((Form_pg_enum)GETSTRUCT(row->tuple))->enumtypid);
    } else if (!row->inserted) {
        Form_pg_namespace former = (Form_pg_namespace)GETSTRUCT(row->tuple);
        const char *name = get_namespace_name(former->oid);

        if (name && strcmp(name, NameStr(former->nspname)) != 0)
            changed->schemas = lappend_oid(changed->schemas, former->oid);
    }
}

static List *distinct(List *oids)
{
    list_sort(oids, list_oid_cmp);
    list_deduplicate_oid(oids);
    return oids;
}

/* With its array and domains, and theirs. By their defaults, domains can depend on each other. */
static List *with_derived_types(Oid type)
{
    List *types = list_make1_oid(type);

    for (int i = 0; i < list_length(types); i++)
        types =
            list_concat_unique_oid(types, add_dependents(NIL, TypeRelationId, TypeRelationId, list_nth_oid(types, i)));
    return types;
}

List *tables_changed_indirectly(serial_view *view)
{
    static const Oid catalogs[] = {NamespaceRelationId, EnumRelationId, InvalidOid};
    changed_objects changed = {0};
    List *tables = NIL;
    ListCell *cell;

    visit_written_rows(view, catalogs, note_row, &changed);
    foreach (cell, distinct(changed.schemas))
        tables = add_dependents(tables, RelationRelationId, NamespaceRelationId, lfirst_oid(cell));
    foreach (cell, distinct(changed.enums)) {
        ListCell *type;

        foreach (type, with_derived_types(lfirst_oid(cell)))
            tables = add_dependents(tables, RelationRelationId, TypeRelationId, lfirst_oid(type));
    }
    return tables;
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

List *checks_of_domain(Oid domain)
{
    List *checks = NIL;
    catalog_scan scan;

    catalog_open(&scan, ConstraintRelationId, ConstraintTypidIndexId, Anum_pg_constraint_contypid, domain, NULL);
    for (HeapTuple row; (row = catalog_next(&scan));)
        checks = lappend_oid(checks, ((Form_pg_constraint)GETSTRUCT(row))->oid);
    return distinct(checks);
}

bool is_table(Oid relation)
{
    char kind = get_rel_relkind(relation);

    return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE;
}
