/* What the selection takes of the source, and whether it can be read and followed. */
#include "capture/copy.h"
#include "capture/publication.h"
#include "client/catalog.h"
#include "codec/table.h"
#include "move/readiness_parts.h"
#include "schema/kinds.h"
#include "schema/snapshot_objects.h"
#include "spool/snapshot.h"

typedef struct table_finder {
    inspection *in;
    arena scratch;
} table_finder;

static bool find_table(void *context, uint32_t oid, cf_table *description, cf_column **columns, cf_error *error)
{
    table_finder *l = context;

    arena_reset(&l->scratch);
    return session_describe(&l->in->source.server.sql, oid, false, &l->scratch, description, columns, error);
}

static bool keep_object(void *context, const cf_change *change, cf_error *error)
{
    inspection *in = context;
    const cf_object *object = change->object;

    if (!kind_of(object) || schema_is_reserved(object_is(object, "schema") ? object->name : object->schema))
        return true;
    buffer_append(&in->objects, &object, sizeof(cf_object *));
    if (!buffer_check(&in->objects, error))
        return false;
    cf_object_retain(object);
    for (int i = 0; !object_is(object, "extension") && i < object->need_count; i++)
        if (!map_put(&in->needed, KEY_OF(&object->needs[i]), (void *)object, error))
            return false;
    return map_put(&in->by_key, KEY_OF(object), (void *)object, error);
}

/* The describer leaves out the tables that are not selected. */
static bool list_tables(session *sql, buffer *oids, cf_error *error)
{
    PGresult *result = session_query(sql, error, SNAPSHOT_TABLES_SQL, NULL);

    for (int i = 0; i < PQntuples(result); i++) {
        uint32_t oid = (uint32_t)field_number(result, i, 0);

        BUFFER_PUSH(oids, oid);
    }
    PQclear(result);
    return result && buffer_check(oids, error);
}

bool inspect_source_objects(inspection *in, cf_error *error)
{
    session *sql = &in->source.server.sql;
    cf_selector *selector = in->source.selection.selector;
    table_finder l = {.in = in};
    snapshot_objects objects = {.describer = {.ask = session_ask_catalog, .context = sql},
                                .selection = {.selector = selector, .find_table = find_table, .context = &l},
                                .sink = keep_object,
                                .sink_context = in};
    buffer tables = {0};
    bool done =
        (!in->asked->needs_snapshot ||
         selection_check_exclusions((exclusion_check){.needs_tables = true}, in->asked->selection, sql, error) ||
         findings_take_refusal(&in->findings, error)) &&
        (!selector_narrows_objects(selector) || list_tables(sql, &tables, error)) &&
        snapshot_send_unchecked(&objects, &tables, error);

    snapshot_objects_free(&objects);
    arena_free(&l.scratch);
    buffer_free(&tables);
    return done;
}

enum { NAME = 2, IS_COPIED, HAS_TOAST, MAY_NEED_QUERY, GRANT, BYPASS, OWN, PUBLISH, ALTER };

// clang-format off
static const char relations_sql[] =
    "SELECT c.tableoid, c.oid, c.oid::regclass, relkind <> 'S' AND relpersistence = 'p', reltoastrelid <> 0,"
    " relkind = 'r' AND relpersistence = 'p' AND (SELECT bool_or(attgenerated <> '') IS NOT FALSE FROM pg_attribute"
    "  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),"
    " CASE WHEN NOT (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'))"
    "  AND (relkind = 'S' OR relpersistence = 'p') THEN format('GRANT pg_read_all_data TO %I;', current_user) END,"
    " CASE WHEN relkind = 'r' AND relpersistence = 'p' AND relrowsecurity AND row_security_active(c.oid)"
    "  THEN format('ALTER ROLE %I BYPASSRLS;', current_user) END,"
    " CASE WHEN $2 AND relkind = 'r' AND relpersistence = 'p' AND NOT pg_has_role(relowner, 'USAGE')"
    "  THEN format('GRANT %s TO %I;', relowner::regrole, current_user) END,"
    " CASE WHEN NOT $2 AND relkind = 'r' AND relpersistence = 'p' AND c.oid NOT IN (" PUBLISHED_SQL ")"
    "  THEN (SELECT format('ALTER PUBLICATION %I ADD TABLE ONLY %s;', pubname, c.oid::regclass) FROM pg_publication"
    "  WHERE pubname = $1) END,"
    " CASE WHEN $1 <> '' AND " IS_UNFIT_SQL " THEN coalesce(" MAKE_FIT_SQL ", '')"
    "  WHEN " IS_KEYLESS_SQL " THEN format('ALTER TABLE %s REPLICA IDENTITY FULL;', c.oid::regclass) END"
    " FROM pg_class c WHERE relkind IN ('r', 'p', 'S') AND c.oid >= 16384 AND relpersistence <> 't' ORDER BY c.oid";
// clang-format on

static bool note_if_queried(inspection *in, uint32_t oid, cf_error *error)
{
    arena scratch = {0};
    const cf_table *table;
    bool done = selection_describe(in->source.selection.selector, &in->source.server.sql, oid, &scratch, &table, error);

    if (done && table && copy_needs_query(table))
        trust_add_table(&in->queried, table->schema, table->name, NULL);
    cf_table_release(table);
    arena_free(&scratch);
    return done;
}

bool inspect_source_tables(inspection *in, cf_error *error)
{
    const char *publication = in->source.publication;
    bool reads = in->asked->needs_snapshot;
    bool publishes = reads && in->source.owns_publication;
    const fault faults[] = {
        {true, "the source's role may not read ", "relation", "", .hint = "As a superuser on the source:"},
        {true, "row security hides rows from the source's role in ", "table", "",
         .hint = "As a superuser on the source:"},
        {true, "the source's role does not own ", "table", ", and only owners may publish",
         .hint = "Leave them out, or run on the source:"},
        {true, "the publication lacks ", "table", "", .hint = "Leave them out, or run on the source:"},
        {publishes, "there is no replica identity in ", "table",
         in->source.owns_publication ? ", which a published table needs"
                                     : ", so each update or delete means copying it again",
         .hint = "Give each a primary key, or run on the source:"},
    };
    culprits found[LENGTH(faults)] = {0};
    PGresult *result = session_query(&in->source.server.sql, error, relations_sql, publication ? publication : "",
                                     publishes ? "t" : "f", NULL);
    bool exists;
    bool done = result && (!publication || publication_check(&in->source, &in->source.server.sql, &exists, error) ||
                           findings_take_refusal(&in->findings, error));

    for (int i = 0; done && i < PQntuples(result); i++) {
        if (!map_get(&in->by_key, key_in_row(result, i)))
            continue;
        in->source_locks += reads && field_flag(result, i, IS_COPIED);
        in->target_locks += field_flag(result, i, HAS_TOAST) ? 3 : 1;
        for (int column = reads ? GRANT : ALTER; column <= ALTER; column++)
            if (!PQgetisnull(result, i, column))
                culprits_add(&found[column - GRANT], PQgetvalue(result, i, NAME), PQgetvalue(result, i, column));
        if (reads && field_flag(result, i, MAY_NEED_QUERY))
            done = note_if_queried(in, (uint32_t)field_number(result, i, 1), error);
    }
    for (size_t i = 0; i < LENGTH(faults); i++)
        culprits_report(&in->findings, &found[i], &faults[i]);
    PQclear(result);
    return done;
}
