/* Pieces of SQL that several catalog queries share. */
#ifndef SCHEMA_CATALOG_SQL_H
#define SCHEMA_CATALOG_SQL_H

/* Objects from initdb have lower OIDs. */
#define OF_A_USER " >= 16384"

/* Each catalog is read by a subquery of its own, so that the plan is an index lookup whatever the statistics say. */
#define ROW_OF(catalog, oid) "LATERAL (SELECT * FROM " catalog " WHERE oid = " oid " OFFSET 0)"

/* These are not immutable, but depend only on the clock, chance, a sequence or a setting. */
#define HARMLESS_NAMES                                                                                                 \
    "'^(date|time|interval|to_(char|date|number|timestamp|tsvector)|uuid|tsvector_update_trigger|unaccent)"            \
    "|^(now|(clock|statement|transaction)_timestamp|age|extract|make_timestamptz|overlaps|nextval|currval|random"      \
    "|gen_random_(uuid|bytes)|txid_current|pg_current_xact_id|current_(database|schema|user)|session_user|concat(_ws)" \
    "?"                                                                                                                \
    "|format|array_to_string|textanycat|anytextcat|length|convert(_to|_from)?|money|numeric|pg_column_size"            \
    "|enum_(first|last|range)|suppress_redundant_updates_trigger|moddatetime)$'"

// clang-format off
/* The planner may turn an operator round or negate it. Of a function's body, only an SQL-standard one is known. */
#define CALLS \
    "WITH RECURSIVE calls(oid, owner) AS (" \
    " SELECT * FROM (SELECT m[1]::oid, NULL::oid" \
    "  FROM regexp_matches(tree, '(?:funcid|fnoid) (\\d+)', 'g') m" \
    "  UNION ALL SELECT kin.oprcode::oid, o.oprowner FROM regexp_matches(tree, ':opno (\\d{5,})', 'g') m," \
    "  " ROW_OF("pg_operator", "m[1]::oid") " o," \
    "  " ROW_OF("pg_operator", "ANY (ARRAY[o.oid, o.oprcom, o.oprnegate])") " kin) first" \
    " UNION SELECT refobjid, NULL FROM calls c, LATERAL (SELECT * FROM pg_depend" \
    "  WHERE classid = 'pg_proc'::regclass AND objid = c.oid OFFSET 0) d" \
    "  WHERE c.oid" OF_A_USER " AND refclassid = 'pg_proc'::regclass)"

/* An extension's owner can add a function of their own to it. */
#define IS_HARMLESS \
    "(provolatile = 'i' OR proname ~ " HARMLESS_NAMES ") AND (NOT p.oid" OF_A_USER \
    " OR (SELECT rolsuper FROM pg_roles WHERE oid = proowner) AND (SELECT true FROM pg_depend" \
    "  WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e' LIMIT 1))"

/* For the expression `tree`: a function that it reaches and that is not harmless, if any, and whose code all is. */
#define REACHED_CODE \
    "LATERAL (" CALLS " SELECT max(c.oid) FILTER (WHERE (" IS_HARMLESS ") IS NOT TRUE)," \
    " array_agg(proowner) || array_agg(c.owner)" \
    " FROM calls c LEFT JOIN " ROW_OF("pg_proc", "c.oid") " p ON true) reached(risky, owners)"
// clang-format on

#endif
