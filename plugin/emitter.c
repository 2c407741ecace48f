/* Puts off a transaction's CF_BEGIN until its first change, and a table's departure until then too. */
#include "emitter.h"

#include "report.h"

#include "base/buffer.h"

struct emitter {
    const cf_source *source;
    const cf_transaction *transaction;
    change_sink sink;
    void *context;
    bool begun;      /* the transaction's CF_BEGIN is out */
    buffer departed; /* of const cf_table * */
};

static void forget_departures(void *argument)
{
    emitter *e = argument;

    for (size_t i = 0; i < BUFFER_COUNT(&e->departed, cf_table *); i++)
        cf_table_release(BUFFER_ITEMS(&e->departed, const cf_table *)[i]);
    buffer_free(&e->departed);
}

emitter *emitter_create(const cf_source *source, const cf_transaction *transaction, change_sink sink, void *context)
{
    emitter *e = palloc(sizeof *e);

    *e = (emitter){.source = source, .transaction = transaction, .sink = sink, .context = context};
    release_with_context(CurrentMemoryContext, forget_departures, e);
    return e;
}

static inline void send_change(const emitter *e, cf_change *change)
{
    cf_error error;

    change->source = e->source;
    change->transaction = e->transaction;
    report_unless(e->sink(e->context, change, &error), &error);
}

static void send_departures(emitter *e)
{
    const cf_table **tables = BUFFER_ITEMS(&e->departed, const cf_table *);

    for (size_t i = 0; i < BUFFER_COUNT(&e->departed, cf_table *); i++)
        send_change(e, &(cf_change){.op = CF_SCHEMA, .flags = CF_LEFT, .table = tables[i]});
    forget_departures(e);
}

void emitter_begin(emitter *e)
{
    e->begun = true;
    send_change(e, &(cf_change){.op = CF_BEGIN});
    if (e->departed.size > 0 && !(e->transaction->flags & CF_NONTRANSACTIONAL))
        send_departures(e);
}

int emitter_format(const emitter *e)
{
    return e->source->format;
}

bool emitter_has_begun(const emitter *e)
{
    return e->begun;
}

void emitter_send(emitter *e, cf_change *change)
{
    if (!e->begun)
        emitter_begin(e);
    send_change(e, change);
}

void emitter_commit(emitter *e)
{
    if (!e->begun)
        return;
    e->begun = false;
    send_change(e, &(cf_change){.op = CF_COMMIT});
}

void emitter_mark_stale(emitter *e, const cf_table *table, cf_lsn *sent_in, int sqlstate, const char *why)
{
    cf_error error;

    if (e->source->format < 2) {
        error_set(&error, CF_ERROR_REFUSED, "cannot send a change of table %s: %s", table->label, why);
        error_set_state(&error, unpack_sql_state(sqlstate));
        error_add_hint(&error, "The option exclude-columns gets past this column, and format-version 2 marks the table "
                               "as stale and goes on. Capture asks for that unless it is a synchronous standby.");
        report_error(&error);
    }
    if (*sent_in != e->transaction->end_lsn)
        emitter_send(e, &(cf_change){.op = CF_STALE, .table = table, .content = why, .content_size = strlen(why)});
    *sent_in = e->transaction->end_lsn;
}

void emitter_note_departure(emitter *e, const cf_table *table)
{
    buffer_append(&e->departed, &table, sizeof(cf_table *));
    if (e->departed.failed)
        report_out_of_memory();
    cf_table_retain(table);
    if (e->begun)
        send_departures(e);
}
