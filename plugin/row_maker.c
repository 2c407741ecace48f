/* Takes tuples apart and converts their datums, by a plan for each column. */
#include "row_maker.h"

#include "datum.h"
#include "report.h"
#include "type_output.h"

#include "codec/table.h"

#include "access/htup_details.h"

typedef struct column_plan {
    int attribute; /* its index in a tuple */
    cf_type storage;
    bool is_integer; /* the datum is the value */
    bool is_varlena;
    type_output *output; /* for CF_OTHER */
} column_plan;

struct row_maker {
    const cf_table *table;
    int column; /* the one in hand, for errors, or -1 */
    bool fetches_toast;
    buffer text[2]; /* for the new row and the old */
    Datum datums[MaxTupleAttributeNumber];
    bool nulls[MaxTupleAttributeNumber];
    cf_value rows[2][CF_MAX_COLUMNS];
};

const row_plan *row_maker_plan(row_maker *maker, const cf_table *table, TupleDesc layout)
{
    row_plan *whole = palloc0(sizeof *whole);
    column_plan *plans = whole->columns = palloc((size_t)table->column_count * sizeof *plans);

    for (int i = 0; i < table->column_count; i++) {
        const cf_column *column = &table->columns[i];

        if (column->number > layout->natts)
            elog(ERROR, "a row of table %u has no column %d", table->oid, column->number);
        maker->column = i;

        /* The server widens a stored integer to a datum with its sign. */
        Form_pg_attribute attribute = TupleDescAttr(layout, column->number - 1);
        plans[i] = (column_plan){
            .attribute = column->number - 1,
            .storage = column->storage,
            .is_integer = attribute->attbyval && storage_rules[column->storage].least < 0,
            .is_varlena = attribute->attlen == -1,
            .output = column->storage == CF_OTHER ? type_output_create(attribute->atttypid, column) : NULL,
        };
        maker->column = -1;
        whole->prints |= plans[i].output || column->storage == CF_JSONB;
        whole->calls_functions |= plans[i].output && type_output_calls_function(plans[i].output);
    }
    return whole;
}

static void free_text(void *text)
{
    buffer_free(text);
}

row_maker *row_maker_create(void)
{
    row_maker *maker = palloc0(sizeof *maker);

    maker->column = -1;
    release_with_context(CurrentMemoryContext, free_text, &maker->text[0]);
    release_with_context(CurrentMemoryContext, free_text, &maker->text[1]);
    return maker;
}

static cf_value output_value(Datum datum, type_output *output, buffer *text)
{
    size_t start = text->size;

    type_output_append(text, output, datum);
    return value_in_text(CF_OTHER, text, start);
}

cf_value lone_value(Datum datum, Oid type, const cf_column *column)
{
    buffer *text = palloc0(sizeof *text);
    cf_value value;

    release_with_context(CurrentMemoryContext, free_text, text);
    if (column->storage == CF_OTHER)
        value = output_value(datum, type_output_create(type, column), text);
    else
        datum_to_value(datum, column->storage, false, text, &value);
    if (value.cell == CF_BYTES && !value.bytes)
        value.bytes = text->data;
    return value;
}

/* As heap_deform_tuple, but the datums of NULLs may be left as they were. */
static void datums_from_tuple(HeapTuple tuple, TupleDesc layout, Datum *datums, bool *nulls)
{
    enum { FEWEST_COLUMNS_OF_A_WIDE_ROW = 24 };
    const char *data = (const char *)tuple->t_data + tuple->t_data->t_hoff;
    int count = layout->natts;
    uintptr_t offset = 0;

    if (count < FEWEST_COLUMNS_OF_A_WIDE_ROW || !HeapTupleHasNulls(tuple) ||
        HeapTupleHeaderGetNatts(tuple->t_data) != count) {
        heap_deform_tuple(tuple, layout, datums, nulls);
        return;
    }

    /* The server's loop would visit each NULL. */
    memset(nulls, true, (size_t)count);
    for (int first = 0; first < count; first += 64) {
        char word[8] = {0};

        memcpy(word, tuple->t_data->t_bits + first / 8, Min(sizeof word, (size_t)BITMAPLEN(count - first)));
        for (uint64 present = load_le64(word); present; present &= present - 1) {
            int i = first + __builtin_ctzll(present);
            Form_pg_attribute attribute = TupleDescAttr(layout, i);

            offset = att_align_pointer(offset, attribute->attalign, attribute->attlen, data + offset);
            datums[i] = fetch_att(data + offset, attribute->attbyval, attribute->attlen);
            nulls[i] = false;
            offset = att_addlength_pointer(offset, attribute->attlen, data + offset);
        }
    }
}

