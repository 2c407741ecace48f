/* Following whole tables: creation, names, partitions and drops. */
#include "schema/sync.h"

#include "base/escape.h"
#include "codec/table.h"
#include "schema/columns.h"
#include "schema/create.h"

/* The target's tables that one event is about. Each is a reference, or NULL. */
typedef struct scene {
    const cf_table *own;      /* what stands for the source table */
    const cf_table *occupant; /* another one that has the name it should have */
    const cf_table *parent;   /* what stands for the source's parent, if that is partitioned */
} scene;

static bool find_by_oid(schema_sync *f, uint32_t oid, const cf_table **found, cf_error *error)
{
    return oid == 0 || f->target.find_table(f->target.context, NULL, oid, found, error);
}

static bool record(schema_sync *f, const cf_table *description, cf_error *error)
{
    return !f->target.record_table || f->target.record_table(f->target.context, description, error);
}

static bool is_shared(schema_sync *f, const cf_table *source, const cf_table *actual, bool *shared, cf_error *error)
{
    *shared = false;
    return !actual || !f->target.is_shared || f->target.is_shared(f->target.context, source, actual, shared, error);
}

static bool rename_table(schema_sync *f, cf_table *model, const char *name, cf_error *error)
{
    buffer_string(ddl_alter(f, model), " RENAME TO ");
    escape_identifier(&f->sql, name);
    model->name = name;
    return ddl_run(f, error);
}

static bool rename_aside(schema_sync *f, cf_table *model, cf_error *error)
{
    return rename_table(f, model, ddl_name_aside(f, model->name, model->oid), error);
}

static bool move_table(schema_sync *f, cf_table *model, table_place place, cf_error *error)
{
    bool renamed = strcmp(model->name, place.name) != 0;

    if (strcmp(model->schema, place.schema) != 0) {
        if (!ddl_ensure_schema(f, place.schema, error) || (renamed && !rename_aside(f, model, error)))
            return false;
        buffer_string(ddl_alter(f, model), " SET SCHEMA ");
        escape_identifier(&f->sql, place.schema);
        model->schema = place.schema;
        if (!ddl_run(f, error))
            return false;
    }
    return !renamed || rename_table(f, model, place.name, error);
}

static bool detach(schema_sync *f, const cf_table *partition, cf_error *error)
{
    const cf_table *parent = NULL;
    cf_table model = *partition;

    if (!find_by_oid(f, partition->ancestors[0].oid, &parent, error))
        return false;
    if (!parent)
        return true;
    buffer_string(ddl_alter(f, parent), " DETACH PARTITION ");
    escape_qualified(&f->sql, partition->schema, partition->name);
    cf_table_release(parent);
    model.ancestor_count = 0;
    return ddl_run(f, error) && record(f, &model, error);
}

static bool attach(schema_sync *f, const cf_table *table, cf_table *model, const cf_table *parent, cf_error *error)
{
    if (!ddl_share_columns(f, parent, model, error) || !ddl_share_columns(f, model, parent, error))
        return false;
    buffer_string(ddl_alter(f, parent), " ATTACH PARTITION ");
    escape_qualified(&f->sql, model->schema, model->name);
    model->ancestors = table->ancestors;
    model->ancestor_count = table->ancestor_count;
    return ddl_append_bound(f, table, error) && ddl_run(f, error);
}

static bool is_dropped_too(const buffer *events, uint32_t oid)
{
    for (size_t i = 0; i < BUFFER_COUNT(events, schema_event); i++)
        if (BUFFER_ITEMS(events, schema_event)[i].op == CF_DROP &&
            BUFFER_ITEMS(events, schema_event)[i].table->oid == oid)
            return true;
    return false;
}

static bool is_at(const cf_table *table, table_place place)
{
    return strcmp(table->name, place.name) == 0 && strcmp(table->schema, place.schema) == 0;
}

/* Whether --map sends a partition to its parent's table, which its own schema changes must then leave alone. */
static bool shares_parents_table(const schema_sync *f, const cf_table *table)
{
    table_place place = sync_place(f, table, -1);

    for (int i = 0; i < table->ancestor_count; i++) {
        table_place above = sync_place(f, table, i);

        if (strcmp(above.name, place.name) == 0 && strcmp(above.schema, place.schema) == 0)
            return true;
    }
    return false;
}

