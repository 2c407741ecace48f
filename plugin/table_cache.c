/* Keeps each table's definition until an invalidation message may have changed it. */
#include "table_cache.h"

#include "report.h"

#include "base/map.h"
#include "codec/table.h"
#include "stream/selector.h"

#include "utils/memutils.h"
#include "utils/syscache.h"

struct table_cache {
    MemoryContext memory;
    cf_selector *selector;
    exclusions *excluded;
    int format;
    map tables;    /* OID to table_entry */
    map ancestors; /* OIDs whose names are in some partition's description */
    uint64 names_changed;
    uint64 types_changed;
};

/* Its memory context is not touched: that may be gone already. */
static void free_entry(void *entry)
{
    cf_table_release(((table_entry *)entry)->table);
    free(((table_entry *)entry)->flaw);
    free(entry);
}

static void release(void *argument)
{
    table_cache *cache = argument;

    map_free(&cache->tables, free_entry);
    map_free(&cache->ancestors, NULL);
}

table_cache *table_cache_create(cf_selector *selector, exclusions *excluded, int format)
{
    table_cache *cache = palloc(sizeof *cache);

    *cache =
        (table_cache){.memory = CurrentMemoryContext, .selector = selector, .excluded = excluded, .format = format};
    release_with_context(cache->memory, release, cache);
    return cache;
}

void table_cache_relation_changed(table_cache *cache, Oid oid)
{
    table_entry *entry = map_get(&cache->tables, oid);

    if (entry)
        entry->outdated = true;
    if (!OidIsValid(oid) || map_get(&cache->ancestors, oid))
        cache->names_changed++;
}

void table_cache_catalog_changed(table_cache *cache, int syscache)
{
    cache->names_changed += syscache == NAMESPACEOID;
    cache->types_changed++;
}

table_entry *table_cache_find_fresh(const table_cache *cache, Oid oid)
{
    table_entry *entry = map_get(&cache->tables, oid);

    if (!entry || entry->outdated || entry->names_seen != cache->names_changed ||
        (entry->has_own_types && entry->types_seen != cache->types_changed))
        return NULL;
    return entry;
}

static void drop_plan(table_entry *entry)
{
    if (entry->memory)
        MemoryContextDelete(entry->memory);
    entry->memory = NULL;
    entry->plan = NULL;
}

void table_cache_plan(const table_cache *cache, table_entry *entry, row_maker *maker, TupleDesc layout)
{
    drop_plan(entry);
    entry->memory = AllocSetContextCreate(cache->memory, "pgrepack_fmt table", ALLOCSET_SMALL_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(entry->memory);
    entry->plan = row_maker_plan(maker, entry->table, layout);
    MemoryContextSwitchTo(caller);
}

void table_cache_forget(table_cache *cache, Oid oid)
{
    table_entry *entry = map_remove(&cache->tables, oid);

    map_remove(&cache->ancestors, oid);
    if (entry) {
        drop_plan(entry);
        free_entry(entry);
    }
}

static void release_table(void *reference)
{
    cf_table_release(*(const cf_table **)reference);
}

const cf_table *table_kept(const cf_table *table)
{
    const cf_table **reference = palloc0(sizeof(cf_table *));

    release_with_context(CurrentMemoryContext, release_table, reference);
    return *reference = cf_table_retain(table);
}

const cf_table *table_selected(cf_selector *selector, int format, description *d, bool former, const cf_table *present)
{
    const cf_table **reference = palloc0(sizeof(cf_table *));
    cf_error error;

    catalog_complete(d, former, present);
    report_unless(selector_exclude_columns(selector, &d->table, d->columns, former ? NULL : &error), &error);
    if (format >= 2)
        catalog_fit(d);
    release_with_context(CurrentMemoryContext, release_table, reference);
    report_unless((*reference = cf_table_create(&d->table, &error)) != NULL, &error);
    return *reference;
}

table_entry *table_cache_entry(table_cache *cache, Oid oid)
{
    cf_error error;
    table_entry *entry = map_ensure(&cache->tables, oid, sizeof *entry, &error);

    report_unless(entry != NULL, &error);
    return entry;
}

const column_flaw *table_worst_flaw(const cf_table *table, const description *d, const char **text)
{
    const column_flaw *worst = NULL;
    ListCell *cell;

    foreach (cell, d->flaws) {
        const column_flaw *flaw = lfirst(cell);
        int column = table_column_numbered(table, flaw->number);

        if (column < 0 || (worst && (!worst->of_added_value || (flaw->of_added_value && flaw->number < worst->number))))
            continue;
        worst = flaw;
        *text = psprintf("column %s: %s", table_column_label(table, column), flaw->why);
    }
    return worst;
}

static void note_flaw(table_entry *entry, const description *d)
{
    const char *text = NULL;
    const column_flaw *flaw = d && entry->table ? table_worst_flaw(entry->table, d, &text) : NULL;

    free(entry->flaw);
    entry->flaw = flaw ? strdup(text) : NULL;
    entry->flawed_default = flaw && flaw->of_added_value ? flaw->number : 0;
    if (flaw && !entry->flaw)
        report_out_of_memory();
}

void table_cache_rebuild(table_cache *cache, table_entry *entry, description *d)
{
    bool selected = d && selector_takes_name(cache->selector, &d->table);
    cf_error error;

    entry->outdated = false;
    entry->names_seen = cache->names_changed;
    entry->types_seen = cache->types_changed;
    entry->left_out = d && d->logged && !selected;
    for (int i = 0; d && i < d->table.ancestor_count; i++)
        report_unless(map_put(&cache->ancestors, d->table.ancestors[i].oid, cache, &error), &error);
    if (selected && d->logged)
        exclusions_hold(cache->excluded, d);

    const cf_table *table =
        selected && d->logged ? table_selected(cache->selector, cache->format, d, false, NULL) : NULL;
    entry->has_own_types = false;
    for (int i = 0; table && i < table->column_count; i++)
        entry->has_own_types |= !type_is_builtin(&table->columns[i].type);

    /* A type can be replaced by another of the same name and shape. */
    drop_plan(entry);
    if (!table || !entry->table || !table_identical(table, entry->table)) {
        table_assign(&entry->table, table);
        entry->introduced = false;
    }
    note_flaw(entry, d);
}
