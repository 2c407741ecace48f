/* The server records dependencies between pieces, such as a view's rule. These queries give them between objects. */
#include "schema/graph_queries.h"

#include "schema/catalog_sql.h"

// clang-format off
#define IS(catalog) " = '" catalog "'::regclass"
#define CLASS(catalog) "'" catalog "'::regclass::oid"
#define GIVEN " FROM unnest($1::oid[], $2::oid[]) given(catalog, oid), "

/* Gives `whole`, the object that a piece belongs to, and `element`, which is the piece unless that is an array. */
#define WHOLE(catalog, piece) \
    "LATERAL (SELECT coalesce((SELECT typelem FROM pg_type WHERE " catalog IS("pg_type") " AND oid = " piece \
    "  AND typsubscript = 'array_subscript_handler'::regproc), " piece ") OFFSET 0) element(oid)," \
    " LATERAL (SELECT CASE " catalog \
    "  WHEN " CLASS("pg_type") " THEN (SELECT nullif(typrelid, 0) FROM pg_type WHERE oid = element.oid)" \
    "  WHEN " CLASS("pg_constraint") " THEN (SELECT CASE WHEN contype IN ('p', 'u', 'x') THEN conindid" \
    "   WHEN contype = 'n' THEN nullif(conrelid, 0) END FROM pg_constraint WHERE oid = " piece ")" \
    "  WHEN " CLASS("pg_rewrite") " THEN (SELECT ev_class FROM pg_rewrite WHERE oid = " piece " AND ev_type = '1')" \
    "  WHEN " CLASS("pg_attrdef") " THEN (SELECT adrelid FROM pg_attrdef WHERE oid = " piece ")" \
    "  WHEN " CLASS("pg_class") " THEN (SELECT refobjid FROM pg_class, pg_depend WHERE oid = " piece \
    "   AND relkind = 't' AND classid = " CLASS("pg_class") " AND objid = " piece " AND deptype = 'i' LIMIT 1)" \
    "  END OFFSET 0) relation(oid)," \
    " LATERAL (SELECT CASE WHEN relation.oid IS NULL THEN " catalog " ELSE " CLASS("pg_class") " END," \
    "  coalesce(relation.oid, (SELECT rngtypid FROM pg_range WHERE " catalog IS("pg_type") \
    "  AND rngmultitypid = element.oid), element.oid) OFFSET 0) whole(catalog, oid)"

#define CONSTRAINT_OF_INDEX \
    "SELECT refclassid, refobjid FROM (SELECT * FROM pg_depend WHERE given.catalog" IS("pg_class") \
    " AND classid = given.catalog AND objid = given.oid OFFSET 0) own" \
    " WHERE deptype = 'i' AND refclassid" IS("pg_constraint")
#define EXTENSION_OF(catalog, oid) \
    "(SELECT refobjid FROM pg_depend WHERE classid = " catalog " AND objid = " oid " AND deptype = 'e' LIMIT 1)"

const named_query owners_query = {
    "object_owners", "SELECT DISTINCT whole.catalog, whole.oid" GIVEN WHOLE("given.catalog", "given.oid")};

/*
 * An extension stands for its members, but for its tables. What only lies in its schema can do without it.
 * The kinds are numbered as cf_need_kind.
 */
const named_query needs_query = {
    "object_needs",
    "SELECT given.catalog, given.oid, needed.catalog, needed.oid, refobjsubid, min(CASE"
    "  WHEN deptype = 'a' AND (SELECT relkind = 'S' FROM pg_class WHERE given.catalog" IS("pg_class")
    "   AND oid = given.oid) THEN 2"
    "  WHEN refclassid IN (" CLASS("pg_proc") ", " CLASS("pg_operator") ")"
    "   OR (refclassid" IS("pg_namespace") " AND extension.oid IS NOT NULL) THEN greatest(kind, 1) ELSE kind END)"
    GIVEN "LATERAL (SELECT given.catalog, given.oid, 0"
    "  UNION ALL SELECT tableoid, oid, (SELECT CASE attgenerated WHEN '' THEN 2 ELSE 1 END FROM pg_attribute"
    "   WHERE attrelid = adrelid AND attnum = adnum) FROM pg_attrdef"
    "   WHERE given.catalog" IS("pg_class") " AND adrelid = given.oid"
    "  UNION ALL SELECT tableoid, oid, 1 FROM pg_rewrite"
    "   WHERE given.catalog" IS("pg_class") " AND ev_class = given.oid AND ev_type = '1'"
    "  UNION ALL SELECT " CLASS("pg_type") ", reltype, 0 FROM pg_class"
    "   WHERE given.catalog" IS("pg_class") " AND oid = given.oid AND relkind = 'c'"
    "  UNION ALL SELECT *, 0 FROM (" CONSTRAINT_OF_INDEX ") k OFFSET 0) piece(catalog, oid, kind),"
    " LATERAL (SELECT * FROM pg_depend WHERE classid = piece.catalog AND objid = piece.oid"
    "  AND (refobjid" OF_A_USER " OR refobjid = 2200) OFFSET 0) d, " WHOLE("d.refclassid", "d.refobjid") ","
    " LATERAL (SELECT CASE WHEN NOT EXISTS (SELECT FROM pg_class WHERE whole.catalog" IS("pg_class")
    "  AND oid = whole.oid AND relkind IN ('r', 'p')) THEN coalesce(" EXTENSION_OF("d.refclassid", "element.oid") ","
    EXTENSION_OF("whole.catalog", "whole.oid") ") END OFFSET 0) extension(oid),"
    " LATERAL (SELECT CASE WHEN extension.oid IS NULL THEN whole.catalog ELSE " CLASS("pg_extension") " END,"
    "  coalesce(extension.oid, whole.oid)) needed(catalog, oid)"
    " WHERE (needed.catalog, needed.oid) <> (given.catalog, given.oid) GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5"};

