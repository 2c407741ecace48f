/*
 * Describes a snapshot's objects a few at a time. The server's printing functions and enum_out read the present
 * catalogs, so what they gave holds only if the rows that the snapshot sees there have not been replaced since.
 */
#include "schema/snapshot_objects.h"

#include "schema/catalog_sql.h"
#include "schema/graph_queries.h"
#include "schema/named_only.h"
#include "spool/snapshot.h"

#include <stdio.h>
#include <stdlib.h>

enum { OBJECTS_AT_ONCE = 250 };

// clang-format off
/* A row that the snapshot sees, and whose xmax is older than that, was not replaced. */
#define HORIZON "(SELECT pg_snapshot_xmin(pg_current_snapshot())::text::int8)"
#define BEYOND_HORIZON "((o.xmax::text::int8 - " HORIZON ") & 4294967295)"
#define IS_REPLACED \
    " CASE WHEN o.xmax <> 0 AND " BEYOND_HORIZON " < 2147483648" \
    " THEN pg_xact_status((" HORIZON " + " BEYOND_HORIZON ")::text::xid8) = 'committed' END"
/* ANALYZE replaces the row of a table whose last child has gone. */
#define IS_MORE_THAN_ANALYZED \
    " AND (NOT o.relhassubclass OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = o.oid)" \
    " OR (pg_identify_object_as_address(o.tableoid, o.oid, 0)).object_names[2] IS DISTINCT FROM o.relname)"
#define OWN_ROWS(catalog, number) " UNION SELECT tableoid, oid FROM " catalog " o WHERE" IS_REPLACED
#define ROWS_OF(whole, catalog, oid) " UNION SELECT '" whole "'::regclass, " oid " FROM " catalog " o WHERE" IS_REPLACED

static const named_query replaced_query = {
    "snapshot_replaced",
    "SELECT tableoid, oid FROM pg_class o WHERE" IS_REPLACED IS_MORE_THAN_ANALYZED
    OWN_ROWS("pg_namespace",) OWN_ROWS("pg_extension",) OWN_ROWS("pg_collation",) OWN_ROWS("pg_proc",)
    OWN_ROWS("pg_type",) OWN_ROWS("pg_constraint",) OWN_ROWS("pg_trigger",) OWN_ROWS("pg_rewrite",)
    OWN_ROWS("pg_policy",) OWN_ROWS("pg_statistic_ext",) OWN_ROWS("pg_attrdef",) NAMED_CATALOGS(OWN_ROWS)
    ROWS_OF("pg_type", "pg_enum", "enumtypid") ROWS_OF("pg_class", "pg_attribute", "attrelid")
    ROWS_OF("pg_class", "pg_index", "indexrelid") ROWS_OF("pg_class", "pg_inherits", "inhrelid")
    ROWS_OF("pg_class", "pg_sequence", "seqrelid")};

#define COLUMN_TYPES(relation) "SELECT atttypid FROM pg_attribute WHERE attrelid = " relation " AND attnum > 0"
static const named_query printing_query = {
    "snapshot_printing",
    "WITH RECURSIVE reached(id) AS (SELECT atttypid FROM unnest($1::oid[]) u(id), LATERAL (" COLUMN_TYPES("id")
    "  OFFSET 0) a UNION SELECT inner_id FROM reached, " ROW_OF("pg_type", "id") " t, LATERAL (" COLUMN_TYPES("typrelid")
    "  UNION ALL VALUES (typelem), (typbasetype) UNION ALL SELECT rngsubtype FROM pg_range"
    "  WHERE rngtypid = id OR rngmultitypid = id) i(inner_id) WHERE inner_id" OF_A_USER ")"
    " SELECT format('type %s.%I', typnamespace::regnamespace, typname) FROM reached, " ROW_OF("pg_type", "id") " t,"
    " LATERAL (SELECT FROM pg_enum o WHERE enumtypid = id AND" IS_REPLACED
    "  UNION ALL SELECT FROM pg_attribute o WHERE attrelid = typrelid AND" IS_REPLACED
    "  UNION ALL SELECT FROM pg_class o WHERE oid = typrelid AND" IS_REPLACED IS_MORE_THAN_ANALYZED
    "  LIMIT 1) replaced LIMIT 1"};

static const named_query unlogged_query = {
    "snapshot_unlogged", "SELECT tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence = 'u'"};

static const named_query naming_query = {
    "snapshot_naming",
    "SELECT coalesce(type || ' ' || identity, 'an object') FROM pg_identify_object($1::oid, $2::oid, 0)"};
