/* Finds table DDL with no event trigger, by comparing each table that a transaction touched with how it was before. */
#include "announcer.h"

#include "dependents.h"
#include "report.h"
#include "touched.h"

#include "codec/object.h"
#include "codec/table.h"
#include "stream/selector.h"

#include "catalog/pg_class.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

struct announcer {
    cf_selector *selector;
    exclusions *excluded;
    table_cache *tables;
    emitter *out;
    MemoryContext scratch;
    MemoryContext memory;
    serial_view *view;
    touched_set *touched;
    List *emptied;           /* tables whose CF_REPLACE waits for the end of the run */
    List *spoiled;           /* of spoiled_table, whose CF_STALE waits likewise */
    object_tracker *objects; /* or NULL */
    Oid unselected;          /* the last table that was passed over, and when */
    CommandId unselected_at;
    ddl_watcher watcher;
    void *watcher_context;
};

typedef struct spoiled_table {
    Oid oid;
    char why[FLEXIBLE_ARRAY_MEMBER];
} spoiled_table;

announcer *announcer_create(cf_selector *selector, exclusions *excluded, table_cache *tables, emitter *out,
                            serial_view *view, MemoryContext scratch)
{
    announcer *a = palloc(sizeof *a);

    *a = (announcer){
        .selector = selector, .excluded = excluded, .tables = tables, .out = out, .scratch = scratch, .view = view};
    a->memory = CurrentMemoryContext;
    a->touched = touched_create(view);
    return a;
}

void announcer_track_objects(announcer *a, heartbeat heart)
{
    MemoryContext caller = MemoryContextSwitchTo(a->memory);

    a->objects = tracker_create(a->selector, a->excluded, a->view, heart);
    MemoryContextSwitchTo(caller);
}

void announcer_watch(announcer *a, ddl_watcher watcher, void *context)
{
    a->watcher = watcher;
    a->watcher_context = context;
}

void announcer_begin(announcer *a)
{
    touched_begin(a->touched);
    a->unselected = InvalidOid;
    if (a->objects)
        tracker_begin(a->objects);
}

/* The server replays a transaction's invalidation messages in order among its rows. */
void announcer_relation_changed(announcer *a, Oid oid)
{
    touched_enqueue(a->touched, touched_find(a->touched, oid));
}

/* During SET LOGGED, the real table still reads as unlogged. */
static bool is_becoming_logged(const announcer *a, Oid oid)
{
    const touched_relation *relation = touched_find(a->touched, oid);

    /* The transient table is dropped as the rewrite ends. */
    return relation && OidIsValid(relation->transient) &&
           SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relation->transient));
}

static void spoil(announcer *a, Oid oid, const char *why)
{
    MemoryContext caller = MemoryContextSwitchTo(a->memory);
    spoiled_table *spoiled = palloc(sizeof *spoiled + strlen(why) + 1);

    spoiled->oid = oid;
    memcpy(spoiled->why, why, strlen(why) + 1);
    a->spoiled = lappend(a->spoiled, spoiled);
    MemoryContextSwitchTo(caller);
}

static void examine(announcer *a, touched_relation *relation);
static table_entry *describe_table(announcer *a, Oid oid);

/* Sends a CF_SCHEMA, after those of the table's ancestors if they have not been sent. */
static void introduce(announcer *a, const cf_table *table, const cf_table *previous, uint32 flags)
{
    if (table->ancestor_count > 0) {
        touched_relation *parent = touched_find(a->touched, table->ancestors[0].oid);

        if (parent && parent->queued)
            examine(a, parent); /* out of its turn */
        describe_table(a, table->ancestors[0].oid);
    }

    table_entry *entry = table_cache_entry(a->tables, table->oid);
    flags |= entry->entered ? CF_ENTERED : 0;
    entry->entered = false;
    entry->introduced = true;
    emitter_send(a->out, &(cf_change){.op = CF_SCHEMA, .flags = flags, .table = table, .previous = previous});
    if (entry->flaw &&
        (!entry->flawed_default || (previous && table_column_numbered(previous, entry->flawed_default) < 0)))
        spoil(a, table->oid, entry->flaw);
}

