/* Puts the producer's parts together, and passes the server's invalidation messages on to them. */
#include "producer.h"

#include "report.h"

#include "catalog/pg_class.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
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

cf_source present_source(const char *selection, int format)
{
    cf_source source = {.system_identifier = GetSystemIdentifier(),
                        .database_oid = MyDatabaseId,
                        .server_version = PG_VERSION_NUM,
                        .format = format,
                        .selection = selection};

    compat_wal_end(&source.timeline);
    strlcpy(source.database, get_database_name(MyDatabaseId), sizeof source.database);
    strlcpy(source.encoding, GetDatabaseEncodingName(), sizeof source.encoding);
    return source;
}

producer *producer_create(List *options, change_sink sink, void *sink_context)
{
    producer *p = palloc0(sizeof *p);
    cf_error error;

    release_with_context(CurrentMemoryContext, release, p);
    report_unless((p->options.selector = cf_selector_create(&error)) != NULL, &error);
    options_parse(&p->options, options);
    p->scratch = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt change", ALLOCSET_DEFAULT_SIZES);
    p->out = emitter_create(&p->source, &p->transaction, sink, sink_context);

    exclusions *excluded = exclusions_create(p->options.selector, &p->view);

    p->tables = table_cache_create(p->options.selector, excluded, p->options.format);
    p->announcer = announcer_create(p->options.selector, excluded, p->tables, p->out, &p->view, p->scratch);
    p->rows = row_maker_create();
    hear_invalidations(p);

    const char *selection = selector_describe(p->options.selector, "");
    if (!selection)
        report_out_of_memory();
    p->source = present_source(pstrdup(selection), p->options.format);
    return p;
}

typedef struct row_job {
    producer *producer;
    table_entry *entry;
    TupleDesc layout;
    HeapTuple old_tuple;
    HeapTuple new_tuple;
    cf_change *change;
} row_job;

static void plan_rows(void *context)
{
    const row_job *job = context;

    table_cache_plan(job->producer->tables, job->entry, job->producer->rows, job->layout);
}

static void fill_row(void *context)
{
    const row_job *job = context;

    row_maker_fill(job->producer->rows, job->entry->plan, job->layout, job->old_tuple, job->new_tuple, false,
                   job->change);
}

static pg_noinline bool fill_row_safely(row_job *job)
{
    producer *p = job->producer;
    table_entry *entry = job->entry;
    ErrorData *thrown = entry->plan ? NULL : catch_cheaply(&p->printing, plan_rows, job);

    if (!thrown && !(thrown = catch_cheaply(entry->plan->calls_functions ? &p->printing : NULL, fill_row, job)))
        return true;

    rethrow_if_passing(thrown);

    const char *why = row_maker_explain(p->rows, entry->table, thrown);

    if (!why)
        ReThrowError(thrown);
    emitter_mark_stale(p->out, entry->table, &entry->stale_in, thrown->sqlerrcode, why);
    return false;
}

void producer_emit_row(producer *p, table_entry *entry, cf_op op, TupleDesc layout, HeapTuple old_tuple,
                       HeapTuple new_tuple)
{
    cf_change change = {.op = op, .table = entry->table};

    if (entry->plan && !entry->plan->prints)
        row_maker_fill(p->rows, entry->plan, layout, old_tuple, new_tuple, false, &change);
    else if (!fill_row_safely(&(row_job){p, entry, layout, old_tuple, new_tuple, &change}))
        return;
    emitter_send(p->out, &change);
}

/* For a row of a transaction that changed the catalogs, or overlapped one that did. False to pass over the row. */
static bool catch_up(producer *p, Relation relation, cf_op op)
{
    Oid table = op == CF_ROW ? relation->rd_rel->relrewrite : RelationGetRelid(relation);

    serial_view_resume(&p->view);
    if (announcer_passes_over(p->announcer, selector_takes_op(p->options.selector, op) ? table : InvalidOid))
        return false;
    if (op != CF_ROW)
        announce_ddl(p->announcer);
    return true;
}

static void send_row(producer *p, Relation relation, const decoded_change *change)
{
    if ((p->view.in_force && !catch_up(p, relation, change->op)) || !selector_takes_op(p->options.selector, change->op))
        return;

    table_entry *entry = change->op == CF_ROW ? announce_rewrite(p->announcer, relation)
                                              : announce_table(p->announcer, RelationGetRelid(relation));

    if (entry->table)
        producer_emit_row(p, entry, change->op, RelationGetDescr(relation), change->old_tuple, change->new_tuple);
}

static void send_truncate(producer *p, Relation relation, uint32 flags)
{
    if (!selector_takes_op(p->options.selector, CF_TRUNCATE) ||
        (p->view.in_force && !catch_up(p, relation, CF_TRUNCATE)))
        return;

    const table_entry *entry = announce_table(p->announcer, RelationGetRelid(relation));

    if (entry->table)
        emitter_send(p->out, &(cf_change){.op = CF_TRUNCATE, .flags = flags, .table = entry->table});
}

static void send_message(producer *p, const char *prefix, span content)
{
    if (selector_takes_op(p->options.selector, CF_MESSAGE))
        emitter_send(
            p->out,
            &(cf_change){.op = CF_MESSAGE, .prefix = prefix, .content = content.data, .content_size = content.size});
}

void producer_take(producer *p, Relation relation, const decoded_change *change)
{
    if (change->op == CF_MESSAGE)
        send_message(p, change->prefix, change->content);
    else if (change->op == CF_TRUNCATE)
        send_truncate(p, relation, change->flags);
    else
        send_row(p, relation, change);
}
