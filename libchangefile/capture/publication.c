/* It lists partitions and never their parents, so that nothing enters it unasked. */
#include "capture/publication.h"

#include "base/escape.h"
#include "capture/copy.h"
#include "capture/slot.h"
#include "codec/table.h"
#include "spool/snapshot.h"

#include <stdlib.h>
#include <xxhash.h>

/* Each is locked until the statement ends. */
enum { TABLES_AT_ONCE = 50 };

enum { MOST_STATEMENT_BYTES = 3000, PARTING_SECONDS = 2, FIRST_SERVER_WITH_GENERATED_COLUMNS = 180000 };

enum { OID, NAME, SCHEMA, IS_PUBLISHED, IS_UNFIT, IS_OURS, GRANT, MAKE_FIT, HAS_VIRTUAL_COLUMN };

#define TABLES_SQL                                                                                                     \
    "SELECT c.oid, format('%I.%I', nspname, relname), nspname, c.oid IN (" PUBLISHED_SQL "),"                          \
    " " IS_UNFIT_SQL ", pg_has_role(relowner, 'USAGE'), format('GRANT %s TO %I;', relowner::regrole, current_user),"   \
    " " MAKE_FIT_SQL ", " HAS_VIRTUAL_COLUMN_SQL " FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace"        \
    " WHERE relkind = 'r' AND relpersistence = 'p' AND relrewrite = 0 AND c.oid >= 16384 ORDER BY c.oid"

#define PUBLISHED_UNFIT_SQL                                                                                            \
    "SELECT c.oid, c.oid::regclass FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid"                 \
    " JOIN pg_class c ON c.oid = prrelid WHERE pubname = $1 AND " IS_UNFIT_SQL

/* What the publication leaves out, and the statement that ends that; or NULLs. */
#define FLAW_SQL                                                                                                       \
    "SELECT flaw, format(remedy, pubname, listed) FROM pg_publication p LEFT JOIN LATERAL ("                           \
    " SELECT 'omits operations', 'ALTER PUBLICATION %I SET (publish = ''insert, update, delete, truncate'');',"        \
    "  NULL::regclass WHERE NOT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)"                               \
    " UNION ALL SELECT 'sends partitions as their parents',"                                                           \
    "  'ALTER PUBLICATION %I SET (publish_via_partition_root = false);', NULL WHERE pubviaroot"                        \
    " UNION ALL SELECT 'has a row filter or a column list for table ' || prrelid::regclass,"                           \
    "  'BEGIN; ALTER PUBLICATION %1$I DROP TABLE ONLY %2$s; ALTER PUBLICATION %1$I ADD TABLE ONLY %2$s; COMMIT;',"     \
    "  prrelid FROM pg_publication_rel r WHERE prpubid = p.oid"                                                        \
    "  AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL"                                  \
    " ORDER BY 1 LIMIT 1) f(flaw, remedy, listed) ON true WHERE pubname = $1"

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
    return !field_flag(tables, row, IS_UNFIT) && field_flag(tables, row, IS_OURS);
}

/* The next statement towards publishing the table. There is none if it needs a new key. */
static void append_remedy(buffer *to, const capture_source *source, const PGresult *tables, int row)
{
    if (field_flag(tables, row, IS_UNFIT)) {
        buffer_string(to, PQgetvalue(tables, row, MAKE_FIT));
    } else if (source->owns_publication && !field_flag(tables, row, IS_OURS)) {
        buffer_string(to, PQgetvalue(tables, row, GRANT));
    } else {
        buffer_string(to, "ALTER PUBLICATION ");
        escape_identifier(to, source->publication);
        buffer_printf(to, " ADD TABLE ONLY %s;", PQgetvalue(tables, row, NAME));
    }
}