/* What must happen before other tables can take this one's name or bounds. */
static bool make_way(schema_sync *f, const schema_event *event, cf_error *error)
{
    const tracked_table *tracked = sync_track(f, event, error);
    const cf_table *table = event->table;
    const cf_table *own = NULL;

    if (!tracked)
        return false;
    if (!tracked->table || shares_parents_table(f, tracked->table) ||
        (event->op != CF_DROP && table_same_parent(tracked->table, table)))
        return true;

    bool shared = false;
    bool done = find_by_oid(f, tracked->target_oid, &own, error) &&
                (!f->drop || is_shared(f, tracked->table, own, &shared, error));

    if (!done || shared) {
        /* Other tables' rows are there too, so it stays as it is. */
    } else if (own && event->op == CF_DROP && f->drop) {
        buffer_string(&f->sql, "DROP TABLE IF EXISTS ");
        escape_qualified(&f->sql, own->schema, own->name);
        done = ddl_run(f, error) && record(f, &(cf_table){.oid = own->oid}, error);
    } else if (own && own->ancestor_count > 0 && tracked->table->ancestor_count > 0 &&
               !(event->op == CF_DROP && is_dropped_too(f->events, tracked->table->ancestors[0].oid))) {
        done = detach(f, own, error);
    }
    cf_table_release(own);
    return done;
}

static bool fail_merged_move(const cf_table *table, const scene *s, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "cannot follow the new name of table %s: %s holds the rows of other tables too",
         table->label, (s->occupant ? s->occupant : s->own)->label);
    return with_hint(error,
                     s->occupant ? "Move the rows of %s there yourself, drop that table, and apply again."
                                 : "Create the table under its new name, move its rows there from %s, and apply again.",
                     s->own->label);
}

static bool survey(schema_sync *f, const tracked_table *tracked, const cf_table *table, scene *s, cf_error *error)
{
    table_place place = sync_place(f, table, -1);

    if (!find_by_oid(f, tracked->target_oid, &s->own, error) ||
        (!(s->own && is_at(s->own, place)) && !f->target.find_table(f->target.context, &place, 0, &s->occupant, error)))
        return false;

    /* A table that stands for nothing yet was made for this one, and so was one that --map names. */
    bool mapped_by_name = strcmp(place.name, table->name) != 0;
    bool moves = s->own && !is_at(s->own, place) && !mapped_by_name && tracked->table;
    bool leaves_others;
    bool joins_others;

    if (!is_shared(f, tracked->table, moves ? s->own : NULL, &leaves_others, error) ||
        !is_shared(f, table, s->occupant, &joins_others, error))
        return false;

    if (!mapped_by_name && (leaves_others ? !s->occupant : joins_others && s->own))
        return fail_merged_move(table, s, error);
    if (s->occupant &&
        (mapped_by_name || joins_others || ((!s->own || leaves_others) && !sync_rival(f, tracked, s->occupant->oid)))) {
        cf_table_release(s->own);
        s->own = s->occupant;
        s->occupant = NULL;
    }
    if (table->ancestor_count == 0)
        return true;

    const tracked_table *parent = map_get(&f->tracked, table->ancestors[0].oid);
    table_place above = sync_place(f, table, 0);
    if (!(parent && parent->target_oid ? find_by_oid(f, parent->target_oid, &s->parent, error)
                                       : f->target.find_table(f->target.context, &above, 0, &s->parent, error)))
        return false;
    if (s->parent && !s->parent->partition_strategy)
        table_assign(&s->parent, NULL);
    return true;
}

