#include "catalog.h"

#include "datum.h"

#include "codec/table.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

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

/* A copy of the one row whose first column is `oid`, or NULL. */
static HeapTuple fetch(Oid catalog, Oid index, Oid oid, Snapshot snapshot)
{
    HeapTuple copy = NULL;
    catalog_scan scan;

    catalog_open(&scan, catalog, index, 1, oid, snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));)
        copy = heap_copytuple(row);
    return copy;
}

static void *fetch_fields(Oid catalog, Oid index, Oid oid, Snapshot snapshot)
{
    HeapTuple row = fetch(catalog, index, oid, snapshot);

    if (!row)
        elog(ERROR, "catalog %u has no row for OID %u", catalog, oid);
    return GETSTRUCT(row);
}

static const char *schema_name(Oid oid, Snapshot snapshot)
{
    if (oid == PG_CATALOG_NAMESPACE)
        return "pg_catalog";
    return NameStr(((Form_pg_namespace)fetch_fields(NamespaceRelationId, NamespaceOidIndexId, oid, snapshot))->nspname);
}

static void read_ancestors(description *d, Form_pg_class relation)
{
    cf_ancestor *ancestors = palloc(sizeof *ancestors);

    for (HeapTuple link; relation->relispartition &&
                         (link = fetch(InheritsRelationId, InheritsRelidSeqnoIndexId, relation->oid, d->snapshot));) {
        relation = fetch_fields(RelationRelationId, ClassOidIndexId, ((Form_pg_inherits)GETSTRUCT(link))->inhparent,
                                d->snapshot);
        ancestors = repalloc(ancestors, (size_t)(d->table.ancestor_count + 1) * sizeof *ancestors);
        ancestors[d->table.ancestor_count++] =
            (cf_ancestor){relation->oid, schema_name(relation->relnamespace, d->snapshot), NameStr(relation->relname)};
    }
    d->table.ancestors = ancestors;
}

description *catalog_find_table(Oid oid, Snapshot snapshot, bool *exists)
{
    HeapTuple row = fetch(RelationRelationId, ClassOidIndexId, oid, snapshot);
    Form_pg_class relation = row ? (Form_pg_class)GETSTRUCT(row) : NULL;

    *exists = relation != NULL;
    if (!relation || (relation->relkind != RELKIND_RELATION && relation->relkind != RELKIND_PARTITIONED_TABLE) ||
        relation->relpersistence == RELPERSISTENCE_TEMP || OidIsValid(relation->relrewrite))
        return NULL;

    description *d = palloc0(sizeof *d);
    d->row = row;
    d->snapshot = snapshot;
    d->logged = relation->relpersistence == RELPERSISTENCE_PERMANENT;
    d->table.oid = oid;
    d->table.schema = schema_name(relation->relnamespace, snapshot);
    d->table.name = NameStr(relation->relname);
    d->table.encoding = GetDatabaseEncodingName();
    d->table.replica_identity = relation->relreplident;
    if (schema_is_reserved(d->table.schema))
        return NULL;
    read_ancestors(d, relation);
    return d;
}

static Form_pg_type type_row(Oid oid, Snapshot snapshot)
{
    HeapTuple builtin = oid < FirstGenbkiObjectId ? SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(oid)) : NULL;

    return builtin ? (Form_pg_type)GETSTRUCT(builtin) : fetch_fields(TypeRelationId, TypeOidIndexId, oid, snapshot);
}

/* Returns the OID of the type, or of its element. */
static Oid name_type(Form_pg_type type, int32 modifier, bool former, Snapshot snapshot, cf_type_name *name)
{
    bool array = IsTrueArrayType(type) && type->typstorage != TYPSTORAGE_PLAIN;

    if (array)
        type = type_row(type->typelem, snapshot);
    *name = (cf_type_name){
        schema_name(type->typnamespace, snapshot), NameStr(type->typname), array, type->typtype, modifier, ""};
    if (modifier >= 0 && !type_is_builtin(name) && !former) {
        char *opening = strrchr(format_type_with_typemod(type->oid, modifier), '(');

        if (opening)
            name->arguments = pnstrdup(opening + 1, strcspn(opening + 1, ")"));
    }
    return type->oid;
}

