/* The tables as they stood where a slot starts, as one transaction. */
#include "capture/snapshot.h"

#include "base/escape.h"
#include "capture/copy.h"
#include "capture/sampling.h"
#include "capture/slot.h"
#include "client/catalog.h"
#include "client/trust.h"
#include "codec/table.h"
#include "schema/describe.h"
#include "schema/snapshot_objects.h"
#include "spool/snapshot.h"

#include <stdio.h>
#include <stdlib.h>

#define SQLSTATE_PROGRAM_LIMIT_EXCEEDED "54000"

enum { ROWS_BETWEEN_REPORTS = 4096 };

typedef struct snapshot {
    capture_source *source;
    session *sql;
    const cf_source *identity;
    spool_writer *spool;
    sampler *sequences;
    healer *healer;
    cf_selector *selector;
    buffer tables;   /* of const cf_table *, whose rows are copied */
    buffer released; /* the same, of those that leave the selection */
    buffer oids;     /* of uint32_t: those whose objects are described */
    buffer oid_array;
    map flaws; /* OID to a column_flaw, of the tables whose description was trimmed */
    snapshot_objects objects;
    cf_transaction transaction;
    cf_progress progress;
    session present; /* sees the catalogs as the planner does, and not as of the snapshot */
    buffer trusted_roles;
    arena scratch;
    cf_value row[CF_MAX_COLUMNS];
} snapshot;

/* A partition may have come while the spool took nothing of it. */
static bool inherit_holds(snapshot *s, const cf_table *table, cf_error *error)
{
    for (int i = 0; s->healer && i < table->ancestor_count; i++) {
        uint32_t oid = table->ancestors[i].oid;
        cf_table ancestor;
        cf_column *columns;

        if (map_get(&spool_control(s->spool)->ledger.held, oid) &&
            (!session_describe(s->sql, oid, false, &s->scratch, &ancestor, &columns, error) ||
             (columns && !selector_inherit_holds(s->selector, &ancestor, table, error))))
            return false;
    }
    return true;
}

static bool find_table(void *context, uint32_t oid, cf_table *description, cf_column **columns, cf_error *error)
{
    snapshot *s = context;

    arena_reset(&s->scratch);
    return session_describe(s->sql, oid, false, &s->scratch, description, columns, error) &&
           (!*columns || inherit_holds(s, description, error));
}

static bool fit_description(snapshot *s, const cf_table *description, cf_column *columns, cf_error *error)
{
    for (column_flaw flaw; s->identity->format >= 2 && describe_trim(description, columns, &flaw);) {
        column_flaw *kept = map_ensure(&s->flaws, description->oid, sizeof flaw, error);

        if (!kept)
            return false;
        *kept = flaw;
    }
    return true;
}

static bool keep_table(snapshot *s, buffer *list, cf_selector *selector, cf_table *description, cf_column *columns,
                       cf_error *error)
{
    bool is_ready = (buffer_reserve(list, sizeof(cf_table *)) || fail_memory(error)) &&
                    selector_exclude_columns(selector, description, columns, error) &&
                    fit_description(s, description, columns, error);
    const cf_table *table = is_ready ? cf_table_create(description, error) : NULL;

    buffer_append(list, &table, table ? sizeof(cf_table *) : 0);
    return table != NULL;
}

static bool list_table(snapshot *s, uint32_t oid, uint64_t rows, cf_error *error)
{
    cf_table description;
    cf_column *columns;

    if (!find_table(s, oid, &description, &columns, error))
        return false;
    if (!columns || schema_is_reserved(description.schema))
        return true;

    bool is_selected = selector_takes_name(s->selector, &description);
    healer_verdict verdict = s->healer     ? healer_judge(s->healer, &description)
                             : is_selected ? HEALER_COPIES
                                           : HEALER_PASSES;

    if (verdict == HEALER_COPIES || (is_selected && !s->objects.only_of_tables))
        BUFFER_PUSH(&s->oids, oid);
    if (verdict != HEALER_COPIES)
        return verdict == HEALER_PASSES ||
               keep_table(s, &s->released, s->healer->decoding, &description, columns, error);
    buffer_printf(&s->oid_array, "%s%u", s->tables.size ? "," : "", oid);
    s->progress.total += description.partition_strategy ? 0 : rows;
    return keep_table(s, &s->tables, s->selector, &description, columns, error);
}