// clang-format on

/* What the map of keys holds. */
static char only_needed;
static char sent;

static bool take_key(void *keys, const catalog_row *row, cf_error *error)
{
    object_key key =
        key_of((uint32_t)strtoul(row->fields[0].value, NULL, 10), (uint32_t)strtoul(row->fields[1].value, NULL, 10));

    BUFFER_PUSH(keys, key);
    return buffer_check(keys, error);
}

static bool ask_for_keys(snapshot_objects *s, const named_query *query, buffer *keys, cf_error *error)
{
    return s->describer.ask(s->describer.context, &(catalog_request){query, .take = take_key, .taker = keys}, error);
}

static bool take_spoiler(void *snapshot, const catalog_row *row, cf_error *error)
{
    snapshot_objects *s = snapshot;

    (void)error;
    snprintf(s->spoiled_by, sizeof s->spoiled_by, "%s", row->fields[0].value);
    return true;
}

static bool ask_for_spoiler(snapshot_objects *s, const named_query *query, const char *first, const char *second,
                            cf_error *error)
{
    return s->describer.ask(s->describer.context, &(catalog_request){query, {first, second}, take_spoiler, s}, error);
}

static bool note_needs(snapshot_objects *s, const cf_object *object, cf_error *error)
{
    object_column host = {KEY_OF(object), 0};

    if (object_is(object, "table") || object_is(object, "domain"))
        BUFFER_PUSH(&s->hosts, host);
    for (int i = 0; i < object->need_count; i++) {
        object_key key = KEY_OF(&object->needs[i]);

        if (map_get(&s->keys, key))
            continue;
        BUFFER_PUSH(&s->needed, key);
        if (!map_put(&s->keys, key, &only_needed, error))
            return false;
    }
    return buffer_check(&s->hosts, error) && buffer_check(&s->needed, error);
}

static bool belongs_to_host(const cf_object *object)
{
    return object->table_oid || object_is(object, "sequence") || object_is(object, "domain check");
}

static bool send_unprintable(snapshot_objects *s, object_key key, bool only_hosted, cf_error *error);

static bool send_object(snapshot_objects *s, const cf_object *object, cf_error *error)
{
    const cf_object **selected = buffer_extend(&s->objects, sizeof(cf_object *));

    if (!selected)
        return fail_memory(error);
    *selected = NULL;
    if (!object_select(&s->selection, object, selected, error))
        return false;
    if (object_is_too_large(*selected))
        return send_unprintable(s, KEY_OF(object), false, error);
    return (!*selected || (map_put(&s->keys, KEY_OF(object), &sent, error) && note_needs(s, *selected, error) &&
                           s->sink(s->sink_context, &(cf_change){.op = CF_OBJECT, .object = *selected}, error)));
}

/* If DDL and not a damaged catalog is the cause, find_replaced notices that. */
static bool send_unprintable(snapshot_objects *s, object_key key, bool only_hosted, cf_error *error)
{
    named_only named;

    if (map_get(&s->keys, key) == &sent)
        return true;
    if (!map_put(&s->keys, key, &only_needed, error) ||
        !named_only_find(&s->describer, &s->selection, key, NAMED_UNPRINTABLE, &named, error))
        return false;
    buffer_append(&s->objects, &named.object, sizeof(cf_object *));
    if (!named.is_selected || (only_hosted && !belongs_to_host(named.object)))
        return buffer_check(&s->objects, error);
    return buffer_check(&s->objects, error) && map_put(&s->keys, key, &sent, error) &&
           s->sink(s->sink_context, &(cf_change){.op = CF_OBJECT, .object = named.object}, error);
}

static bool send_some(snapshot_objects *s, object_key *keys, size_t count, bool only_hosted, cf_error *error)
{
    objects_release(&s->objects);
    if (!objects_describe(&s->describer, &(buffer){.data = (char *)keys, .size = count * sizeof *keys}, &s->objects,
                          error)) {
        if (!snapshot_may_ask_on(error) || error_is(error, "40P01"))
            return false;
        return count == 1 ? send_unprintable(s, *keys, only_hosted, error)
                          : send_some(s, keys, count / 2, only_hosted, error) &&
                                send_some(s, keys + count / 2, count - count / 2, only_hosted, error);
    }
    for (size_t i = 0, described = BUFFER_COUNT(&s->objects, cf_object *); i < described; i++) {
        const cf_object *object = BUFFER_ITEMS(&s->objects, const cf_object *)[i];

        if (map_get(&s->keys, KEY_OF(object)) != &sent && (!only_hosted || belongs_to_host(object)) &&
            !send_object(s, object, error))
            return false;
    }
    return true;
}