static int compare_labels(const void *a, const void *b)
{
    float4 first = ((Form_pg_enum)lfirst((const ListCell *)a))->enumsortorder;
    float4 second = ((Form_pg_enum)lfirst((const ListCell *)b))->enumsortorder;

    return (first > second) - (first < second);
}

static void read_labels(cf_column *column, Oid type, Snapshot snapshot)
{
    List *rows = NIL;
    catalog_scan scan;

    catalog_open(&scan, EnumRelationId, EnumTypIdLabelIndexId, Anum_pg_enum_enumtypid, type, snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        HeapTuple copy = heap_copytuple(row);
        rows = lappend(rows, GETSTRUCT(copy));
    }
    if (rows)
        qsort(rows->elements, (size_t)list_length(rows), sizeof(ListCell), compare_labels);

    cf_enum_label *labels = palloc((size_t)list_length(rows) * sizeof *labels);
    for (int i = 0; i < list_length(rows); i++) {
        Form_pg_enum label = list_nth(rows, i);
        labels[i] = (cf_enum_label){label->oid, NameStr(label->enumlabel)};
    }
    column->labels = labels;
    column->label_count = list_length(rows);
}

static void read_type(cf_column *column, Form_pg_attribute attribute, bool former, Snapshot snapshot)
{
    Form_pg_type type = type_row(attribute->atttypid, snapshot);
    Oid element = name_type(type, attribute->atttypmod, former, snapshot, &column->type);

    column->base_type = column->type;
    while (type->typtype == TYPTYPE_DOMAIN) {
        int32 modifier = type->typtypmod;

        type = type_row(type->typbasetype, snapshot);
        element = name_type(type, modifier, former, snapshot, &column->base_type);
    }
    column->storage = type_storage(&column->base_type);
    if (column->base_type.kind == TYPTYPE_ENUM)
        read_labels(column, element, snapshot);
}

static void read_added_value(cf_column *column, HeapTuple row, TupleDesc layout)
{
    Form_pg_attribute attribute = (Form_pg_attribute)GETSTRUCT(row);
    bool is_null;
    Datum array = heap_getattr(row, Anum_pg_attribute_attmissingval, layout, &is_null);

    if (!attribute->atthasmissing || is_null)
        return;

    Datum datum = array_get_element(array, 1, &(int){1}, -1, attribute->attlen, attribute->attbyval,
                                    attribute->attalign, &is_null);
    if (!is_null)
        column->added_value = datum_copy_as_value(datum, attribute->atttypid, column);
}

static bool is_own_row(const description *d, HeapTuple row)
{
    TransactionId xid = HeapTupleHeaderGetRawXmin(row->t_data);

    return d->own_xids && bsearch(&xid, d->own_xids, d->own_xid_count, sizeof xid, xidComparator);
}

/* CLUSTER clears the value and sends no rows. If this transaction also added the column, only a dead row has it. */
static void recover_added_value(const description *d, cf_column *column, Oid type)
{
    catalog_scan scan = {.catalog = table_open(AttributeRelationId, AccessShareLock)};

    ScanKeyInit(&scan.keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(d->table.oid));
    ScanKeyInit(&scan.keys[1], Anum_pg_attribute_attnum, BTEqualStrategyNumber, F_INT2EQ,
                Int16GetDatum((int16)column->number));
    scan.scan = systable_beginscan(scan.catalog, AttributeRelidNumIndexId, true, SnapshotAny, 2, scan.keys);
    for (HeapTuple row; (row = catalog_next(&scan));)
        if (is_own_row(d, row) && ((Form_pg_attribute)GETSTRUCT(row))->atttypid == type)
            read_added_value(column, heap_copytuple(row), RelationGetDescr(scan.catalog));
}