const named_query dependents_query = {
    "object_dependents",
    "SELECT DISTINCT whole.catalog, whole.oid, place"
    " FROM unnest($1::oid[], $2::oid[], $3::int[]) WITH ORDINALITY given(catalog, oid, number, place),"
    " LATERAL (SELECT given.catalog, given.oid UNION ALL " CONSTRAINT_OF_INDEX
    "  UNION ALL SELECT " CLASS("pg_type") ", unnest(ARRAY[oid, typarray]) FROM pg_type WHERE number = 0"
    "   AND oid = ANY (CASE given.catalog WHEN " CLASS("pg_type") " THEN ARRAY[given.oid,"
    "   (SELECT rngmultitypid FROM pg_range WHERE rngtypid = given.oid)] WHEN " CLASS("pg_class")
    "   THEN ARRAY(SELECT reltype FROM pg_class WHERE oid = given.oid) END)"
    "  UNION ALL SELECT classid, objid FROM pg_depend WHERE given.catalog" IS("pg_extension")
    "   AND refclassid = given.catalog AND refobjid = given.oid AND deptype = 'e' OFFSET 0) piece(catalog, oid),"
    " LATERAL (SELECT * FROM pg_depend WHERE refclassid = piece.catalog AND refobjid = piece.oid"
    "  AND number IN (0, refobjsubid) AND deptype <> 'e' OFFSET 0) d, " WHOLE("d.classid", "d.objid")
    " WHERE (whole.catalog, whole.oid) <> (given.catalog, given.oid)"};

#define ALL_OF(catalog, number) " UNION ALL SELECT tableoid, oid FROM " catalog " WHERE oid" OF_A_USER
const named_query all_objects_query = {
    "all_objects",
    "SELECT tableoid, oid FROM pg_namespace WHERE oid" OF_A_USER " OR oid = 2200"
    ALL_OF("pg_extension",) ALL_OF("pg_collation",) ALL_OF("pg_proc",) ALL_OF("pg_policy",) ALL_OF("pg_statistic_ext",)
    ALL_OF("pg_type",) " AND typrelid = 0 AND typsubscript <> 'array_subscript_handler'::regproc"
    ALL_OF("pg_class",) " AND relpersistence <> 't' AND relnamespace <> 'pg_toast'::regnamespace"
    ALL_OF("pg_constraint",) " AND contype IN ('c', 'f')"
    ALL_OF("pg_trigger",) " AND (NOT tgisinternal OR tgconstraint = 0)"
    ALL_OF("pg_rewrite",) " AND ev_type <> '1'" NAMED_CATALOGS(ALL_OF)};

#define NAMED(catalog, name, place, oid) \
    " UNION ALL SELECT tableoid, oid FROM " catalog " WHERE " name " = n::name AND " place " = " oid
/* Other indexes begin with a constraint's name, which many tables may share, or with a host's OID that is 0. */
#define CONSTRAINT_NAMED(place, oid) \
    " UNION ALL SELECT tableoid, oid FROM (SELECT tableoid, oid, conname FROM pg_constraint WHERE " place " = " oid \
    " OFFSET 0) own WHERE conname = n::name"
const named_query namesakes_query = {
    "object_namesakes",
    "SELECT DISTINCT found.* FROM unnest($1::text[], $2::text[], $3::text[]) given(s, t, n),"
    " LATERAL (SELECT (SELECT oid FROM pg_namespace WHERE nspname = s::name) OFFSET 0) place(schema),"
    " LATERAL (SELECT (SELECT oid FROM pg_class WHERE relname = t::name AND relnamespace = schema),"
    "  (SELECT oid FROM pg_type WHERE typname = t::name AND typnamespace = schema) OFFSET 0) host(relation, type),"
    " LATERAL (SELECT tableoid, oid FROM pg_namespace WHERE s = '' AND nspname = n::name"
    NAMED("pg_extension", "extname", "s", "''") NAMED("pg_class", "relname", "relnamespace", "schema")
    " UNION ALL SELECT " CLASS("pg_class") ", indexrelid FROM pg_index WHERE indisprimary AND indrelid = relation"
    NAMED("pg_type", "typname", "typnamespace", "schema") " AND typrelid = 0"
    NAMED("pg_proc", "proname", "pronamespace", "schema") NAMED("pg_collation", "collname", "collnamespace", "schema")
    NAMED("pg_statistic_ext", "stxname", "stxnamespace", "schema")
    CONSTRAINT_NAMED("conrelid", "relation") CONSTRAINT_NAMED("contypid", "type")
    NAMED("pg_trigger", "tgname", "tgrelid", "relation") NAMED("pg_policy", "polname", "polrelid", "relation")
    NAMED("pg_rewrite", "rulename", "ev_class", "relation") " OFFSET 0) found"};
// clang-format on