static bool alter_table(schema_sync *f, const tracked_table *tracked, const cf_table *table, const scene *s,
                        cf_error *error)
{
    static const tracked_table stranger = {0};
    bool bound = tracked->table && tracked->target_oid == s->own->oid;
    bool reparented = bound && !table_same_parent(tracked->table, table);
    alteration a = {
        .sync = f,
        .tracked = bound ? tracked : &stranger,
        .before = bound ? tracked->table : NULL,
        .after = table,
        .model = *s->own,
        .columns = arena_alloc(&f->memory, (size_t)(s->own->column_count + table->column_count) * sizeof(cf_column)),
        .inherits = s->own->ancestor_count > 0 && table->ancestor_count > 0 && !reparented &&
                    map_get(&f->tracked, table->ancestors[0].oid),
    };

    if (!a.columns)
        return fail_memory(error);
    if (!is_shared(f, table, s->own, &a.shared, error))
        return false;
    a.model.columns = memcpy(a.columns, s->own->columns, (size_t)s->own->column_count * sizeof(cf_column));
    return move_table(f, &a.model, sync_place(f, table, -1), error) && ddl_follow_columns(&a, error) &&
           (!reparented || !s->parent || attach(f, table, &a.model, s->parent, error)) && record(f, &a.model, error);
}

static bool take_place(schema_sync *f, const schema_event *event, cf_error *error)
{
    const tracked_table *tracked = sync_track(f, event, error);
    const cf_table *table = event->table;
    table_place place = sync_place(f, table, -1);
    scene s = {0};

    if (!tracked || !check_target_schema(place.schema, table, error))
        return false;
    if (shares_parents_table(f, table) && map_get(&f->tracked, table->ancestors[0].oid))
        return true;

    bool done = survey(f, tracked, table, &s, error);
    if (done && s.occupant) {
        cf_table occupant = *s.occupant;
        done = rename_aside(f, &occupant, error) && record(f, &occupant, error);
    }
    done = done &&
           (s.own ? alter_table(f, tracked, table, &s, error) : ddl_create_table(f, table, place, s.parent, error));
    cf_table_release(s.own);
    cf_table_release(s.occupant);
    cf_table_release(s.parent);
    arena_reset(&f->memory);
    return done;
}

static bool bind_anew(schema_sync *f, const schema_event *event, cf_error *error)
{
    tracked_table *tracked = map_get(&f->tracked, event->table->oid);
    table_place place = sync_place(f, event->table, -1);
    const cf_table *actual = NULL;
    bool bound = event->op == CF_DROP || (f->target.find_table(f->target.context, &place, 0, &actual, error) &&
                                          tracked_bind(f, tracked, event->table, actual, error));

    cf_table_release(actual);
    if (event->op == CF_DROP)
        tracked_set_gone(f, tracked);
    return bound;
}

static bool follow_round(schema_sync *f, const buffer *events, cf_error *error)
{
    const schema_event *all = BUFFER_ITEMS(events, schema_event);
    size_t count = BUFFER_COUNT(events, schema_event);
    int deepest = 0;

    f->events = events;
    for (size_t i = 0; i < count; i++) {
        if (!make_way(f, &all[i], error) || (all[i].op == CF_DROP && !bind_anew(f, &all[i], error)))
            return false;
        deepest = all[i].table->ancestor_count > deepest ? all[i].table->ancestor_count : deepest;
    }

    /* Parents go before their partitions. */
    for (int depth = 0; depth <= deepest; depth++)
        for (size_t i = 0; i < count; i++)
            if (all[i].op == CF_SCHEMA && all[i].table->ancestor_count == depth &&
                !(take_place(f, &all[i], error) && bind_anew(f, &all[i], error)))
                return false;
    return true;
}

bool sync_follow(schema_sync *f, const buffer *events, cf_error *error)
{
    const schema_event *all = BUFFER_ITEMS(events, schema_event);
    size_t count = BUFFER_COUNT(events, schema_event);
    bool done = true;

    /* A round ends before a table's second event. */
    for (size_t first = 0, end = 0; done && first < count; first = end) {
        map seen = {0};

        while (done && end < count && !map_get(&seen, all[end].table->oid))
            done = map_put(&seen, all[end++].table->oid, f, error);
        map_free(&seen, NULL);
        done = done &&
               follow_round(f, &(buffer){.data = (char *)(all + first), .size = (end - first) * sizeof *all}, error);
    }
    f->events = NULL;
    return done;
}
