/* Puts the producer's parts together, and passes the server's invalidation messages on to them. */
#include "producer.h"

#include "report.h"

#include "mb/pg_wchar.h"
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

        table_cache_relation_changed(p->tables, oid);
        announcer_relation_changed(p->announcer, oid);
    }
}

static void catalog_changed(Datum argument, int cache, uint32 hash)
{
    dlist_iter each;

    (void)argument;
    (void)hash;
    dlist_foreach (each, &producers)
        table_cache_catalog_changed(dlist_container(producer, link, each.cur)->tables, cache);
}

static void hear_invalidations(producer *p)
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

static void release(void *argument)
{
    producer *p = argument;

    if (p->link.next)
        dlist_delete(&p->link);
    cf_selector_free(p->options.selector);
}

producer *producer_create(List *options, const char *database, change_sink sink, void *sink_context)
{
    producer *p = palloc0(sizeof *p);
    cf_error error;

    release_with_context(CurrentMemoryContext, release, p);
    report_unless((p->options.selector = cf_selector_create(&error)) != NULL, &error);
    options_parse(&p->options, options);
    p->scratch = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt change", ALLOCSET_DEFAULT_SIZES);
    p->out = emitter_create(&p->source, &p->transaction, sink, sink_context);
    p->tables = table_cache_create(p->options.selector);
    p->announcer = announcer_create(p->options.selector, p->tables, p->out, &p->view, p->scratch);
    p->rows = row_maker_create();
    hear_invalidations(p);

    const char *selection = selector_describe(p->options.selector, "");
    if (!selection)
        report_out_of_memory();
    p->source = (cf_source){.system_identifier = GetSystemIdentifier(),
                            .database_oid = MyDatabaseId,
                            .server_version = PG_VERSION_NUM,
                            .format = p->options.format,
                            .selection = pstrdup(selection)};
    compat_wal_end(&p->source.timeline);
    strlcpy(p->source.database, database, sizeof p->source.database);
    strlcpy(p->source.encoding, GetDatabaseEncodingName(), sizeof p->source.encoding);
    return p;
}

void producer_emit_row(producer *p, table_entry *entry, cf_op op, TupleDesc layout, HeapTuple old_tuple,
                       HeapTuple new_tuple)
{
    cf_change change = {.op = op, .table = entry->table};

    if (!entry->plans)
        table_cache_plan(p->tables, entry, layout);
    row_maker_fill(p->rows, entry->plans, layout, old_tuple, new_tuple, p->transaction.flags & CF_SNAPSHOT, &change);
    emitter_send(p->out, &change);
}