/* Compressed strings stay as they are stored. With `key_only`, columns outside the replica identity are unchanged. */
static void row_from_datums(row_maker *maker, bool old, bool key_only, const column_plan *plans)
{
    const cf_table *table = maker->table;
    const bool *nulls = maker->nulls;
    cf_value *row = maker->rows[old];
    buffer *text = &maker->text[old];

    if (text->size > 0)
        buffer_reset(text);
    for (int i = 0, count = table->column_count; i < count; i++) {
        const column_plan *plan = &plans[i];
        Datum datum = maker->datums[plan->attribute];

        if (unlikely(key_only) && !table->columns[i].in_replica_identity) {
            row[i] = value_without(plan->storage, CF_UNCHANGED);
            continue;
        }
        if (plan->is_integer) {
            row[i] = value_of_integer(plan->storage, (int64)datum);
            row[i].cell = (uint8_t)(CF_INTEGER * !nulls[plan->attribute]);
        } else if (nulls[plan->attribute]) {
            row[i] = value_without(plan->storage, CF_NULL);
        } else if (plan->is_varlena && unlikely(VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(datum))) &&
                   !maker->fetches_toast) {
            row[i] = value_without(plan->storage, CF_UNCHANGED); /* vacuum may have removed what it points to */
        } else {
            maker->column = i;
            if (plan->output)
                row[i] = output_value(datum, plan->output, text);
            else
                datum_to_value(datum, plan->storage, true, text, &row[i]);
        }
    }
    maker->column = -1;

    /* The text may have moved as it grew, so its values get their addresses only now. */
    const char *next = text->data;
    for (int i = 0; next && i < table->column_count; i++) {
        if (row[i].cell == CF_BYTES && !row[i].bytes) {
            row[i].bytes = next;
            next += row[i].size;
        }
    }
}

const char *row_maker_explain(row_maker *maker, const cf_table *table, const ErrorData *thrown)
{
    int column = maker->column;

    maker->column = -1;
    buffer_free(&maker->text[0]);
    buffer_free(&maker->text[1]);
    return column < 0 ? NULL
                      : psprintf("column %s: a value cannot be printed: %s", table_column_label(table, column),
                                 server_to_utf8(thrown->message));
}

static cf_value *make_row(row_maker *maker, const column_plan *plans, TupleDesc layout, HeapTuple tuple, bool old)
{
    bool key_only = old && maker->table->replica_identity != REPLICA_IDENTITY_FULL;

    /* With its key excluded, an old row has nothing left. */
    if (!tuple || (key_only && maker->table->key_count == 0))
        return NULL;
    datums_from_tuple(tuple, layout, maker->datums, maker->nulls);
    row_from_datums(maker, old, key_only, plans);
    return maker->rows[old];
}

void row_maker_fill(row_maker *maker, const row_plan *plan, TupleDesc layout, HeapTuple old_tuple, HeapTuple new_tuple,
                    bool fetches_toast, cf_change *change)
{
    maker->table = change->table;
    maker->fetches_toast = fetches_toast;

    cf_value *old_row = make_row(maker, plan->columns, layout, old_tuple, true);
    cf_value *new_row = make_row(maker, plan->columns, layout, new_tuple, false);
    for (int i = 0; old_row && new_row && i < change->table->column_count; i++)
        if (new_row[i].cell == CF_UNCHANGED)
            new_row[i] = old_row[i];
    change->old_row = old_row;
    change->new_row = new_row;
}
