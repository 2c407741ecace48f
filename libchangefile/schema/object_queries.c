/*
 * A trait X may have a twin X_id, which tells on one server whether X was really changed, or only names something that
 * was renamed. The other way round, meaning_id tells when a definition's text has stayed and its names stand for other
 * things. Names within traits are quoted and qualified, ready for SQL.
 */
#include "schema/object_queries.h"

#include "codec/object.h"
#include "schema/catalog_sql.h"
#include "schema/graph_queries.h"

// clang-format off
#define EACH(catalog) " FROM unnest($1::oid[]) u(id), " ROW_OF(catalog, "id") " o"
#define IN_TABLE(oid) ", " ROW_OF("pg_class", oid) " t"
#define ON_TABLE(kind, name) "SELECT o.oid, " kind ", " SCHEMA("t.relnamespace") ", " name ", t.relname, t.oid"
#define STANDING(kind, schema, name) "SELECT o.oid, " kind ", " SCHEMA(schema) ", " name ", '', 0"

#define SCHEMA(oid) "(SELECT nspname FROM pg_namespace WHERE oid = " oid ")"
#define QUOTED(name) "'\"' || replace(" name ", '\"', '\"\"') || '\"'"
#define QUALIFIED(catalog, prefix, oid) \
    "(SELECT " QUOTED(SCHEMA("q." prefix "namespace")) " || '.' || " QUOTED("q." prefix "name") \
    " FROM " catalog " q WHERE q.oid = " oid ")"
#define RELATION(oid) QUALIFIED("pg_class", "rel", oid)
#define COLLATION(oid) QUALIFIED("pg_collation", "coll", oid)
#define ROLE(oid) QUOTED("pg_get_userbyid(" oid ")")
#define FLAG(condition) "CASE WHEN " condition " THEN 't' END"
/* A column that only some versions have. */
#define IF_THERE(row, column) "(to_jsonb(" row ") ->> '" column "')"

#define COMMENT(catalog, oid, column) \
    "(SELECT description FROM pg_description WHERE objoid = " oid " AND classoid = '" catalog "'::regclass" \
    " AND objsubid = " column ")"
#define OWNER_AND_COMMENT(catalog, owner) ", " ROLE(owner) " AS owner, " COMMENT(catalog, "o.oid", "0") " AS comment"

/* Clauses of GRANT in the list's order, unless that is the default. */
#define GRANTS(acl, kind, owner) \
    "CASE WHEN " acl "::text <> acldefault(" kind ", " owner ")::text THEN (SELECT coalesce(string_agg(clause, ';'" \
    " ORDER BY n, is_grantable), '') FROM (SELECT n, is_grantable, concat(CASE WHEN count(*) = (SELECT count(*)" \
    "  FROM aclexplode(acldefault(" kind ", " owner ")) WHERE grantee <> 0) THEN 'ALL'" \
    "  ELSE string_agg(privilege_type, ', ' ORDER BY privilege_type) END," \
    "  ' TO ', CASE grantee WHEN 0 THEN 'PUBLIC' ELSE " ROLE("grantee") " END," \
    "  CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END," \
    "  CASE WHEN grantor <> " owner " THEN ' GRANTED BY ' || " ROLE("grantor") " END) clause" \
    " FROM unnest(" acl ") WITH ORDINALITY i(item, n), aclexplode(ARRAY[item])" \
    " GROUP BY n, grantee, grantor, is_grantable) clauses) END AS grants"

#define OPTIONS(array) \
    "(SELECT string_agg(split_part(x, '=', 1) || ' = ' || quote_literal(substr(x, strpos(x, '=') + 1)), ', ')" \
    " FROM unnest(" array ") x) AS options," \
    " (SELECT string_agg(split_part(x, '=', 1), ', ') FROM unnest(" array ") x) AS option_names"
#define TABLESPACE "(SELECT " QUOTED("spcname") " FROM pg_tablespace WHERE oid = o.reltablespace) AS tablespace"

