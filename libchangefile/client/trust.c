/* Asks the catalogs whose code would run if we touched a table, and words the refusal. */
#include "client/trust.h"

#include "base/charset.h"
#include "base/escape.h"
#include "schema/catalog_sql.h"
#include "stream/pattern.h"

#define WRITES "$2 IN ('" TRUST_TO_WRITE "', '" TRUST_TO_WRITE_AS_REPLICA "')"
#define FIRES(column) WRITES " AND " column "::text IN ('A', $2)"
#define NOT_ONLY_READS "$2 <> '" TRUST_TO_READ "'"

/* pg_depend leaves the server's own functions out, so the expression trees themselves are searched. */
#define TYPES_IN(tree) "SELECT m[1]::oid FROM regexp_matches(" tree ", ':(?:resulttype|typid) (\\d+)', 'g') m"
#define CALLING(function) "':funcid ' || " function "::oid::text"

#define IS_SUSPECT(role)                                                                                               \
    "NOT " role ".rolsuper AND " role ".oid <> ALL ($1::oid[]) AND NOT pg_has_role(" role ".oid, session_user,"        \
    " CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END)"

#define SUSPECTS "SELECT FROM pg_roles any_role WHERE oid" OF_A_USER " AND " IS_SUSPECT("any_role")

#define COLUMNS_OF(oid) "LATERAL (SELECT * FROM pg_attribute WHERE attrelid = " oid " AND attnum > 0 OFFSET 0)"

// clang-format off
/* The tables given, their partitions, and those that their foreign keys act on or are checked against anew. */
#define TABLES \
    "tables(place, oid, given) AS (" \
    " SELECT place, to_regclass(name)::oid, given::name[] COLLATE \"C\"" \
    " FROM unnest($3::text[], $4::text[]) WITH ORDINALITY u(name, given, place)" \
    " UNION SELECT place, next.* FROM tables t, LATERAL (" \
    "  SELECT inhrelid, given FROM pg_inherits WHERE inhparent = t.oid AND " NOT_ONLY_READS \
    "   AND ($2 = '" TRUST_TO_ALTER "' OR (SELECT relispartition FROM pg_class WHERE oid = inhrelid))" \
    "  UNION ALL SELECT tgconstrrelid, NULL FROM pg_trigger WHERE tgrelid = t.oid AND tgconstrrelid <> 0" \
    "   AND $2 = '" TRUST_TO_ALTER "' AND given IS NOT NULL" \
    "  UNION ALL SELECT conrelid, ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = conrelid" \
    "   AND NOT ('d' IN (confupdtype, confdeltype) AND attnum = ANY (conkey)))" \
    "  FROM pg_trigger, " ROW_OF("pg_constraint", "tgconstraint") " k" \
    "  WHERE tgrelid = t.oid AND " FIRES("tgenabled") \
    "   AND confrelid = t.oid AND confupdtype::text || confdeltype::text ~ '[cnd]' OFFSET 0) next)"

