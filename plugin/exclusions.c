/* Looks only at the names of tables and columns, so no type or default is ever printed. */
#include "exclusions.h"

#include "catalog_scan.h"
#include "report.h"

#include "codec/table.h"

#include "access/htup_details.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "utils/memutils.h"

struct exclusions {
    cf_selector *selector;
    const serial_view *view;
    map named_at_start; /* by held_column: those that entries named when decoding began, which is later than its WAL */
};

typedef struct named_columns {
    cf_table table;
    bool is_named[CF_MAX_COLUMNS];
} named_columns;

static named_columns *read_names(cf_selector *selector, const description *d)
{
    int most = ((Form_pg_class)GETSTRUCT(d->row))->relnatts;
    named_columns *n = palloc0(sizeof *n);
    cf_column *columns = palloc0((size_t)most * sizeof *columns);
    catalog_scan scan;

    n->table = d->table;
    n->table.columns = columns;
    n->table.column_count = 0;
    catalog_open(&scan, AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid, d->table.oid,
                 d->snapshot);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_attribute attribute = (Form_pg_attribute)GETSTRUCT(row);

        if (attribute->attnum >= 1 && attribute->attnum <= most && !attribute->attisdropped)
            columns[n->table.column_count++] =
                (cf_column){.name = pstrdup(NameStr(attribute->attname)), .number = attribute->attnum};
    }
    selector_mark_columns(selector, &n->table, n->is_named, NULL);
    return n;
}

static uint64 key_at(const named_columns *n, int column)
{
    return held_column(n->table.oid, n->table.columns[column].number);
}

static void add_column(map *columns, const named_columns *n, int column)
{
    cf_error error;

    report_unless(map_put(columns, key_at(n, column), columns, &error), &error);
}

/* Of those that an entry names. */
static void each_table(cf_selector *selector, void (*visit)(void *, const description *), void *context)
{
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt names", ALLOCSET_DEFAULT_SIZES);
    catalog_scan scan;

    catalog_open(&scan, RelationRelationId, InvalidOid, 0, InvalidOid, NULL);
    for (HeapTuple row; (row = catalog_next(&scan));) {
        Form_pg_class relation = (Form_pg_class)GETSTRUCT(row);
        MemoryContext caller = MemoryContextSwitchTo(memory);
        bool is_named = false;
        bool exists;
        const description *d = relation->relkind == RELKIND_RELATION || relation->relkind == RELKIND_PARTITIONED_TABLE
                                   ? catalog_find_table(relation->oid, NULL, &exists)
                                   : NULL;

        for (cf_selector *layer = selector; d && layer; layer = layer->former)
            is_named |= selector_note_table(layer, &d->table);
        if (is_named && visit)
            visit(context, d);
        MemoryContextSwitchTo(caller);
        MemoryContextReset(memory);
    }
    MemoryContextDelete(memory);
}

static void note_names(void *context, const description *d)
{
    exclusions *x = context;
    const named_columns *n = read_names(x->selector, d);

    for (int i = 0; i < n->table.column_count; i++)
        if (n->is_named[i])
            add_column(&x->named_at_start, n, i);
}

static void release(void *x)
{
    map_free(&((exclusions *)x)->named_at_start, NULL);
}

exclusions *exclusions_create(cf_selector *selector, const serial_view *view)
{
    exclusions *x = palloc(sizeof *x);

    *x = (exclusions){.selector = selector, .view = view};
    release_with_context(CurrentMemoryContext, release, x);
    if (view && selector_holds_columns(selector))
        each_table(selector, note_names, x);
    return x;
}

static const named_columns *hold(exclusions *x, const description *d, const char **lacking)
{
    map *held = &x->selector->held;
    named_columns *n = read_names(x->selector, d);
    bool exists;
    const description *up =
        d->table.ancestor_count > 0 ? catalog_find_table(d->table.ancestors[0].oid, d->snapshot, &exists) : NULL;
    const named_columns *parent = up ? hold(x, up, NULL) : NULL;
    cf_error error;
    bool lacks = !selector_mark_columns(x->selector, &n->table, n->is_named, &error);
    bool has_renamed = false;
    cf_error failure;

    report_unless(!parent || selector_inherit_holds(x->selector, &parent->table, &n->table, &failure), &failure);
    for (int i = 0; i < n->table.column_count; i++) {
        if (n->is_named[i] || (lacks && map_get(&x->named_at_start, key_at(n, i))))
            add_column(held, n, i);
        has_renamed |= !n->is_named[i] && map_get(held, key_at(n, i));
    }
    if (lacking && lacks && !has_renamed)
        *lacking = pstrdup(error.message);
    return n;
}

hold_news exclusions_hold(exclusions *x, const description *d)
{
    hold_news news = {0};
    bool existed;

    if (!selector_holds_columns(x->selector))
        return news;

    const description *former =
        x->view && x->view->in_force ? catalog_find_table(d->table.oid, serial_view_before(x->view), &existed) : NULL;
    const named_columns *before = former ? hold(x, former, NULL) : NULL;
    const named_columns *now = hold(x, d, &news.lacking);

    for (int i = 0; before && i < now->table.column_count; i++) {
        int place = table_column_numbered(&before->table, now->table.columns[i].number);

        /* A partition that is detached may have had no more than its parent's hold. */
        news.loses_name |= place >= 0 && !now->is_named[i] && map_get(&x->selector->held, key_at(now, i)) &&
                           (before->is_named[place] || before->table.ancestor_count != now->table.ancestor_count);
    }
    return news;
}

static void check_table(void *context, const description *d)
{
    exclusion_check *check = context;
    cf_error error;

    report_unless(exclusion_check_table(check, &read_names(check->wanted, d)->table, d->logged, &error), &error);
}

static void release_check(void *check)
{
    exclusion_check_free(check);
}

void exclusions_check(exclusion_check settings, option_list options)
{
    exclusion_check *check = palloc(sizeof *check);
    cf_error error;

    *check = settings;
    release_with_context(CurrentMemoryContext, release_check, check);
    report_unless(exclusion_check_begin(check, options, &error), &error);
    if (selector_excludes_columns(check->wanted))
        each_table(check->wanted, check_table, check);
    report_unless(exclusion_check_finish(check, &error), &error);
}

const char *exclusions_find_idle(cf_selector *selector)
{
    if (selector_idle_exclusion(selector))
        each_table(selector, NULL, NULL);
    return selector_idle_exclusion(selector);
}
