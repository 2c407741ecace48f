/* The tables as they stood where a slot starts, as one transaction. */
#include "capture/snapshot.h"

#include "base/escape.h"
#include "capture/sampling.h"
#include "capture/snapshot_baseline.h"
#include "capture/snapshot_rows.h"
#include "client/catalog.h"
#include "codec/table.h"
#include "schema/describe.h"
#include "schema/snapshot_objects.h"
#include "spool/snapshot.h"

#include <stdio.h>
#include <stdlib.h>

#define SQLSTATE_PROGRAM_LIMIT_EXCEEDED "54000"

typedef struct snapshot {
    const snapshot_job *job;
    capture_source *source;
    session *sql;
    const cf_source *identity;
    spool_writer *spool;
    sampler *sequences;
    healer *healer;
    cf_selector *selector;
    buffer tables;   /* of const cf_table *, whose rows are copied */
    buffer released; /* the same, of those that leave the selection */
    buffer passed;   /* with pgoutput, of the other selected ones */
    buffer oids;     /* of uint32_t: those whose objects are described */
    buffer oid_array;
    map flaws; /* OID to a column_flaw, of the tables whose description was trimmed */
    snapshot_objects objects;
    cf_transaction transaction;
    snapshot_baseline baseline; /* its source is NULL but with pgoutput */
    copy_guard guard;
    snapshot_rows rows;
    arena scratch;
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

    if (table && s->healer)
        table = succession_share(&s->healer->succession, table);
    buffer_append(list, &table, table ? sizeof(cf_table *) : 0);
    return table != NULL;
}

static bool list_table(snapshot *s, const catalog_batch *batch, int place, uint64_t rows, cf_error *error)
{
    uint32_t oid = batch->oids[place];
    cf_table description;
    cf_column *columns;

    arena_reset(&s->scratch);
    if (!catalog_batch_describe(batch, place, s->sql, &s->scratch, &description, &columns, error) ||
        (columns && !inherit_holds(s, &description, error)))
        return false;
    if (!columns || schema_is_reserved(description.schema))
        return true;

    bool is_selected = selector_takes_name(s->selector, &description);

    if (s->healer && s->baseline.source && !snapshot_baseline_doubt(&s->baseline, s->healer, oid, is_selected, error))
        return false;

    healer_verdict verdict = s->healer                                  ? healer_judge(s->healer, &description)
                             : is_selected && !s->job->is_only_baseline ? HEALER_COPIES
                                                                        : HEALER_PASSES;

    if (verdict == HEALER_COPIES || (is_selected && !s->objects.only_of_tables))
        BUFFER_PUSH(&s->oids, oid);
    if (verdict == HEALER_PASSES && is_selected && s->baseline.source)
        return keep_table(s, &s->passed, s->selector, &description, columns, error);
    if (verdict != HEALER_COPIES)
        return verdict == HEALER_PASSES ||
               keep_table(s, &s->released, s->healer->decoding, &description, columns, error);
    buffer_printf(&s->oid_array, "%s%u", s->tables.size ? "," : "", oid);
    s->rows.progress.total += description.partition_strategy ? 0 : rows;
    return keep_table(s, &s->tables, s->selector, &description, columns, error);
}

/* Goes on from row `*at` of SNAPSHOT_TABLES_SQL. */
static bool list_batch(snapshot *s, const PGresult *all, int *at, cf_error *error)
{
    catalog_batch batch = {0};
    uint64_t rows[CATALOG_BATCH_SIZE] = {0};

    for (; *at < PQntuples(all) && batch.count < CATALOG_BATCH_SIZE; ++*at) {
        batch.oids[batch.count] = (uint32_t)field_number(all, *at, 0);
        rows[batch.count] = field_number(all, *at, 2);
        batch.count += !s->healer || healer_may_concern(s->healer, batch.oids[batch.count]);
    }

    bool done = catalog_batch_fetch(&batch, s->sql, error);

    for (int i = 0; done && i < batch.count; i++)
        done = list_table(s, &batch, i, rows[i], error);
    catalog_batch_clear(&batch);
    return done;
}