/* Sends and empties `found`. With `only_hosted`, what merely uses a table or a domain is passed over. */
static bool send_found(snapshot_objects *s, bool only_hosted, cf_error *error)
{
    for (size_t at = 0, count = BUFFER_COUNT(&s->found, object_key); at < count; at += OBJECTS_AT_ONCE)
        if (!send_some(s, BUFFER_ITEMS(&s->found, object_key) + at,
                       count - at < OBJECTS_AT_ONCE ? count - at : OBJECTS_AT_ONCE, only_hosted, error))
            return false;
    s->found.size = 0;
    return buffer_check(&s->found, error);
}

/* Turns `found` from dependents into keys. Of a domain's, only constraints can be its own. */
static void keep_hosted(snapshot_objects *s)
{
    size_t count = 0;

    for (size_t i = 0; i < BUFFER_COUNT(&s->found, object_dependent); i++) {
        object_dependent dependent = BUFFER_ITEMS(&s->found, object_dependent)[i];

        if (BUFFER_ITEMS(&s->hosts, object_column)[dependent.on].key >> 32 == CATALOG_RELATION ||
            dependent.key >> 32 == CATALOG_CONSTRAINT)
            BUFFER_ITEMS(&s->found, object_key)[count++] = dependent.key;
    }
    s->found.size = count * sizeof(object_key);
    s->hosts.size = 0;
}

static bool send_selected(snapshot_objects *s, const buffer *tables, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(tables, uint32_t); i++) {
        object_key key = key_of(CATALOG_RELATION, BUFFER_ITEMS(tables, uint32_t)[i]);

        BUFFER_PUSH(&s->needed, key);
    }

    bool done = s->only_of_tables || ask_for_keys(s, &unlogged_query, &s->needed, error);

    while (done && s->needed.size + s->hosts.size > 0) {
        bool takes_hosts = s->needed.size == 0;

        if (takes_hosts) {
            done = objects_depending(&s->describer, &s->hosts, &s->found, error);
            keep_hosted(s);
        } else {
            buffer_append(&s->found, s->needed.data, s->needed.size);
            s->needed.size = 0;
        }
        done = done && send_found(s, takes_hosts, error);
    }
    return done && buffer_check(&s->needed, error) && buffer_check(&s->hosts, error);
}

static bool find_replaced(snapshot_objects *s, cf_error *error)
{
    buffer_reset(&s->needed);
    if (!ask_for_keys(s, &replaced_query, &s->needed, error) ||
        !objects_owning(&s->describer, &s->needed, &s->found, error))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&s->found, object_key); i++) {
        object_key key = BUFFER_ITEMS(&s->found, object_key)[i];

        if (map_get(&s->keys, key))
            return ask_for_spoiler(s, &naming_query, number_label(key >> 32).text, number_label((uint32_t)key).text,
                                   error);
    }
    return true;
}

bool snapshot_send_unchecked(snapshot_objects *s, const buffer *tables, cf_error *error)
{
    return s->only_of_tables || selector_narrows_objects(s->selection.selector)
               ? send_selected(s, tables, error)
               : objects_list(&s->describer, &s->found, error) && send_found(s, false, error);
}

bool snapshot_send_objects(snapshot_objects *s, const buffer *tables, cf_error *error)
{
    return snapshot_send_unchecked(s, tables, error) && find_replaced(s, error);
}

bool snapshot_check_types(snapshot_objects *s, const buffer *tables, cf_error *error)
{
    buffer_reset(&s->oids);
    buffer_char(&s->oids, '{');
    for (size_t i = 0; i < BUFFER_COUNT(tables, uint32_t); i++)
        buffer_printf(&s->oids, "%s%u", i ? "," : "", BUFFER_ITEMS(tables, uint32_t)[i]);
    buffer_char(&s->oids, '}');

    const char *oids = buffer_text(&s->oids);

    return buffer_check(&s->oids, error) && ask_for_spoiler(s, &printing_query, oids, NULL, error);
}

void snapshot_objects_free(snapshot_objects *s)
{
    buffer *buffers[] = {&s->needed, &s->hosts, &s->found, &s->objects, &s->oids};

    objects_release(&s->objects);
    for (size_t i = 0; i < LENGTH(buffers); i++)
        buffer_free(buffers[i]);
    map_free(&s->keys, NULL);
    objects_free(&s->describer);
    object_selection_free(&s->selection);
}
