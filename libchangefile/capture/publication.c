/* It lists partitions and never their parents, so that nothing enters it unasked. */
#include "capture/publication.h"

#include "base/escape.h"
#include "codec/table.h"

#include <stdlib.h>
#include <xxhash.h>

/* Each is locked until the statement ends. */
enum { TABLES_AT_ONCE = 50 };

enum { OID, NAME, SCHEMA, IS_PUBLISHED, IS_KEYLESS, IS_OURS, GRANT };

#define TABLES_SQL                                                                                                     \
    "SELECT * FROM (SELECT c.oid, format('%I.%I', nspname, relname), nspname, c.oid IN (" PUBLISHED_SQL                \
    ") AS is_published,"                                                                                               \
    " " IS_KEYLESS_SQL ", pg_has_role(relowner, 'USAGE'), format('GRANT %s TO %I;', relowner::regrole, current_user)"  \
    " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"                                                     \
    " WHERE relkind = 'r' AND relpersistence = 'p' AND relrewrite = 0 AND c.oid >= 16384 ORDER BY c.oid) t"

const char *publication_name_for(const char *slot, arena *memory)
{
    buffer name = {0};

    if (strlen(slot) <= 53)
        buffer_printf(&name, "changecat_%s", slot);
    else
        buffer_printf(&name, "changecat_%.44s_%08x", slot, (uint32_t)XXH3_64bits(slot, strlen(slot)));

    const char *kept = arena_take_text(memory, &name);

    buffer_free(&name);
    return kept;
}

static bool may_be_added(const PGresult *tables, int row)
{
    return !field_flag(tables, row, IS_KEYLESS) && field_flag(tables, row, IS_OURS);
}

static bool fail_unpublished(const capture_source *source, const PGresult *tables, int row, const cf_table *table,
                             cf_error *error)
{
    const char *name = PQgetvalue(tables, row, NAME);
    buffer publication = {0};

    escape_identifier(&publication, source->publication);
    if (field_flag(tables, row, IS_KEYLESS)) {
        fail(error, CF_ERROR_REFUSED,
             "table %s has no replica identity, so the source would refuse its updates if it were published",
             table->label);
        with_hint(error, "Give it a primary key, or run: ALTER TABLE %s REPLICA IDENTITY FULL;", name);
    } else if (source->owns_publication && !field_flag(tables, row, IS_OURS)) {
        fail(error, CF_ERROR_REFUSED, "table %s is another role's, and only its owner may publish it", table->label);
        with_hint(error, "Leave the table out, or run: %s", PQgetvalue(tables, row, GRANT));
    } else {
        fail(error, CF_ERROR_REFUSED, "table %s is not in publication %s", table->label, buffer_text(&publication));
        with_hint(error, "Leave the table out, or run: ALTER PUBLICATION %s ADD TABLE ONLY %s;",
                  buffer_text(&publication), name);
    }
    buffer_free(&publication);
    return false;
}

static bool check_may_create(session *sql, cf_error *error)
{
    PGresult *lack =
        session_query(sql, error,
                      "SELECT format('GRANT CREATE ON DATABASE %I TO %I;', current_database(), current_user)"
                      " WHERE NOT has_database_privilege(current_database(), 'CREATE')",
                      NULL);
    bool may = lack && PQntuples(lack) == 0;

    if (lack && !may) {
        fail(error, CF_ERROR_REFUSED, "the source's role may not create a publication");
        with_hint(error, "As the database's owner: %s", PQgetvalue(lack, 0, 0));
    }
    PQclear(lack);
    return may;
}

bool publication_check(const capture_source *source, session *sql, bool *exists, cf_error *error)
{
    PGresult *result = session_query(
        sql, error,
        "SELECT CASE WHEN NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate) THEN 'omits operations'"
        " WHEN pubviaroot THEN 'sends partitions as their parents' ELSE (SELECT 'has a row filter or a column list'"
        "  FROM pg_publication_rel r WHERE prpubid = p.oid"
        "  AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL LIMIT 1) END"
        " FROM pg_publication p WHERE pubname = $1",
        source->publication, NULL);
    bool done = result != NULL;

    *exists = PQntuples(result) > 0;
    if (*exists && !PQgetisnull(result, 0, 0)) {
        fail(error, CF_ERROR_REFUSED, "publication \"%s\" %s, so a spool would lack changes", source->publication,
             PQgetvalue(result, 0, 0));
        done = with_hint(error, "Name one that has all changes of its tables, or none, and capture makes its own.");
    }
    PQclear(result);
    if (!done || *exists)
        return done;
    return source->owns_publication
               ? check_may_create(sql, error)
               : fail(error, CF_ERROR_REFUSED, "publication \"%s\" does not exist", source->publication);
}

static bool create(const capture_source *source, session *sql, cf_error *error)
{
    enum { FIRST_SERVER_WITH_GENERATED_COLUMNS = 180000 };

    buffer_string(&sql->sql, "BEGIN READ WRITE; CREATE PUBLICATION ");
    escape_identifier(&sql->sql, source->publication);
    if (PQserverVersion(sql->connection) >= FIRST_SERVER_WITH_GENERATED_COLUMNS)
        buffer_string(&sql->sql, " WITH (publish_generated_columns = stored)");
    buffer_string(&sql->sql, "; COMMIT");
    return session_run_buffer(sql, error) || with_prefix(error, "could not create the publication: ");
}