/* The roles whose code the expression would run, unless it is harmless. */
#define AUTHORS(tree, owner) \
    "(SELECT string_agg(DISTINCT " ROLE("author") ", ',') FROM (SELECT " tree " OFFSET 0) e(tree), " REACHED_CODE "," \
    " unnest(owners || " owner ") author WHERE tree <> '' AND risky IS NOT NULL) AS authors"

/* What an extension or the server made comes and goes with its maker. */
#define MAKER(catalog, oid, kinds) \
    "(SELECT refobjid FROM pg_depend WHERE classid = " catalog " AND objid = " oid " AND objsubid = 0" \
    " AND deptype IN (" kinds ") LIMIT 1)"
#define EXTENSION_OF(catalog, oid) MAKER("'" catalog "'::regclass", oid, "'e'")
#define NO_MEMBER(catalog, oid) " " EXTENSION_OF(catalog, oid) " IS NULL"
#define IS_LASTING(relation) " " relation ".relpersistence <> 't' AND " relation ".relrewrite = 0"
#define WHERE_TABLE_IS_OWN " WHERE" IS_LASTING("t") " AND" NO_MEMBER("pg_class", "t.oid")

#define PARENTS(of, what) \
    "(SELECT string_agg(" what ", ', ' ORDER BY inhseqno) FROM pg_inherits WHERE inhrelid = " of \
    " AND NOT inhdetachpending)"
#define ENABLED(state) "CASE " state " WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'" \
    " WHEN 'A' THEN 'ENABLE ALWAYS' END AS enabled"
#define TYPE_TRAITS(type, modifier, collation) \
    "format_type(" type ", " modifier ") AS type, " type " || ':' || " modifier " AS type_id, " \
    COLLATION("own.collation") " AS collation, own.collation AS collation_id"
#define OWN_COLLATION(type, collation) \
    ", LATERAL (SELECT nullif(nullif(" collation ", typcollation), 0), typstorage FROM pg_type" \
    " WHERE oid = " type " OFFSET 0) own(\"collation\", storage)"
#define STORAGE(letter) \
    "CASE WHEN attstorage <> own.storage THEN CASE " letter " WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL'" \
    " WHEN 'm' THEN 'MAIN' ELSE 'EXTENDED' END END"

