/* The producer's cache of tables, and what makes its entries stale. */
#include "producer.h"

#include "ddl.h"
#include "report.h"

#include "codec/table.h"

#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

/* Invalidation callbacks cannot be removed, so they are registered once and look here. */
static dlist_head producers = DLIST_STATIC_INIT(producers);

/* These run in the middle of any catalog lookup, so they only mark. */
static void relation_changed(Datum argument, Oid oid)
{
    dlist_iter each;

    (void)argument;
    dlist_foreach (each, &producers) {
        producer *p = dlist_container(producer, link, each.cur);
        table_entry *entry = map_get(&p->tables, oid);

        if (entry)
            entry->stale = true;
        if (!OidIsValid(oid) || map_get(&p->ancestors, oid))
            p->names_changed++;
        ddl_notice(p, oid);
    }
}

static void catalog_changed(Datum argument, int cache, uint32 hash)
{
    dlist_iter each;

    (void)argument;
    (void)hash;
    dlist_foreach (each, &producers) {
        producer *p = dlist_container(producer, link, each.cur);

        p->names_changed += cache == NAMESPACEOID;
        p->types_changed++;
    }
}

void tables_watch(producer *p)
{
    static bool registered = false;

    if (!registered) {
        CacheRegisterRelcacheCallback(relation_changed, 0);
        CacheRegisterSyscacheCallback(NAMESPACEOID, catalog_changed, 0);
        CacheRegisterSyscacheCallback(TYPEOID, catalog_changed, 0);
        CacheRegisterSyscacheCallback(ENUMOID, catalog_changed, 0);
        registered = true;
    }
    dlist_push_head(&producers, &p->link);
}

/*
 * Renaming a schema or a parent does not wait for writers, so one that began earlier still sees the old names. It must
 * neither use what was cached after the rename, nor leave its own view to the next transaction.
 */
void tables_begin(producer *p, XLogRecPtr first_lsn)
{
    bool saw_old_names = p->sees_old_names;

    if (p->names_changed != p->names_at_begin)
        p->renamed_before = p->transaction.commit_lsn;
    p->sees_old_names = first_lsn < p->renamed_before;
    p->names_changed += p->sees_old_names || saw_old_names;
    p->names_at_begin = p->names_changed;
}

static void forget_departures(producer *p)
{
    for (size_t i = 0; i < BUFFER_COUNT(&p->departed, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&p->departed, const cf_table *)[i]);
    buffer_free(&p->departed);
}

void tables_send_departures(producer *p)
{
    for (size_t i = 0; i < BUFFER_COUNT(&p->departed, cf_table *); i++)
        producer_emit(
            p,
            (cf_change){.op = CF_SCHEMA, .flags = CF_LEFT, .table = BUFFER_ITEMS(&p->departed, const cf_table *)[i]});
    forget_departures(p);
}

void tables_note_departure(producer *p, const cf_table *table)
{
    buffer_append(&p->departed, &table, sizeof(cf_table *));
    if (p->departed.failed)
        report_out_of_memory();
    cf_table_retain(table);
    if (p->begun)
        tables_send_departures(p);
}

/* Its memory context is not touched: that may be gone already. */
static void free_entry(void *entry)
{
    cf_table_release(((table_entry *)entry)->table);
    free(entry);
}

void tables_free(producer *p)
{
    if (p->link.next)
        dlist_delete(&p->link);
    map_free(&p->tables, free_entry);
    map_free(&p->ancestors, NULL);
    forget_departures(p);
}

static void drop_plans(table_entry *entry)
{
    if (entry->memory)
        MemoryContextDelete(entry->memory);
    entry->memory = NULL;
    entry->plans = NULL;
}

void tables_forget(producer *p, Oid oid)
{
    table_entry *entry = map_remove(&p->tables, oid);

    map_remove(&p->ancestors, oid);
    if (entry) {
        drop_plans(entry);
        free_entry(entry);
    }
}

static void release_table(void *slot)
{
    cf_table_release(*(const cf_table **)slot);
}

const cf_table *tables_keep(const cf_table *table)
{
    const cf_table **slot = palloc0(sizeof(cf_table *));

    release_with_context(CurrentMemoryContext, release_table, slot);
    return *slot = cf_table_retain(table);
}

const cf_table *tables_select(producer *p, description *d, bool former, const cf_table *present)
{
    const cf_table **slot = palloc0(sizeof(cf_table *));
    cf_error error;

    catalog_complete(d, former, present);
    report_unless(selector_exclude_columns(p->options.selector, &d->table, d->columns, former ? NULL : &error), &error);
    release_with_context(CurrentMemoryContext, release_table, slot);
    report_unless((*slot = cf_table_create(&d->table, &error)) != NULL, &error);
    return *slot;
}

table_entry *tables_entry(producer *p, Oid oid)
{
    cf_error error;
    table_entry *entry = map_ensure(&p->tables, oid, sizeof *entry, &error);

    report_unless(entry != NULL, &error);
    return entry;
}

void tables_rebuild(producer *p, table_entry *entry, description *d)
{
    bool selected = d && selector_takes_name(p->options.selector, &d->table);
    cf_error error;

    entry->stale = false;
    entry->names_seen = p->names_changed;
    entry->types_seen = p->types_changed;
    entry->left_out = d && d->logged && !selected;
    for (int i = 0; d && i < d->table.ancestor_count; i++)
        report_unless(map_put(&p->ancestors, d->table.ancestors[i].oid, p, &error), &error);

    const cf_table *table = selected && d->logged ? tables_select(p, d, false, NULL) : NULL;
    entry->has_own_types = false;
    for (int i = 0; table && i < table->column_count; i++)
        entry->has_own_types |= !type_is_builtin(&table->columns[i].type);

    /* A type can be replaced by another of the same name and shape. */
    drop_plans(entry);
    if (!table || !entry->table || !table_identical(table, entry->table)) {
        table_assign(&entry->table, table);
        entry->introduced = false;
    }
}

void tables_introduce(producer *p, const cf_table *table, const cf_table *previous, uint32 flags)
{
    if (table->ancestor_count > 0) {
        ddl_announce_table(p, table->ancestors[0].oid);
        tables_use(p, table->ancestors[0].oid);
    }

    table_entry *entry = tables_entry(p, table->oid);
    flags |= entry->entered ? CF_ENTERED : 0;
    entry->entered = false;
    entry->introduced = true;
    producer_emit(p, (cf_change){.op = CF_SCHEMA, .flags = flags, .table = table, .previous = previous});
}

static void refresh(producer *p, table_entry *entry, Oid oid)
{
    const cf_table *before = tables_keep(entry->table);
    bool was_left_out = entry->left_out;
    bool exists;
    description *d = catalog_find_table(oid, NULL, &exists);

    if (d && !d->logged)
        d->logged = ddl_is_becoming_logged(p, oid);
    tables_rebuild(p, entry, d);
    entry->entered = entry->table && (entry->entered || was_left_out);
    if (!before || !entry->left_out)
        return;
    if (ddl_has_examined(p, oid))
        producer_emit(p, (cf_change){.op = CF_SCHEMA, .flags = CF_LEFT, .table = before});
    else
        tables_note_departure(p, before);
}

table_entry *tables_use(producer *p, Oid oid)
{
    table_entry *entry = map_get(&p->tables, oid);

    if (!entry || entry->stale || entry->names_seen != p->names_changed ||
        (entry->has_own_types && entry->types_seen != p->types_changed))
        refresh(p, entry = tables_entry(p, oid), oid);
    if (entry->table && !entry->introduced)
        tables_introduce(p, entry->table, NULL, 0);
    return entry;
}
