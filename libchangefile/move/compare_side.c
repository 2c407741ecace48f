/* Lists, locks and describes as a snapshot for a spool does. */
#include "move/compare_side.h"

#include "base/escape.h"
#include "capture/copy.h"
#include "client/catalog.h"
#include "client/trust.h"
#include "codec/table.h"
#include "spool/snapshot.h"

#include <stdlib.h>

#define READING_SETTINGS "SET row_security = off; SET jit = off; SET max_parallel_workers_per_gather = 0;"

enum { OID, BLOCKS, IS_UNLOGGED, USERS_ROWS };

/* An extension fills its own tables, but for the rows that it declares to be its users'. */
static const char tables_sql[] =
    "SELECT c.oid, pg_relation_size(c.oid) / current_setting('block_size')::int, relpersistence = 'u',"
    " extcondition[array_position(extconfig, c.oid)] FROM pg_class c"
    " LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'"
    " LEFT JOIN pg_extension e ON e.oid = refobjid WHERE relkind IN ('r', 'p') AND relpersistence <> 't'"
    " AND relrewrite = 0 AND c.oid >= 16384 AND (e.oid IS NULL OR c.oid = ANY (extconfig))";

static bool open_session(compare_side *s, session *another, cf_error *error)
{
    return session_open(another, &s->source.server.address, SESSION_LASTING, error) &&
           session_set_encoding(another, s->encoding, error);
}

bool side_prepare(compare_side *s, const char *encoding, const char *trust, cf_error *error)
{
    s->leader = &s->source.server.sql;
    s->encoding = encoding;
    s->version = PQserverVersion(s->leader->connection) / 10000;
    if (!session_set_encoding(s->leader, encoding, error) || !session_run(s->leader, READING_SETTINGS, error) ||
        !open_session(s, &s->present, error) || !trust_find_roles(&s->present, trust, &s->trusted_roles, error))
        return false;

    PGresult *suspects = session_prepared(&s->present, &suspects_query, error, s->trusted_roles.data, NULL);

    s->has_suspects = PQntuples(suspects) > 0;
    PQclear(suspects);
    return suspects != NULL;
}

static bool keep_table(compare_side *s, const catalog_batch *batch, int place, const PGresult *all, int row,
                       cf_error *error)
{
    cf_table description;
    cf_column *columns;

    arena_reset(&s->scratch);
    if (!catalog_batch_describe(batch, place, s->leader, &s->scratch, &description, &columns, error))
        return false;
    if (!columns || schema_is_reserved(description.schema))
        return true;

    side_table t = {.blocks = field_number(all, row, BLOCKS),
                    .users_rows = arena_string(&s->memory, PQgetvalue(all, row, USERS_ROWS)),
                    .is_selected =
                        selector_takes_name(s->asked, &description) && selector_takes_name(s->recorded, &description),
                    .is_unlogged = field_flag(all, row, IS_UNLOGGED)};

    if (!buffer_reserve(&s->tables, sizeof t) || s->memory.failed)
        return fail_memory(error);
    if (t.is_selected) {
        selector_exclude_columns(s->recorded, &description, columns, NULL);
        BUFFER_PUSH(&s->oids, description.oid);
    }
    if (!(t.table = cf_table_create(&description, error)))
        return false;
    BUFFER_PUSH(&s->tables, t);
    return true;
}

static int order_tables(const void *first, const void *second)
{
    const cf_table *a = ((const side_table *)first)->table;
    const cf_table *b = ((const side_table *)second)->table;
    int order = strcmp(a->schema, b->schema);

    return order ? order : strcmp(a->name, b->name);
}

static bool export_snapshot(compare_side *s, cf_error *error)
{
    PGresult *result =
        session_query(s->leader, error, "SELECT pg_export_snapshot(), hashtextextended('byte order', 1)", NULL);

    if (result) {
        s->snapshot = arena_string(&s->memory, PQgetvalue(result, 0, 0));
        s->hash_probe = arena_string(&s->memory, PQgetvalue(result, 0, 1));
    }
    PQclear(result);
    return result != NULL;
}

bool side_list_tables(compare_side *s, cf_error *error)
{
    PGresult *all = export_snapshot(s, error) ? session_query(s->leader, error, tables_sql, NULL) : NULL;
    bool done = all != NULL;

    for (int first = 0; done && first < PQntuples(all); first += CATALOG_BATCH_SIZE) {
        catalog_batch batch = {0};

        for (; batch.count < CATALOG_BATCH_SIZE && first + batch.count < PQntuples(all); batch.count++)
            batch.oids[batch.count] = (uint32_t)field_number(all, first + batch.count, OID);
        done = catalog_batch_fetch(&batch, s->leader, error);
        for (int i = 0; done && i < batch.count; i++)
            done = keep_table(s, &batch, i, all, first + i, error);
        catalog_batch_clear(&batch);
    }
    PQclear(all);
    if (s->tables.size > 0)
        qsort(s->tables.data, TABLE_COUNT(s), sizeof(side_table), order_tables);
    return done && buffer_check(&s->oids, error);
}

