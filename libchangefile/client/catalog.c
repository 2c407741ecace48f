/* Fetches the catalog rows of a table's description by SQL. Most tables take two round trips. */
#include "client/catalog.h"

#include "schema/describe.h"

#include <stdlib.h>

enum { TABLE_QUERY, PARENT_QUERY, COLUMN_QUERY, TYPE_QUERY, TYPE_TEXT_QUERY, LABEL_QUERY };
enum { ATTRIBUTE_FIELD_COUNT = 7, TYPE_FIELD_COUNT = 8 };

#define TYPE_ROWS                                                                                                      \
    "(SELECT t.oid, nspname, typname, typtype, typstorage,"                                                            \
    " CASE typsubscript WHEN 'array_subscript_handler'::regproc THEN typelem END AS element, typbasetype, typtypmod"   \
    " FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace)"

static const named_query queries[] = {
    [TABLE_QUERY] = {"describe_table",
                     "SELECT nspname, relname, relreplident, relispartition, pg_get_expr(relpartbound, c.oid),"
                     " partstrat, partattrs, partnatts,"
                     " indisprimary, indisreplident, indisvalid, indimmediate, indkey, indnkeyatts"
                     " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
                     " LEFT JOIN pg_partitioned_table ON partrelid = c.oid LEFT JOIN pg_index ON indrelid = c.oid"
                     " WHERE c.oid = $1 AND relkind IN ('r', 'p')"},
    [PARENT_QUERY] = {"describe_parent",
                      "SELECT c.oid, nspname, relname, relispartition FROM pg_inherits JOIN pg_class c"
                      " ON c.oid = inhparent JOIN pg_namespace n ON n.oid = relnamespace WHERE inhrelid = $1"},
    [COLUMN_QUERY] = {"describe_columns",
                      "SELECT attname, attnum, atttypid, atttypmod, attnotnull, attgenerated, attidentity, t.*, e.*"
                      " FROM pg_attribute JOIN " TYPE_ROWS " t ON t.oid = atttypid LEFT JOIN " TYPE_ROWS
                      " e ON e.oid = t.element WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped"
                      " ORDER BY attnum"},
    [TYPE_QUERY] = {"describe_type", "SELECT * FROM " TYPE_ROWS " t WHERE oid = $1"},
    [TYPE_TEXT_QUERY] = {"describe_modifier", "SELECT format_type($1, $2)"},
    [LABEL_QUERY] = {"describe_enum", "SELECT oid, enumlabel FROM pg_enum WHERE enumtypid = $1 ORDER BY enumsortorder"},
};

typedef struct catalog_client {
    session *session;
    arena *memory;
    cf_error *error;
    const cf_table *table;
    PGresult *attributes;
    int attribute; /* the row in hand */
} catalog_client;

static PGresult *ask(const catalog_client *c, int query, uint32_t oid)
{
    return session_prepared(c->session, &queries[query], c->error, number_label(oid).text, NULL);
}

static void *take_memory(void *context, size_t size)
{
    const catalog_client *c = context;
    void *memory = arena_alloc(c->memory, size);

    if (!memory)
        fail_memory(c->error);
    return memory;
}

static const char *keep(const catalog_client *c, const PGresult *result, int row, int column)
{
    return arena_string(c->memory, PQgetvalue(result, row, column));
}

/* Of an int2vector, whose count is the next field. */
static const int *keep_numbers(catalog_client *c, const PGresult *result, int row, int column, int *count)
{
    size_t wanted = field_number(result, row, column + 1);
    int *numbers = take_memory(c, wanted * sizeof *numbers);
    char *text = PQgetvalue(result, row, column);

    for (*count = 0; numbers && (size_t)*count < wanted; ++*count)
        numbers[*count] = (int)strtol(text, &text, 10);
    return numbers;
}

static bool read_parent(void *context, uint32_t table, cf_ancestor *parent, bool *parent_is_partition)
{
    PGresult *result = ask(context, PARENT_QUERY, table);

    if (PQntuples(result) == 1) {
        *parent = (cf_ancestor){(uint32_t)field_number(result, 0, 0), keep(context, result, 0, 1),
                                keep(context, result, 0, 2)};
        *parent_is_partition = field_flag(result, 0, 3);
    }
    PQclear(result);
    return result != NULL;
}

static bool take_type(const catalog_client *c, const PGresult *result, int row, int first, uint32_t oid, type_row *type)
{
    if (row >= PQntuples(result) || field_number(result, row, first) != oid)
        return false;
    *type = (type_row){.oid = oid,
                       .schema = keep(c, result, row, first + 1),
                       .name = keep(c, result, row, first + 2),
                       .kind = *PQgetvalue(result, row, first + 3),
                       .storage = *PQgetvalue(result, row, first + 4),
                       .element = (uint32_t)field_number(result, row, first + 5),
                       .base = (uint32_t)field_number(result, row, first + 6),
                       .base_modifier = (int32_t)field_number(result, row, first + 7)};
    return true;
}