/* A composite type is known by its relation, and so is a constraint that has an index. */
static const char relations[] =
    "SELECT o.oid, CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'c' THEN 'composite type'"
    "  WHEN 'f' THEN 'foreign table' ELSE 'table' END, " SCHEMA("relnamespace") ", relname, '',"
    " CASE WHEN relkind IN ('r', 'p') THEN o.oid ELSE 0 END, " ROLE("relowner") " AS owner,"
    " CASE relkind WHEN 'c' THEN " COMMENT("pg_type", "reltype", "0")
    "  ELSE " COMMENT("pg_class", "o.oid", "0") " END AS comment,"
    GRANTS("acl", "acl_kind", "relowner") ","
    OPTIONS("reloptions || ARRAY(SELECT 'toast.' || unnest(reloptions) FROM pg_class WHERE oid = o.reltoastrelid)") ","
    TABLESPACE ", " FLAG("relpersistence = 'u'") " AS unlogged,"
    " (SELECT " QUOTED("amname") " FROM pg_am WHERE oid = relam AND amname <> 'heap') AS access_method,"
    FLAG("relrowsecurity") " AS row_security, " FLAG("relforcerowsecurity") " AS forced_row_security,"
    " CASE WHEN relkind IN ('r', 'p') THEN CASE relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING'"
    "  WHEN 'i' THEN 'USING INDEX' END END AS replica_identity,"
    " CASE relkind WHEN 'p' THEN pg_get_partkeydef(o.oid) END AS partition_key,"
    " (SELECT " FLAG("partexprs IS NOT NULL") " FROM pg_partitioned_table WHERE partrelid = o.oid) AS key_expression,"
    " parents, " PARENTS("o.oid", "inhparent::text") " AS parents_id,"
    " CASE WHEN parents IS NOT NULL THEN pg_get_expr(relpartbound, o.oid) END AS bound,"
    " CASE WHEN parents IS NOT NULL THEN md5(relpartbound::text) END AS bound_id,"
    QUALIFIED("pg_type", "typ", "reloftype") " AS of_type, nullif(reloftype, 0) AS of_type_id,"
    " CASE WHEN relkind IN ('v', 'm') THEN regexp_replace(pg_get_viewdef(o.oid), '^ |;$', '', 'g') END AS definition,"
    " (SELECT md5(ev_action::text) FROM pg_rewrite WHERE ev_class = o.oid AND ev_type = '1') AS meaning_id,"
    FLAG("relkind = 'm' AND relispopulated") " AS populated, CASE relkind WHEN 'm' THEN relfilenode END AS populated_id,"
    " (SELECT extname FROM pg_extension WHERE oid = " EXTENSION_OF("pg_class", "o.oid") ") AS extension,"
    " (SELECT extcondition[array_position(extconfig, o.oid)] FROM pg_extension"
    "  WHERE oid = " EXTENSION_OF("pg_class", "o.oid") ") AS users_rows,"
    " CASE WHEN relkind IN ('r', 'p', 'v', 'm', 'c') THEN reltype END AS row_type_id,"
    " (SELECT nullif(typarray, 0) FROM pg_type WHERE oid = reltype) AS array_id,"
    AUTHORS("concat((SELECT partexprs FROM pg_partitioned_table WHERE partrelid = o.oid),"
            " (SELECT string_agg(adbin::text, '') FROM pg_attrdef WHERE adrelid = o.oid AND (SELECT attgenerated <> ''"
            "  FROM pg_attribute WHERE attrelid = adrelid AND attnum = adnum)))", "relowner")
    EACH("pg_class") ", LATERAL (SELECT " PARENTS("o.oid", RELATION("inhparent")) ","
    "  CASE relkind WHEN 'c' THEN (SELECT typacl FROM pg_type WHERE oid = reltype) ELSE relacl END,"
    "  CASE relkind WHEN 'c' THEN 'T' ELSE 'r' END::\"char\" OFFSET 0) facts(parents, acl, acl_kind)"
    " WHERE relkind IN ('r', 'p', 'v', 'm', 'c', 'f') AND" IS_LASTING("o")
    " AND (relkind IN ('r', 'p') OR" NO_MEMBER("pg_class", "o.oid") " AND" NO_MEMBER("pg_type", "reltype") ")";

/*
 * From version 18 on, NOT NULL is a constraint with a name, and may be NOT VALID. The option pg_attver is a stamp that
 * some servers keep for themselves.
 */
static const char columns[] =
    "SELECT o.oid, attnum, attname, " TYPE_TRAITS("atttypid", "atttypmod", "attcollation") ","
    FLAG("attnotnull AND convalidated IS NOT FALSE") " AS not_null, " QUOTED("conname") " AS not_null_name,"
    " nullif(concat(CASE WHEN connoinherit THEN ' NO INHERIT' END, CASE WHEN NOT convalidated THEN ' NOT VALID' END),"
    "  '') AS not_null_manner, " FLAG("NOT conislocal") " AS not_null_inherited,"
    " CASE WHEN attgenerated = '' THEN pg_get_expr(adbin, o.oid) END AS \"default\","
    " CASE WHEN attgenerated = '' THEN d.oid END AS default_id,"
    " CASE WHEN attgenerated <> '' THEN pg_get_expr(adbin, o.oid) END AS generated,"
    " CASE WHEN attgenerated <> '' THEN d.oid END AS generated_id,"
    FLAG("attgenerated = 'v'") " AS virtual,"
    " CASE attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END AS identity,"
    FLAG("attinhcount > 0") " AS inherited, " FLAG("NOT attislocal") " AS only_inherited,"
    STORAGE("attstorage") " AS storage, " STORAGE("own.storage") " AS type_storage,"
    " CASE attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END AS compression,"
    " nullif(attstattarget, -1) AS statistics, CASE WHEN relkind IN ('r', 'p') THEN a.xmin END AS writer_id, "
    OPTIONS("ARRAY(SELECT x FROM unnest(attoptions) x WHERE NOT starts_with(x, 'pg_attver='))") ","
    COMMENT("pg_class", "o.oid", "attnum") " AS comment, " GRANTS("attacl", "'c'", "relowner")
    EACH("pg_class") ", LATERAL (SELECT xmin, * FROM pg_attribute WHERE attrelid = o.oid AND attnum > 0"
    "  AND NOT attisdropped AND relkind IN ('r', 'p', 'v', 'm', 'c', 'f') AND" IS_LASTING("o") " OFFSET 0) a"
    " LEFT JOIN LATERAL (SELECT * FROM pg_attrdef WHERE atthasdef AND adrelid = o.oid AND adnum = attnum OFFSET 0) d"
    "  ON true LEFT JOIN LATERAL (SELECT * FROM pg_constraint WHERE attnotnull AND conrelid = o.oid AND contype = 'n'"
    "  AND conkey[1] = attnum LIMIT 1) n ON true" OWN_COLLATION("atttypid", "attcollation") " ORDER BY 1, 2";

