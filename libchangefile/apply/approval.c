/* For what a statement creates, the authors are the owners on the source, taken by their names. */
#include "apply/approval.h"

#include "apply/guard.h"
#include "base/charset.h"
#include "base/escape.h"
#include "codec/table.h"

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a variable
#define EACH_STATEMENT(s, plan)                                                                                        \
    for (const ddl_statement *s = BUFFER_ITEMS(&(plan)->statements, ddl_statement);                                    \
         s < BUFFER_ITEMS(&(plan)->statements, ddl_statement) + BUFFER_COUNT(&(plan)->statements, ddl_statement); s++)
// NOLINTEND(bugprone-macro-parentheses)

/* Adds a text unless it was added before. */
static bool is_first(map *seen, const char *text, cf_error *error, bool *done)
{
    if (!text || !*done || map_get(seen, schema_hash(text)))
        return false;
    return *done = map_put(seen, schema_hash(text), seen, error);
}

static bool fail_missing_roles(target *t, const PGresult *result, cf_error *error)
{
    charset converter = {0};

    fail(error, CF_ERROR_REFUSED, "the source's objects name %d role%s that the target lacks", PQntuples(result),
         PQntuples(result) == 1 ? "" : "s");
    with_hint(error, "Run this on the target and then apply again:");
    for (int i = 0; i < PQntuples(result); i++) {
        span role = charset_to_utf8(&converter, t->source->encoding, span_of(PQgetvalue(result, i, 0)));

        with_hint(error, "CREATE ROLE %.*s;", (int)role.size, role.data);
    }
    charset_free(&converter);
    return with_reason(error, t->options->omit_owners ? CF_REASON_NONE : CF_REASON_NO_ROLE);
}

bool approval_note_roles(const target *t, const cf_object *object, map *seen, buffer *roles, cf_error *error)
{
    static const char *const naming[] = {"roles", "owner", "grants"};
    bool done = true;

    for (int i = -1; i < object->part_count; i++) {
        for (size_t n = 0; n < (t->options->omit_owners ? 1 : LENGTH(naming)); n++) {
            const char *text = cf_trait_value(i < 0 ? object->traits : object->parts[i].traits, naming[n]);

            if (is_first(seen, text, error, &done))
                buffer_printf(roles, "%s ", text);
        }
    }
    return done && buffer_check(roles, error);
}

PGresult *approval_missing_roles(target *t, buffer *roles, cf_error *error)
{
    return session_query(&t->session, error,
                         "SELECT DISTINCT m[1] FROM " QUOTED_NAMES("$1") " m WHERE to_regrole(m[1]) IS NULL ORDER BY 1",
                         buffer_text(roles), NULL);
}

/* Also those of the statements that wait for the transaction's end, so that one error has them all. */
static bool check_roles(target *t, const ddl_plan *plan, cf_error *error)
{
    PGresult *result = NULL;
    buffer roles = {0};
    map seen = {0};
    bool done = true;

    EACH_DIFF (d, &plan->sorted) {
        if (done && d->after && d->level == FOLLOW_ALL && d->wanted)
            done = approval_note_roles(t, d->after, &seen, &roles, error);
    }
    if (done && roles.size > 0)
        done = (result = approval_missing_roles(t, &roles, error)) &&
               (PQntuples(result) == 0 || fail_missing_roles(t, result, error));
    PQclear(result);
    buffer_free(&roles);
    map_free(&seen, NULL);
    return done;
}

/* Without its owner, whatever has code would be ours, and so would lend our rights to whoever wrote it. */
const char *approval_authors(const cf_object *object, const object_kind *kind, bool becomes_ours, bool runs_code)
{
    if (becomes_ours && kind && (kind->flags & KIND_BLOCKS) && !(kind->flags & KIND_ON_TABLE))
        return object_trait(object, "owner");
    return becomes_ours || runs_code ? object_trait(object, "authors") : NULL;
}

