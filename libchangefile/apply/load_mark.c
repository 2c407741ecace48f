/* The objects are known by OID, so the mark counts only in the database whose stamp it has. */
#include "apply/load_mark.h"

#include "apply/keys.h"
#include "client/catalog.h"

#include <stdlib.h>

#define SQLSTATE_HAS_DEPENDENTS "2BP01"

/* A table that is dropped or truncated loses its file. */
#define TABLE_FILES                                                                                                    \
    "ARRAY(SELECT relfilenode FROM pg_class WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384)"

static bool find_table(session *s, bool *exists, cf_error *error)
{
    PGresult *result = session_query(s, error,
                                     "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"
                                     " WHERE nspname = 'changefile' AND relname = 'loads'",
                                     NULL);

    *exists = PQntuples(result) > 0;
    PQclear(result);
    return result != NULL;
}

static bool pass_guard(target_state *s, cf_error *error)
{
    guard g = {0};

    guard_add_table(&g, NULL, &(cf_table){.schema = "changefile", .name = "loads"}, 0);
    return guard_pass(&g, s->target, NULL, error);
}

static bool fail_restored(cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "the target was restored from a database that was only half loaded");
    return with_hint(error, "Begin again with an empty database.");
}

static bool take_row(const PGresult *row, load_mark *mark, cf_error *error)
{
    bool done = field_flag(row, 0, 2) || fail_restored(error);

    *mark = (load_mark){.exists = true, .spool_id = field_number(row, 0, 0), .has_rows = field_flag(row, 0, 1)};
    for (char *oids = PQgetvalue(row, 0, 3); done && *oids;)
        done = map_put(&mark->claimed, strtoul(oids, &oids, 10), mark, error);
    return done;
}

bool load_mark_read(target_state *s, load_mark *mark, cf_error *error)
{
    session *connection = &s->target->session;
    bool has_table;

    *mark = (load_mark){0};
    if (!find_table(connection, &has_table, error))
        return false;
    if (!has_table)
        return true;

    PGresult *result =
        session_run(connection, "BEGIN", error) && pass_guard(s, error)
            ? session_query(connection, error,
                            "SELECT spool_id, has_rows AND NOT EXISTS (SELECT unnest(files)"
                            " EXCEPT SELECT unnest(" TABLE_FILES ")), stamp = $4, array_to_string(claimed, ' ')"
                            " FROM ONLY changefile.loads WHERE " KEY_MATCHES,
                            KEY_VALUES(s->keys), buffer_text(&s->database_stamp), NULL)
            : NULL;

    bool done = result && (PQntuples(result) == 0 || take_row(result, mark, error));

    PQclear(result);
    return done && session_run(connection, "COMMIT", error);
}

/*
 * What is on a table goes with that. A schema stays if someone has put more in it. A composite type is listed by its
 * relation, which the server counts as a part of the type.
 */
static const char drops_query[] =
    "WITH mark AS (UPDATE ONLY changefile.loads SET has_rows = false WHERE " KEY_MATCHES " RETURNING objects)"
    " SELECT format('DROP %s IF EXISTS %s %s', type, identity, CASE type WHEN 'schema' THEN '' ELSE 'CASCADE' END)"
    " FROM mark, unnest(objects) key, LATERAL (SELECT (key >> 32)::oid, (key & 4294967295)::oid) listed(class, id),"
    " LATERAL (SELECT tableoid, oid FROM pg_type WHERE listed.class = 'pg_class'::regclass"
    "  AND oid = (SELECT reltype FROM pg_class WHERE oid = listed.id AND relkind = 'c')"
    "  UNION ALL SELECT listed.*) made(class, id),"
    " pg_identify_object(made.class, made.id, 0) o(type, schema, object, identity)"
    " WHERE identity IS NOT NULL AND type IN ('table', 'view', 'materialized view', 'sequence', 'type', 'function',"
    " 'procedure', 'collation', 'extension', 'schema') AND NOT EXISTS (SELECT FROM pg_depend"
    "  WHERE classid = made.class AND objid = made.id AND objsubid = 0 AND deptype IN ('i', 'e'))"
    " ORDER BY type = 'schema', made.id DESC";

/* A killed run's other connections may still be writing, which DROP waits out. */
bool load_mark_drop_objects(target_state *s, cf_error *error)
{
    session *connection = &s->target->session;

    PGresult *drops = session_run(connection, "BEGIN", error) && pass_guard(s, error)
                          ? session_query(connection, error, drops_query, KEY_VALUES(s->keys), NULL)
                          : NULL;
    bool done = drops && session_run(connection, "COMMIT", error);

    for (int row = 0; done && row < PQntuples(drops); row++)
        done = session_run(connection, PQgetvalue(drops, row, 0), error) || error_is(error, SQLSTATE_HAS_DEPENDENTS);
    PQclear(drops);
    return done || with_prefix(error, "could not remove what an unfinished load left: ");
}