static bool fail_unpublished(const capture_source *source, const PGresult *tables, int row, const cf_table *table,
                             cf_error *error)
{
    bool is_unfit = field_flag(tables, row, IS_UNFIT);
    bool has_virtual_column = field_flag(tables, row, HAS_VIRTUAL_COLUMN);
    buffer remedy = {0};

    append_remedy(&remedy, source, tables, row);
    if (is_unfit)
        fail(error, CF_ERROR_REFUSED,
             "table %s has no replica identity%s, so the source would refuse its updates if it were published",
             table->label, has_virtual_column ? " without a virtual column" : "");
    else if (source->owns_publication && !field_flag(tables, row, IS_OURS))
        fail(error, CF_ERROR_REFUSED, "table %s is another role's, and only its owner may publish it", table->label);
    else
        fail(error, CF_ERROR_REFUSED, "table %s is not in publication \"%s\"", table->label, source->publication);
    if (remedy.size == 0)
        with_hint(error, "Leave the table out, or give it a primary key and REPLICA IDENTITY DEFAULT.");
    else
        with_hint(error, "%s, or run: %s",
                  is_unfit && !has_virtual_column ? "Give it a primary key" : "Leave the table out",
                  buffer_text(&remedy));
    buffer_free(&remedy);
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
    PGresult *result = session_query(sql, error, FLAW_SQL, source->publication, NULL);
    bool done = result != NULL;

    *exists = PQntuples(result) > 0;
    if (*exists && !PQgetisnull(result, 0, 0)) {
        done = fail(error, CF_ERROR_REFUSED, "publication \"%s\" %s, and capture takes only one with all changes",
                    source->publication, PQgetvalue(result, 0, 0));
        if (source->spool && spool_control(source->spool)->ready)
            with_hint(error, "Take that back, for its other subscribers too, and the tables are copied again: %s",
                      PQgetvalue(result, 0, 1));
        else
            with_hint(error, "Name one that has all changes of its tables, or none, and capture makes its own.");
    }
    PQclear(result);
    if (!done || *exists)
        return done;
    if (source->owns_publication)
        return check_may_create(sql, error);
    fail(error, CF_ERROR_REFUSED, "publication \"%s\" does not exist", source->publication);
    return with_hint(error, "Create it in this database, with every selected table.");
}

bool publication_exists(session *sql, const char *name, bool *exists, cf_error *error)
{
    PGresult *result = session_query(sql, error, "SELECT FROM pg_publication WHERE pubname = $1", name, NULL);

    *exists = PQntuples(result) > 0;
    PQclear(result);
    return result != NULL;
}

static void append_command(session *sql, const char *verb, const capture_source *source)
{
    buffer_printf(&sql->sql, "%s PUBLICATION ", verb);
    escape_identifier(&sql->sql, source->publication);
}

static bool create(const capture_source *source, session *sql, cf_error *error)
{
    append_command(sql, "BEGIN READ WRITE; CREATE", source);
    buffer_string(&sql->sql, "; COMMIT");
    return session_run_buffer(sql, error) || with_prefix(error, "could not create the publication: ");
}

/* Also after an upgrade: without them, the server refuses updates where one is part of the identity. */
static bool publish_generated_columns(const capture_source *source, session *sql, cf_error *error)
{
    if (PQserverVersion(sql->connection) < FIRST_SERVER_WITH_GENERATED_COLUMNS)
        return true;

    PGresult *result = session_query(sql, error, "SELECT FROM pg_publication WHERE pubname = $1 AND pubgencols <> 's'",
                                     source->publication, NULL);
    bool lacks_them = PQntuples(result) > 0;

    PQclear(result);
    if (!lacks_them)
        return result != NULL;
    append_command(sql, "BEGIN READ WRITE; ALTER", source);
    buffer_string(&sql->sql, " SET (publish_generated_columns = stored); COMMIT");
    return session_run_buffer(sql, error);
}