/* A rule can do anything, which the function 0 stands for. */
#define TABLE_CODE \
    "table_code(place, catalog, object, author, tree) AS (" \
    " SELECT place, code.* FROM tables t, " ROW_OF("pg_class", "t.oid") " c, LATERAL (" \
    "  SELECT 'pg_class', indexrelid, relowner, concat(indexprs, indpred) FROM pg_index" \
    "   WHERE indrelid = t.oid AND (indexprs IS NOT NULL OR indpred IS NOT NULL)" \
    "  UNION ALL SELECT 'pg_statistic_ext', oid, stxowner, stxexprs::text FROM pg_statistic_ext" \
    "   WHERE stxrelid = t.oid" \
    "  UNION ALL SELECT 'pg_constraint', oid, relowner, conbin::text FROM pg_constraint" \
    "   WHERE conrelid = t.oid AND contype = 'c' AND " NOT_ONLY_READS \
    "  UNION ALL SELECT d.* FROM " COLUMNS_OF("t.oid") " a, LATERAL (" \
    "   SELECT 'pg_attrdef', oid, relowner, adbin::text FROM pg_attrdef WHERE adrelid = t.oid AND adnum = attnum" \
    "   UNION ALL SELECT 'pg_type', oid, typowner, typdefaultbin::text FROM pg_type" \
    "   WHERE oid = atttypid AND NOT atthasdef OFFSET 0) d" \
    "   WHERE " NOT_ONLY_READS " AND (attgenerated <> '' OR " WRITES " AND attname <> ALL (given))" \
    "   AND (atthasdef OR atttypid" OF_A_USER ")" \
    "  UNION ALL SELECT 'pg_class', relid, (SELECT relowner FROM pg_class WHERE oid = relid)," \
    "   (SELECT partexprs::text FROM pg_partitioned_table WHERE partrelid = relid)" \
    "   FROM pg_partition_ancestors(t.oid) WHERE (relispartition OR relkind = 'p') AND " NOT_ONLY_READS \
    "  UNION ALL SELECT 'pg_trigger', oid, relowner, concat(" CALLING("tgfoid") ", tgqual) FROM pg_trigger" \
    "   WHERE tgrelid = t.oid AND (NOT tgisinternal OR tgconstrindid = 0) AND " FIRES("tgenabled") \
    "  UNION ALL SELECT 'pg_rewrite', oid, relowner, concat(':funcid 0', ev_qual, ev_action) FROM pg_rewrite" \
    "   WHERE ev_class = t.oid AND (ev_type = '1' OR " FIRES("ev_enabled") ") OFFSET 0) code)"

/* The users' types whose input or coercion may run. */
#define TYPES \
    "types(place, oid) AS (" \
    " SELECT * FROM (SELECT place, atttypid FROM tables t, " COLUMNS_OF("t.oid") " a WHERE " NOT_ONLY_READS \
    "  UNION ALL SELECT place, used.* FROM table_code, LATERAL (" TYPES_IN("tree") ") used" \
    "  UNION ALL SELECT 1, to_regtype(name)::oid FROM unnest($5::text[]) name) first WHERE atttypid" OF_A_USER \
    " UNION SELECT place, part FROM types t, " ROW_OF("pg_type", "t.oid") " y, LATERAL (" \
    "  VALUES (typbasetype), (typelem)" \
    "  UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid" \
    "  UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid" \
    "  UNION ALL SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid" \
    "  UNION ALL " TYPES_IN("typdefaultbin::text") \
    "  UNION ALL SELECT used.* FROM pg_constraint, LATERAL (" TYPES_IN("conbin::text") ") used" \
    "   WHERE contypid = t.oid OFFSET 0) next(part) WHERE part" OF_A_USER ")"

/* Values reach the server as text, so a cast from text would run in place of the type's input. */
#define TYPE_CODE \
    "type_code(place, catalog, object, author, tree) AS (" \
    " SELECT place, code.* FROM types t, " ROW_OF("pg_type", "t.oid") " y, LATERAL (" \
    "  SELECT 'pg_constraint', oid, typowner, conbin::text FROM pg_constraint WHERE contypid = t.oid" \
    "  UNION ALL SELECT 'pg_type', t.oid, typowner, " CALLING("rngsubdiff") " FROM pg_range" \
    "   WHERE rngtypid = t.oid AND rngsubdiff <> 0" \
    "  UNION ALL SELECT 'pg_cast', oid, typowner, " CALLING("castfunc") " FROM pg_cast" \
    "   WHERE castsource = ANY (ARRAY['text'::regtype::oid, t.oid]) AND castfunc" OF_A_USER \
    "   AND (casttarget = t.oid OR castsource = t.oid AND (casttarget = 'text'::regtype OR castcontext = 'i'))" \
    "  OFFSET 0) code)"

