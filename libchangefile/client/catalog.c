/* Fetches the catalog rows of a table's description by SQL. Most tables take two queries. */
#include "client/catalog.h"

#include "base/clock.h"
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
    const PGresult *attributes;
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
    const PGresult *result = c->attributes;

    d->table->columns = d->columns = take_memory(c, (size_t)PQntuples(result) * sizeof(cf_column));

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
    return done;
}

/* `rows` are the results of TABLE_QUERY and COLUMN_QUERY. */
static bool describe(session *s, uint32_t oid, PGresult *const *rows, bool as_target, arena *memory,
                     cf_table *description, cf_column **columns, cf_error *error)
{
    static const catalog_lookups lookups = {read_parent, read_type, read_type_text, read_labels, take_memory};
    catalog_client c = {.session = s, .memory = memory, .error = error, .table = description, .attributes = rows[1]};
    describer d = {.lookups = &lookups, .context = &c, .table = description, .with_virtual = as_target};
    const PGresult *result = rows[0]; /* a row for each index, or one with none */

    *columns = NULL;
    if (PQntuples(result) == 0)
        return true;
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
    *columns = d.columns;
    return done && (!memory->failed || fail_memory(error));
}

bool session_describe(session *s, uint32_t oid, bool as_target, arena *memory, cf_table *description,
                      cf_column **columns, cf_error *error)
{
    catalog_client c = {.session = s, .error = error};
    PGresult *rows[2] = {ask(&c, TABLE_QUERY, oid)};

    *columns = NULL;

    bool done = rows[0] && (PQntuples(rows[0]) == 0 || (rows[1] = ask(&c, COLUMN_QUERY, oid))) &&
                describe(s, oid, rows, as_target, memory, description, columns, error);

    PQclear(rows[0]);
    PQclear(rows[1]);
    return done;
}

static const int batched_queries[] = {TABLE_QUERY, COLUMN_QUERY};

/* They are short, so the socket takes them all while nobody reads the answers. */
static bool send_batch(const catalog_batch *batch, PGconn *connection)
{
    bool sent = PQenterPipelineMode(connection);

    for (int i = 0; i < batch->count; i++) {
        cf_label oid = number_label(batch->oids[i]);

        for (size_t q = 0; sent && q < LENGTH(batched_queries); q++)
            sent = PQsendQueryPrepared(connection, queries[batched_queries[q]].name, 1, &(const char *){oid.text}, NULL,
                                       NULL, 0);
    }
    return sent && PQpipelineSync(connection);
}

bool catalog_batch_fetch(catalog_batch *batch, session *s, cf_error *error)
{
    bool done = true;

    for (size_t q = 0; q < LENGTH(batched_queries); q++)
        if (!session_prepare(s, &queries[batched_queries[q]], error))
            return false;
    if (!send_batch(batch, s->connection))
        return session_fail(s, NULL, error);
    s->heard_at = clock_milliseconds();
    for (int i = 0; i < batch->count; i++) {
        for (size_t q = 0; !s->lost && q < LENGTH(batched_queries); q++) {
            PGresult *result = batch->results[i][q] = session_next_result(s);

            done = done && (PQresultStatus(result) == PGRES_TUPLES_OK || session_fail(s, result, error));
            PQclear(s->lost ? NULL : session_next_result(s));
        }
    }
    PQclear(s->lost ? NULL : session_next_result(s));
    return (PQexitPipelineMode(s->connection) && !s->lost) ? done : done && session_fail(s, NULL, error);
}

bool catalog_batch_describe(const catalog_batch *batch, int place, session *s, arena *memory, cf_table *description,
                            cf_column **columns, cf_error *error)
{
    return describe(s, batch->oids[place], batch->results[place], false, memory, description, columns, error);
}

void catalog_batch_clear(catalog_batch *batch)
{
    for (int i = 0; i < batch->count; i++)
        for (size_t q = 0; q < LENGTH(batched_queries); q++)
            PQclear(batch->results[i][q]);
    *batch = (catalog_batch){0};
}

bool session_ask_catalog(void *connection, const catalog_request *request, cf_error *error)
{
    const char *const *p = request->parameters;
    PGresult *result = session_prepared(connection, request->query, error, p[0], p[1], p[2], NULL);
    catalog_row row = {.width = result ? PQnfields(result) : 0};
    bool done = result != NULL;

    for (int i = 0; done && i < PQntuples(result); i++) {
        for (int c = 0; c < row.width; c++)
            row.fields[c] = (cf_trait){PQfname(result, c), PQgetisnull(result, i, c) ? NULL : PQgetvalue(result, i, c)};
        done = request->take(request->taker, &row, error);
    }
    PQclear(result);
    return done;
}
