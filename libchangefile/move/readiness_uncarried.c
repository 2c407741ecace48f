/* What the source has that no clone carries. */
#include "move/readiness_parts.h"
#include "schema/catalog_sql.h"
#include "schema/graph_queries.h"

// clang-format off
#define ALL_OF(catalog, number) " UNION ALL SELECT tableoid, oid FROM " catalog " WHERE oid" OF_A_USER

PGresult *list_named_only(session *s, cf_error *error)
{
    return session_query(s, error,
        "SELECT catalog, oid, type || ' ' || identity FROM ("
        "SELECT tableoid, oid FROM pg_class WHERE relkind = 'f'"
        ALL_OF("pg_proc",) " AND prokind = 'a'"
        ALL_OF("pg_type",) " AND typtype IN ('b', 'p') AND typsubscript <> 'array_subscript_handler'::regproc"
        NAMED_CATALOGS(ALL_OF) " OFFSET 0) o(catalog, oid), pg_identify_object(catalog, oid, 0)"
        " WHERE " IS_NOT_OUR_PUBLICATION " AND identity IS NOT NULL"
        " AND " STANDS_ALONE("catalog", "oid") " ORDER BY 3", NULL);
}
// clang-format on

static bool report_named_only(inspection *in, cf_error *error)
{
    static const fault named = {false, "the clone leaves out ", "object", " whose kind it does not follow",
                                .hint = "Create what the application needs on the target."};

    /* A selection leaves them out anyway. */
    if (selector_narrows_objects(in->source.selection.selector))
        return true;

    PGresult *result = list_named_only(&in->source.server.sql, error);
    culprits found = {0};

    for (int i = 0; i < PQntuples(result); i++)
        culprits_add(&found, PQgetvalue(result, i, 2), NULL);
    culprits_report(&in->findings, &found, &named);
    PQclear(result);
    return result != NULL;
}

static bool report_unlogged(inspection *in, cf_error *error)
{
    static const fault unlogged = {false, "the clone leaves out the rows of ", "unlogged table", "",
                                   .hint = "If they matter, run on the source:"};
    session *sql = &in->source.server.sql;
    cf_selector *selector = in->source.selection.selector;
    PGresult *result = session_query(sql, error,
                                     "SELECT oid, oid::regclass, format('ALTER TABLE %s SET LOGGED;', oid::regclass)"
                                     " FROM pg_class WHERE relkind = 'r' AND relpersistence = 'u' ORDER BY 1",
                                     NULL);
    bool done = result != NULL;
    culprits found = {0};
    arena scratch = {0};

    for (int i = 0; done && i < PQntuples(result); i++) {
        const cf_table *table;

        done = selection_describe(selector, sql, (uint32_t)field_number(result, i, 0), &scratch, &table, error);
        if (done && table)
            culprits_add(&found, PQgetvalue(result, i, 1), PQgetvalue(result, i, 2));
        cf_table_release(table);
    }
    culprits_report(&in->findings, &found, &unlogged);
    arena_free(&scratch);
    PQclear(result);
    return done;
}

/* No refresh but a concurrent one goes unseen, and that takes a unique index. */
static bool report_materialized_views(inspection *in, cf_error *error)
{
    static const fault unseen = {false, "a concurrent refresh is not followed, and may have changed ",
                                 "materialized view", "", .hint = "Run on the target:"};

    return selector_narrows_objects(in->source.selection.selector) ||
           findings_report_rows(
               &in->findings,
               session_query(
                   &in->source.server.sql, error,
                   "SELECT oid::regclass, format('REFRESH MATERIALIZED VIEW %s;', oid::regclass) FROM pg_class c"
                   " WHERE relkind = 'm' AND relispopulated"
                   " AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique) ORDER BY oid",
                   NULL),
               &unseen);
}

static bool report_large_objects(inspection *in, cf_error *error)
{
    PGresult *result =
        session_query(&in->source.server.sql, error, "SELECT FROM pg_largeobject_metadata LIMIT 1", NULL);

    if (PQntuples(result) > 0) {
        fail(error, CF_ERROR_REFUSED, "the clone leaves out the source's large objects");
        with_hint(error, "Once the application has stopped, copy them with: pg_dump -a -b -N '*' SOURCE | psql TARGET");
        findings_report(&in->findings, false, error);
    }
    PQclear(result);
    return result != NULL;
}

/* Values are not shown, since they may be secrets. The one that a cutover sets is not for the target. */
static bool report_settings(inspection *in, cf_error *error)
{
    static const fault settings = {
        false, "the clone leaves out ", "setting", " of the database or its roles",
        .hint = "psql's \\drds shows them. Set them on the target with ALTER DATABASE or ALTER ROLE."};

    return findings_report_rows(
        &in->findings,
        session_query(&in->source.server.sql, error,
                      "SELECT concat(split_part(entry, '=', 1), ' for ' || nullif(setrole, 0)::regrole), ''"
                      " FROM pg_db_role_setting, unnest(setconfig) entry, pg_database d"
                      " WHERE (setrole, entry) <> (0, 'default_transaction_read_only=on')"
                      " AND datname = current_database() AND (setdatabase = d.oid OR setdatabase = 0"
                      "  AND (setrole IN (0, datdba) OR EXISTS (SELECT FROM pg_shdepend WHERE dbid = d.oid"
                      "   AND refclassid = 'pg_authid'::regclass AND refobjid = setrole OFFSET 0))) ORDER BY 1",
                      NULL),
        &settings);
}

bool inspect_uncarried(inspection *in, buffer *kinds, cf_error *error)
{
    static const struct {
        bool (*report)(inspection *in, cf_error *error);
        const char *kind;
        bool is_for_cutover;
    } all[] = {{report_large_objects, "large objects", false},
               {report_unlogged, "rows of unlogged tables", false},
               {report_named_only, "objects whose kind is not followed", false},
               {report_settings, "settings", false},
               {report_materialized_views, "concurrent refreshes", true}};

    for (size_t i = 0; i < LENGTH(all); i++) {
        int before = in->findings.count;

        if ((kinds || !all[i].is_for_cutover) && !all[i].report(in, error))
            return false;
        if (kinds && in->findings.count > before)
            buffer_printf(kinds, "%s%s", kinds->size ? ", " : "", all[i].kind);
    }
    return true;
}