static void copy_printed_parts(cf_column *column, const cf_table *present)
{
    int index = present ? table_column_numbered(present, column->number) : -1;
    const cf_column *now = index < 0 ? NULL : &present->columns[index];

    if (now && type_same(&now->type, &column->type) && now->storage == column->storage) {
        column->type.arguments = now->type.arguments;
        column->base_type.arguments = now->base_type.arguments;
        column->added_value = now->added_value;
    }
}

static void read_columns(description *d, bool former, const cf_table *present)
{
    int most = ((Form_pg_class)GETSTRUCT(d->row))->relnatts;
    catalog_scan scan;

    d->table.columns = d->columns = palloc0((size_t)most * sizeof(cf_column));
    catalog_open(&scan, AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid, d->table.oid,
                 d->snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_attribute attribute = (Form_pg_attribute)GETSTRUCT(row);

        if (attribute->attnum < 1 || attribute->attnum > most || attribute->attisdropped ||
            compat_is_virtual(attribute->attgenerated))
            continue;

        cf_column *column = &d->columns[d->table.column_count++];
        column->name = pstrdup(NameStr(attribute->attname));
        column->number = attribute->attnum;
        column->not_null = attribute->attnotnull;
        column->generated = attribute->attgenerated != 0;
        column->identity = attribute->attidentity;
        read_type(column, attribute, former, d->snapshot);
        if (former)
            copy_printed_parts(column, present);
        else if (attribute->atthasmissing)
            read_added_value(column, heap_copytuple(row), RelationGetDescr(scan.catalog));
        else if ((row->t_data->t_infomask & HEAP_UPDATED) && is_own_row(d, row))
            recover_added_value(d, column, attribute->atttypid);
    }
}

static void read_keys(description *d)
{
    char identity = d->table.replica_identity;
    catalog_scan scan;

    catalog_open(&scan, IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, d->table.oid, d->snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_index index = (Form_pg_index)GETSTRUCT(row);
        bool is_identity =
            index->indisvalid && index->indimmediate &&
            (identity == REPLICA_IDENTITY_DEFAULT ? index->indisprimary
                                                  : identity == REPLICA_IDENTITY_INDEX && index->indisreplident);

        d->table.deferrable_key |= index->indisprimary && !index->indimmediate;
        for (int i = 0; i < index->indnkeyatts; i++) {
            int column = table_column_numbered(&d->table, index->indkey.values[i]);

            if (column >= 0 && index->indisprimary)
                d->columns[column].primary_key_position = i + 1;
            if (column >= 0 && is_identity)
                d->columns[column].in_replica_identity = true;
        }
    }
}

static void read_partition_key(description *d)
{
    HeapTuple row = fetch(PartitionedRelationId, PartitionedRelidIndexId, d->table.oid, d->snapshot);

    if (!row)
        return;

    Form_pg_partitioned_table partitioning = (Form_pg_partitioned_table)GETSTRUCT(row);
    int *key = palloc((size_t)partitioning->partnatts * sizeof *key);
    for (int i = 0; i < partitioning->partnatts; i++)
        key[i] = partitioning->partattrs.values[i];
    d->table.partition_strategy = partitioning->partstrat;
    d->table.partition_key = key;
    d->table.partition_key_count = partitioning->partnatts;
}

static void read_partition_bound(description *d)
{
    Relation catalog = table_open(RelationRelationId, AccessShareLock);
    bool is_null;
    Datum bound = heap_getattr(d->row, Anum_pg_class_relpartbound, RelationGetDescr(catalog), &is_null);

    if (!is_null)
        d->table.partition_bound = deparse_expression(stringToNode(TextDatumGetCString(bound)), NIL, false, false);
    table_close(catalog, AccessShareLock);
}

void catalog_complete(description *d, bool former, const cf_table *present)
{
    read_columns(d, former, present);
    read_keys(d);
    if (((Form_pg_class)GETSTRUCT(d->row))->relkind == RELKIND_PARTITIONED_TABLE)
        read_partition_key(d);
    if (d->table.ancestor_count > 0 && !former)
        read_partition_bound(d);
    else if (d->table.ancestor_count > 0 && present)
        d->table.partition_bound = present->partition_bound;
}