static void refresh(announcer *a, table_entry *entry, Oid oid)
{
    const cf_table *before = table_kept(entry->table);
    bool was_left_out = entry->left_out;
    bool exists;
    description *d = catalog_find_table(oid, NULL, &exists);

    if (d && !d->logged)
        d->logged = is_becoming_logged(a, oid);
    table_cache_rebuild(a->tables, entry, d);
    entry->entered = entry->table && (entry->entered || was_left_out);
    if (!before || !entry->left_out)
        return;

    /* Unless this transaction's DDL gave the entry, only the cache knows that the table was selected. */
    const touched_relation *relation = touched_find(a->touched, oid);
    if (relation && relation->examined)
        emitter_send(a->out, &(cf_change){.op = CF_SCHEMA, .flags = CF_LEFT, .table = before});
    else
        emitter_note_departure(a->out, before);
}

static inline table_entry *describe_table(announcer *a, Oid oid)
{
    table_entry *entry = table_cache_find_fresh(a->tables, oid);

    if (!entry)
        refresh(a, entry = table_cache_entry(a->tables, oid), oid);
    if (entry->table && !entry->introduced)
        introduce(a, entry->table, NULL, 0);
    return entry;
}

static void announce_spoiled(announcer *a)
{
    for (int i = 0; i < list_length(a->spoiled); i++) {
        const spoiled_table *spoiled = list_nth(a->spoiled, i);
        table_entry *entry = describe_table(a, spoiled->oid);

        if (entry->table)
            emitter_mark_stale(a->out, entry->table, &entry->stale_in, ERRCODE_PROGRAM_LIMIT_EXCEEDED, spoiled->why);
    }
    list_free_deep(a->spoiled);
    a->spoiled = NIL;
}

table_entry *announce_table(announcer *a, Oid oid)
{
    table_entry *entry = describe_table(a, oid);

    if (unlikely(a->spoiled != NIL))
        announce_spoiled(a);
    return entry;
}

/* A table before the change that is being examined. */
typedef struct former_state {
    bool existed;
    bool unlogged;
    bool left_out;
    const cf_table *table; /* if it was selected */
    int column_limit;      /* no column had a greater number */
} former_state;

static former_state state_before_transaction(announcer *a, Oid oid, const cf_table *present)
{
    former_state former = {0};
    description *d = catalog_find_table(oid, serial_view_before(a->view), &former.existed);

    if (!d)
        return former;
    former.unlogged = !d->logged;
    former.left_out = d->logged && !selector_takes_name(a->selector, &d->table);
    former.column_limit = ((Form_pg_class)GETSTRUCT(d->row))->relnatts;
    if (d->logged && !former.left_out)
        former.table = table_selected(a->selector, emitter_format(a->out), d, true, present);
    return former;
}

static void refuse_leak(const former_state *former, const cf_table *table)
{
    for (int i = 0; former->table && i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];

        if (column->number <= former->column_limit && table_column_numbered(former->table, column->number) < 0)
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("excluded column \"%s\" of table \"%s.%s\" no longer matches exclude-columns", column->name,
                           table->schema, table->name),
                    errhint("It or its table was renamed. Give both names, as in OLD|NEW.COLUMN or TABLE.OLD|NEW."));
    }
}

static void announce_selected(announcer *a, const former_state *former, const cf_table *table,
                              const cf_table *last_sent, hold_news holds)
{
    refuse_leak(former, table);
    if (holds.lacking && (!former->table || !table_same_name(former->table, table)))
        report_warning(ERRCODE_UNDEFINED_COLUMN, holds.lacking);
    if (former->table && table_identical(former->table, table) && !holds.loses_name)
        return;
    introduce(a, table, last_sent ? last_sent : former->table,
              !former->existed   ? CF_CREATED
              : former->left_out ? CF_ALTERED | CF_ENTERED
                                 : CF_ALTERED);

    /* SET LOGGED of an empty table has no row to show for it. */
    if (former->unlogged && !is_becoming_logged(a, table->oid) && selector_takes_op(a->selector, CF_REPLACE)) {
        MemoryContext caller = MemoryContextSwitchTo(a->memory);

        a->emptied = lappend_oid(a->emptied, table->oid);
        MemoryContextSwitchTo(caller);
    }
}