const named_query trust_query = {
    "untrusted_code",
    "WITH RECURSIVE " TABLES ", " TABLE_CODE ", " TYPES ", " TYPE_CODE
    " SELECT DISTINCT place, pg_describe_object(catalog::regclass, object, 0),"
    "  nullif(risky, 0)::regprocedure::text, r.rolname"
    " FROM (TABLE table_code UNION ALL TABLE type_code) code, " REACHED_CODE ","
    " unnest(owners || author) owner, " ROW_OF("pg_roles", "CASE WHEN owner = 'pg_database_owner'::regrole"
    "  THEN (SELECT datdba FROM pg_database WHERE datname = current_database()) ELSE owner END") " r"
    " WHERE tree IS NOT NULL AND risky IS NOT NULL AND " IS_SUSPECT("r")
    "  AND EXISTS (" SUSPECTS ")"
    " ORDER BY 1, 2, 4"};
// clang-format on

const named_query suspects_query = {"untrusted_roles", SUSPECTS " LIMIT 1"};

enum { PLACE, OBJECT, FUNCTION, AUTHOR };

static const char *array_end(buffer *array)
{
    buffer_string(array, array->size ? "}" : "{}");
    return buffer_text(array);
}

static void add_name(buffer *array, const char *schema, const char *name)
{
    buffer qualified = {0};

    escape_regclass(&qualified, schema, name);
    escape_array_element(array, buffer_text(&qualified));
    array->failed |= qualified.failed;
    buffer_free(&qualified);
}

void trust_add_table(trust_subject *subject, const char *schema, const char *name, const cf_table *written)
{
    buffer columns = {0};

    add_name(&subject->tables, schema, name);
    for (int i = 0; written && i < written->column_count; i++)
        escape_array_element(&columns, written->columns[i].name);
    escape_array_element(&subject->columns, array_end(&columns));
    subject->columns.failed |= columns.failed;
    buffer_free(&columns);
}

void trust_add_type(trust_subject *subject, const char *schema, const char *name)
{
    add_name(&subject->types, schema, name);
}

/* The first place outside double quotes at which the text goes on with `words`, or its end. */
static const char *find_unquoted(const char *at, const char *words)
{
    for (bool is_quoted = false; *at && (is_quoted || strncmp(at, words, strlen(words)) != 0); at++)
        is_quoted ^= *at == '"';
    return at;
}

void trust_add_referenced(trust_subject *subject, const char *definition)
{
    static const char words[] = " REFERENCES ";
    const char *start = find_unquoted(definition, words);
    buffer name = {0};

    start += *start ? strlen(words) : 0;
    buffer_append(&name, start, (size_t)(find_unquoted(start, "(") - start));
    escape_array_element(&subject->tables, buffer_text(&name));
    escape_array_element(&subject->columns, "{}");
    subject->tables.failed |= name.failed;
    buffer_free(&name);
}

void trust_subject_free(trust_subject *subject)
{
    buffer_free(&subject->tables);
    buffer_free(&subject->columns);
    buffer_free(&subject->types);
}

bool trust_parameters(trust_subject *subject, const buffer *roles, const char *purpose, const char **parameters)
{
    parameters[0] = roles->data;
    parameters[1] = purpose;
    parameters[2] = array_end(&subject->tables);
    parameters[3] = array_end(&subject->columns);
    parameters[4] = array_end(&subject->types);
    return trust_subject_is_whole(subject);
}

PGresult *trust_ask(session *s, trust_subject *subject, const buffer *roles, const char *purpose, cf_error *error)
{
    const char *p[TRUST_PARAMETER_COUNT];

    if (trust_parameters(subject, roles, purpose, p))
        return session_prepared(s, &trust_query, error, p[0], p[1], p[2], p[3], p[4], NULL);
    fail_memory(error);
    return NULL;
}

static span in_utf8(const session *s, charset *converter, const char *text)
{
    return charset_to_utf8(converter, PQparameterStatus(s->connection, "client_encoding"), span_of(text));
}

static bool add_roles(session *s, const PGresult *all, const pattern *name, buffer *roles, cf_error *error)
{
    charset converter = {0};
    bool found = false;

    for (int i = 0; name->part_count == 1 && i < PQntuples(all); i++) {
        if (name_matches(name->parts, in_utf8(s, &converter, PQgetvalue(all, i, 1)))) {
            escape_array_element(roles, PQgetvalue(all, i, 0));
            found = true;
        }
    }
    charset_free(&converter);
    return found || fail(error, CF_ERROR_REFUSED, "cannot trust role %s: it does not exist", name->text);
}

