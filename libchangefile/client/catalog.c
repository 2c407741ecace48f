/* A table's description, by SQL. plugin/catalog.c does the same inside the server, and a test holds them equal. */
#include "client/catalog.h"

#include "codec/table.h"

#include <stdlib.h>

enum { TABLE_QUERY, ANCESTOR_QUERY, COLUMN_QUERY, DOMAIN_QUERY, LABEL_QUERY };

/* Of the type `t` with the modifier given. The query must join TYPE_ELEMENT. */
#define TYPE_FIELDS(modifier)                                                                                          \
    "n.nspname, e.typname, e.oid <> t.oid, e.typtype, " modifier ", CASE WHEN " modifier " >= 0 AND n.nspname <> "     \
    "'pg_catalog' THEN substring(format_type(e.oid, " modifier ") FROM '\\(([^()]*)\\)[^(]*$') END, e.oid"
#define TYPE_ELEMENT                                                                                                   \
    " JOIN pg_type e ON e.oid = CASE WHEN t.typsubscript = 'array_subscript_handler'::regproc AND t.typelem <> 0"      \
    " AND t.typstorage <> 'p' THEN t.typelem ELSE t.oid END JOIN pg_namespace n ON n.oid = e.typnamespace"

enum { TYPE_SCHEMA, TYPE_NAME, TYPE_IS_ARRAY, TYPE_KIND, TYPE_MODIFIER, TYPE_ARGUMENTS, TYPE_OID, TYPE_FIELD_COUNT };

static const named_query queries[] = {
    [TABLE_QUERY] = {"describe_table",
                     "SELECT nspname, relname, relreplident, relispartition, pg_get_expr(relpartbound, c.oid),"
                     " partstrat, partattrs,"
                     " EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND NOT indimmediate)"
                     " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
                     " LEFT JOIN pg_partitioned_table ON partrelid = c.oid WHERE c.oid = $1 AND relkind IN ('r', 'p')"},
    [ANCESTOR_QUERY] =
        {"describe_parent",
         "SELECT c.oid, nspname, relname, relispartition FROM pg_inherits JOIN pg_class c ON c.oid = inhparent"
         " JOIN pg_namespace n ON n.oid = relnamespace WHERE inhrelid = $1"},
    [COLUMN_QUERY] =
        {"describe_columns",
         "SELECT " TYPE_FIELDS(
             "atttypmod") ", attname, attnum, attnotnull, attgenerated, attidentity,"
                          " (SELECT array_position((indkey::int2[])[0:indnkeyatts - 1], attnum) FROM pg_index"
                          "  WHERE indrelid = attrelid AND indisprimary),"
                          " EXISTS (SELECT FROM pg_index JOIN pg_class c ON c.oid = indrelid WHERE indrelid = attrelid"
                          "  AND indisvalid AND indimmediate AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])"
                          "  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"
                          " FROM pg_attribute JOIN pg_type t ON t.oid = atttypid" TYPE_ELEMENT
                          " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum"},
    [DOMAIN_QUERY] = {"describe_domain",
                      "SELECT " TYPE_FIELDS(
                          "d.typtypmod") " FROM pg_type d JOIN pg_type t ON t.oid = d.typbasetype" TYPE_ELEMENT
                                         " WHERE d.oid = $1"},
    [LABEL_QUERY] = {"describe_enum", "SELECT oid, enumlabel FROM pg_enum WHERE enumtypid = $1 ORDER BY enumsortorder"},
};

static PGresult *ask(session *s, int query, uint64_t oid, cf_error *error)
{
    return session_prepared(s, &queries[query], error, number_label(oid).text, NULL);
}

static const char *keep(arena *memory, const PGresult *result, int row, int column)
{
    return arena_string(memory, PQgetvalue(result, row, column));
}

static uint64_t read_type(arena *memory, const PGresult *result, int row, cf_type_name *type)
{
    *type = (cf_type_name){keep(memory, result, row, TYPE_SCHEMA),
                           keep(memory, result, row, TYPE_NAME),
                           field_flag(result, row, TYPE_IS_ARRAY),
                           PQgetvalue(result, row, TYPE_KIND)[0],
                           (int32_t)field_number(result, row, TYPE_MODIFIER),
                           keep(memory, result, row, TYPE_ARGUMENTS)};
    return field_number(result, row, TYPE_OID);
}

static bool read_labels(session *s, uint64_t type, arena *memory, cf_column *column, cf_error *error)
{
    PGresult *result = ask(s, LABEL_QUERY, type, error);
    cf_enum_label *labels = arena_zeroed(memory, (size_t)PQntuples(result), sizeof *labels);

    for (int i = 0; labels && i < PQntuples(result); i++)
        labels[column->label_count++] =
            (cf_enum_label){(uint32_t)field_number(result, i, 0), keep(memory, result, i, 1)};
    column->labels = labels;
    PQclear(result);
    return result != NULL;
}