/* One that is being built concurrently is no object yet. */
static const char indexes[] =
    ON_TABLE("CASE WHEN k.oid IS NULL THEN 'index' ELSE 'key' END", "o.relname") ","
    " CASE WHEN k.oid IS NULL THEN pg_get_indexdef(o.oid) ELSE pg_get_constraintdef(k.oid) END AS definition,"
    " indkey AS meaning_id, " FLAG("indisprimary") " AS \"primary\", " FLAG("indisclustered") " AS clustered,"
    FLAG("indisreplident AND t.relreplident = 'i'") " AS replica_identity,"
    PARENTS("o.oid", RELATION("inhparent")) " AS parent_index,"
    PARENTS("o.oid", "inhparent::text") " AS parent_index_id, " OPTIONS("o.reloptions") ", " TABLESPACE ","
    " (SELECT string_agg('ALTER ' || attnum || ' SET STATISTICS ' || attstattarget, ', ' ORDER BY attnum)"
    "  FROM pg_attribute WHERE attrelid = o.oid AND attstattarget >= 0) AS column_statistics,"
    " CASE WHEN k.oid IS NULL THEN " COMMENT("pg_class", "o.oid", "0")
    "  ELSE " COMMENT("pg_constraint", "k.oid", "0") " END AS comment,"
    " CASE WHEN k.oid IS NOT NULL THEN " COMMENT("pg_class", "o.oid", "0") " END AS index_comment,"
    AUTHORS("concat(indexprs, indpred)", "t.relowner")
    EACH("pg_class") ", LATERAL (SELECT * FROM pg_index WHERE indexrelid = o.oid OFFSET 0) i"
    " LEFT JOIN LATERAL (SELECT * FROM pg_constraint WHERE conrelid = indrelid AND conindid = o.oid"
    "  AND contype IN ('p', 'u', 'x') LIMIT 1) k ON true" IN_TABLE("indrelid")
    WHERE_TABLE_IS_OWN " AND t.relkind <> 't' AND (indisvalid OR o.relkind = 'I')";