/* `rows` are of `tables`, as int. */
static bool alter(const capture_source *source, session *sql, const char *action, const PGresult *tables,
                  const buffer *rows, cf_error *error)
{
    for (size_t i = 0, count = BUFFER_COUNT(rows, int); i < count; i++) {
        if (i % TABLES_AT_ONCE == 0) {
            buffer_string(&sql->sql, "BEGIN READ WRITE; ALTER PUBLICATION ");
            escape_identifier(&sql->sql, source->publication);
            buffer_printf(&sql->sql, " %s TABLE", action);
        }
        buffer_printf(&sql->sql, "%s ONLY %s", i % TABLES_AT_ONCE ? "," : "",
                      PQgetvalue(tables, BUFFER_ITEMS(rows, int)[i], NAME));
        if ((i + 1) % TABLES_AT_ONCE != 0 && i + 1 < count)
            continue;
        buffer_string(&sql->sql, "; COMMIT");
        if (!session_run_buffer(sql, error))
            return with_prefix(error, "could not change the publication: ");
    }
    return buffer_check(rows, error);
}

typedef struct update {
    const capture_source *source;
    session *sql;
    cf_selector *selector; /* while the selection changes, the new one */
    bool wants_all;
    PGresult *tables;
    buffer joining;
    buffer leaving;
    arena scratch;
} update;

static bool sort_table(update *u, int row, cf_error *error)
{
    cf_selector *selector = u->selector;
    bool is_published = field_flag(u->tables, row, IS_PUBLISHED);
    bool is_fit = u->source->owns_publication ? may_be_added(u->tables, row) : is_published;
    bool is_selected = !schema_is_reserved(PQgetvalue(u->tables, row, SCHEMA));
    const cf_table *table = NULL;

    if (selector_chooses_tables(selector) || (u->wants_all && !is_fit)) {
        if (!selection_describe(selector, u->sql, (uint32_t)field_number(u->tables, row, OID), &u->scratch, &table,
                                error))
            return false;
        is_selected = table != NULL;
    }

    bool done = !u->wants_all || is_fit || !table || fail_unpublished(u->source, u->tables, row, table, error);

    cf_table_release(table);
    if (is_published ? !is_selected || field_flag(u->tables, row, IS_KEYLESS) : is_selected && is_fit)
        BUFFER_PUSH(is_published ? &u->leaving : &u->joining, row);
    return done;
}

bool publication_update(const capture_source *source, session *sql, bool wants_all, cf_error *error)
{
    update u = {.source = source, .sql = sql, .wants_all = wants_all};
    const control *spool = spool_control(source->spool);
    option_list wanted = options_with_holds(spool_wanted_options(spool, &u.scratch), &spool->ledger, &u.scratch);
    bool exists;
    bool done = (!u.scratch.failed || fail_memory(error)) && (u.selector = selector_of_options(wanted, error)) &&
                publication_check(source, sql, &exists, error) &&
                (u.tables = session_query(sql, error, TABLES_SQL, source->publication, NULL));

    for (int row = 0; done && row < PQntuples(u.tables); row++)
        done = sort_table(&u, row, error);
    if (done && source->owns_publication)
        done = (exists || create(source, sql, error)) && alter(source, sql, "DROP", u.tables, &u.leaving, error) &&
               alter(source, sql, "ADD", u.tables, &u.joining, error);
    cf_selector_free(u.selector);
    PQclear(u.tables);
    buffer_free(&u.joining);
    buffer_free(&u.leaving);
    arena_free(&u.scratch);
    return done;
}

bool publication_shed_keyless(const capture_source *source, session *sql, cf_error *error)
{
    PGresult *tables = session_query(sql, error,
                                     "SELECT c.oid, c.oid::regclass FROM pg_publication p JOIN pg_publication_rel"
                                     " ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid"
                                     " WHERE pubname = $1 AND " IS_KEYLESS_SQL,
                                     source->publication, NULL);
    buffer rows = {0};
    bool done = tables != NULL;

    for (int row = 0; row < PQntuples(tables); row++)
        BUFFER_PUSH(&rows, row);
    if (rows.size > 0) {
        done = session_run(sql, "SET lock_timeout = '1s'", error);
        if (done && !alter(source, sql, "DROP", tables, &rows, error))
            observer_log(source->observer, "warning: a table with no replica identity stays published for now: %s",
                         error->message);
        done = done && session_run(sql, "ROLLBACK; SET lock_timeout = 0", error);
    }
    PQclear(tables);
    buffer_free(&rows);
    return done;
}

bool publication_drop(capture_source *source, cf_error *error)
{
    session *sql = &source->server.sql;

    buffer_string(&sql->sql, "BEGIN READ WRITE; DROP PUBLICATION IF EXISTS ");
    escape_identifier(&sql->sql, source->publication);
    buffer_string(&sql->sql, "; COMMIT");
    return session_run_buffer(sql, error) || with_prefix(error, "could not drop the publication: ");
}

bool unpublished_find(unpublished *u, const capture_source *source, session *sql, cf_error *error)
{
    u->tables = session_query(sql, error, TABLES_SQL " WHERE NOT is_published", source->publication, NULL);
    for (int row = 0; row < PQntuples(u->tables); row++) {
        int *kept = map_ensure(&u->rows, field_number(u->tables, row, OID), sizeof row, error);

        if (!kept)
            return false;
        *kept = row;
    }
    return u->tables != NULL;
}

bool unpublished_check(const unpublished *u, const capture_source *source, const cf_table *table, bool *is_new,
                       cf_error *error)
{
    const int *row = map_get(&u->rows, table->oid);

    *is_new = row && source->owns_publication && may_be_added(u->tables, *row);
    return !row || fail_unpublished(source, u->tables, *row, table, error);
}

void unpublished_free(unpublished *u)
{
    PQclear(u->tables);
    map_free(&u->rows, free);
}