static bool list_tables(snapshot *s, cf_error *error)
{
    PGresult *result = session_query(s->sql, error, SNAPSHOT_TABLES_SQL, NULL);
    bool done = result != NULL;

    buffer_char(&s->oid_array, '{');
    for (int at = 0; done && at < PQntuples(result);)
        done = list_batch(s, result, &at, error);
    buffer_char(&s->oid_array, '}');
    PQclear(result);
    baseline_free(&s->baseline.last); /* it makes room for the objects */

    const char *unmatched = done && !s->objects.only_of_tables ? cf_selector_unmatched(s->selector) : NULL;

    if (unmatched)
        observer_log(s->source->observer, "warning: %s yet", unmatched);
    return done && buffer_check(&s->oids, error) && buffer_check(&s->oid_array, error) &&
           (!s->healer || healer_check_request(s->healer, error));
}

static bool lock_tables(snapshot *s, cf_error *error)
{
    session *sql = s->sql;

    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        /* One that is not published will not be read, and the role may have no right to it. */
        if (!snapshot_baseline_check(&s->baseline, table, &(cf_error){0}))
            continue;
        buffer_string(&sql->sql, sql->sql.size ? ", ONLY " : "LOCK TABLE ONLY ");
        escape_qualified(&sql->sql, table->schema, table->name);
    }
    buffer_string(&sql->sql, sql->sql.size ? " IN ACCESS SHARE MODE" : "SELECT");

    return session_run_buffer(sql, error) || copy_hint_at_access(sql, error);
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
    if (change.op == CF_OBJECT && s->baseline.source && !baseline_write(&s->baseline.next, bare, error))
        return false;
    if (s->job->is_only_baseline)
        return true;
    return s->healer ? healer_write(s->healer, bare, error) : spool_write(s->spool, &change, error);
}

static bool put(snapshot *s, cf_op op, const cf_table *table, cf_error *error)
{
    return put_change(s, &(cf_change){.op = op, .table = table}, error);
}

/* The savepoint gives back the locks that printing takes. */
static bool ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    snapshot *s = context;

    if (!copy_may_go_on(s->source->observer, error))
        return false;
    rows_note_progress(&s->rows);

    bool done = session_ask_catalog(s->sql, request, error);

    return (done || snapshot_may_ask_on(error)) && session_run(s->sql, "ROLLBACK TO locked", error) && done;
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
    if (!put(s, CF_REPLACE, table, error))
        return false;
    if (s->healer && !snapshot_baseline_check(&s->baseline, table, error))
        return healer_give_up(s->healer, table, error, error);
    if (check_description(s, table, error) && rows_copy(&s->rows, table, error))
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
        if (!put(s, CF_SCHEMA, BUFFER_ITEMS(&s->tables, const cf_table *)[i], error))
            return false;
    return snapshot_send_objects(&s->objects, &s->oids, error) &&
           (s->job->is_only_baseline || sampler_list(s->sequences, ask_catalog, s, error));
}

static bool copy_tables(snapshot *s, cf_error *error)
{
    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        if ((s->identity->format < 2 && !put(s, CF_SCHEMA, table, error)) ||
            (!table->partition_strategy && !copy_table(s, table, error)))
            return false;
    }
    return snapshot_check_types(&s->objects, &s->oids, error);
}

/* They copy while the schema is described. */
static bool start_helpers(snapshot *s, cf_error *error)
{
    buffer with_rows = {0};

    for (size_t i = 0; i < BUFFER_COUNT(&s->tables, cf_table *); i++) {
        const cf_table *table = BUFFER_ITEMS(&s->tables, const cf_table *)[i];

        if (!table->partition_strategy && !map_get(&s->flaws, table->oid) &&
            snapshot_baseline_check(&s->baseline, table, &(cf_error){0}))
            buffer_append(&with_rows, &table, sizeof(cf_table *));
    }

    bool done = buffer_check(&with_rows, error) &&
                rows_start_helpers(&s->rows, &with_rows, s->job->jobs, &s->transaction, error);

    buffer_free(&with_rows);
    return done;
}

static bool write_tables(snapshot *s, bool *changed, cf_error *error)
{
    const char *spoiled_by = s->objects.spoiled_by;

    if ((s->job->jobs > 1 && !start_helpers(s, error)) || !session_run(s->sql, "SAVEPOINT locked", error) ||
        (!s->healer && !put(s, CF_BEGIN, NULL, error)) || (s->identity->format >= 2 && !describe_schema(s, error)) ||
        (!*spoiled_by && !copy_tables(s, error)))
        return false;
    *changed = *spoiled_by;
    if (*changed)
        observer_log(s->source->observer, "%s was changed by DDL, so the snapshot starts again", spoiled_by);

    /* A schema's name is not held by a table's lock, so the names are checked again at the end. */
    return *changed || find_changed(s, changed, error);
}

