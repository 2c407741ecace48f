/* Scans the catalog rows of a table's description, and adds the values that ADD COLUMN gave to older rows. */
#include "catalog.h"

#include "catalog_scan.h"
#include "catcher.h"
#include "report.h"
#include "row_maker.h"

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

static void *fetch_fields(Oid catalog, Oid index, Oid oid, Snapshot snapshot)
{
    HeapTuple row = catalog_fetch(catalog, index, oid, snapshot);

    if (!row)
        elog(ERROR, "catalog %u has no row for OID %u", catalog, oid);
    return GETSTRUCT(row);
}

static const char *schema_name(const description *d, Oid oid)
{
    if (oid == PG_CATALOG_NAMESPACE)
        return "pg_catalog";
    if (d->table.schema && oid == ((Form_pg_class)GETSTRUCT(d->row))->relnamespace)
        return d->table.schema;

    Form_pg_namespace schema = fetch_fields(NamespaceRelationId, NamespaceOidIndexId, oid, d->snapshot);
    return NameStr(schema->nspname);
}

static bool read_parent(void *context, uint32_t table, cf_ancestor *parent, bool *parent_is_partition)
{
    Snapshot snapshot = ((const description *)context)->snapshot;
    HeapTuple link = catalog_fetch(InheritsRelationId, InheritsRelidSeqnoIndexId, table, snapshot);

    if (!link)
        return true;

    Form_pg_class relation =
        fetch_fields(RelationRelationId, ClassOidIndexId, ((Form_pg_inherits)GETSTRUCT(link))->inhparent, snapshot);
    *parent = (cf_ancestor){relation->oid, schema_name(context, relation->relnamespace), NameStr(relation->relname)};
    *parent_is_partition = relation->relispartition;
    return true;
}

static bool read_type(void *context, uint32_t oid, type_row *row)
{
    const description *d = context;
    HeapTuple found = oid < FirstGenbkiObjectId ? SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(oid))
                                                : catalog_fetch(TypeRelationId, TypeOidIndexId, oid, d->snapshot);

    /* Some servers let a type be dropped while another transaction adds a column of it. */
    Form_pg_type type =
        found ? (Form_pg_type)GETSTRUCT(found) : fetch_fields(TypeRelationId, TypeOidIndexId, UNKNOWNOID, NULL);

    *row = (type_row){.oid = type->oid,
                      .schema = schema_name(d, type->typnamespace),
                      .name = NameStr(type->typname),
                      .kind = type->typtype,
                      .storage = type->typstorage,
                      .element = IsTrueArrayType(type) ? type->typelem : InvalidOid,
                      .base = type->typbasetype,
                      .base_modifier = type->typtypmod};
    return true;
}

static void add_flaw(description *d, column_flaw flaw)
{
    d->flaws = lappend(d->flaws, memcpy(palloc(sizeof flaw), &flaw, sizeof flaw));
}

/* A part of a column that the type's own code prints. */
typedef struct printing {
    cf_column *column;
    Oid type;
    int32 modifier;
    Datum datum;
    const char *text;
} printing;

static void print_safely(description *d, risky_work print, printing *p, bool is_added_value)
{
    ErrorData *thrown = catch_in_subtransaction(print, p);

    rethrow_if_passing(thrown);
    if (thrown)
        add_flaw(d, (column_flaw){p->column->number, is_added_value,
                                  psprintf("its %s cannot be printed: %s", is_added_value ? "default" : "type",
                                           server_to_utf8(thrown->message))});
}

static void print_type(void *context)
{
    printing *p = context;

    p->text = format_type_with_typemod(p->type, p->modifier);
}

static const char *read_type_text(void *context, uint32_t type, int32_t modifier)
{
    description *d = context;
    printing p = {&d->columns[d->table.column_count - 1], type, modifier, .text = ""};

    if (!d->former)
        print_safely(d, print_type, &p, false);
    return p.text;
}

static int compare_labels(const void *a, const void *b)
{
    float4 first = ((Form_pg_enum)lfirst((const ListCell *)a))->enumsortorder;
    float4 second = ((Form_pg_enum)lfirst((const ListCell *)b))->enumsortorder;

    return (first > second) - (first < second);
}

static const cf_enum_label *read_labels(void *context, uint32_t type, int *count)
{
    const description *d = context;
    List *rows = NIL;
    catalog_scan scan;

    catalog_open(&scan, EnumRelationId, EnumTypIdLabelIndexId, Anum_pg_enum_enumtypid, type, d->snapshot);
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
    *count = list_length(rows);
    return labels;
}

static void *take_memory(void *context, size_t size)
{
    (void)context;
    return palloc(size);
}

/* These lookups throw, so no call to the describer returns a failure. */
static describer describer_of(description *d)
{
    static const catalog_lookups lookups = {read_parent, read_type, read_type_text, read_labels, take_memory};

    return (describer){.lookups = &lookups, .context = d, .table = &d->table, .columns = d->columns};
}

description *catalog_find_table(Oid oid, Snapshot snapshot, bool *exists)
{
    HeapTuple row = catalog_fetch(RelationRelationId, ClassOidIndexId, oid, snapshot);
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
    d->table.schema = schema_name(d, relation->relnamespace);
    d->table.name = NameStr(relation->relname);
    d->table.encoding = GetDatabaseEncodingName();
    d->table.replica_identity = relation->relreplident;
    if (schema_is_reserved(d->table.schema))
        return NULL;

    describer shared = describer_of(d);
    if (relation->relispartition)
        describe_ancestors(&shared);
    return d;
}

