/* Maps the rows of each catalog to the pieces that they describe. */
#include "touches.h"

#include "report.h"
#include "written_rows.h"

#include "schema/graph_queries.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_description.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_range.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_sequence.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"

#define FIELDS(catalog, row) ((Form_##catalog)GETSTRUCT((row)->tuple))

/* Without more, a catalog's rows are pieces themselves, and begin with their OID. */
typedef struct catalog_rule {
    Oid catalog;
    AttrNumber relation; /* the column that names the relation that such a piece is on */
    AttrNumber whole;    /* or the one that names what the row is only a part of */
    Oid whole_catalog;   /* 0 if another column names that */
    AttrNumber whole_catalog_column;
} catalog_rule;

#define ONLY_NAMED(name, oid) {.catalog = (oid)},
static const catalog_rule rules[] = {
    {AttributeRelationId, .whole = Anum_pg_attribute_attrelid, .whole_catalog = CATALOG_RELATION},
    {DependRelationId, .whole = Anum_pg_depend_objid, .whole_catalog_column = Anum_pg_depend_classid},
    {DescriptionRelationId, .whole = Anum_pg_description_objoid, .whole_catalog_column = Anum_pg_description_classoid},
    {IndexRelationId, .whole = Anum_pg_index_indexrelid, .whole_catalog = CATALOG_RELATION},
    {InheritsRelationId, .whole = Anum_pg_inherits_inhrelid, .whole_catalog = CATALOG_RELATION},
    {PartitionedRelationId, .whole = Anum_pg_partitioned_table_partrelid, .whole_catalog = CATALOG_RELATION},
    {SequenceRelationId, .whole = Anum_pg_sequence_seqrelid, .whole_catalog = CATALOG_RELATION},
    {EnumRelationId, .whole = Anum_pg_enum_enumtypid, .whole_catalog = CATALOG_TYPE},
    {RangeRelationId, .whole = Anum_pg_range_rngtypid, .whole_catalog = CATALOG_TYPE},
    {AttrDefaultRelationId, .relation = Anum_pg_attrdef_adrelid},
    {CATALOG_TYPE, .relation = Anum_pg_type_typrelid},
    {CATALOG_CONSTRAINT, .relation = Anum_pg_constraint_conrelid},
    {CATALOG_RULE, .relation = Anum_pg_rewrite_ev_class},
    {CATALOG_TRIGGER, .relation = Anum_pg_trigger_tgrelid},
    {CATALOG_POLICY, .relation = Anum_pg_policy_polrelid},
    {.catalog = CATALOG_RELATION},
    {.catalog = CATALOG_FUNCTION},
    {.catalog = CATALOG_SCHEMA},
    {.catalog = CATALOG_EXTENSION},
    {.catalog = CATALOG_STATISTICS},
    {.catalog = CATALOG_COLLATION},
    NAMED_CATALOGS(ONLY_NAMED)};

/* A piece is temporary if its host is. */
typedef struct hosted_piece {
    object_key piece;
    object_key host; /* TEMPORARY at the end of such a chain */
} hosted_piece;

enum { TEMPORARY = 0 };

typedef struct touch_list {
    buffer *touches;
    HTAB *hosts; /* of hosted_piece */
} touch_list;

static Oid oid_at(const written_row *row, AttrNumber column)
{
    bool is_null;

    return DatumGetObjectId(heap_getattr(row->tuple, column, row->layout, &is_null));
}

static void add(touch_list *list, const written_row *row, object_key piece, touch_kind kind, int16 column)
{
    touch t = {piece, row->command, column, (uint8)kind};

    if ((Oid)piece >= FirstNormalObjectId || piece == key_of(CATALOG_SCHEMA, PG_PUBLIC_NAMESPACE))
        BUFFER_PUSH(list->touches, t);
}

static void set_host(touch_list *list, object_key piece, object_key host)
{
    ((hosted_piece *)hash_search(list->hosts, &piece, HASH_ENTER, NULL))->host = host;
}

/* No query can find the owner of a piece before that is made or after it is dropped, so the row must name it. */
static Oid owning_relation(const written_row *row)
{
    if (row->catalog == AttrDefaultRelationId)
        return FIELDS(pg_attrdef, row)->adrelid;
    if (row->catalog == CATALOG_RULE && FIELDS(pg_rewrite, row)->ev_type == '1')
        return FIELDS(pg_rewrite, row)->ev_class;
    if (row->catalog != CATALOG_CONSTRAINT)
        return InvalidOid;

    Form_pg_constraint constraint = FIELDS(pg_constraint, row);
    return strchr("pux", constraint->contype) ? constraint->conindid
           : constraint->contype == 'n'       ? constraint->conrelid
                                              : InvalidOid;
}