static const char sequences[] =
    "SELECT o.oid, 'sequence', " SCHEMA("relnamespace") ", relname,"
    " CASE deptype WHEN 'i' THEN (SELECT relname FROM pg_class WHERE oid = refobjid) ELSE '' END,"
    " CASE deptype WHEN 'i' THEN refobjid ELSE 0 END" OWNER_AND_COMMENT("pg_class", "relowner") ","
    GRANTS("relacl", "'s'", "relowner") ", " FLAG("relpersistence = 'u'") " AS unlogged,"
    " format_type(seqtypid, NULL) AS type, format('INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s CACHE %s %s',"
    "  seqincrement, seqmin, seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' ELSE 'NO CYCLE' END)"
    "  AS definition,"
    " CASE deptype WHEN 'a' THEN " RELATION("refobjid") " || '.' || " QUOTED("attname") " END AS owned_by,"
    " CASE deptype WHEN 'a' THEN refobjid || ':' || attnum END AS owned_by_id,"
    " CASE deptype WHEN 'i' THEN attname END AS identity_column,"
    " CASE deptype WHEN 'i' THEN CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END END AS identity"
    EACH("pg_class") ", LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = o.oid OFFSET 0) s"
    " LEFT JOIN LATERAL (SELECT * FROM (SELECT * FROM pg_depend WHERE classid = 'pg_class'::regclass"
    "  AND objid = o.oid OFFSET 0) d, LATERAL (SELECT * FROM pg_attribute WHERE attrelid = refobjid"
    "  AND attnum = refobjsubid OFFSET 0) a WHERE refclassid = classid AND deptype IN ('a', 'i') LIMIT 1) owning ON true"
    " WHERE" IS_LASTING("o") " AND" NO_MEMBER("pg_class", "o.oid");

/* A change of `manner` can be had only by making it again. */
static const char constraints[] =
    "SELECT o.oid, CASE WHEN t.oid IS NULL THEN 'domain check' WHEN contype = 'f' THEN 'foreign key' ELSE 'check' END,"
    SCHEMA("connamespace") ", conname, coalesce(relname, typname), conrelid, pg_get_constraintdef(o.oid) AS definition,"
    FLAG("NOT convalidated") " AS not_valid, " FLAG("NOT conislocal") " AS only_inherited,"
    FLAG("coninhcount > 0") " AS inherited, " FLAG("conparentid <> 0") " AS cloned,"
    " nullif(concat_ws(' ', CASE WHEN condeferrable THEN 'deferrable' END, CASE WHEN condeferred THEN 'deferred' END,"
    "  CASE " IF_THERE("o", "conenforced") " WHEN 'false' THEN 'not enforced' END), '') AS manner,"
    COMMENT("pg_constraint", "o.oid", "0") " AS comment, " AUTHORS("conbin::text", "coalesce(relowner, typowner)")
    EACH("pg_constraint") " LEFT JOIN " ROW_OF("pg_class", "conrelid") " t ON true"
    " LEFT JOIN " ROW_OF("pg_type", "contypid") " y ON true WHERE contype IN ('c', 'f')"
    " AND (t.oid IS NULL OR t.relkind <> 'f' AND" IS_LASTING("t") ") AND" NO_MEMBER("pg_class", "conrelid")
    " AND" NO_MEMBER("pg_type", "contypid");

static const char triggers[] =
    ON_TABLE("'trigger'", "tgname") ", pg_get_triggerdef(o.oid) AS definition, " ENABLED("tgenabled") ","
    " md5(concat(tgfoid::oid, ' ', tgattr, tgqual)) AS meaning_id,"
    FLAG("tgparentid <> 0") " AS cloned, " COMMENT("pg_trigger", "o.oid", "0") " AS comment,"
    AUTHORS("concat(':funcid ', tgfoid::oid, ' ', tgqual)", "relowner")
    EACH("pg_trigger") IN_TABLE("tgrelid") WHERE_TABLE_IS_OWN " AND relkind <> 'f'"
    " AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0)";

static const char rules[] =
    ON_TABLE("'rule'", "rulename") ", rtrim(pg_get_ruledef(o.oid), ';') AS definition, " ENABLED("ev_enabled") ","
    " md5(concat(ev_qual, ev_action)) AS meaning_id,"
    COMMENT("pg_rewrite", "o.oid", "0") " AS comment, " ROLE("relowner") " AS authors"
    EACH("pg_rewrite") IN_TABLE("ev_class") WHERE_TABLE_IS_OWN " AND ev_type <> '1'";