static void print_added_value(void *context)
{
    printing *p = context;

    p->column->added_value = lone_value(p->datum, p->type, p->column);
}

static void read_added_value(description *d, cf_column *column, HeapTuple row, TupleDesc layout)
{
    Form_pg_attribute attribute = (Form_pg_attribute)GETSTRUCT(row);
    bool is_null;
    Datum array = heap_getattr(row, Anum_pg_attribute_attmissingval, layout, &is_null);

    if (!attribute->atthasmissing || is_null)
        return;

    Datum datum = array_get_element(array, 1, &(int){1}, -1, attribute->attlen, attribute->attbyval,
                                    attribute->attalign, &is_null);
    printing p = {column, attribute->atttypid, .datum = datum};

    if (!is_null && (column->storage == CF_OTHER || column->storage == CF_JSONB))
        print_safely(d, print_added_value, &p, true);
    else if (!is_null)
        print_added_value(&p);
}

static bool is_own_row(const description *d, HeapTuple row)
{
    return d->view && serial_view_owns(d->view, HeapTupleHeaderGetRawXmin(row->t_data));
}

/* CLUSTER clears the value and sends no rows. If this transaction also added the column, only a dead row has it. */
static void recover_added_value(description *d, cf_column *column, Oid type)
{
    catalog_scan scan = {.catalog = table_open(AttributeRelationId, AccessShareLock)};

    ScanKeyInit(&scan.keys[0], Anum_pg_attribute_attrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(d->table.oid));
    ScanKeyInit(&scan.keys[1], Anum_pg_attribute_attnum, BTEqualStrategyNumber, F_INT2EQ,
                Int16GetDatum((int16)column->number));
    scan.scan = systable_beginscan(scan.catalog, AttributeRelidNumIndexId, true, SnapshotAny, 2, scan.keys);
    for (HeapTuple row; (row = catalog_next(&scan));)
        if (is_own_row(d, row) && ((Form_pg_attribute)GETSTRUCT(row))->atttypid == type)
            read_added_value(d, column, heap_copytuple(row), RelationGetDescr(scan.catalog));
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

static void read_columns(description *d, const cf_table *present)
{
    int most = ((Form_pg_class)GETSTRUCT(d->row))->relnatts;
    catalog_scan scan;

    d->table.columns = d->columns = palloc((size_t)most * sizeof(cf_column));

    describer shared = describer_of(d);
    catalog_open(&scan, AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid, d->table.oid,
                 d->snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_attribute attribute = (Form_pg_attribute)GETSTRUCT(row);
        int place = d->table.column_count;

        if (attribute->attnum >= 1 && attribute->attnum <= most && !attribute->attisdropped)
            describe_column(&shared, &(attribute_row){.name = pstrdup(NameStr(attribute->attname)),
                                                      .number = attribute->attnum,
                                                      .type = attribute->atttypid,
                                                      .modifier = attribute->atttypmod,
                                                      .not_null = attribute->attnotnull,
                                                      .generated = attribute->attgenerated,
                                                      .identity = attribute->attidentity});
        if (d->table.column_count == place)
            continue;
        if (d->former)
            copy_printed_parts(&d->columns[place], present);
        else if (attribute->atthasmissing)
            read_added_value(d, &d->columns[place], heap_copytuple(row), RelationGetDescr(scan.catalog));
        else if ((row->t_data->t_infomask & HEAP_UPDATED) && is_own_row(d, row))
            recover_added_value(d, &d->columns[place], attribute->atttypid);
    }
}

static const int *column_numbers(const int2vector *vector)
{
    int *numbers = palloc((size_t)vector->dim1 * sizeof *numbers);

    for (int i = 0; i < vector->dim1; i++)
        numbers[i] = vector->values[i];
    return numbers;
}

static void read_indexes(description *d)
{
    describer shared = describer_of(d);
    catalog_scan scan;

    catalog_open(&scan, IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, d->table.oid, d->snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_index index = (Form_pg_index)GETSTRUCT(row);

        describe_index(&shared, &(index_row){.primary = index->indisprimary,
                                             .replica_identity = index->indisreplident,
                                             .valid = index->indisvalid,
                                             .immediate = index->indimmediate,
                                             .key = column_numbers(&index->indkey),
                                             .key_count = index->indnkeyatts});
    }
}

static void read_partition_key(description *d)
{
    HeapTuple row = catalog_fetch(PartitionedRelationId, PartitionedRelidIndexId, d->table.oid, d->snapshot);

    if (!row)
        return;

    Form_pg_partitioned_table partitioning = (Form_pg_partitioned_table)GETSTRUCT(row);
    d->table.partition_strategy = partitioning->partstrat;
    d->table.partition_key = column_numbers(&partitioning->partattrs);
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
    d->former = former;
    read_columns(d, present);
    read_indexes(d);
    if (((Form_pg_class)GETSTRUCT(d->row))->relkind == RELKIND_PARTITIONED_TABLE)
        read_partition_key(d);
    if (d->table.ancestor_count > 0 && !former)
        read_partition_bound(d);
    else if (d->table.ancestor_count > 0 && present)
        d->table.partition_bound = present->partition_bound;
}

void catalog_fit(description *d)
{
    for (column_flaw flaw; describe_trim(&d->table, d->columns, &flaw);)
        add_flaw(d, flaw);
}