/* A table may have lost its key while we waited for its lock. Now that we have that, the answer stays true. */
static bool take_back_unfit(const capture_source *source, session *sql, cf_error *error)
{
    PGresult *tables = session_query(sql, error, PUBLISHED_UNFIT_SQL " AND r.xmin = pg_current_xact_id()::xid",
                                     source->publication, NULL);
    bool done = tables != NULL;

    for (int row = 0; done && row < PQntuples(tables); row++) {
        append_command(sql, "ALTER", source);
        buffer_printf(&sql->sql, " DROP TABLE ONLY %s", PQgetvalue(tables, row, NAME));
        done = session_run_buffer(sql, error);
    }
    PQclear(tables);
    return done;
}

/* `rows` are of `tables`, as int. */
static bool alter(const capture_source *source, session *sql, bool adds, const PGresult *tables, const buffer *rows,
                  cf_error *error)
{
    for (size_t i = 0, count = BUFFER_COUNT(rows, int); i < count; i++) {
        if (i % TABLES_AT_ONCE == 0) {
            append_command(sql, "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; ALTER", source);
            buffer_string(&sql->sql, adds ? " ADD TABLE" : " DROP TABLE");
        }
        buffer_printf(&sql->sql, "%s ONLY %s", i % TABLES_AT_ONCE ? "," : "",
                      PQgetvalue(tables, BUFFER_ITEMS(rows, int)[i], NAME));
        if ((i + 1) % TABLES_AT_ONCE != 0 && i + 1 < count)
            continue;
        if (!session_run_buffer(sql, error) || (adds && !take_back_unfit(source, sql, error)) ||
            !session_run(sql, "COMMIT", error))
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
    int refused_count;
    cf_error refusal;
    arena scratch;
} update;

/* The hint has the statements for all tables, so that one more start is enough. */
static void refuse_table(update *u, int row, const cf_table *table)
{
    buffer remedy = {0};

    if (u->refused_count++ == 0) {
        fail_unpublished(u->source, u->tables, row, table, &u->refusal);
        return;
    }
    append_remedy(&remedy, u->source, u->tables, row);
    if (strlen(u->refusal.hint) < MOST_STATEMENT_BYTES && !strstr(u->refusal.hint, buffer_text(&remedy)))
        with_hint(&u->refusal, "%s", buffer_text(&remedy));
    buffer_free(&remedy);
}

static bool fail_refused(const update *u, cf_error *error)
{
    int others = u->refused_count - 1;

    *error = u->refusal;
    return others > 0 &&
           with_detail(error, "%d more table%s cannot be read from pgoutput either.", others, others == 1 ? "" : "s");
}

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

    if (u->wants_all && !is_fit && table)
        refuse_table(u, row, table);
    cf_table_release(table);
    if (is_published ? !is_selected || field_flag(u->tables, row, IS_UNFIT) : is_selected && is_fit)
        BUFFER_PUSH(is_published ? &u->leaving : &u->joining, row);
    return true;
}

static bool try_update(const capture_source *source, session *sql, bool wants_all, cf_error *error)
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
    done = done && (u.refused_count == 0 || fail_refused(&u, error));
    if (done && source->owns_publication)
        done = (exists || create(source, sql, error)) && publish_generated_columns(source, sql, error) &&
               alter(source, sql, false, u.tables, &u.leaving, error) &&
               alter(source, sql, true, u.tables, &u.joining, error);
    cf_selector_free(u.selector);
    PQclear(u.tables);
    buffer_free(&u.joining);
    buffer_free(&u.leaving);
    arena_free(&u.scratch);
    return done;
}

/* A table may be dropped or renamed after it was listed. */
bool publication_update(const capture_source *source, session *sql, bool wants_all, cf_error *error)
{
    for (int attempts = 1; !try_update(source, sql, wants_all, error); attempts++)
        if (!snapshot_met_ddl(error) || !session_run(sql, "ROLLBACK", error) || !snapshot_may_retry(attempts, error))
            return false;
    return true;
}

