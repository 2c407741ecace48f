/* Whether a role that is no superuser may create the source's objects on the target, and write their rows. */
#include "client/catalog.h"
#include "move/readiness_parts.h"
#include "schema/kinds.h"
#include "schema/objects.h"

#define AS_SUPERUSER "As a superuser on the target:"
#define TAKE_DATABASE "format('ALTER DATABASE %I OWNER TO %I;', current_database(), current_user)"

typedef struct rights {
    inspection *in;
    session *sql;
    bool keeps_owners;
    bool creates;     /* a schema, or gives one an owner */
    buffer owners;    /* the quoted names of those that we must be able to act as */
    culprits shut;    /* schemas */
    map kept_schemas; /* the keys of those that need no change */
} rights;

static bool differs(const cf_object *a, const cf_object *b, const char *trait)
{
    const char *x = object_trait(a, trait);
    const char *y = object_trait(b, trait);

    return x && y ? strcmp(x, y) != 0 : x != y;
}

static bool is_as_wanted(rights *r, const cf_object *wanted, uint32_t oid, bool *is_same, cf_error *error)
{
    object_describer describer = {.ask = session_ask_catalog, .context = r->sql};
    object_key key = key_of(CATALOG_SCHEMA, oid);
    buffer found = {0};
    bool done = objects_describe(&describer, &(buffer){.data = (char *)&key, .size = sizeof key}, &found, error);
    const cf_object *actual = found.size ? BUFFER_ITEMS(&found, const cf_object *)[0] : wanted;

    *is_same = !differs(wanted, actual, "comment") &&
               !(r->keeps_owners && (differs(wanted, actual, "owner") || differs(wanted, actual, "grants")));
    objects_release(&found);
    buffer_free(&found);
    objects_free(&describer);
    return done;
}

/* `wanted` is NULL for apply's own. */
static bool check_schema(rights *r, const char *name, const cf_object *wanted, cf_error *error)
{
    enum { OID, IS_OURS, TAKE_OVER, IS_OPEN, GRANT };
    PGresult *result =
        session_query(r->sql, error,
                      "SELECT oid, pg_has_role(nspowner, 'USAGE'), CASE WHEN nspowner = 'pg_database_owner'::regrole"
                      " THEN " TAKE_DATABASE " ELSE format('ALTER SCHEMA %I OWNER TO %I;', nspname, current_user) END,"
                      " has_schema_privilege(oid, 'USAGE') AND has_schema_privilege(oid, 'CREATE'),"
                      " format('GRANT USAGE, CREATE ON SCHEMA %I TO %I;', nspname, current_user) FROM pg_namespace "
                      "WHERE nspname = $1",
                      name, NULL);
    bool exists = PQntuples(result) > 0;
    bool is_kept = exists;
    bool done = result && (!exists || !wanted ||
                           is_as_wanted(r, wanted, (uint32_t)field_number(result, 0, OID), &is_kept, error));
    bool is_shut = exists && !field_flag(result, 0, IS_OPEN) && (!wanted || map_get(&r->in->needed, KEY_OF(wanted)));

    /* A grant would make it differ from the source's, which only its owner could mend. */
    is_kept &= !(is_shut && wanted && r->keeps_owners);
    if (exists && !is_kept && !field_flag(result, 0, IS_OURS))
        culprits_add(&r->shut, name, PQgetvalue(result, 0, TAKE_OVER));
    else if (is_shut)
        culprits_add(&r->shut, name, PQgetvalue(result, 0, GRANT));
    r->creates |= !is_kept;
    PQclear(result);
    return done && (!is_kept || !wanted || map_put(&r->kept_schemas, KEY_OF(wanted), r, error));
}

static bool check_creating(rights *r, cf_error *error)
{
    static const fault shut = {true, "the target's role may not create objects in, or alter, ", "schema", "",
                               .hint = AS_SUPERUSER};
    static const fault database = {true, "the target's role may not create schemas in ", "database", "",
                                   .hint = AS_SUPERUSER};
    bool done = check_schema(r, "changefile", NULL, error);

    EACH_OBJECT (object, r->in)
        done = done && (!object_is(object, "schema") || check_schema(r, object->name, object, error));
    culprits_report(&r->in->findings, &r->shut, &shut);
    return done && (!r->creates ||
                    findings_report_rows(&r->in->findings,
                                         session_query(r->sql, error,
                                                       "SELECT name, format('GRANT CREATE ON DATABASE %I TO %I;', name,"
                                                       " current_user) FROM current_database() name"
                                                       " WHERE NOT has_database_privilege(name, 'CREATE')",
                                                       NULL),
                                         &database));
}

/* A role that is missing will be created without us as a member. */
static bool check_membership(rights *r, cf_error *error)
{
    static const fault apart = {true,         "the target's role is no member of ",
                                "owner",      " of the source's objects",
                                AS_SUPERUSER, CF_REASON_NO_ROLE};

    EACH_OBJECT (object, r->in) {
        const char *owner = object_trait(object, "owner");
        const char *grantor = object_trait(object, "grants");

        if (!owner || map_get(&r->kept_schemas, KEY_OF(object)) || object_trait(object, "extension"))
            continue;
        buffer_printf(&r->owners, "%s ", owner);
        while (grantor && (grantor = strstr(grantor, " GRANTED BY "))) {
            buffer_printf(&r->owners, "%.*s ", (int)strcspn(grantor, ";"), grantor);
            grantor++;
        }
    }
    return buffer_check(&r->owners, error) &&
           findings_report_rows(
               &r->in->findings,
               session_query(
                   r->sql, error,
                   "SELECT name, CASE WHEN role = 'pg_database_owner'::regrole THEN " TAKE_DATABASE
                   "  ELSE format('GRANT %s TO %I;', name, current_user) END"
                   " FROM (SELECT DISTINCT m[1] FROM " QUOTED_NAMES(
                       "$1") " m) o(name), to_regrole(name) role"
                             " WHERE (pg_has_role(role, 'USAGE') AND pg_has_role(role, CASE WHEN current_setting("
                             "  'server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END)) IS NOT TRUE ORDER "
                             "BY 1",
                   buffer_text(&r->owners), NULL),
               &apart);
}