static bool read_type(void *context, uint32_t oid, type_row *type)
{
    const catalog_client *c = context;

    /* A column's type, and the element of that, came with the column. */
    for (int first = ATTRIBUTE_FIELD_COUNT; first < PQnfields(c->attributes); first += TYPE_FIELD_COUNT)
        if (take_type(c, c->attributes, c->attribute, first, oid, type))
            return true;

    PGresult *result = ask(c, TYPE_QUERY, oid);
    bool found = take_type(c, result, 0, 0, oid, type);
    if (result && !found)
        fail(c->error, CF_ERROR_TEMPORARY, "a type of table \"%s\" was dropped while it was read", c->table->name);
    PQclear(result);
    return found;
}

static const char *read_type_text(void *context, uint32_t type, int32_t modifier)
{
    const catalog_client *c = context;
    PGresult *result = session_prepared(c->session, &queries[TYPE_TEXT_QUERY], c->error, number_label(type).text,
                                        number_label((uint64_t)modifier).text, NULL);
    const char *text = result ? keep(c, result, 0, 0) : NULL;

    PQclear(result);
    return text;
}

static const cf_enum_label *read_labels(void *context, uint32_t type, int *count)
{
    PGresult *result = ask(context, LABEL_QUERY, type);
    cf_enum_label *labels = result ? take_memory(context, (size_t)PQntuples(result) * sizeof *labels) : NULL;

    for (*count = 0; labels && *count < PQntuples(result); ++*count)
        labels[*count] = (cf_enum_label){(uint32_t)field_number(result, *count, 0), keep(context, result, *count, 1)};
    PQclear(result);
    return labels;
}

static bool read_columns(catalog_client *c, describer *d)
{
    PGresult *result = c->attributes = ask(c, COLUMN_QUERY, d->table->oid);

    d->table->columns = d->columns = result ? take_memory(c, (size_t)PQntuples(result) * sizeof(cf_column)) : NULL;

    bool done = d->columns != NULL;
    for (int i = 0; done && i < PQntuples(result); i++) {
        c->attribute = i;
        done = describe_column(d, &(attribute_row){.name = keep(c, result, i, 0),
                                                   .number = (int)field_number(result, i, 1),
                                                   .type = (uint32_t)field_number(result, i, 2),
                                                   .modifier = (int32_t)field_number(result, i, 3),
                                                   .not_null = field_flag(result, i, 4),
                                                   .generated = *PQgetvalue(result, i, 5),
                                                   .identity = *PQgetvalue(result, i, 6)});
    }
    PQclear(result);
    return done;
}

bool session_describe(session *s, uint32_t oid, bool as_target, arena *memory, cf_table *description,
                      cf_column **columns, cf_error *error)
{
    static const catalog_lookups lookups = {read_parent, read_type, read_type_text, read_labels, take_memory};
    catalog_client c = {.session = s, .memory = memory, .error = error, .table = description};
    describer d = {.lookups = &lookups, .context = &c, .table = description, .with_virtual = as_target};
    PGresult *result = ask(&c, TABLE_QUERY, oid); /* a row for each index, or one with none */

    *columns = NULL;
    if (PQntuples(result) == 0) {
        PQclear(result);
        return result != NULL;
    }
    *description = (cf_table){
        .oid = oid,
        .schema = keep(&c, result, 0, 0),
        .name = keep(&c, result, 0, 1),
        .encoding = arena_string(memory, PQparameterStatus(s->connection, "client_encoding")),
        .replica_identity = *PQgetvalue(result, 0, 2),
        .partition_bound = keep(&c, result, 0, 4),
        .partition_strategy = *PQgetvalue(result, 0, 5),
    };
    description->partition_key = keep_numbers(&c, result, 0, 6, &description->partition_key_count);

    bool done = (!field_flag(result, 0, 3) || describe_ancestors(&d)) && read_columns(&c, &d);
    for (int i = 0; done && i < PQntuples(result); i++) {
        index_row index = {.primary = field_flag(result, i, 8),
                           .replica_identity = field_flag(result, i, 9),
                           .valid = field_flag(result, i, 10),
                           .immediate = field_flag(result, i, 11)};

        index.key = keep_numbers(&c, result, i, 12, &index.key_count);
        describe_index(&d, &index);
    }
    PQclear(result);
    *columns = d.columns;
    return done && (!memory->failed || fail_memory(error));
}