/* They are those that another connection does not see yet. */
static bool list_new_objects(target *t, object_describer *describer, map *made, buffer *array, cf_error *error)
{
    session other = {0};
    object_describer others = {.ask = session_ask_catalog, .context = &other};
    buffer inside = {0};
    buffer outside = {0};
    map committed = {0};
    bool done = session_open(&other, &(endpoint){t->options->connection, "target", &t->options->observer, 0},
                             SESSION_LASTING, error) &&
                objects_list(describer, &inside, error) && objects_list(&others, &outside, error);

    for (size_t i = 0; done && i < BUFFER_COUNT(&outside, object_key); i++)
        done = map_put(&committed, BUFFER_ITEMS(&outside, object_key)[i], t, error);
    buffer_char(array, '{');
    for (size_t i = 0; done && i < BUFFER_COUNT(&inside, object_key); i++) {
        object_key key = BUFFER_ITEMS(&inside, object_key)[i];

        if (map_get(&committed, key))
            continue;
        buffer_printf(array, "%s%s", array->size > 1 ? "," : "", number_label(key).text);
        done = map_put(made, key, t, error);
    }
    buffer_char(array, '}');
    map_free(&committed, NULL);
    buffer_free(&inside);
    buffer_free(&outside);
    objects_free(&others);
    session_close(&other);
    return done && buffer_check(array, error);
}

bool load_mark_write(target_state *s, object_describer *describer, load_mark *mark, cf_error *error)
{
    session *connection = &s->target->session;
    buffer objects = {0};
    PGresult *result =
        list_new_objects(s->target, describer, &mark->made, &objects, error) &&
                session_run(connection,
                            "CREATE TABLE IF NOT EXISTS changefile.loads (" KEY_COLUMNS ", spool_id numeric NOT NULL,"
                            " has_rows boolean NOT NULL, stamp text NOT NULL, objects bigint[] NOT NULL,"
                            " files oid[] NOT NULL, claimed oid[] NOT NULL,"
                            " PRIMARY KEY (system_identifier, database_oid, name))",
                            error) &&
                pass_guard(s, error)
            ? session_query(connection, error,
                            "INSERT INTO changefile.loads VALUES ($1, $2, $3, $4, $5, $6, $7, " TABLE_FILES ", '{}')"
                            " ON CONFLICT (system_identifier, database_oid, name) DO UPDATE"
                            " SET (spool_id, has_rows, objects, files) = ($4, $5, loads.objects || excluded.objects, "
                            "excluded.files)",
                            KEY_VALUES(s->keys), number_label(mark->spool_id).text, mark->has_rows ? "t" : "f",
                            buffer_text(&s->database_stamp), buffer_text(&objects), NULL)
            : NULL;

    PQclear(result);
    buffer_free(&objects);
    return result || state_hint_at_grant(s, true, error);
}

bool load_mark_claim(target_state *s, uint32_t table_oid, cf_error *error)
{
    PGresult *result =
        pass_guard(s, error)
            ? session_query(&s->target->session, error,
                            "UPDATE ONLY changefile.loads SET claimed = claimed || $4::oid WHERE " KEY_MATCHES,
                            KEY_VALUES(s->keys), number_label(table_oid).text, NULL)
            : NULL;

    PQclear(result);
    return result != NULL;
}

bool load_mark_remove(target_state *s, cf_error *error)
{
    session *connection = &s->target->session;
    bool has_table;

    if (!find_table(connection, &has_table, error) || (has_table && !pass_guard(s, error)))
        return false;

    PGresult *result = has_table
                           ? session_query(connection, error, "DELETE FROM ONLY changefile.loads WHERE " KEY_MATCHES,
                                           KEY_VALUES(s->keys), NULL)
                           : NULL;

    PQclear(result);
    return result || !has_table;
}

void load_mark_free(load_mark *mark)
{
    map_free(&mark->made, NULL);
    map_free(&mark->claimed, NULL);
}

bool load_mark_is_there(session *s, const cf_source *source, bool *is_there, cf_error *error)
{
    buffer line = {0};
    bool has_table;

    *is_there = false;
    if (!find_table(s, &has_table, error) ||
        (has_table &&
         !session_run(s, "COPY changefile.loads (system_identifier, database_oid, name) TO STDOUT", error)))
        return false;
    buffer_printf(&line, "%s\t%u\tdefault\n", number_label(source->system_identifier).text, source->database_oid);
    for (char *row; has_table && session_next_row(s, &row) > 0; PQfreemem(row))
        *is_there |= strcmp(row, buffer_text(&line)) == 0;
    buffer_free(&line);
    return !has_table || session_end_copy(s, error);
}