static const char policies[] =
    ON_TABLE("'policy'", "polname") ", concat(CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE ' END, 'FOR ',"
    "  CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE'"
    "  ELSE 'ALL' END, ' TO ', coalesce(roles, 'PUBLIC'), ' USING (' || pg_get_expr(polqual, polrelid) || ')',"
    "  ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')') AS definition, roles,"
    " md5(concat(polqual, polwithcheck)) AS meaning_id,"
    COMMENT("pg_policy", "o.oid", "0") " AS comment, " AUTHORS("concat(polqual, polwithcheck)", "relowner")
    EACH("pg_policy") IN_TABLE("polrelid") ", LATERAL (SELECT string_agg(" ROLE("r") ", ', ')"
    "  FROM unnest(polroles) r WHERE r <> 0) named(roles)" WHERE_TABLE_IS_OWN;

static const char statistics[] =
    "SELECT o.oid, 'statistics', " SCHEMA("stxnamespace") ", stxname, relname, t.oid"
    OWNER_AND_COMMENT("pg_statistic_ext", "stxowner") ", pg_get_statisticsobjdef(o.oid) AS definition,"
    " nullif(stxstattarget, -1) AS statistics, " AUTHORS("stxexprs::text", "stxowner")
    EACH("pg_statistic_ext") IN_TABLE("stxrelid") WHERE_TABLE_IS_OWN " AND relkind <> 'f'";

static const char types[] =
    STANDING("CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' WHEN 'r' THEN 'range' ELSE 'base type' END",
             "typnamespace", "typname") OWNER_AND_COMMENT("pg_type", "typowner") ","
    GRANTS("typacl", "'T'", "typowner") ", CASE WHEN base <> 0 THEN format_type(base, typtypmod) END AS type,"
    " nullif(base, 0) || ':' || typtypmod AS type_id, (SELECT " COLLATION("coalesce(rngcollation, o.typcollation)")
    "  FROM pg_type WHERE oid = base AND typcollation <> coalesce(rngcollation, o.typcollation)) AS collation,"
    FLAG("typnotnull") " AS not_null, pg_get_expr(typdefaultbin, 0) AS \"default\","
    " md5(typdefaultbin::text) AS default_id,"
    QUALIFIED("pg_opclass", "opc", "rngsubopc AND NOT opcdefault") " AS operator_class,"
    QUALIFIED("pg_proc", "pro", "rngsubdiff") " AS difference, " QUALIFIED("pg_proc", "pro", "rngcanonical")
    " AS canonical, " QUALIFIED("pg_type", "typ", "rngmultitypid") " AS multirange,"
    " nullif(typarray, 0) AS array_id, rngmultitypid AS multirange_id,"
    " (SELECT typarray FROM pg_type WHERE oid = rngmultitypid) AS multirange_array_id,"
    AUTHORS("':funcid ' || nullif(rngsubdiff::oid, 0)", "typowner")
    EACH("pg_type") " LEFT JOIN LATERAL (SELECT * FROM pg_range WHERE rngtypid = o.oid OFFSET 0) r ON true,"
    " coalesce(rngsubtype, typbasetype) base"
    " WHERE typrelid = 0 AND " MAKER("'pg_type'::regclass", "o.oid", "'e', 'i'") " IS NULL";

static const char labels[] =
    "SELECT id, e.oid, enumlabel FROM unnest($1::oid[]) u(id),"
    " LATERAL (SELECT * FROM pg_enum WHERE enumtypid = id OFFSET 0) e ORDER BY id, enumsortorder";

