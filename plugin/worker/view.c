/* The view "spools", and read_spool. */
#include "worker/worker_spool.h"

#include "change_rows.h"
#include "report.h"

#include "codec/change.h"
#include "spool/reading.h"
#include "spool/selection.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

/* Version 0.1.0 of the extension ends at LAST_ERROR. */
enum {
    NAME,
    STATE,
    DIRECTORY,
    TABLES,
    TEMPORARY,
    PID,
    POSITION,
    LAG,
    BATCHES,
    BYTES,
    LAST_ERROR,
    SELECTION,
    EPOCH,
    STALE,
    HEALING_PROBLEM,
    COLUMN_COUNT
};

static const char *state_of(const worker_spool *spool)
{
    static const char *const phases[] = {
        [PHASE_STARTING] = "starting", [PHASE_COPYING] = "snapshot", [PHASE_STREAMING] = "streaming"};

    if (spool->running)
        return phases[(size_t)spool->note.phase < lengthof(phases) ? spool->note.phase : 0];
    return spool->note.sqlstate ? "failed" : "stopped";
}

static Datum text_of(const char *utf8)
{
    return CStringGetTextDatum(utf8_to_server(utf8));
}

/* These three give 0 for NULL. */
static Datum tables_of(const control *c)
{
    ArrayBuildState *names = NULL;

    for (size_t i = 0; i < c->option_count; i++)
        if (strcmp(c->options[i].name, "tables") == 0)
            names = accumArrayResult(names, text_of(c->options[i].value), false, TEXTOID, CurrentMemoryContext);
    return names ? makeArrayResult(names, CurrentMemoryContext) : 0;
}

static void push_text(JsonbParseState **state, JsonbIteratorToken token, const char *utf8)
{
    char *text = utf8_to_server(utf8);

    pushJsonbValue(state, token,
                   &(JsonbValue){.type = jbvString, .val.string = {.len = (int)strlen(text), .val = text}});
}

static Datum stale_tables_of(const control *c)
{
    JsonbParseState *state = NULL;
    const cf_stale_table *stale;

    if (c->ledger.stale.count == 0)
        return 0;
    pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
    for (size_t at = 0; (stale = map_next(&c->ledger.stale, &at));) {
        push_text(&state, WJB_KEY, stale->name);
        push_text(&state, WJB_VALUE, stale->reason);
    }
    return JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}

static Datum healing_problem_of(const control *c)
{
    cf_error problem;

    if (!spool_find_healing_problem(c, &problem))
        return 0;

    const char *hint = report_hint(&problem);

    return text_of(psprintf("%s%s%s", problem.message, *hint ? ". " : "", hint));
}

static void add_row(ReturnSetInfo *result, const worker_spool *spool)
{
    const control *c = &spool->control;
    XLogRecPtr end = compat_wal_end(NULL);
    listing files;
    cf_error error;

    report_unless(spool_list(spool->directory, &files, &error), &error);

    Datum values[COLUMN_COUNT] = {
        [NAME] = CStringGetTextDatum(spool->name),
        [STATE] = CStringGetTextDatum(state_of(spool)),
        [DIRECTORY] = CStringGetTextDatum(spool->directory),
        [TABLES] = tables_of(c),
        [TEMPORARY] = BoolGetDatum(spool->note.session_pid != 0),
        [PID] = Int32GetDatum(spool->worker_pid),
        [POSITION] = LSNGetDatum(c->complete_lsn),
        [LAG] = Int64GetDatum(end > c->complete_lsn ? (int64)(end - c->complete_lsn) : 0),
        [BATCHES] = Int64GetDatum(files.last ? (int64)(files.last - files.first + 1) : 0),
        [BYTES] = Int64GetDatum((int64)spool_size(spool->directory)),
        [LAST_ERROR] = CStringGetTextDatum(spool->note.message),
        [SELECTION] = text_of(spool_wanted_selection(c)),
        [EPOCH] = Int32GetDatum((int32)c->source.epoch),
        [STALE] = stale_tables_of(c),
        [HEALING_PROBLEM] = healing_problem_of(c),
    };
    bool nulls[COLUMN_COUNT] = {[TABLES] = !values[TABLES],
                                [PID] = !spool->worker_pid,
                                [POSITION] = !c->ready,
                                [LAG] = !c->ready,
                                [LAST_ERROR] = !spool->note.sqlstate,
                                [SELECTION] = !*spool_wanted_selection(c),
                                [STALE] = !values[STALE],
                                [HEALING_PROBLEM] = !values[HEALING_PROBLEM]};
    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_list_spools);

Datum pgrepack_fmt_list_spools(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = compat_materialize(fcinfo);
    ListCell *cell;

    foreach (cell, spool_names()) {
        worker_spool *spool = worker_spool_find(lfirst(cell));

        if (worker_spool_is_orphan(spool))
            worker_spool_delete_orphan(spool);
        else if (spool->control.exists && !spool->note.dropped &&
                 source_present_oid(&spool->control.source) == MyDatabaseId)
            add_row(result, spool);
    }
    return 0;
}

static bool ends_in_ago(const char *text)
{
    size_t length = strlen(text);

    while (length > 0 && isspace((unsigned char)text[length - 1]))
        length--;
    return length >= 3 && pg_strncasecmp(text + length - 3, "ago", 3) == 0 &&
           !memchr(text, '/', length); /* as in America/Chicago */
}

/* A time is read as the server reads it, in the session's zone. The server has no relative times. */
static cf_time time_of(const char *typed)
{
    cf_time time;
    cf_error error;

    if (!ends_in_ago(typed))
        return DatumGetTimestampTz(DirectFunctionCall3(timestamptz_in, CStringGetDatum(typed), 0, Int32GetDatum(-1)));
    report_unless(cf_time_parse(server_to_utf8(typed), &time, &error), &error);
    return time;
}

static void set_bound(cf_selector *selector, cf_rule rule, FunctionCallInfo fcinfo, int argument)
{
    Oid type = get_fn_expr_argtype(fcinfo->flinfo, argument);
    bound b = {.given = true, .is_time = type == TIMESTAMPTZOID};
    cf_error error;

    if (PG_ARGISNULL(argument))
        return;
    if (type == TEXTOID) {
        char *typed = text_to_cstring(PG_GETARG_TEXT_PP(argument));

        b.is_time = !cf_lsn_parse(typed, &b.lsn);
        if (b.is_time)
            b.time = time_of(typed);
    } else {
        b.lsn = PG_GETARG_LSN(argument);
        b.time = PG_GETARG_TIMESTAMPTZ(argument);
    }
    report_unless(selector_set_bound(selector, rule, b, &error), &error);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_read_spool);

Datum pgrepack_fmt_read_spool(PG_FUNCTION_ARGS)
{
    const worker_spool *spool = worker_spool_open(fcinfo);
    sql_reader *r = sql_reader_create(CurrentMemoryContext);
    cf_error error;

    set_bound(r->selector, CF_START, fcinfo, 1);
    set_bound(r->selector, CF_END, fcinfo, 2);
    sql_reader_open(r);
    report_unless(cf_reader_add_path(r->reader, spool->directory, &error) && return_changes(fcinfo, r->reader, &error),
                  &error);
    return 0;
}