/* Only a superuser can give an object to a role that could not have created it. The schema's grants are the source's.
 */
static bool check_new_owners(rights *r, cf_error *error)
{
    static const fault unfit = {true,
                                "it takes a superuser to give objects to ",
                                "owner",
                                " with no CREATE on their schema",
                                "Connect to the target as a superuser, or run on the source:",
                                CF_REASON_NO_ROLE};
    culprits found = {0};
    map seen = {0};
    bool done = true;

    EACH_OBJECT (object, r->in) {
        const char *owner = object_trait(object, "owner");

        if (!done || !owner || !*object->schema || object_trait(object, "extension"))
            continue;

        uint64_t pair = schema_hash(owner) * 31 + schema_hash(object->schema);

        if (map_get(&seen, pair))
            continue;

        PGresult *result = session_query(&r->in->source.server.sql, error,
                                         "SELECT format('GRANT CREATE ON SCHEMA %I TO %s;', $2::text, $1::text)"
                                         " WHERE NOT has_schema_privilege(to_regrole($1), $2, 'CREATE')"
                                         " AND (parse_ident($1))[1] <> $3",
                                         owner, object->schema, PQuser(r->sql->connection), NULL);

        if (PQntuples(result) > 0)
            culprits_add(&found, owner, PQgetvalue(result, 0, 0));
        done = result && map_put(&seen, pair, r, error);
        PQclear(result);
    }
    culprits_report(&r->in->findings, &found, &unfit);
    map_free(&seen, NULL);
    return done;
}

static bool fires(const inspection *in, const cf_object *object)
{
    const cf_object *host = map_get(&in->by_key, key_of(CATALOG_RELATION, object->table_oid));
    const char *enabled = object_trait(object, "enabled");

    return (object_is(object, "foreign key") || object_is(object, "trigger") || object_is(object, "rule")) && host &&
           object_is(host, "table") && !object_trait(host, "unlogged") && !(enabled && strcmp(enabled, "DISABLE") == 0);
}

static bool is_leakproof(const cf_object *routine)
{
    const char *definition = object_trait(routine, "definition");
    const char *word = definition ? strstr(definition, " LEAKPROOF") : NULL;
    const char *body = word ? strstr(definition, "\nAS ") : NULL;

    return word && (!body || word < body);
}

/* Their rows are replaced by the source's. */
static bool check_extension_tables(rights *r, cf_error *error)
{
    static const fault shut = {true, "the target's role may not write to ", "table", " of an extension",
                               .hint = AS_SUPERUSER};
    culprits found = {0};
    bool done = true;

    EACH_OBJECT (object, r->in) {
        if (!done || !object_trait(object, "extension"))
            continue;

        PGresult *result = session_query(
            r->sql, error,
            "SELECT c.oid::regclass, format('GRANT ALL ON %s TO %I;', c.oid::regclass, current_user)"
            " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2"
            " AND NOT (has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'DELETE'))",
            object->schema, object->name, NULL);

        if (PQntuples(result) > 0)
            culprits_add(&found, PQgetvalue(result, 0, 0), PQgetvalue(result, 0, 1));
        done = result != NULL;
        PQclear(result);
    }
    culprits_report(&r->in->findings, &found, &shut);
    return done;
}

static void check_code(inspection *in)
{
    static const fault firing = {true, "the target's role cannot keep ", "object", " from firing", .hint = NULL};
    static const fault unsafe = {true, "it takes a superuser to create ", "routine",
                                 " in an untrusted language, or LEAKPROOF",
                                 .hint = "Connect to the target as a superuser."};
    culprits triggers = {0};
    culprits routines = {0};
    cf_error what;

    EACH_OBJECT (object, in) {
        if (!in->target.as_replica && fires(in, object))
            culprits_add_object(&triggers, object);
        if (object->catalog == CATALOG_FUNCTION && (object_trait(object, "authors") || is_leakproof(object)))
            culprits_add_object(&routines, object);
    }
    if (culprits_word(&in->findings, &triggers, &firing, &what)) {
        target_hint_at_replica_role(&in->target, &what);
        findings_report(&in->findings, true, &what);
    }
    culprits_report(&in->findings, &routines, &unsafe);
}

bool inspect_target_rights(inspection *in, cf_error *error)
{
    rights r = {.in = in, .sql = &in->target.session, .keeps_owners = !in->asked->options->omit_owners};
    const char *is_superuser = PQparameterStatus(r.sql->connection, "is_superuser");

    if (is_superuser && strcmp(is_superuser, "on") == 0)
        return true;
    check_code(in);

    bool done = check_creating(&r, error) && check_extension_tables(&r, error) &&
                (!r.keeps_owners || (check_membership(&r, error) && check_new_owners(&r, error)));

    buffer_free(&r.owners);
    map_free(&r.kept_schemas, NULL);
    return done;
}
