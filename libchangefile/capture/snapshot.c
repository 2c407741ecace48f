/* The tables as they stood where the slot starts, as one transaction. */
#include "capture/capture.h"

#include "base/escape.h"
#include "capture/copy.h"
#include "client/catalog.h"
#include "client/trust.h"
#include "spool/snapshot_sql.h"

#include <stdlib.h>

enum { ROWS_BETWEEN_REPORTS = 4096, MOST_TABLES_NAMED = 20 };

typedef struct snapshot {
    capture *capture;
    buffer tables; /* of const cf_table * */
    buffer oids;   /* as an array's text */
    cf_transaction transaction;
    cf_progress progress;
    session present; /* sees the catalogs as the planner does, and not as of the snapshot */
    buffer trusted_roles;
    arena scratch;
    cf_value row[CF_MAX_COLUMNS];
} snapshot;

/* Gives NULL, with no error, for a table that is not selected. */
static bool describe_selected(capture *c, uint32_t oid, arena *scratch, const cf_table **table, cf_error *error)
{
    cf_table description;
    cf_column *columns;

    *table = NULL;
    arena_reset(scratch);
    if (!session_describe(&c->sql, oid, false, scratch, &description, &columns, error))
        return false;
    if (columns)
        selector_note_table(c->selector, &description);
    if (!columns || schema_is_reserved(description.schema) || !selector_takes_name(c->selector, &description))
        return true;
    return selector_exclude_columns(c->selector, &description, columns, error) &&
           (*table = cf_table_create(&description, error));
}

static bool list_tables(snapshot *s, cf_error *error)
{
    PGresult *result = session_query(&s->capture->sql, error, SNAPSHOT_TABLES_SQL, NULL);
    bool done = result != NULL;

    buffer_char(&s->oids, '{');
    for (int i = 0; done && i < PQntuples(result); i++) {
        const cf_table *table;

        done = (buffer_reserve(&s->tables, sizeof(cf_table *)) || fail_memory(error)) &&
               describe_selected(s->capture, (uint32_t)field_number(result, i, 0), &s->scratch, &table, error);
        if (done && table) {
            buffer_printf(&s->oids, "%s%u", s->tables.size ? "," : "", table->oid);
            buffer_append(&s->tables, &table, sizeof(cf_table *));
            s->progress.total += table->partition_strategy ? 0 : field_number(result, i, 2);
        }
    }
    buffer_char(&s->oids, '}');
    PQclear(result);
    return done && buffer_check(&s->oids, error);
}

static bool check_names(capture *c, cf_error *error)
{
    const char *idle = selector_idle_exclusion(c->selector);
    const char *unmatched = cf_selector_unmatched(c->selector);

    if (unmatched)
        observer_log(c->observer, "warning: %s yet", unmatched);
    if (!idle)
        return true;
    fail(error, CF_ERROR_REFUSED, "exclude-columns entry \"%s\" matches no table", idle);
    return with_hint(error, "Correct the entry, so that the column cannot leak.");
}

static bool hint_at_access(const snapshot *s, cf_error *error)
{
    session *sql = &s->capture->sql;

    if (!error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE))
        return false;
    escape_identifier(&sql->sql, PQuser(sql->connection));
    with_hint(error,
              strstr(error->message, "row-level")
                  ? "A snapshot must see every row: ALTER ROLE %s BYPASSRLS;"
                  : "A snapshot reads every selected table: GRANT pg_read_all_data TO %s;",
              buffer_text(&sql->sql));
    buffer_reset(&sql->sql);
    return false;
}

static bool lock_tables(snapshot *s, cf_error *error)
{
    session *sql = &s->capture->sql;

    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        buffer_string(&sql->sql, i ? ", ONLY " : "LOCK TABLE ONLY ");
        escape_qualified(&sql->sql, table->schema, table->name);
    }
    buffer_string(&sql->sql, s->tables.size ? " IN ACCESS SHARE MODE" : "SELECT");

    return session_run_buffer(sql, error) || hint_at_access(s, error);
}

