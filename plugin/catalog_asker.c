/* Runs catalog queries with kept plans, whose cost does not follow the size of the catalogs. */
#include "catalog_asker.h"

#include "catcher.h"
#include "sync_standby.h"

#include "base/error.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* Well below the usual deadlock_timeout, so that we give way before a user's transaction is made the victim. */
#define LOCK_PATIENCE "100ms"

typedef struct kept_plan {
    struct kept_plan *next;
    const named_query *query;
    SPIPlanPtr plan;
} kept_plan;

static kept_plan *kept_plans;

/* What remains are nested loops over index lookups, whatever the statistics say. */
static const char *const switched_off[] = {"jit",
                                           "enable_seqscan",
                                           "enable_bitmapscan",
                                           "enable_indexonlyscan",
                                           "enable_hashjoin",
                                           "enable_mergejoin",
                                           "enable_material",
                                           "enable_memoize"};
static const char *const switched_on[] = {"enable_indexscan", "enable_nestloop", "enable_sort"};

static void set_for_now(const char *name, const char *value)
{
    set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static SPIPlanPtr plan_of(const named_query *query, int parameter_count)
{
    for (const kept_plan *kept = kept_plans; kept; kept = kept->next)
        if (kept->query == query)
            return kept->plan;

    Oid types[MOST_CATALOG_PARAMETERS] = {TEXTOID, TEXTOID, TEXTOID};
    SPIPlanPtr plan = SPI_prepare_cursor(query->sql, parameter_count, types, CURSOR_OPT_GENERIC_PLAN);

    if (!plan || SPI_keepplan(plan) != 0)
        elog(ERROR, "could not prepare catalog query \"%s\"", query->name);

    kept_plan *kept = MemoryContextAlloc(TopMemoryContext, sizeof *kept);
    *kept = (kept_plan){kept_plans, query, plan};
    kept_plans = kept;
    return plan;
}

static void execute(const catalog_request *request)
{
    Datum parameters[MOST_CATALOG_PARAMETERS];
    int count = 0;
    int nest_level = NewGUCNestLevel();

    for (size_t i = 0; i < lengthof(switched_off); i++)
        set_for_now(switched_off[i], "off");
    for (size_t i = 0; i < lengthof(switched_on); i++)
        set_for_now(switched_on[i], "on");
    if (HistoricSnapshotActive())
        set_for_now("lock_timeout", LOCK_PATIENCE);
    for (; count < MOST_CATALOG_PARAMETERS && request->parameters[count]; count++)
        parameters[count] = CStringGetTextDatum(request->parameters[count]);
    if (SPI_execute_plan(plan_of(request->query, count), parameters, NULL, true, 0) != SPI_OK_SELECT ||
        SPI_tuptable->tupdesc->natts > MOST_CATALOG_FIELDS)
        elog(ERROR, "could not run catalog query \"%s\"", request->query->name);
    AtEOXact_GUC(true, nest_level);
}

static bool hand_over_rows(const catalog_request *request, cf_error *error)
{
    const SPITupleTable *result = SPI_tuptable;
    MemoryContext row_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt row", ALLOCSET_DEFAULT_SIZES);
    catalog_row row = {.width = result->tupdesc->natts};
    bool taken = true;

    MemoryContextSwitchTo(row_memory);
    for (uint64 i = 0; taken && i < result->numvals; i++) {
        for (int field = 0; field < row.width; field++)
            row.fields[field] = (cf_trait){NameStr(TupleDescAttr(result->tupdesc, field)->attname),
                                           SPI_getvalue(result->vals[i], result->tupdesc, field + 1)};
        taken = request->take(request->taker, &row, error);
        MemoryContextReset(row_memory);
    }
    return taken;
}

static bool ask(const catalog_request *request, cf_error *error)
{
    PushActiveSnapshot(HistoricSnapshotActive() ? GetCatalogSnapshot(RelationRelationId)
                       : ActiveSnapshotSet()    ? GetActiveSnapshot()
                                                : GetTransactionSnapshot());
    SPI_connect();
    execute(request);

    bool taken = hand_over_rows(request, error);
    SPI_finish();
    PopActiveSnapshot();
    return taken;
}

static bool would_recur(int state)
{
    int category = ERRCODE_TO_CATEGORY(state);

    return state == ERRCODE_INTERNAL_ERROR || state == ERRCODE_UNDEFINED_FILE || category == ERRCODE_DATA_EXCEPTION ||
           category == ERRCODE_PROGRAM_LIMIT_EXCEEDED || category == ERRCODE_FEATURE_NOT_SUPPORTED ||
           (category == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION && state != ERRCODE_INSUFFICIENT_PRIVILEGE);
}

typedef struct question {
    const catalog_request *request;
    cf_error *error;
    bool taken;
} question;

static void put_question(void *context)
{
    question *q = context;

    q->taken = ask(q->request, q->error);
}

/* The server's printing functions lock the tables that they name. The subtransaction's end gives those locks back. */
ErrorData *ask_in_subtransaction(const catalog_request *request, bool *taken, cf_error *error)
{
    question q = {request, error, false};
    ErrorData *thrown = catch_in_subtransaction(put_question, &q);

    *taken = q.taken;
    return thrown;
}

bool server_ask_catalog(void *context, const catalog_request *request, cf_error *error)
{
    const heartbeat *heart = context;
    XLogRecPtr oldest_commit = InvalidXLogRecPtr;
    bool taken = false;

    if (!HistoricSnapshotActive())
        return ask(request, error);
    for (;;) {
        if (heart)
            heart->beat(heart->context);

        ErrorData *thrown = ask_in_subtransaction(request, &taken, error);
        if (!thrown)
            return taken;
        if (would_recur(thrown->sqlerrcode))
            return fail(error, CF_ERROR_DAMAGED, "%s", thrown->message);
        if (thrown->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE && thrown->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
            ReThrowError(thrown);
        FreeErrorData(thrown);
        sync_standby_check_wait(&oldest_commit);
    }
}