side_table *side_find_table(const compare_side *s, const char *schema, const char *name)
{
    side_table wanted = {.table = &(cf_table){.schema = schema, .name = name}};

    return s->tables.size ? bsearch(&wanted, s->tables.data, TABLE_COUNT(s), sizeof wanted, order_tables) : NULL;
}

bool side_fail_reading(compare_side *s, cf_error *error)
{
    copy_hint_at_access(&s->present, error);
    return with_prefix(error, "could not read the %s: ", s->source.server.address.role);
}

bool side_lock_tables(compare_side *s, bool *changed, cf_error *error)
{
    buffer *sql = &s->leader->sql;
    buffer oids = {0};

    for (size_t i = 0; i < TABLE_COUNT(s); i++) {
        const cf_table *table = TABLES_OF(s)[i].table;

        if (!TABLES_OF(s)[i].is_used)
            continue;
        buffer_string(sql, oids.size ? ", ONLY " : "LOCK TABLE ONLY ");
        escape_qualified(sql, table->schema, table->name);
        buffer_printf(&oids, "%c%u", oids.size ? ',' : '{', table->oid);
    }
    buffer_string(sql, oids.size ? " IN ACCESS SHARE MODE; SAVEPOINT ready" : "SAVEPOINT ready");
    buffer_string(&oids, oids.size ? "}" : "{}");

    PGresult *result = session_run_buffer(s->leader, error) && buffer_check(&oids, error)
                           ? session_query(s->leader, error, SNAPSHOT_CHANGED_SQL, buffer_text(&oids), NULL)
                           : NULL;

    *changed |= PQntuples(result) > 0;
    PQclear(result);
    buffer_free(&oids);
    return result || side_fail_reading(s, error);
}

static bool ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    compare_side *s = context;
    bool done = session_ask_catalog(s->leader, request, error);

    return (done || snapshot_may_ask_on(error)) && session_run(s->leader, BACK_TO_READY, error) && done;
}

static bool find_table(void *context, uint32_t oid, cf_table *description, cf_column **columns, cf_error *error)
{
    compare_side *s = context;

    arena_reset(&s->scratch);
    return session_describe(s->leader, oid, false, &s->scratch, description, columns, error);
}

static bool keep_object(void *context, const cf_change *change, cf_error *error)
{
    compare_side *s = context;
    const cf_object **place = buffer_extend(&s->objects, sizeof(cf_object *));

    if (place)
        *place = cf_object_retain(change->object);
    return place || fail_memory(error);
}

bool side_describe(compare_side *s, cf_error *error)
{
    cf_selector *selector = selector_narrows_objects(s->recorded) ? s->recorded : s->asked;

    s->describing = (snapshot_objects){.describer = {.ask = ask_catalog, .context = s},
                                       .selection = {.selector = selector, .find_table = find_table, .context = s},
                                       .sink = keep_object,
                                       .sink_context = s};
    return snapshot_send_objects(&s->describing, &s->oids, error) || side_fail_reading(s, error);
}

bool side_find_spoiled(compare_side *s, bool *spoiled, cf_error *error)
{
    s->describing.describer.ask = ask_catalog;
    s->describing.describer.context = s;
    if (!snapshot_check_types(&s->describing, &s->oids, error))
        return false;
    *spoiled |= s->describing.spoiled_by[0] != '\0';
    return true;
}

bool side_open_helper(compare_side *s, session *helper, cf_error *error)
{
    if (!open_session(s, helper, error) || !session_run(helper, READING_SETTINGS "SET lock_timeout = 50", error))
        return false;
    copy_append_import(&helper->sql, s->snapshot);
    buffer_string(&helper->sql, "SAVEPOINT ready");
    return session_run_buffer(helper, error);
}

bool side_check_trust(compare_side *s, side_table *const *tables, size_t count, cf_error *error)
{
    trust_subject subject = {0};

    if (!s->has_suspects || count == 0)
        return true;
    for (size_t i = 0; i < count; i++)
        trust_add_table(&subject, tables[i]->table->schema, tables[i]->table->name, NULL);

    PGresult *result = trust_ask(&s->present, &subject, &s->trusted_roles, TRUST_TO_READ, error);
    bool done = result && (PQntuples(result) == 0 || trust_fail(&s->present, result, error));

    PQclear(result);
    trust_subject_free(&subject);
    return done || with_prefix(error, "cannot query the %s: ", s->source.server.address.role);
}

void side_free(compare_side *s)
{
    for (size_t i = 0; i < TABLE_COUNT(s); i++)
        cf_table_release(TABLES_OF(s)[i].table);
    objects_release(&s->objects);
    snapshot_objects_free(&s->describing);
    buffer_free(&s->objects);
    buffer_free(&s->tables);
    buffer_free(&s->oids);
    buffer_free(&s->trusted_roles);
    arena_free(&s->memory);
    arena_free(&s->scratch);
    cf_selector_free(s->recorded);
    cf_selector_free(s->asked);
    session_close(&s->present);
    server_disconnect(&s->source.server);
    *s = (compare_side){0};
}