bool publication_shed_keyless(const capture_source *source, session *sql, cf_error *error)
{
    PGresult *tables = session_query(sql, error, PUBLISHED_UNFIT_SQL, source->publication, NULL);
    buffer rows = {0};
    bool done = tables != NULL;

    for (int row = 0; row < PQntuples(tables); row++)
        BUFFER_PUSH(&rows, row);
    if (rows.size > 0) {
        done = session_run(sql, "SET lock_timeout = '1s'", error);
        if (done && !alter(source, sql, false, tables, &rows, error))
            observer_log(source->observer, "warning: a table with no replica identity stays published for now: %s",
                         error->message);
        done = done && session_run(sql, "ROLLBACK; SET lock_timeout = 0", error);
    }
    PQclear(tables);
    buffer_free(&rows);
    return done;
}

bool publication_warn_of_copies(capture_source *source, cf_error *error)
{
    PGresult *tables = session_query(
        &source->server.sql, error,
        "SELECT DISTINCT attrelid FROM pg_attribute, pg_publication p WHERE attgenerated = 's' AND pubname = $1"
        " AND to_jsonb(p) ->> 'pubgencols' IS DISTINCT FROM 's' AND attrelid IN (" PUBLISHED_SQL ") ORDER BY 1",
        source->publication, NULL);
    arena scratch = {0};
    bool done = tables != NULL;

    for (int row = 0; done && row < PQntuples(tables); row++) {
        const cf_table *table = NULL;

        done = selection_describe(source->selection.selector, &source->server.sql,
                                  (uint32_t)field_number(tables, row, OID), &scratch, &table, error);
        if (done && table && copy_needs_query(table))
            observer_log(source->observer,
                         "warning: pgoutput leaves out the generated columns of table %s, so each change means "
                         "copying it again, unless those are excluded",
                         table->label);
        cf_table_release(table);
    }
    arena_free(&scratch);
    PQclear(tables);
    return done;
}

bool publication_drop(session *sql, const char *name, cf_error *error)
{
    buffer_string(&sql->sql, "BEGIN READ WRITE; DROP PUBLICATION IF EXISTS ");
    escape_identifier(&sql->sql, name);
    buffer_string(&sql->sql, "; COMMIT");
    return session_run_buffer(sql, error) || with_prefix(error, "could not drop the publication: ");
}

void publication_abandon(const capture_source *source)
{
    const control *spool = spool_control(source->spool);
    source_server server = {.address = source->server.address};
    slot_state slot;
    cf_time now;
    cf_error error;

    if (spool->ready || !spool->owns_publication)
        return;
    /* A stop must not cut this short. */
    server.address.observer = &(cf_observer){0};
    server.address.patience_seconds = PARTING_SECONDS;
    if (!server_open_sql(&server, &error) || !server_identify(&server, &now, &error) ||
        !slot_read(&server.sql, spool->slot, &slot, &error) ||
        (!slot.exists && source_same_database(&spool->source, &server.identity) &&
         !publication_drop(&server.sql, spool->publication, &error)))
        observer_log(source->observer, "warning: publication \"%s\" may still be on the source: %s", spool->publication,
                     error.message);
    server_disconnect(&server);
}

/* Before PostgreSQL 18, the server fails at each change from a time without it. */
bool publication_explain_loss(const capture_source *source, cf_error *error)
{
    if (!source->publication || !error_is(error, SQLSTATE_UNDEFINED_OBJECT) ||
        !strstr(error->message, source->publication))
        return false;
    with_detail(error,
                "The slot has a change from a time without it, and cannot get past that even if it is there now.");
    return with_reason(error, CF_REASON_SPOOL_IS_OVER);
}

/* The server's function reads the present catalog, and not that of the snapshot. */
bool unpublished_find(unpublished *u, const capture_source *source, session *sql, const fingerprints *prints,
                      cf_error *error)
{
    u->tables = session_query(sql, error, TABLES_SQL, source->publication, NULL);
    for (int row = 0; row < PQntuples(u->tables); row++) {
        uint32_t oid = (uint32_t)field_number(u->tables, row, OID);

        if (field_flag(u->tables, row, IS_PUBLISHED) && fingerprints_say_published(prints, oid))
            continue;

        int *kept = map_ensure(&u->rows, oid, sizeof row, error);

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