static bool finish(snapshot *s, cf_error *error)
{
    if (s->baseline.source && !baseline_finish(&s->baseline.next, error))
        return false;
    if (s->job->is_only_baseline)
        return true;
    return (s->identity->format < 2 || (s->healer && !healer_has_news(s->healer)) ||
            (sampling_read(s->sql, s->sequences, error) && sampler_write_all(s->sequences, put_change, s, error))) &&
           (s->healer ? healer_commit(s->healer, error) : put(s, CF_COMMIT, NULL, error));
}

/* The first snapshot can leave no table stale, so it fails before it copies any. */
static bool check_first_tables(const snapshot *s, cf_error *error)
{
    for (size_t i = 0; !s->healer && i < BUFFER_COUNT(&s->tables, cf_table *); i++)
        if (!snapshot_baseline_check(&s->baseline, BUFFER_ITEMS(&s->tables, const cf_table *)[i], error))
            return false;
    return true;
}

static bool take_snapshot(snapshot *s, bool *changed, cf_error *error)
{
    session *sql = s->sql;
    snapshot_baseline *b = &s->baseline;
    bool done = (!b->source || snapshot_baseline_begin(b, s->job, s->identity, s->transaction.end_lsn, error)) &&
                list_tables(s, error) && (!b->source || snapshot_baseline_find_listings(b, sql, &s->tables, error)) &&
                lock_tables(s, error) && find_changed(s, changed, error) &&
                (!b->source || (snapshot_baseline_describe(b, &s->tables, changed, error) &&
                                snapshot_baseline_describe(b, &s->passed, changed, error))) &&
                (*changed || (check_first_tables(s, error) && write_tables(s, changed, error)));

    rows_end(&s->rows);
    if (done)
        return session_run(sql, "ROLLBACK", error) && (*changed || finish(s, error));
    *changed = snapshot_met_ddl(error);
    if (*changed)
        observer_log(s->source->observer, "%s, so the snapshot starts again", error->message);
    return *changed && session_run(sql, "ROLLBACK", error);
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
    s->job = job;
    s->baseline.source = job->main->publication ? job->main : NULL;
    s->source = source;
    s->sql = &source->server.sql;
    s->spool = job->spool;
    s->sequences = &job->main->sequences;
    s->healer = job->healer;
    s->identity = s->healer ? &s->healer->source : &spool_control(s->spool)->source;
    s->selector = s->healer ? s->healer->selector : source->selection.selector;
    s->transaction = s->healer ? s->healer->transaction : snapshot_transaction(spool_control(s->spool));
    s->objects = (snapshot_objects){.describer = {.ask = ask_catalog, .context = s},
                                    .selection = {.selector = s->selector, .find_table = find_table, .context = s},
                                    .sink = put_change,
                                    .sink_context = s,
                                    .only_of_tables = s->healer && !healer_takes_all_objects(s->healer)};
    s->rows.server = &source->server;
    s->rows.observer = source->observer;
    s->rows.spool = s->spool;
    s->rows.guard = &s->guard;
    s->rows.sink = put_change;
    s->rows.sink_context = s;
    if (!job->is_only_baseline)
        observer_log(source->observer, "taking a snapshot at %s", cf_lsn_label(s->transaction.end_lsn).text);

    /* A lock or a table's first row may take any time. */
    s->sql->patience_seconds = 0;

    bool done = copy_guard_init(&s->guard, &source->server, job->trust, error) && take_snapshot(s, changed, error);

    s->sql->patience_seconds = source->server.address.patience_seconds;

    size_t table_count = BUFFER_COUNT(&s->tables, cf_table *);
    unsigned long long row_count = s->rows.progress.changes;

    if (done && !*changed && table_count > 0)
        observer_log(source->observer, "copied %llu row%s of %zu table%s", row_count, row_count == 1 ? "" : "s",
                     table_count, table_count == 1 ? "" : "s");
    release_tables(&s->tables);
    release_tables(&s->released);
    release_tables(&s->passed);
    snapshot_baseline_free(&s->baseline);
    buffer_free(&s->oids);
    buffer_free(&s->oid_array);
    map_free(&s->flaws, free);
    snapshot_objects_free(&s->objects);
    copy_guard_free(&s->guard);
    arena_free(&s->scratch);
    free(s);
    return done;
}