/* One that uses a temporary table goes with that. */
static const char functions[] =
    STANDING("CASE prokind WHEN 'p' THEN 'procedure' WHEN 'a' THEN 'aggregate' ELSE 'function' END", "pronamespace",
             "proname") OWNER_AND_COMMENT("pg_proc", "proowner") ", " GRANTS("proacl", "'f'", "proowner") ","
    " CASE prokind WHEN 'p' THEN pg_get_function_identity_arguments(o.oid) ELSE oidvectortypes(proargtypes) END"
    " AS arguments, md5(prosqlbody::text || coalesce(proargdefaults::text, '')) AS meaning_id,"
    " CASE WHEN prokind <> 'a' THEN rtrim(pg_get_functiondef(o.oid), chr(10))"
    "  END AS definition, (SELECT " ROLE("proowner") " FROM pg_language WHERE oid = prolang AND NOT lanpltrusted)"
    " AS authors" EACH("pg_proc") " WHERE " MAKER("'pg_proc'::regclass", "o.oid", "'e', 'i'") " IS NULL"
    " AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = o.oid AND starts_with("
    "  (SELECT nspname FROM pg_namespace WHERE oid = CASE refclassid"
    "   WHEN 'pg_type'::regclass THEN (SELECT typnamespace FROM pg_type WHERE oid = refobjid)"
    "   WHEN 'pg_class'::regclass THEN (SELECT relnamespace FROM pg_class WHERE oid = refobjid) END), 'pg_temp_')"
    "  OFFSET 0)";

static const char collations[] =
    STANDING("'collation'", "collnamespace", "collname") OWNER_AND_COMMENT("pg_collation", "collowner") ","
    " concat(CASE collprovider WHEN 'c' THEN format('provider = libc, lc_collate = %L, lc_ctype = %L', collcollate,"
    "  collctype) ELSE format('provider = %s, locale = %L', CASE collprovider WHEN 'i' THEN 'icu' ELSE 'builtin' END,"
    "  coalesce(" IF_THERE("o", "colllocale") ", " IF_THERE("o", "colliculocale") ", collcollate)) END,"
    "  CASE WHEN NOT collisdeterministic THEN ', deterministic = false' END,"
    "  ', rules = ' || quote_literal(" IF_THERE("o", "collicurules") ")) AS definition"
    EACH("pg_collation") " WHERE" NO_MEMBER("pg_collation", "o.oid");

static const char schemas[] =
    "SELECT o.oid, 'schema', '', nspname, '', 0" OWNER_AND_COMMENT("pg_namespace", "nspowner") ","
    GRANTS("nspacl", "'n'", "nspowner") EACH("pg_namespace") " WHERE" NO_MEMBER("pg_namespace", "o.oid");

/* Our own is in a reserved schema, and serves only the server that it is on. */
static const char extensions[] =
    "SELECT o.oid, 'extension', '', extname, '', 0, " COMMENT("pg_extension", "o.oid", "0") " AS comment,"
    QUOTED(SCHEMA("extnamespace")) " AS place, extnamespace AS place_id, extversion AS version" EACH("pg_extension")
    " WHERE extname <> 'pgrepack_fmt'";

static const char others[] =
    "SELECT id, type, coalesce(schema, ''), identity, '', 0 FROM unnest($1::oid[]) u(id),"
    " pg_identify_object($2::oid, id, 0)"
    " WHERE identity IS NOT NULL AND " MAKER("$2::oid", "id", "'e', 'i'") " IS NULL"
    " AND " IS_NOT_OUR_PUBLICATION;
// clang-format on

const catalog_description catalog_descriptions[] = {
    {CATALOG_SCHEMA, {"object_schemas", schemas}, {0}},
    {CATALOG_EXTENSION, {"object_extensions", extensions}, {0}},
    {CATALOG_COLLATION, {"object_collations", collations}, {0}},
    {CATALOG_TYPE, {"object_types", types}, {"object_labels", labels}},
    {CATALOG_FUNCTION, {"object_functions", functions}, {0}},
    {CATALOG_RELATION, {"object_sequences", sequences}, {0}},
    {CATALOG_RELATION, {"object_relations", relations}, {"object_columns", columns}},
    {CATALOG_RELATION, {"object_indexes", indexes}, {0}},
    {CATALOG_CONSTRAINT, {"object_constraints", constraints}, {0}},
    {CATALOG_TRIGGER, {"object_triggers", triggers}, {0}},
    {CATALOG_RULE, {"object_rules", rules}, {0}},
    {CATALOG_POLICY, {"object_policies", policies}, {0}},
    {CATALOG_STATISTICS, {"object_statistics", statistics}, {0}},
    {0, {"object_others", others}, {0}},
};
