/* What the source's objects need on the target, and a clone does not create. */
#include "apply/approval.h"
#include "base/escape.h"
#include "move/readiness_parts.h"

static bool check_roles(inspection *in, cf_error *error)
{
    fault missing = {true,
                     "the source's objects name ",
                     "role",
                     " that the target lacks",
                     "Run on the target:",
                     in->asked->options->omit_owners ? CF_REASON_NONE : CF_REASON_NO_ROLE};
    culprits found = {0};
    buffer text = {0};
    map seen = {0};
    bool done = true;

    EACH_OBJECT (object, in)
        done = done && approval_note_roles(&in->target, object, &seen, &text, error);

    PGresult *result = done ? approval_missing_roles(&in->target, &text, error) : NULL;

    for (int i = 0; i < PQntuples(result); i++) {
        buffer_reset(&text);
        buffer_printf(&text, "CREATE ROLE %s;", PQgetvalue(result, i, 0));
        culprits_add(&found, PQgetvalue(result, i, 0), buffer_text(&text));
    }
    culprits_report(&in->findings, &found, &missing);
    PQclear(result);
    buffer_free(&text);
    map_free(&seen, NULL);
    return result != NULL;
}

/* No row if all is well. It is created in the source's version if the target has that, and else in the default one. */
static const char extension_sql[] =
    "SELECT v.name IS NULL, format('%sCREATE EXTENSION %I SCHEMA %s%s CASCADE;',"
    "  CASE WHEN to_regnamespace($3) IS NULL THEN format('CREATE SCHEMA IF NOT EXISTS %s AUTHORIZATION %I; ', $3,"
    "  current_user) END, $1, $3, CASE WHEN version = $2 THEN ' VERSION ' || quote_literal($2) END)"
    " FROM (SELECT WHERE NOT EXISTS (SELECT FROM pg_extension WHERE extname = $1::text)) absent LEFT JOIN"
    " (SELECT * FROM pg_available_extension_versions WHERE name = $1 ORDER BY version = $2 DESC, version DESC LIMIT 1) "
    "v"
    " ON true WHERE v.name IS NULL OR superuser AND NOT trusted AND NOT current_setting('is_superuser')::bool";

static bool check_extensions(inspection *in, cf_error *error)
{
    static const fault missing = {true, "the target's server lacks ", "extension", "",
                                  .hint = "Install the package of each on that server."};
    static const fault privileged = {true, "it takes a superuser to create ", "extension", "",
                                     .hint = "As a superuser on the target:"};
    culprits lacking = {0};
    culprits forbidden = {0};
    bool done = true;

    EACH_OBJECT (object, in) {
        if (!done || !object_is(object, "extension"))
            continue;

        PGresult *result = session_query(&in->target.session, error, extension_sql, object->name,
                                         object_trait(object, "version"), object_trait(object, "place"), NULL);

        if (PQntuples(result) > 0 && field_flag(result, 0, 0))
            culprits_add(&lacking, object->name, NULL);
        else if (PQntuples(result) > 0)
            culprits_add(&forbidden, object->name, PQgetvalue(result, 0, 1));
        done = result != NULL;
        PQclear(result);
    }
    culprits_report(&in->findings, &lacking, &missing);
    culprits_report(&in->findings, &forbidden, &privileged);
    return done;
}

/* Those that came with the source's server. */
static bool find_system_collations(inspection *in, culprits *lacking, cf_error *error)
{
    bool takes_all = !selector_narrows_objects(in->source.selection.selector);
    PGresult *used =
        session_query(&in->source.server.sql, error,
                      "SELECT DISTINCT classid, objid, quote_ident(collname) FROM pg_depend, pg_collation c"
                      " WHERE refclassid = 'pg_collation'::regclass AND refobjid = c.oid"
                      " AND collnamespace = 'pg_catalog'::regnamespace AND objid >= 16384",
                      NULL);
    buffer names = {0};

    for (int i = 0; i < PQntuples(used); i++)
        if (takes_all || map_get(&in->by_key, key_in_row(used, i)))
            escape_array_element(&names, PQgetvalue(used, i, 2));

    bool has_any = names.size > 0;

    buffer_char(&names, '}');

    PGresult *absent = has_any ? session_query(&in->target.session, error,
                                               "SELECT DISTINCT name FROM unnest($1::text[]) name"
                                               " WHERE to_regcollation(name) IS NULL",
                                               buffer_text(&names), NULL)
                               : NULL;

    for (int i = 0; i < PQntuples(absent); i++)
        culprits_add(lacking, PQgetvalue(absent, i, 0), NULL);
    PQclear(used);
    PQclear(absent);
    buffer_free(&names);
    return used && (absent || !has_any);
}