static void note_piece(touch_list *list, const written_row *row, const catalog_rule *rule)
{
    object_key piece = key_of(row->catalog, oid_at(row, 1));
    bool is_new = row->inserted && !(row->tuple->t_data->t_infomask & HEAP_UPDATED);

    add(list, row, piece, is_new ? TOUCH_CREATES : TOUCH_CHANGES, 0);
    add(list, row, key_of(CATALOG_RELATION, owning_relation(row)), TOUCH_CHANGES, 0);
    if (is_new && row->catalog == CATALOG_RELATION && FIELDS(pg_class, row)->relkind == RELKIND_RELATION)
        add(list, row, key_of(CATALOG_RELATION, FIELDS(pg_class, row)->relrewrite), TOUCH_REWRITES, 0);
    if (rule->relation && OidIsValid(oid_at(row, rule->relation)))
        set_host(list, piece, key_of(CATALOG_RELATION, oid_at(row, rule->relation)));
    else if (row->catalog == CATALOG_TYPE && IsTrueArrayType(FIELDS(pg_type, row)))
        set_host(list, piece, key_of(CATALOG_TYPE, FIELDS(pg_type, row)->typelem));
    else if ((row->catalog == CATALOG_RELATION && FIELDS(pg_class, row)->relpersistence == RELPERSISTENCE_TEMP) ||
             (row->catalog == CATALOG_SCHEMA && strncmp(NameStr(FIELDS(pg_namespace, row)->nspname), "pg_", 3) == 0))
        set_host(list, piece, TEMPORARY);
}

static void note_part(touch_list *list, const written_row *row, const catalog_rule *rule)
{
    object_key whole = key_of(rule->whole_catalog ? rule->whole_catalog : oid_at(row, rule->whole_catalog_column),
                              oid_at(row, rule->whole));
    int dependency = row->catalog == DependRelationId ? FIELDS(pg_depend, row)->deptype : 0;
    bool is_identity = dependency == DEPENDENCY_INTERNAL && FIELDS(pg_depend, row)->classid == CATALOG_RELATION &&
                       FIELDS(pg_depend, row)->objsubid == 0 && FIELDS(pg_depend, row)->refobjsubid > 0;

    bool is_column = row->catalog == AttributeRelationId && row->inserted;

    add(list, row, whole, is_identity && row->inserted ? TOUCH_COMPLETES : is_column ? TOUCH_COLUMN : TOUCH_CHANGES, 0);

    /* What is on an extension's member is no object, and an identity's sequence repeats the column's manner. */
    if (dependency == DEPENDENCY_EXTENSION)
        add(list, row, whole, TOUCH_DEPENDENTS, 0);
    else if (row->catalog == AttributeRelationId && FIELDS(pg_attribute, row)->attidentity && !row->inserted)
        add(list, row, whole, TOUCH_DEPENDENTS, FIELDS(pg_attribute, row)->attnum);
}

static void note_row(void *list, const written_row *row)
{
    const catalog_rule *rule = rules;

    while (rule->catalog != row->catalog)
        rule++;
    (rule->whole ? note_part : note_piece)(list, row, rule);
}

static bool is_temporary(const touch_list *list, object_key piece)
{
    for (const hosted_piece *found; (found = hash_search(list->hosts, &piece, HASH_FIND, NULL));)
        piece = found->host;
    return piece == TEMPORARY;
}

static int compare_commands(const void *a, const void *b)
{
    CommandId first = ((const touch *)a)->command;
    CommandId second = ((const touch *)b)->command;

    return (first > second) - (first < second);
}

void list_touches(serial_view *view, buffer *touches)
{
    HASHCTL layout = {.keysize = sizeof(object_key), .entrysize = sizeof(hosted_piece), .hcxt = CurrentMemoryContext};
    touch_list list = {touches, hash_create("pgrepack_fmt hosts", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT)};
    Oid catalogs[lengthof(rules) + 1] = {0};
    size_t count = 0;

    for (size_t i = 0; i < lengthof(rules); i++)
        catalogs[i] = rules[i].catalog;
    visit_written_rows(view, catalogs, note_row, &list);
    if (touches->failed)
        report_out_of_memory();

    touch *all = BUFFER_ITEMS(touches, touch);
    for (size_t i = 0; i < BUFFER_COUNT(touches, touch); i++)
        if (!is_temporary(&list, all[i].piece))
            all[count++] = all[i];
    touches->size = count * sizeof *all;
    if (count > 0)
        qsort(all, count, sizeof *all, compare_commands);
    hash_destroy(list.hosts);
}