/* What a partition's description repeats of this table, as one text. */
static const char *lineage_of(const description *d)
{
    StringInfoData text;

    if (!d)
        return "";
    initStringInfo(&text);
    appendStringInfoString(&text, quote_qualified_identifier(d->table.schema, d->table.name));
    for (int i = 0; i < d->table.ancestor_count; i++) {
        const cf_ancestor *up = &d->table.ancestors[i];

        appendStringInfo(&text, " %u %s", up->oid, quote_qualified_identifier(up->schema, up->name));
    }
    return text.data;
}

/* Those that are partitioned themselves then find their own lineage changed, so each descendant is met once. */
static void touch_partitions(announcer *a, touched_relation *parent, const description *d)
{
    touched_set *t = a->touched;
    const char *lineage = lineage_of(d);
    bool existed;
    ListCell *cell;

    if (!parent->lineage)
        parent->lineage =
            touched_keep_text(t, lineage_of(catalog_find_table(parent->oid, serial_view_before(a->view), &existed)));
    if (strcmp(lineage, parent->lineage) == 0)
        return;
    parent->lineage = touched_keep_text(t, lineage);
    foreach (cell, partitions_of(parent->oid))
        touched_enqueue(t, touched_add(t, lfirst_oid(cell)));
}

/* A spool's writer learns a held column's number only from a CF_SCHEMA, and must know it before the name is gone. */
static hold_news find_hold_news(announcer *a, touched_relation *relation, const description *d)
{
    hold_news holds = d ? exclusions_hold(a->excluded, d) : (hold_news){0};

    holds.loses_name &= !relation->holds_are_told;
    relation->holds_are_told |= holds.loses_name;
    return holds;
}

/* An unlogged table's rows may come later, and so may a parent's partitions. */
static void tell_holds_of_unselected(announcer *a, description *d)
{
    if (selector_takes_name(a->selector, &d->table) ||
        ((Form_pg_class)GETSTRUCT(d->row))->relkind == RELKIND_PARTITIONED_TABLE)
        emitter_send(a->out, &(cf_change){.op = CF_SCHEMA,
                                          .flags = CF_LEFT,
                                          .table = table_selected(a->selector, emitter_format(a->out), d, true, NULL)});
}

static void examine(announcer *a, touched_relation *relation)
{
    bool exists;
    description *d = catalog_find_table(relation->oid, NULL, &exists);

    /* An index, a view or a temporary table. */
    char kind = exists && !d ? get_rel_relkind(relation->oid) : 0;
    if (kind && ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
                 get_rel_persistence(relation->oid) == RELPERSISTENCE_TEMP))
        return;
    if ((d ? ((Form_pg_class)GETSTRUCT(d->row))->relkind : kind) == RELKIND_PARTITIONED_TABLE)
        touch_partitions(a, relation, d);

    table_entry *entry = table_cache_entry(a->tables, relation->oid);
    former_state former = {true, relation->was_unlogged, entry->left_out, table_kept(entry->table), 0};
    const cf_table *last_sent = former.table;
    if (d && !d->logged)
        d->logged = is_becoming_logged(a, relation->oid);
    if (d)
        d->view = a->view;
    table_cache_rebuild(a->tables, entry, d);

    const cf_table *table = table_kept(entry->table);
    if (a->watcher)
        a->watcher(a->watcher_context, relation->oid, table ? d : NULL);
    if (!relation->examined) {
        bool was_left_out = former.left_out;

        /* Where the cache differs from the catalogs, a transaction that was skipped has moved the table. */
        former = state_before_transaction(a, relation->oid, table);
        entry->entered |= was_left_out && former.table;
        if (last_sent && former.left_out)
            emitter_note_departure(a->out, last_sent);
    }
    entry->entered &= table != NULL;
    relation->examined = exists || former.existed;
    relation->was_unlogged = d && !d->logged;

    hold_news holds = find_hold_news(a, relation, d);

    if (table) {
        announce_selected(a, &former, table, last_sent, holds);
    } else if (former.table) {
        cf_change gone = {.op = exists ? CF_SCHEMA : CF_DROP,
                          .flags = exists ? CF_LEFT : 0,
                          .table = last_sent ? last_sent : former.table};

        if (exists || selector_takes_op(a->selector, CF_DROP))
            emitter_send(a->out, &gone);
    } else if (d && holds.loses_name) {
        tell_holds_of_unselected(a, d);
    }
    if (!d)
        table_cache_forget(a->tables, relation->oid);
}