/* Only creating one shows whether the server has its locale. That is rolled back. */
static bool try_collation(session *s, const cf_object *collation, culprits *lacking, cf_error *error)
{
    buffer_printf(&s->sql, "BEGIN; CREATE COLLATION pg_temp.trial (%s)", object_trait(collation, "definition"));
    if (!session_run_buffer(s, error) &&
        (error_is(error, "22") || error_is(error, "0A000") || error_is(error, "42P17")))
        culprits_add(lacking, collation->name, NULL);
    return session_run(s, "ROLLBACK", error);
}

static bool check_collations(inspection *in, cf_error *error)
{
    static const fault missing = {true, "the target's server lacks the locale of ", "collation", "",
                                  .hint =
                                      "Install each there, restart the server, and run on the target as a superuser:\n"
                                      "SELECT pg_import_system_collations('pg_catalog');"};
    culprits lacking = {0};
    bool done = find_system_collations(in, &lacking, error);

    EACH_OBJECT (object, in)
        done = done && (!object_is(object, "collation") || try_collation(&in->target.session, object, &lacking, error));
    culprits_report(&in->findings, &lacking, &missing);
    return done;
}

static bool has_name(const PGresult *named, const char *name)
{
    for (int i = 0; i < PQntuples(named); i++)
        if (strcmp(PQgetvalue(named, i, 2), name) == 0)
            return true;
    return false;
}

/* The server records only that an expression needs a cast's function. Its tree tells a cast from a call. */
static bool note_needed_casts(inspection *in, cf_error *error)
{
    PGresult *used = session_query(
        &in->source.server.sql, error,
        "SELECT c.tableoid, c.oid, castfunc FROM pg_cast c WHERE c.oid >= 16384 AND EXISTS (SELECT FROM pg_depend"
        " WHERE refclassid = 'pg_proc'::regclass AND refobjid = castfunc AND concat("
        "  (SELECT ev_action FROM pg_rewrite WHERE tableoid = classid AND oid = objid),"
        "  (SELECT conbin FROM pg_constraint WHERE tableoid = classid AND oid = objid),"
        "  (SELECT adbin FROM pg_attrdef WHERE tableoid = classid AND oid = objid),"
        "  (SELECT concat(indexprs, indpred) FROM pg_index WHERE indexrelid = objid))"
        " ~ (':funcid ' || castfunc || ' [^{]*:funcformat [12]') OFFSET 0)",
        NULL);
    bool done = used != NULL;

    for (int i = 0; done && i < PQntuples(used); i++) {
        void *user = map_get(&in->needed, key_of(CATALOG_FUNCTION, (uint32_t)field_number(used, i, 2)));

        done = !user || map_put(&in->needed, key_in_row(used, i), user, error);
    }
    PQclear(used);
    return done;
}

static bool check_named_only(inspection *in, cf_error *error)
{
    enum { CATALOG_ACCESS_METHOD = 2601 };
    static const fault missing = {true, "the source's schema needs ", "object",
                                  " that the target lacks and whose kind is not followed",
                                  .hint = "Create each on the target, with what it needs, as pg_dump -s has it."};
    PGresult *wanted = list_named_only(&in->source.server.sql, error);
    PGresult *present = NULL;
    culprits lacking = {0};
    bool done = wanted && (PQntuples(wanted) == 0 || note_needed_casts(in, error));

    for (int i = 0; done && i < PQntuples(wanted); i++) {
        /* A table does without its access method. */
        if (!map_get(&in->needed, key_in_row(wanted, i)) || field_number(wanted, i, 0) == CATALOG_ACCESS_METHOD)
            continue;
        done = present || (present = list_named_only(&in->target.session, error));
        if (done && !has_name(present, PQgetvalue(wanted, i, 2)))
            culprits_add(&lacking, PQgetvalue(wanted, i, 2), NULL);
    }
    culprits_report(&in->findings, &lacking, &missing);
    PQclear(wanted);
    PQclear(present);
    return done;
}

static void check_virtual_columns(inspection *in)
{
    enum { FIRST_WITH_VIRTUAL_COLUMNS = 180000 };
    static const fault too_new = {true, "the target's server is too old for the virtual columns of ", "table", "",
                                  .hint = "Use PostgreSQL 18 or later, or leave those tables out."};
    culprits found = {0};

    if (PQserverVersion(in->target.session.connection) >= FIRST_WITH_VIRTUAL_COLUMNS)
        return;
    EACH_OBJECT (object, in)
        for (int i = 0; i < object->part_count; i++)
            if (part_trait(&object->parts[i], "virtual"))
                culprits_add_object(&found, object);
    culprits_report(&in->findings, &found, &too_new);
}

bool inspect_prerequisites(inspection *in, cf_error *error)
{
    check_virtual_columns(in);
    return check_roles(in, error) && check_extensions(in, error) && check_collations(in, error) &&
           check_named_only(in, error);
}