static bool read_column(session *s, const PGresult *result, int row, arena *memory, cf_column *column, cf_error *error)
{
    uint64_t type = read_type(memory, result, row, &column->type);

    column->name = keep(memory, result, row, TYPE_FIELD_COUNT);
    column->number = (int)field_number(result, row, TYPE_FIELD_COUNT + 1);
    column->not_null = field_flag(result, row, TYPE_FIELD_COUNT + 2);
    column->generated = PQgetvalue(result, row, TYPE_FIELD_COUNT + 3)[0] != 0;
    column->identity = PQgetvalue(result, row, TYPE_FIELD_COUNT + 4)[0];

    /* A slice of an array counts from 1. */
    column->primary_key_position = (int)field_number(result, row, TYPE_FIELD_COUNT + 5);
    column->in_replica_identity = field_flag(result, row, TYPE_FIELD_COUNT + 6);
    for (column->base_type = column->type; column->base_type.kind == 'd' && !column->base_type.array;) {
        PGresult *base = ask(s, DOMAIN_QUERY, type, error);
        bool found = PQntuples(base) == 1;

        if (found)
            type = read_type(memory, base, 0, &column->base_type);
        PQclear(base);
        if (!found)
            return base &&
                   fail(error, CF_ERROR_TEMPORARY, "domain \"%s\" was dropped while it was read", column->type.name);
    }
    column->storage = type_storage(&column->base_type);
    return column->base_type.kind != 'e' || read_labels(s, type, memory, column, error);
}

static bool read_columns(session *s, bool with_virtual, arena *memory, cf_table *table, cf_column **columns,
                         cf_error *error)
{
    PGresult *result = ask(s, COLUMN_QUERY, table->oid, error);
    bool done = result &&
                ((*columns = arena_zeroed(memory, (size_t)PQntuples(result), sizeof **columns)) || fail_memory(error));

    for (int i = 0; done && i < PQntuples(result); i++)
        if (with_virtual || PQgetvalue(result, i, TYPE_FIELD_COUNT + 3)[0] != 'v')
            done = read_column(s, result, i, memory, &(*columns)[table->column_count++], error);
    table->columns = *columns;
    PQclear(result);
    return done;
}

static bool read_ancestors(session *s, arena *memory, cf_table *table, cf_error *error)
{
    buffer ancestors = {0};
    cf_ancestor ancestor = {.oid = table->oid};
    bool done = true;

    for (bool is_partition = true; is_partition;) {
        PGresult *result = ask(s, ANCESTOR_QUERY, ancestor.oid, error);

        done = result != NULL;
        is_partition = PQntuples(result) == 1 && field_flag(result, 0, 3);
        if (PQntuples(result) == 1) {
            ancestor = (cf_ancestor){(uint32_t)field_number(result, 0, 0), keep(memory, result, 0, 1),
                                     keep(memory, result, 0, 2)};
            BUFFER_PUSH(&ancestors, ancestor);
        }
        PQclear(result);
    }
    table->ancestors = arena_copy(memory, ancestors.data, ancestors.size);
    table->ancestor_count = (int)BUFFER_COUNT(&ancestors, cf_ancestor);
    memory->failed |= ancestors.failed;
    buffer_free(&ancestors);
    return done;
}

static void read_partition_key(char *numbers, arena *memory, cf_table *table)
{
    int *key = arena_zeroed(memory, strlen(numbers), sizeof *key);

    while (key && *numbers)
        key[table->partition_key_count++] = (int)strtol(numbers, &numbers, 10);
    table->partition_key = key;
}

bool session_describe(session *s, uint32_t oid, bool as_target, arena *memory, cf_table *description,
                      cf_column **columns, cf_error *error)
{
    PGresult *result = ask(s, TABLE_QUERY, oid, error);

    *columns = NULL;
    if (PQntuples(result) == 0) {
        PQclear(result);
        return result != NULL;
    }
    *description = (cf_table){
        .oid = oid,
        .schema = keep(memory, result, 0, 0),
        .name = keep(memory, result, 0, 1),
        .encoding = arena_string(memory, PQparameterStatus(s->connection, "client_encoding")),
        .replica_identity = PQgetvalue(result, 0, 2)[0],
        .partition_bound = keep(memory, result, 0, 4),
        .partition_strategy = PQgetvalue(result, 0, 5)[0],
        .deferrable_key = field_flag(result, 0, 7),
    };
    read_partition_key(PQgetvalue(result, 0, 6), memory, description);

    bool is_partition = field_flag(result, 0, 3);
    PQclear(result);
    return (!is_partition || read_ancestors(s, memory, description, error)) &&
           read_columns(s, as_target, memory, description, columns, error) && (!memory->failed || fail_memory(error));
}