bool announcer_passes_over(announcer *a, Oid table)
{
    bool exists;

    if (!a->objects || !tracker_is_due(a->objects))
        return false;
    if (!OidIsValid(table) || (table == a->unselected && a->unselected_at == a->view->snapshot.curcid))
        return true;

    const description *d = catalog_find_table(table, NULL, &exists);
    if (d && selector_takes_name(a->selector, &d->table))
        return false;
    a->unselected = table;
    a->unselected_at = a->view->snapshot.curcid;
    return true;
}

static bool goes_with_its_table(const cf_change *change)
{
    return !change->object && change->previous_object->table_oid && !is_table(change->previous_object->table_oid);
}

/* A reader selects an object by its table, and a foreign key by both. */
static void announce_object(announcer *a, cf_change *change)
{
    const cf_object *object = change_object(change);

    for (int i = 0; object->catalog == CATALOG_CONSTRAINT && i < object->need_count; i++)
        if (object->needs[i].catalog == CATALOG_RELATION && is_table(object->needs[i].oid))
            describe_table(a, object->needs[i].oid);
    if (object->table_oid && is_table(object->table_oid))
        describe_table(a, object->table_oid);
    if (change->content && object->table_oid && is_table(object->table_oid))
        spoil(a, object->table_oid,
              psprintf("%s \"%s\": %s", object->kind, server_to_utf8(object->name), change->content));
    change->content = NULL;
    emitter_send(a->out, change);
    MemoryContextReset(a->scratch);
}

static void announce_run(announcer *a, bool at_commit)
{
    size_t count = 0;
    cf_change *objects = a->objects ? tracker_next_run(a->objects, at_commit, &count) : NULL;
    ListCell *cell;

    for (size_t i = 0; i < count; i++)
        if (goes_with_its_table(&objects[i]))
            emitter_send(a->out, &objects[i]);
    for (touched_relation *relation; (relation = touched_dequeue(a->touched));) {
        examine(a, relation);
        MemoryContextReset(a->scratch);
    }
    for (size_t i = 0; i < count; i++)
        if (!goes_with_its_table(&objects[i]))
            announce_object(a, &objects[i]);
    foreach (cell, a->emptied)
        emitter_send(a->out, &(cf_change){.op = CF_REPLACE, .table = announce_table(a, lfirst_oid(cell))->table});
    list_free(a->emptied);
    a->emptied = NIL;
    if (a->spoiled)
        announce_spoiled(a);
}

void announce_ddl(announcer *a)
{
    announce_run(a, false);
}

void announcer_commit(announcer *a)
{
    if (touched_any(a->touched))
        touched_enqueue_all(a->touched);
    announce_run(a, true);
    touched_end(a->touched);
    if (a->objects)
        tracker_end(a->objects);
}

void announcer_skip(announcer *a)
{
    if (!selector_holds_columns(a->selector))
        return;
    touched_begin(a->touched);
    if (touched_any(a->touched))
        touched_enqueue_all(a->touched);
    for (touched_relation *relation; (relation = touched_dequeue(a->touched)); MemoryContextReset(a->scratch)) {
        bool exists;
        const description *d = catalog_find_table(relation->oid, NULL, &exists);

        if (d && ((Form_pg_class)GETSTRUCT(d->row))->relkind == RELKIND_PARTITIONED_TABLE)
            touch_partitions(a, relation, d);
        if (d && exclusions_hold(a->excluded, d).loses_name)
            examine(a, relation);
    }
    announce_run(a, false);
    touched_end(a->touched);
}

table_entry *announce_rewrite(announcer *a, Relation transient)
{
    if (!touched_any(a->touched))
        elog(ERROR, "a table was rewritten in a transaction that changed no catalog");

    touched_relation *relation = touched_add(a->touched, transient->rd_rel->relrewrite);
    bool first_row = relation->transient != RelationGetRelid(transient);
    if (first_row) {
        relation->transient = RelationGetRelid(transient);
        touched_enqueue(a->touched, relation);
    }
    announce_ddl(a);

    table_entry *entry = announce_table(a, relation->oid);
    if (first_row && entry->table && selector_takes_op(a->selector, CF_REPLACE))
        emitter_send(a->out, &(cf_change){.op = CF_REPLACE, .table = entry->table});
    return entry;
}