static bool find_changed(snapshot *s, bool *changed, cf_error *error)
{
    PGresult *result = session_query(&s->capture->sql, error, SNAPSHOT_CHANGED_SQL, buffer_text(&s->oids), NULL);

    *changed = PQntuples(result) > 0;
    if (*changed)
        observer_log(s->capture->observer, "table %s was changed by DDL, so the snapshot starts again",
                     PQgetvalue(result, 0, 0));
    PQclear(result);
    return result != NULL;
}

static bool put(snapshot *s, cf_op op, const cf_table *table, const cf_value *row, cf_error *error)
{
    spool_writer *spool = s->capture->spool;

    return spool_write(
        spool,
        &(cf_change){
            .op = op, .source = &spool->control.source, .transaction = &s->transaction, .table = table, .new_row = row},
        error);
}

static bool take_row(snapshot *s, const cf_table *table, copy_form form, span bytes, cf_error *error)
{
    const cf_observer *observer = s->capture->observer;

    if (copy_is_trailer(form, bytes))
        return true;
    if (s->scratch.size > 0)
        arena_reset(&s->scratch);
    if (!copy_parse_row(table, form, bytes, &s->scratch, s->row))
        return s->scratch.failed
                   ? fail_memory(error)
                   : fail(error, CF_ERROR_TEMPORARY, "a row of table %s does not match its columns", table->label);
    if (++s->progress.changes % ROWS_BETWEEN_REPORTS == 0 || bytes.size > UINT16_MAX) {
        s->progress.done = s->progress.changes;
        if (observer->progress)
            observer->progress(observer->context, &s->progress);
        if (observer_stops(observer))
            return fail(error, CF_ERROR_TEMPORARY, "the snapshot was stopped");
    }
    return put(s, CF_ROW, table, s->row, error);
}

/* Planning a query evaluates parts of the table's index and statistics expressions, with our rights. */
static bool choose_form(snapshot *s, const cf_table *table, copy_form *form, cf_error *error)
{
    capture *c = s->capture;
    trust_subject subject = {0};

    *form = copy_best_form(table);
    if (*form != COPY_QUERY)
        return true;
    if (!s->present.connection && !(session_open(&s->present, &c->server, SESSION_LASTING, error) &&
                                    session_set_encoding(&s->present, c->source.encoding, error)))
        return false;
    trust_add_table(&subject, table->schema, table->name, NULL);

    PGresult *result = trust_ask(&s->present, &subject, &s->trusted_roles, TRUST_TO_READ, error);
    bool done = result != NULL;

    if (PQntuples(result) > 0 && copy_needs_query(table)) {
        trust_fail(&s->present, result, error);
        done = with_prefix(error, "cannot copy table %s, which needs a query: ", table->label);
    }
    *form = PQntuples(result) > 0 ? COPY_TEXT : *form;
    PQclear(result);
    trust_subject_free(&subject);
    return done;
}

static bool copy_rows(snapshot *s, const cf_table *table, cf_error *error)
{
    session *sql = &s->capture->sql;
    copy_form form;

    if (!choose_form(s, table, &form, error))
        return false;
    /* The savepoint gives back the locks on indexes and TOAST tables. */
    buffer_string(&sql->sql, "ROLLBACK TO locked;");
    copy_append_statement(&sql->sql, table, form);
    if (!session_run_buffer(sql, error))
        return hint_at_access(s, error);
    /* The server sends each row as one message, and the header with the first. */
    for (int skipped = copy_header_size(form);; skipped = 0) {
        char *bytes;
        int size = session_next_row(sql, &bytes);

        if (size < 0)
            break;

        bool taken =
            take_row(s, table, form, (span){bytes + skipped, size > skipped ? (size_t)(size - skipped) : 0}, error);

        PQfreemem(bytes);
        if (!taken)
            return false;
    }

    return session_end_copy(sql, error) || with_prefix(error, "could not copy table %s: ", table->label);
}

