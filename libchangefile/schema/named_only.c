/* Reads an object's names straight from its catalog row, without the server's printing functions. */
#include "schema/named_only.h"

#include "schema/catalog_sql.h"
#include "schema/graph_queries.h"

#include <stdio.h>
#include <stdlib.h>

// clang-format off
#define ROW(catalog, kind, schema, name, table) \
    "SELECT " kind "::text, " schema "::oid, " name "::text, " table "::oid FROM " catalog \
    " WHERE $1::oid = '" catalog "'::regclass AND oid = $2::oid"
#define OR_ROW(...) " UNION ALL " ROW(__VA_ARGS__)
#define OR_OTHER(catalog, number) OR_ROW(catalog, "'object'", "0", "(oid || ' of " catalog "')", "0")
#define OF_INDEX(column) "(SELECT " column " FROM pg_index WHERE indexrelid = oid)"

/* An index that is no longer valid is being dropped or replaced concurrently. */
static const named_query names_query = {
    "object_names",
    "SELECT kind, coalesce((SELECT nspname FROM pg_namespace WHERE oid = coalesce(nullif(schema, 0), t.relnamespace)),"
    " ''), name, CASE kind WHEN 'table' THEN '' ELSE coalesce(t.relname, '') END, coalesce(t.oid, 0) FROM ("
    ROW("pg_class", "CASE relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'table' WHEN 'v' THEN 'view'"
        " WHEN 'm' THEN 'materialized view' WHEN 'c' THEN 'composite type' WHEN 'S' THEN 'sequence'"
        " WHEN 'f' THEN 'foreign table' ELSE 'index' END", "relnamespace", "relname",
        "CASE WHEN relkind IN ('r', 'p') THEN oid ELSE " OF_INDEX("indrelid") " END")
    " AND (relkind <> 'i' OR " OF_INDEX("indisvalid") ")"
    OR_ROW("pg_type", "CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' WHEN 'r' THEN 'range'"
           " ELSE 'base type' END", "typnamespace", "typname", "0")
    OR_ROW("pg_proc", "CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END",
           "pronamespace", "proname", "0")
    OR_ROW("pg_constraint", "CASE WHEN conrelid = 0 THEN 'domain check' WHEN contype = 'f' THEN 'foreign key'"
           " ELSE 'check' END", "connamespace", "conname", "conrelid")
    OR_ROW("pg_trigger", "'trigger'", "0", "tgname", "tgrelid")
    OR_ROW("pg_rewrite", "'rule'", "0", "rulename", "ev_class")
    OR_ROW("pg_policy", "'policy'", "0", "polname", "polrelid")
    OR_ROW("pg_statistic_ext", "'statistics'", "stxnamespace", "stxname", "stxrelid")
    OR_ROW("pg_collation", "'collation'", "collnamespace", "collname", "0")
    OR_ROW("pg_namespace", "'schema'", "0", "nspname", "0") OR_ROW("pg_extension", "'extension'", "0", "extname", "0")
    NAMED_CATALOGS(OR_OTHER) ") o(kind, schema, name, host) LEFT JOIN " ROW_OF("pg_class", "host") " t ON true"};
// clang-format on

typedef struct names_taker {
    object_key key;
    const cf_object *object; /* of its own kind */
} names_taker;

static bool take_names(void *taker, const catalog_row *row, cf_error *error)
{
    names_taker *t = taker;
    cf_object object = {.catalog = (uint32_t)(t->key >> 32),
                        .oid = (uint32_t)t->key,
                        .kind = row->fields[0].value,
                        .schema = row->fields[1].value,
                        .name = row->fields[2].value,
                        .table = row->fields[3].value,
                        .table_oid = (uint32_t)strtoul(row->fields[4].value, NULL, 10)};

    return t->object || (t->object = cf_object_create(&object, error));
}

bool named_only_find(const object_describer *d, object_selection *selection, object_key key, const char *adjective,
                     named_only *found, cf_error *error)
{
    names_taker taker = {.key = key};
    const cf_object *selected = NULL;
    bool done =
        d->ask(d->context,
               &(catalog_request){
                   &names_query, {number_label(key >> 32).text, number_label((uint32_t)key).text}, take_names, &taker},
               error) &&
        (!taker.object || object_select(selection, taker.object, &selected, error));

    *found = (named_only){.is_selected = selected != NULL};
    if (done && taker.object) {
        cf_object marked = *taker.object;
        char kind[64];

        snprintf(kind, sizeof kind, "%s %s", adjective, marked.kind);
        marked.kind = kind;
        done = (found->object = cf_object_create(&marked, error)) != NULL;
    }
    cf_object_release(selected);
    cf_object_release(taker.object);
    return done;
}