static bool list_tables(snapshot *s, cf_error *error)
{
    PGresult *result = session_query(s->sql, error, SNAPSHOT_TABLES_SQL, NULL);
    bool done = result != NULL;

    buffer_char(&s->oid_array, '{');
    for (int i = 0; done && i < PQntuples(result); i++) {
        uint32_t oid = (uint32_t)field_number(result, i, 0);

        done =
            (s->healer && !healer_may_concern(s->healer, oid)) || list_table(s, oid, field_number(result, i, 2), error);
    }
    buffer_char(&s->oid_array, '}');
    PQclear(result);

    const char *unmatched = done && !s->objects.only_of_tables ? cf_selector_unmatched(s->selector) : NULL;

    if (unmatched)
        observer_log(s->source->observer, "warning: %s yet", unmatched);
    return done && buffer_check(&s->oids, error) && buffer_check(&s->oid_array, error) &&
           (!s->healer || healer_check_request(s->healer, error));
}

static bool hint_at_access(const snapshot *s, cf_error *error)
{
    session *sql = s->sql;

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
    session *sql = s->sql;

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
    PGresult *result = session_query(s->sql, error, SNAPSHOT_CHANGED_SQL, buffer_text(&s->oid_array), NULL);

    *changed = PQntuples(result) > 0;
    if (*changed)
        observer_log(s->source->observer, "table %s was changed by DDL, so the snapshot starts again",
                     PQgetvalue(result, 0, 0));
    PQclear(result);
    return result != NULL;
}

static bool put_change(void *context, const cf_change *bare, cf_error *error)
{
    snapshot *s = context;
    cf_change change = *bare;

    change.source = s->identity;
    change.transaction = &s->transaction;
    return s->healer ? healer_write(s->healer, bare, error) : spool_write(s->spool, &change, error);
}

static bool put(snapshot *s, cf_op op, const cf_table *table, const cf_value *row, cf_error *error)
{
    return put_change(s, &(cf_change){.op = op, .table = table, .new_row = row}, error);
}

/* The savepoint gives back the locks that printing takes. */
static bool ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    snapshot *s = context;

    if (observer_stops(s->source->observer))
        return fail(error, CF_ERROR_TEMPORARY, "the snapshot was stopped");

    bool done = session_ask_catalog(s->sql, request, error);

    return (done || snapshot_may_ask_on(error)) && session_run(s->sql, "ROLLBACK TO locked", error) && done;
}

static bool take_row(snapshot *s, const cf_table *table, copy_form form, span bytes, cf_error *error)
{
    const cf_observer *observer = s->source->observer;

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
    trust_subject subject = {0};

    *form = copy_best_form(table);
    if (*form != COPY_QUERY)
        return true;
    if (!s->present.connection && !(session_open(&s->present, &s->source->server.address, SESSION_LASTING, error) &&
                                    session_set_encoding(&s->present, s->source->server.identity.encoding, error)))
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
    session *sql = s->sql;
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

static bool check_description(const snapshot *s, const cf_table *table, cf_error *error)
{
    const column_flaw *flaw = map_get(&s->flaws, table->oid);
    char why[sizeof error->message];

    if (!flaw)
        return true;
    snprintf(why, sizeof why, "column %s: %s", table_column_label(table, table_column_numbered(table, flaw->number)),
             flaw->why);
    return snapshot_fail_table(table, why, SQLSTATE_PROGRAM_LIMIT_EXCEEDED, error);
}

/* One table must not keep the others stale. */
static bool copy_table(snapshot *s, const cf_table *table, cf_error *error)
{
    if (put(s, CF_REPLACE, table, NULL, error) && check_description(s, table, error) && copy_rows(s, table, error))
        return true;
    return s->healer && !snapshot_met_ddl(error) && healer_may_give_up(s->healer, table, error) &&
           healer_give_up(s->healer, table, error, error) && session_run(s->sql, "ROLLBACK TO locked", error);
}

static bool describe_schema(snapshot *s, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->released, cf_table *); i++)
        if (!put_change(s,
                        &(cf_change){.op = CF_SCHEMA,
                                     .flags = CF_LEFT,
                                     .table = BUFFER_ITEMS(&s->released, const cf_table *)[i]},
                        error))
            return false;
    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++)
        if (!put(s, CF_SCHEMA, BUFFER_ITEMS(&s->tables, const cf_table *)[i], NULL, error))
            return false;
    return snapshot_send_objects(&s->objects, &s->oids, error) && sampler_list(s->sequences, ask_catalog, s, error);
}

static bool copy_tables(snapshot *s, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        if ((s->identity->format < 2 && !put(s, CF_SCHEMA, table, NULL, error)) ||
            (!table->partition_strategy && !copy_table(s, table, error)))
            return false;
    }
    return snapshot_check_types(&s->objects, &s->oids, error);
}