static const char *authors_of(const target *t, const ddl_statement *s)
{
    const object_diff *d = s->about;
    bool becomes_ours = t->options->omit_owners && (s->flags & DDL_HAS_CODE) && !(d->key & TARGETS_OWN);

    return becomes_ours || (s->flags & DDL_RUNS_CODE) ? approval_authors(d->after, d->kind, becomes_ours, true) : NULL;
}

static bool check_authors(target *t, const ddl_plan *plan, cf_error *error)
{
    map seen = {0};
    bool done = true;

    EACH_STATEMENT (s, plan) {
        if (is_first(&seen, authors_of(t, s), error, &done)) {
            const cf_object *object = s->about->after;

            buffer_printf(&t->session.sql, "%s %s", object->kind, object->name);

            buffer label = t->session.sql;

            t->session.sql = (buffer){0};
            done = buffer_check(&label, error) &&
                   trust_check_authors(&t->session, buffer_text(&label), authors_of(t, s), &t->trusted_roles, error);
            buffer_free(&label);
        }
    }
    map_free(&seen, NULL);
    return done;
}

/* Validating a foreign key plans a query over both its tables. */
static void guard_foreign_key(guard *g, const object_diff *d)
{
    const char *definition = object_trait(d->after, "definition");

    if (!d->host && !(d->key & TARGETS_OWN))
        trust_add_table(&g->subject, d->after->schema, d->after->table, NULL);
    trust_add_referenced(&g->subject, definition ? definition : "");
}

static bool check_own_code(target *t, const ddl_plan *plan, cf_error *error)
{
    const buffer *found = &plan->diff->found;
    guard g = {0};

    for (size_t i = 0; i < BUFFER_COUNT(found, cf_object *); i++) {
        const cf_object *object = BUFFER_ITEMS(found, const cf_object *)[i];

        if (object_is(object, "table") && !object_trait(object, "extension"))
            guard_add_table(&g, NULL, &(cf_table){.schema = object->schema, .name = object->name}, 0);
        else if (object->catalog == CATALOG_TYPE || object_is(object, "composite type"))
            trust_add_type(&g.subject, object->schema, object->name);
    }
    EACH_DIFF (d, &plan->sorted) {
        for (int i = 0; d->table && d->has_rows && i < d->table->column_count; i++)
            if (!type_is_builtin(&d->table->columns[i].type))
                trust_add_type(&g.subject, d->table->columns[i].type.schema, d->table->columns[i].type.name);
        if (diff_is(d, KIND_FOREIGN_KEY) && d->after)
            guard_foreign_key(&g, d);
    }
    return guard_pass_for_ddl(&g, t, error);
}

bool approve_plan(target *t, const ddl_plan *plan, cf_error *error)
{
    return check_roles(t, plan, error) && check_authors(t, plan, error) && check_own_code(t, plan, error);
}

bool approve_path(target *t, cf_error *error)
{
    PGresult *path =
        session_query(&t->session, error, SET_TARGETS_PATH "; SELECT pg_catalog.current_schemas(false)", NULL);
    PGresult *result =
        path && session_run(&t->session, SET_OWN_PATH, error)
            ? session_query(
                  &t->session, error,
                  "SELECT string_agg(DISTINCT '\"' || replace(pg_get_userbyid(owner), '\"', '\"\"') || '\"', ',')"
                  " FROM (SELECT pronamespace, proowner FROM pg_proc UNION SELECT oprnamespace, oprowner FROM "
                  "pg_operator) o(place, owner)"
                  " JOIN pg_namespace n ON n.oid = place WHERE nspname = ANY ($1::name[])",
                  PQgetvalue(path, 0, 0), NULL)
            : NULL;
    bool passed = result && trust_check_authors(&t->session, "the search path", PQgetvalue(result, 0, 0),
                                                &t->trusted_roles, error);

    PQclear(path);
    PQclear(result);
    return passed;
}