static bool copy_tables(snapshot *s, cf_error *error)
{
    if (!session_run(&s->capture->sql, "SAVEPOINT locked", error) || !put(s, CF_BEGIN, NULL, NULL, error))
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        if (!put(s, CF_SCHEMA, table, NULL, error) ||
            (!table->partition_strategy && !(put(s, CF_REPLACE, table, NULL, error) && copy_rows(s, table, error))))
            return false;
    }
    return true;
}

static bool take_snapshot(snapshot *s, const char *exported, bool *changed, cf_error *error)
{
    session *sql = &s->capture->sql;

    buffer_string(&sql->sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ");
    escape_literal(&sql->sql, span_of(exported));

    /* A schema's name is not held by a table's lock, so the names are checked again at the end. */
    if (session_run_buffer(sql, error) && list_tables(s, error) && check_names(s->capture, error) &&
        lock_tables(s, error) && find_changed(s, changed, error) &&
        (*changed || (copy_tables(s, error) && find_changed(s, changed, error))))
        return session_run(sql, "ROLLBACK", error) && (*changed || put(s, CF_COMMIT, NULL, NULL, error));

    /* A table or schema is gone or renamed, another kind of object has its name, or the lock met DDL in a deadlock. */
    *changed =
        error_is(error, "42P01") || error_is(error, "3F000") || error_is(error, "42809") || error_is(error, "40P01");
    if (*changed)
        observer_log(s->capture->observer, "%s, so the snapshot starts again", error->message);
    return *changed && session_run(sql, "ROLLBACK", error);
}

bool snapshot_copy(capture *c, const char *exported, bool *changed, cf_error *error)
{
    const control *spool = &c->spool->control;
    snapshot *s = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->capture = c;
    s->transaction = (cf_transaction){.flags = CF_SNAPSHOT,
                                      .commit_lsn = spool->start_lsn,
                                      .end_lsn = spool->start_lsn,
                                      .time = spool->complete_time};
    observer_log(c->observer, "taking a snapshot at %s", cf_lsn_label(spool->start_lsn).text);

    /* A lock or a table's first row may take any time. */
    c->sql.patience_seconds = 0;

    bool done = trust_find_roles(&c->sql, c->options->trust, &s->trusted_roles, error) &&
                take_snapshot(s, exported, changed, error);

    c->sql.patience_seconds = c->server.patience_seconds;
    if (done && !*changed)
        observer_log(c->observer, "copied %llu rows of %zu tables", (unsigned long long)s->progress.changes,
                     BUFFER_COUNT(&s->tables, cf_table *));
    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&s->tables, const cf_table *)[i]);
    buffer_free(&s->tables);
    buffer_free(&s->oids);
    buffer_free(&s->trusted_roles);
    session_close(&s->present);
    arena_free(&s->scratch);
    free(s);
    return done;
}

bool report_keyless_tables(capture *c, cf_error *error)
{
    PGresult *result = session_query(
        &c->sql, error,
        "SELECT oid FROM pg_class c WHERE relkind = 'r' AND relpersistence = 'p' AND oid >= 16384"
        " AND relreplident <> 'f' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate"
        "  AND CASE relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END) ORDER BY oid",
        NULL);
    bool done = result != NULL;
    arena scratch = {0};
    int count = 0;

    for (int i = 0; done && count <= MOST_TABLES_NAMED && i < PQntuples(result); i++) {
        const cf_table *table;

        done = describe_selected(c, (uint32_t)field_number(result, i, 0), &scratch, &table, error);
        if (done && table && ++count <= MOST_TABLES_NAMED) {
            escape_qualified(&c->sql.sql, table->schema, table->name);
            observer_log(c->observer,
                         "warning: table %s has no replica identity, so its updates and deletes cannot be "
                         "replayed; give it a primary key, or run: ALTER TABLE %s REPLICA IDENTITY FULL;",
                         table->label, buffer_text(&c->sql.sql));
            buffer_reset(&c->sql.sql);
        }
        cf_table_release(table);
    }
    if (count > MOST_TABLES_NAMED)
        observer_log(c->observer, "warning: more tables have no replica identity");
    arena_free(&scratch);
    PQclear(result);
    return done;
}