static bool write_tables(snapshot *s, bool *changed, cf_error *error)
{
    const char *spoiled_by = s->objects.spoiled_by;

    if (!session_run(s->sql, "SAVEPOINT locked", error) || (!s->healer && !put(s, CF_BEGIN, NULL, NULL, error)) ||
        (s->identity->format >= 2 && !describe_schema(s, error)) || (!*spoiled_by && !copy_tables(s, error)))
        return false;
    *changed = *spoiled_by;
    if (*changed)
        observer_log(s->source->observer, "%s was changed by DDL, so the snapshot starts again", spoiled_by);

    /* A schema's name is not held by a table's lock, so the names are checked again at the end. */
    return *changed || find_changed(s, changed, error);
}

static bool finish(snapshot *s, cf_error *error)
{
    return (s->identity->format < 2 || (s->healer && !healer_has_news(s->healer)) ||
            (sampling_read(s->sql, s->sequences, error) && sampler_write_all(s->sequences, put_change, s, error))) &&
           (s->healer ? healer_commit(s->healer, error) : put(s, CF_COMMIT, NULL, NULL, error));
}

static bool take_snapshot(snapshot *s, bool *changed, cf_error *error)
{
    session *sql = s->sql;

    if (list_tables(s, error) && lock_tables(s, error) && find_changed(s, changed, error) &&
        (*changed || write_tables(s, changed, error)))
        return session_run(sql, "ROLLBACK", error) && (*changed || finish(s, error));
    *changed = snapshot_met_ddl(error);
    if (*changed)
        observer_log(s->source->observer, "%s, so the snapshot starts again", error->message);
    return *changed && session_run(sql, "ROLLBACK", error);
}

bool snapshot_open(capture_source *source, snapshot_slot *slot, cf_error *error)
{
    session *sql = &source->server.sql;

    snprintf(slot->name, sizeof slot->name, "changecat_%d", PQbackendPID(source->server.replication.connection));

    /* The snapshot must be imported before the slot's connection is used again. */
    PGresult *created = slot_create(source, slot->name, true, error);
    bool done = created && server_now(&source->server, &slot->time, error);

    if (done) {
        slot->lsn = field_lsn(created, 0, 1);
        buffer_string(&sql->sql, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT ");
        escape_literal(&sql->sql, span_of(PQgetvalue(created, 0, 2)));
    }
    PQclear(created);
    return done && session_run_buffer(sql, error);
}

bool snapshot_close(capture_source *source, const snapshot_slot *slot, bool keeps, cf_error *error)
{
    if (keeps && !slot_copy(source, slot->name, error))
        return false;
    buffer_printf(&source->server.replication.sql, "DROP_REPLICATION_SLOT \"%s\"", slot->name);
    return session_run_buffer(&source->server.replication, error);
}

static void release_tables(buffer *tables)
{
    for (size_t i = 0; i < BUFFER_COUNT(tables, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(tables, const cf_table *)[i]);
    buffer_free(tables);
}

bool snapshot_copy(const snapshot_job *job, bool *changed, cf_error *error)
{
    capture_source *source = job->source;
    snapshot *s = allocate(sizeof *s, error);

    if (!s)
        return false;
    s->source = source;
    s->sql = &source->server.sql;
    s->spool = job->spool;
    s->sequences = job->sequences;
    s->healer = job->healer;
    s->identity = s->healer ? &s->healer->source : &spool_control(s->spool)->source;
    s->selector = s->healer ? s->healer->selector : source->selection.selector;
    s->transaction = s->healer ? s->healer->transaction : snapshot_transaction(spool_control(s->spool));
    s->objects = (snapshot_objects){.describer = {.ask = ask_catalog, .context = s},
                                    .selection = {.selector = s->selector, .find_table = find_table, .context = s},
                                    .sink = put_change,
                                    .sink_context = s,
                                    .only_of_tables = s->healer && !healer_takes_all_objects(s->healer)};
    observer_log(source->observer, "taking a snapshot at %s", cf_lsn_label(s->transaction.end_lsn).text);

    /* A lock or a table's first row may take any time. */
    s->sql->patience_seconds = 0;

    bool done = trust_find_roles(s->sql, job->trust, &s->trusted_roles, error) && take_snapshot(s, changed, error);

    s->sql->patience_seconds = source->server.address.patience_seconds;

    size_t table_count = BUFFER_COUNT(&s->tables, cf_table *);

    if (done && !*changed && table_count > 0)
        observer_log(source->observer, "copied %llu row%s of %zu table%s", (unsigned long long)s->progress.changes,
                     s->progress.changes == 1 ? "" : "s", table_count, table_count == 1 ? "" : "s");
    release_tables(&s->tables);
    release_tables(&s->released);
    buffer_free(&s->oids);
    buffer_free(&s->oid_array);
    map_free(&s->flaws, free);
    snapshot_objects_free(&s->objects);
    buffer_free(&s->trusted_roles);
    session_close(&s->present);
    arena_free(&s->scratch);
    free(s);
    return done;
}
