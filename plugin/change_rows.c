/* Builds an SQL row, with its values as jsonb, from each change that a reader gives. */
#include "change_rows.h"

#include "report.h"

#include "codec/frame.h"
#include "render/text.h"
#include "stream/reader_inputs.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

/* As in the type pgrepack_fmt.change, which ends at CONTENT in version 0.1.0 of the extension. */
enum {
    XID,
    LSN,
    COMMIT_TIME,
    ORIGIN,
    OP,
    SCHEMA_NAME,
    TABLE_NAME,
    OLD,
    NEW,
    FLAGS,
    PREFIX,
    CONTENT,
    ROLE,
    ACTING_AS,
    APPLICATION,
    CLIENT,
    STATEMENTS,
    EPOCH,
    REASON,
    COLUMN_COUNT
};

typedef struct row_builder {
    cf_text text;
    buffer json;
    const char *encoding;
    Datum values[COLUMN_COUNT];
    bool nulls[COLUMN_COUNT];
} row_builder;

static void close_reader(void *argument)
{
    sql_reader *r = argument;

    cf_reader_close(r->reader);
    cf_selector_free(r->selector);
}

sql_reader *sql_reader_create(MemoryContext context)
{
    sql_reader *r = MemoryContextAllocZero(context, sizeof *r);
    cf_error error;

    release_with_context(context, close_reader, r);
    report_unless((r->selector = cf_selector_create(&error)) != NULL, &error);
    return r;
}

void sql_reader_open(sql_reader *r)
{
    cf_error error;

    cf_reader_close(r->reader);
    report_unless((r->reader = cf_reader_create(r->selector, &error)) != NULL, &error);
}

/* Checked, since a file can hold anything, and in this database's encoding. */
static span for_database(const row_builder *b, span text)
{
    int encoding = pg_char_to_encoding(b->encoding);

    if (!PG_VALID_BE_ENCODING(encoding))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("change file has unknown encoding \"%s\"", b->encoding));
    if (text.size > MaxAllocSize / 2)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("value is too long to be shown as jsonb"));

    const char *converted = pg_any_to_server(text.data, (int)text.size, encoding);
    return converted == text.data ? (span){pnstrdup(text.data, text.size), text.size} : span_of(converted);
}

static void set(row_builder *b, int column, Datum value)
{
    b->values[column] = value;
    b->nulls[column] = false;
}

static void set_text(row_builder *b, int column, const char *text)
{
    if (text)
        set(b, column, CStringGetTextDatum(for_database(b, span_of(text)).data));
}

static JsonbValue string_of(span text)
{
    return (JsonbValue){.type = jbvString, .val.string = {.len = (int)text.size, .val = (char *)text.data}};
}

static JsonbValue jsonb_value_of(row_builder *b, const cf_value *value)
{
    if (!value_present(value))
        return (JsonbValue){.type = jbvNull};
    if (value->type == CF_BOOL)
        return (JsonbValue){.type = jbvBool, .val.boolean = value->integer != 0};

    span printed = value_text(&b->text.scratch, value);
    if (text_failed(&b->text))
        report_out_of_memory();

    span text = for_database(b, printed);
    if (!value_is_finite_number(value))
        return string_of(text);

    Datum number =
        DirectFunctionCall3(numeric_in, CStringGetDatum(text.data), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
    return (JsonbValue){.type = jbvNumeric, .val.numeric = DatumGetNumeric(number)};
}

static void set_row(row_builder *b, int column, const cf_table *table, const cf_value *row)
{
    JsonbParseState *state = NULL;

    if (!row)
        return;
    pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
    for (int i = 0; i < table->column_count; i++) {
        if (row[i].cell == CF_UNCHANGED)
            continue;

        JsonbValue key = string_of(for_database(b, span_of(table->columns[i].name)));
        JsonbValue value = jsonb_value_of(b, &row[i]);
        pushJsonbValue(&state, WJB_KEY, &key);
        pushJsonbValue(&state, WJB_VALUE, &value);
    }
    set(b, column, JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL))));
}

static void set_definition(row_builder *b, int column, const cf_table *table)
{
    if (!table)
        return;
    buffer_reset(&b->json);
    text_json_table(&b->text, &b->json, table);

    const char *json = buffer_text(&b->json);
    if (b->json.failed || text_failed(&b->text))
        report_out_of_memory();
    set(b, column, DirectFunctionCall1(jsonb_in, CStringGetDatum(pg_any_to_server(json, (int)b->json.size, PG_UTF8))));
}

