/* The table of kinds. */
#include "schema/kinds.h"

#include "codec/object.h"

#define ON_TABLE (KIND_LATE | KIND_ON_TABLE)
#define BOTH_SPACES (SPACE_RELATION | SPACE_TYPE)
#define TABLE_CONSTRAINT(only)                                                                                         \
    "CONSTRAINT", "%n ON %T", NULL, "ALTER TABLE " only "%T ADD CONSTRAINT %n {definition}",                           \
        "ALTER TABLE %T DROP CONSTRAINT IF EXISTS %n", "ALTER TABLE %T RENAME CONSTRAINT %n TO %i"

// clang-format off
const object_kind object_kinds[KIND_COUNT] = {
    [KIND_SCHEMA] = {"schema", "schemas", FOLLOW_TABLES, SPACE_OF_KIND, 0, "SCHEMA", "%n", "SCHEMA",
        "CREATE SCHEMA %n", NULL, NULL},
    [KIND_EXTENSION] = {"extension", "extensions", FOLLOW_ALL, SPACE_OF_KIND, 0, "EXTENSION", "%n", NULL,
        "CREATE EXTENSION IF NOT EXISTS %n SCHEMA {place}", NULL, NULL},
    [KIND_COLLATION] = {"collation", "collations", FOLLOW_TABLES, SPACE_OF_KIND, 0, "COLLATION", "%Q", NULL,
        "CREATE COLLATION %Q ({definition})", NULL, NULL},
    [KIND_ENUM] = {"enum", "enums", FOLLOW_TABLES, SPACE_TYPE, KIND_FOR_PUBLIC, "TYPE", "%Q", "TYPE", NULL, NULL, NULL},
    [KIND_DOMAIN] = {"domain", "domains", FOLLOW_TABLES, SPACE_TYPE, KIND_FOR_PUBLIC, "DOMAIN", "%Q", "TYPE",
        "CREATE DOMAIN %Q AS {type}[ COLLATE {collation}]", NULL, NULL},
    [KIND_DOMAIN_CHECK] = {"domain check", "domain checks", FOLLOW_ALL, SPACE_CONSTRAINT,
        KIND_ON_TABLE | KIND_RUNS_CODE, "CONSTRAINT", "%n ON DOMAIN %T", NULL,
        "ALTER DOMAIN %T ADD CONSTRAINT %n {definition}", "ALTER DOMAIN %T DROP CONSTRAINT IF EXISTS %n",
        "ALTER DOMAIN %T RENAME CONSTRAINT %n TO %i"},
    [KIND_RANGE] = {"range", "ranges", FOLLOW_TABLES, SPACE_TYPE, KIND_FOR_PUBLIC | KIND_RUNS_CODE, "TYPE", "%Q", "TYPE",
        "CREATE TYPE %Q AS RANGE (subtype = {type}[, collation = {collation}][, subtype_opclass = {operator_class}]"
        "[, subtype_diff = {difference}][, canonical = {canonical}][, multirange_type_name = {multirange}])",
        NULL, NULL},
    [KIND_COMPOSITE] = {"composite type", "composite types", FOLLOW_TABLES, BOTH_SPACES, KIND_FOR_PUBLIC, "TYPE", "%Q",
        "TYPE", NULL, NULL, NULL},
    [KIND_FUNCTION] = {"function", "functions", FOLLOW_ALL, SPACE_FUNCTION,
        KIND_REPLACED | KIND_FOR_PUBLIC | KIND_BLOCKS | KIND_RUNS_CODE, "FUNCTION", "%Q(<arguments>)", "FUNCTION",
        "{definition}", NULL, NULL},
    [KIND_PROCEDURE] = {"procedure", "procedures", FOLLOW_ALL, SPACE_FUNCTION,
        KIND_REPLACED | KIND_FOR_PUBLIC | KIND_BLOCKS | KIND_RUNS_CODE, "PROCEDURE", "%Q(<arguments>)", "PROCEDURE",
        "{definition}", NULL, NULL},
    [KIND_TABLE] = {"table", "tables", FOLLOW_TABLES, BOTH_SPACES, KIND_RUNS_CODE, "TABLE", "%Q", "TABLE",
        NULL, NULL, NULL},
    [KIND_SEQUENCE] = {"sequence", "sequences", FOLLOW_ALL, SPACE_RELATION, KIND_LATE, "SEQUENCE", "%Q", "SEQUENCE",
        "CREATE SEQUENCE %Q AS {type} {definition}", NULL, NULL},
    [KIND_VIEW] = {"view", "views", FOLLOW_ALL, BOTH_SPACES, KIND_REPLACED | KIND_BLOCKS, "VIEW", "%Q", "TABLE",
        "CREATE OR REPLACE VIEW %Q[ WITH ({options})] AS {definition}", NULL, NULL},
    [KIND_MATERIALIZED_VIEW] = {"materialized view", "materialized views", FOLLOW_ALL, BOTH_SPACES, KIND_BLOCKS,
        "MATERIALIZED VIEW", "%Q", "TABLE", "CREATE MATERIALIZED VIEW %Q AS {definition} WITH NO DATA", NULL, NULL},
    [KIND_CHECK] = {"check", "checks", FOLLOW_ALL, SPACE_CONSTRAINT, ON_TABLE | KIND_RUNS_CODE | KIND_BINDS_ROWS,
        TABLE_CONSTRAINT("")},
    [KIND_KEY] = {"key", "keys", FOLLOW_ALL, SPACE_RELATION | SPACE_CONSTRAINT,
        ON_TABLE | KIND_RUNS_CODE | KIND_BINDS_ROWS, TABLE_CONSTRAINT("ONLY ")},
    [KIND_INDEX] = {"index", "indexes", FOLLOW_ALL, SPACE_RELATION, ON_TABLE | KIND_RUNS_CODE | KIND_BINDS_ROWS,
        "INDEX", "%Q", NULL, "{definition}", NULL, NULL},
    [KIND_STATISTICS] = {"statistics", "statistics", FOLLOW_ALL, SPACE_OF_KIND, KIND_LATE | KIND_RUNS_CODE,
        "STATISTICS", "%Q", NULL, "{definition}", NULL, NULL},
    [KIND_FOREIGN_KEY] = {"foreign key", "foreign keys", FOLLOW_ALL, SPACE_CONSTRAINT, ON_TABLE | KIND_BLOCKS,
        TABLE_CONSTRAINT("")},
    [KIND_TRIGGER] = {"trigger", "triggers", FOLLOW_ALL, SPACE_OF_KIND, ON_TABLE | KIND_REMADE | KIND_BLOCKS,
        "TRIGGER", "%n ON %T", NULL, "{definition}", NULL, NULL},
    [KIND_RULE] = {"rule", "rules", FOLLOW_ALL, SPACE_OF_KIND, ON_TABLE | KIND_REMADE | KIND_BLOCKS,
        "RULE", "%n ON %T", NULL, "{definition}", NULL, NULL},
    [KIND_POLICY] = {"policy", "policies", FOLLOW_ALL, SPACE_OF_KIND, ON_TABLE | KIND_REMADE | KIND_BLOCKS,
        "POLICY", "%n ON %T", NULL, "CREATE POLICY %n ON %T {definition}", NULL, NULL},
};
// clang-format on

const object_kind *kind_of(const cf_object *object)
{
    for (const object_kind *kind = object_kinds; kind < object_kinds + KIND_COUNT; kind++)
        if (object_is(object, kind->name))
            return kind;
    return NULL;
}