bool trust_find_roles(session *s, const char *names, buffer *roles, cf_error *error)
{
    PGresult *all = names ? session_query(s, error, "SELECT oid, rolname FROM pg_roles", NULL) : NULL;
    bool done = all || !names;
    arena memory = {0};

    buffer_reset(roles);

    for (const char *at = names; done && at; at = *at ? at + 1 : NULL) {
        pattern name;

        done = pattern_parse(&at, ",", &memory, &name, error) && add_roles(s, all, &name, roles, error);
    }
    array_end(roles);
    arena_free(&memory);
    PQclear(all);
    return done && buffer_check(roles, error);
}

int trust_first_table(const PGresult *result)
{
    return (int)field_number(result, 0, PLACE) - 1;
}

static void append_authors(const session *s, const PGresult *result, buffer *out, charset *converter)
{
    for (int i = 0; i < PQntuples(result); i++) {
        int earlier = 0;

        while (strcmp(PQgetvalue(result, earlier, AUTHOR), PQgetvalue(result, i, AUTHOR)) != 0)
            earlier++;
        if (earlier < i)
            continue;
        buffer_string(out, i ? "," : "");
        escape_label(out, in_utf8(s, converter, PQgetvalue(result, i, AUTHOR)));
    }
}

bool trust_fail(session *s, const PGresult *result, cf_error *error)
{
    enum { MOST_DETAILS = 8 };
    charset converter = {0};
    buffer text = {0};

    buffer_printf(&text, "%s would run code of role \"%s\" with the rights of role \"%s\"",
                  PQgetvalue(result, 0, OBJECT), PQgetvalue(result, 0, AUTHOR), PQuser(s->connection));

    span line = in_utf8(s, &converter, buffer_text(&text));

    fail(error, CF_ERROR_REFUSED, "%.*s", (int)line.size, line.data);
    for (int i = 0; i < PQntuples(result) && i < MOST_DETAILS; i++) {
        text.size = 0;
        buffer_printf(&text, "The %s%s%s comes from role \"%s\".", PQgetvalue(result, i, OBJECT),
                      PQgetisnull(result, i, FUNCTION) ? "" : ", with its call of ", PQgetvalue(result, i, FUNCTION),
                      PQgetvalue(result, i, AUTHOR));
        line = in_utf8(s, &converter, buffer_text(&text));
        with_detail(error, "%.*s", (int)line.size, line.data);
    }
    text.size = 0;
    append_authors(s, result, &text, &converter);
    with_hint(error, "Connect as the owner of that code.");
    with_facts(error, CF_REASON_UNTRUSTED, buffer_text(&text), "");
    charset_free(&converter);
    buffer_free(&text);
    return false;
}

bool trust_check_authors(session *s, const char *object, const char *authors, const buffer *roles, cf_error *error)
{
    static const named_query query = {
        "untrusted_authors",
        "SELECT 1, $3::text, NULL, (parse_ident(m[1]))[1], r.oid IS NULL, m[1] FROM " QUOTED_NAMES(
            "$2") " m"
                  " LEFT JOIN pg_roles r ON r.oid = CASE WHEN to_regrole(m[1]) = 'pg_database_owner'::regrole"
                  "  THEN (SELECT datdba FROM pg_database WHERE datname = current_database()) ELSE "
                  "to_regrole(m[1])::oid END"
                  " WHERE r.oid IS NULL OR " IS_SUSPECT("r")};
    PGresult *result = session_prepared(s, &query, error, roles->data, authors, object, NULL);
    bool passed = result && (PQntuples(result) == 0 || trust_fail(s, result, error));

    for (int i = 0; i < PQntuples(result); i++)
        if (field_flag(result, i, AUTHOR + 1))
            with_hint(error, "Only a role that exists here can be trusted: CREATE ROLE %s;",
                      PQgetvalue(result, i, AUTHOR + 2));
    PQclear(result);
    return passed;
}