static void set_flags(row_builder *b, const cf_change *change)
{
    bool of_transaction = change->op == CF_BEGIN;
    uint32 flags = of_transaction ? change->transaction->flags : change->flags;
    Datum names[32];
    int count = 0;

    for (const char *name; (name = next_flag_name(&flags, of_transaction));)
        names[count++] = CStringGetTextDatum(name);
    if (count > 0)
        set(b, FLAGS, PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT)));
}

static void set_texts(row_builder *b, int column, const char *const *texts, int count)
{
    if (count == 0)
        return;

    Datum *items = palloc(count * sizeof *items);
    for (int i = 0; i < count; i++)
        items[i] = CStringGetTextDatum(for_database(b, span_of(texts[i])).data);
    set(b, column, PointerGetDatum(construct_array(items, count, TEXTOID, -1, false, TYPALIGN_INT)));
}

/* The statements are too long to repeat for each change. */
static void set_actor(row_builder *b, const cf_actor *actor, cf_op op)
{
    set_text(b, ROLE, actor->role);
    set_texts(b, ACTING_AS, actor->acting_as, actor->acting_as_count);
    set_text(b, APPLICATION, actor->application);
    set_text(b, CLIENT, actor->client);
    if (op == CF_BEGIN)
        set_texts(b, STATEMENTS, actor->statements, actor->statement_count);
}

static void build_row(row_builder *b, const cf_change *change)
{
    const cf_transaction *t = change->transaction;

    memset(b->nulls, true, sizeof b->nulls);
    b->encoding = change->source->encoding;
    set(b, XID, Int64GetDatum(t->xid));
    set(b, LSN, LSNGetDatum(t->end_lsn));
    if (t->time != 0 && IS_VALID_TIMESTAMP(t->time))
        set(b, COMMIT_TIME, TimestampTzGetDatum(t->time));
    set_text(b, ORIGIN, t->origin);
    if (t->actor)
        set_actor(b, t->actor, change->op);
    set_text(b, OP, cf_op_name(change->op));
    set(b, EPOCH, Int32GetDatum((int32)change->source->epoch));
    set_flags(b, change);
    if (change->table && cf_change_staleness(change))
        set(b, REASON, CStringGetTextDatum(utf8_to_server(cf_change_staleness(change))));
    if (change->table) {
        set_text(b, SCHEMA_NAME, change->table->schema);
        set_text(b, TABLE_NAME, change->table->name);
        set_row(b, OLD, change->table, change->old_row);
        set_row(b, NEW, change->table, change->new_row);
    }
    if (change->op == CF_SCHEMA) {
        set_definition(b, OLD, change->previous);
        set_definition(b, NEW, change->table);
    } else if (change->op == CF_MESSAGE) {
        set_text(b, PREFIX, change->prefix);
        set(b, CONTENT, PointerGetDatum(cstring_to_text_with_len(change->content, (int)change->content_size)));
    }
}

static void free_builder(void *argument)
{
    row_builder *b = argument;

    text_clear(&b->text);
    buffer_free(&b->json);
}

bool return_changes(FunctionCallInfo fcinfo, cf_reader *reader, cf_error *error)
{
    ReturnSetInfo *result = compat_materialize(fcinfo);
    row_builder *b = palloc0(sizeof *b);
    const cf_change *change;
    cf_step step;

    release_with_context(CurrentMemoryContext, free_builder, b);

    MemoryContext row_memory = AllocSetContextCreate(CurrentMemoryContext, "pgrepack_fmt row", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(row_memory);
    while ((step = cf_reader_next(reader, &change, error)) == CF_MORE) {
        CHECK_FOR_INTERRUPTS();
        build_row(b, change);
        tuplestore_putvalues(result->setResult, result->setDesc, b->values, b->nulls);
        MemoryContextReset(row_memory);
    }
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(row_memory);
    return step == CF_DONE;
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_read_frames);

/* The reader lasts through the query, so that a slot's messages can be given one at a time. */
Datum pgrepack_fmt_read_frames(PG_FUNCTION_ARGS)
{
    const bytea *frames = PG_GETARG_BYTEA_PP(0);
    span bytes = {VARDATA_ANY(frames), VARSIZE_ANY_EXHDR(frames)};
    sql_reader *r = fcinfo->flinfo->fn_extra;
    cf_error error;

    if (!r)
        r = fcinfo->flinfo->fn_extra = sql_reader_create(fcinfo->flinfo->fn_mcxt);
    if (!r->reader || (bytes.size > 0 && bytes.data[0] == frame_marker[0]))
        sql_reader_open(r);
    if (reader_add_copy(r->reader, bytes, "frames", &error) && return_changes(fcinfo, r->reader, &error))
        return 0;
    if (error.reason == CF_REASON_GAP) {
        error.reason = CF_REASON_NONE; /* there is no start to give */
        error_add_hint(&error, "A call for each file goes on without what is gone.");
    }
    report_error(&error);
}
