#include "producer.h"

#include "ddl.h"
#include "report.h"

#include "codec/table.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "mb/pg_wchar.h"
#include "utils/memutils.h"

static void release(void *argument)
{
    producer *p = argument;

    ddl_free(p);
    tables_free(p);
    buffer_free(&p->maker.text[0]);
    buffer_free(&p->maker.text[1]);
    cf_selector_free(p->options.selector);
}

producer *producer_create(List *options, const char *database, change_sink sink, void *sink_context)
{
    producer *p = palloc0(sizeof *p);
    cf_error error;

    p->memory = CurrentMemoryContext;
    p->scratch = AllocSetContextCreate(p->memory, "pgrepack_fmt change", ALLOCSET_DEFAULT_SIZES);
    p->sink = sink;
    p->sink_context = sink_context;
    p->maker.column = -1;
    release_with_context(p->memory, release, p);
    tables_watch(p);
    report_unless((p->options.selector = cf_selector_create(&error)) != NULL, &error);
    options_parse(&p->options, options);

    const char *selection = selector_describe(p->options.selector, "");
    if (!selection)
        report_out_of_memory();
    p->source = (cf_source){.system_identifier = GetSystemIdentifier(),
                            .database_oid = MyDatabaseId,
                            .server_version = PG_VERSION_NUM,
                            .selection = pstrdup(selection)};
    compat_wal_end(&p->source.timeline);
    strlcpy(p->source.database, database, sizeof p->source.database);
    strlcpy(p->source.encoding, GetDatabaseEncodingName(), sizeof p->source.encoding);
    return p;
}

static inline void send_change(producer *p, cf_change *change)
{
    cf_error error;

    change->source = &p->source;
    change->transaction = &p->transaction;
    report_unless(p->sink(p->sink_context, change, &error), &error);
}

void producer_begin(producer *p)
{
    p->begun = true;
    send_change(p, &(cf_change){.op = CF_BEGIN});
    if (p->departed.size > 0 && !(p->transaction.flags & CF_NONTRANSACTIONAL))
        tables_send_departures(p);
}

void producer_emit(producer *p, cf_change change)
{
    if (!p->begun)
        producer_begin(p);
    send_change(p, &change);
}

bool producer_commit(producer *p)
{
    if (!p->begun)
        return false;
    p->begun = false;
    send_change(p, &(cf_change){.op = CF_COMMIT});
    return true;
}

static void make_plans(producer *p, table_entry *entry, TupleDesc layout)
{
    const cf_table *table = entry->table;

    entry->memory = AllocSetContextCreate(p->memory, "pgrepack_fmt table", ALLOCSET_SMALL_SIZES);

    MemoryContext caller = MemoryContextSwitchTo(entry->memory);
    column_plan *plans = palloc0((size_t)table->column_count * sizeof *plans);
    for (int i = 0; i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];

        if (column->number > layout->natts)
            elog(ERROR, "a row of table %u has no column %d", table->oid, column->number);

        plans[i] = plan_column(column, TupleDescAttr(layout, column->number - 1));
    }
    MemoryContextSwitchTo(caller);
    entry->plans = plans;
}

static void name_column_in_error(void *argument)
{
    const producer *p = argument;

    if (p->maker.column < 0)
        return;
    errcontext("printing column \"%s\" of table \"%s.%s\"", p->row_table->columns[p->maker.column].name,
               p->row_table->schema, p->row_table->name);
    errhint("The option exclude-columns gets past this column.");
}

static cf_value *make_row(producer *p, const table_entry *entry, TupleDesc layout, HeapTuple tuple, bool old)
{
    const cf_table *table = entry->table;
    bool key_only = old && table->replica_identity != REPLICA_IDENTITY_FULL;

    /* With its key excluded, an old row has nothing left. */
    if (!tuple || (key_only && table->key_count == 0))
        return NULL;
    datums_from_tuple(tuple, layout, p->datums, p->nulls);
    row_from_datums(&p->maker, old, key_only, table, entry->plans, p->datums, p->nulls, p->rows[old]);
    return p->rows[old];
}

void producer_emit_row(producer *p, table_entry *entry, cf_op op, TupleDesc layout, HeapTuple old_tuple,
                       HeapTuple new_tuple)
{
    ErrorContextCallback naming = {error_context_stack, name_column_in_error, p};

    if (!entry->plans)
        make_plans(p, entry, layout);
    p->row_table = entry->table;
    error_context_stack = &naming;

    cf_value *old_row = make_row(p, entry, layout, old_tuple, true);
    cf_value *new_row = make_row(p, entry, layout, new_tuple, false);
    error_context_stack = naming.previous;
    for (int i = 0; old_row && new_row && i < entry->table->column_count; i++)
        if (new_row[i].cell == CF_UNCHANGED)
            new_row[i] = old_row[i];
    if (!p->begun)
        producer_begin(p);
    send_change(p, &(cf_change){.op = op, .table = entry->table, .old_row = old_row, .new_row = new_row});
}

struct pinned {
    int nest_level; /* 0 outside a transaction */
    char *before[PINNED_SETTING_COUNT];
};

pinned *producer_pin(void)
{
    pinned *state = palloc0(sizeof *state);

    /* In the SQL functions, the caller's transaction puts them back, also after an error. */
    state->nest_level = IsTransactionState() ? NewGUCNestLevel() : 0;
    for (int i = 0; i < PINNED_SETTING_COUNT; i++) {
        state->before[i] = pstrdup(GetConfigOption(pinned_settings[i].name, false, false));
        set_config_option(pinned_settings[i].name, pinned_settings[i].value, PGC_USERSET, PGC_S_SESSION,
                          state->nest_level ? GUC_ACTION_SAVE : GUC_ACTION_SET, true, 0, false);
    }
    return state;
}

void producer_unpin(pinned *state)
{
    if (state->nest_level)
        AtEOXact_GUC(true, state->nest_level);
    for (int i = 0; !state->nest_level && i < PINNED_SETTING_COUNT; i++)
        SetConfigOption(pinned_settings[i].name, state->before[i], PGC_USERSET, PGC_S_SESSION);
}
