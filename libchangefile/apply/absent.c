/* Within an epoch a table is known by its OID, and across one by its name. */
#include "apply/absent.h"

#include "codec/change.h"
#include "codec/table.h"

/* Both by identity_of. */
typedef struct roll {
    map present; /* in the snapshot */
    map left;    /* the selection, before it */
} roll;

bool absent_remember(absentees *a, cf_error *error)
{
    const tracked_table *tracked;

    for (size_t at = 0; (tracked = map_next(&a->catalog->sync.tracked, &at));) {
        if (!tracked->table || tracked->gone)
            continue;

        tracked_table *copy = buffer_extend(&a->former, sizeof *copy);

        if (!copy)
            return fail_memory(error);
        *copy = (tracked_table){.table = cf_table_retain(tracked->table), .target_oid = tracked->target_oid};
    }
    return true;
}

/* A table's OID, or its name. */
static uint64_t identity_of(uint32_t oid, const char *schema, const char *name, bool by_name)
{
    return by_name ? (schema_hash(schema) * 31 + schema_hash(name)) | (uint64_t)1 << 63 : oid;
}

static bool index_tables(const buffer *events, map *present, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++) {
        const schema_event *event = &BUFFER_ITEMS(events, schema_event)[i];
        const cf_table *table = event->table;

        for (int by_name = 0; event->op != CF_OBJECT && by_name < 2; by_name++)
            if (!map_put(present, identity_of(table->oid, table->schema, table->name, by_name), (void *)table, error))
                return false;
    }
    return true;
}

static bool detach(target_catalog *c, const tracked_table *absent, cf_error *error)
{
    target *t = c->target;
    PGresult *result = session_query(&t->session, error,
                                     "SELECT format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass,"
                                     " inhrelid::regclass) FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid"
                                     " WHERE inhrelid = $1::oid AND relispartition",
                                     number_label(absent->target_oid).text, NULL);
    const char *sql = PQntuples(result) > 0 ? PQgetvalue(result, 0, 0) : NULL;
    bool done = result != NULL;

    if (sql && c->sync.options.checks_only) {
        observer_log(&t->options->observer, "warning: the input no longer has partition %s. To take its rows out: %s;",
                     absent->table->label, sql);
    } else if (sql) {
        observer_log(&t->options->observer, "%s", sql);
        c->statement_count++;
        done = guarded_ddl(t, sql, false, true, error);
    }
    PQclear(result);
    return done;
}

static bool index_left_tables(const schema_sync *sync, map *left, cf_error *error)
{
    const tracked_table *tracked;

    for (size_t at = 0; (tracked = map_next(&sync->tracked, &at));) {
        const cf_table *table = tracked->has_left ? tracked->table : NULL;

        if (table &&
            !map_put(left, identity_of(table->oid, table->schema, table->name, tracked_is_of_earlier_epoch(tracked)),
                     (void *)table, error))
            return false;
    }
    return true;
}

static bool settle_table(target_catalog *c, const tracked_table *tracked, bool by_name, const roll *tables,
                         cf_error *error)
{
    const cf_table *table = tracked->table;
    bool has_all_tables = c->transaction->flags & CF_SNAPSHOT;
    bool shared = false;

    if (!table || !tracked->target_oid || !(tracked->gone ? tracked->has_left : has_all_tables) ||
        map_get(&tables->present, identity_of(table->oid, table->schema, table->name, by_name)) ||
        !selector_takes_name(c->store->selection.selector, table))
        return true;
    if (!tracked->gone)
        observer_log(&c->target->options->observer,
                     "warning: the snapshot no longer has table %s, which is kept on the target", table->label);
    if (table->ancestor_count == 0)
        return true;

    uint64_t parent =
        identity_of(table->ancestors[0].oid, table->ancestors[0].schema, table->ancestors[0].name, by_name);

    /* A partition that has left the selection is missed only when its parent comes back without it. */
    if (!map_get(&tables->present, parent) || (tracked->gone && !map_get(&tables->left, parent)))
        return true;
    return catalog_is_shared(c, table, tracked->target_oid, &shared, NULL, error) &&
           (shared || detach(c, tracked, error));
}

bool absent_settle(absentees *a, const buffer *events, cf_error *error)
{
    target_catalog *c = a->catalog;
    const tracked_table *tracked;
    roll tables = {0};

    if (a->is_settled)
        return true;
    a->is_settled = true;

    bool done = index_tables(events, &tables.present, error) && index_left_tables(&c->sync, &tables.left, error);

    /* What a reseed has bound so far is of its own epoch. */
    for (size_t at = 0; done && (tracked = map_next(&c->sync.tracked, &at));)
        if (tracked->gone || !transaction_is_reseed(c->transaction))
            done = settle_table(c, tracked, tracked_is_of_earlier_epoch(tracked), &tables, error);
    for (size_t i = 0; done && i < BUFFER_COUNT(&a->former, tracked_table); i++)
        done = settle_table(c, &BUFFER_ITEMS(&a->former, tracked_table)[i], true, &tables, error);
    map_free(&tables.present, NULL);
    map_free(&tables.left, NULL);
    return done;
}

void absent_clear(absentees *a)
{
    for (size_t i = 0; i < BUFFER_COUNT(&a->former, tracked_table); i++)
        cf_table_release(BUFFER_ITEMS(&a->former, tracked_table)[i].table);
    buffer_free(&a->former);
    a->is_settled = false;
}
