#include "datum.h"

#include "report.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "access/toast_compression.h"
#include "datatype/timestamp.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

/* numeric.c keeps its layout to itself, but pg_upgrade depends on it, so it does not change. */
numeric_parts numeric_unpack(const char *bytes, size_t size)
{
    enum { FORM = 0xC000, SHORT = 0x8000, SPECIAL = 0xC000 };
    uint16 header;
    int16 weight;

    memcpy(&header, bytes, sizeof header);
    if ((header & FORM) == SPECIAL)
        return (numeric_parts){.sign = header & 0xF000};
    if ((header & FORM) == SHORT)
        return (numeric_parts){.sign = header & 0x2000 ? SIGN_NEGATIVE : SIGN_POSITIVE,
                               .scale = header >> 7 & 0x3F,
                               .weight = (header & 0x3F) - (header & 0x40),
                               .count = (int)(size - 2) / 2,
                               .digits = bytes + 2};
    memcpy(&weight, bytes + 2, sizeof weight);
    return (numeric_parts){.sign = header & FORM,
                           .scale = header & ~FORM,
                           .weight = weight,
                           .count = (int)(size - 4) / 2,
                           .digits = bytes + 4};
}

static inline struct varlena *follow_indirection(Datum datum)
{
    struct varlena *value = (struct varlena *)DatumGetPointer(datum);

    if (unlikely(VARATT_IS_EXTERNAL_INDIRECT(value))) {
        struct varatt_indirect indirect;

        VARATT_EXTERNAL_GET_POINTER(indirect, value);
        return indirect.pointer;
    }
    return value;
}

static inline span plain_bytes(struct varlena *value)
{
    if (unlikely(VARATT_IS_COMPRESSED(value) || VARATT_IS_EXTERNAL(value)))
        value = detoast_attr(value);
    return (span){VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

static inline cf_value string_value(Datum datum, cf_type storage, bool keep_stored)
{
    struct varlena *stored = follow_indirection(datum);

    /* The stored form begins with its size in the machine's byte order. */
    if (BYTE_ORDER == LITTLE_ENDIAN && keep_stored && VARATT_IS_COMPRESSED(stored)) {
        cf_value value = value_of_bytes(storage, VARDATA(stored), VARSIZE(stored) - VARHDRSZ);

        value.cell = VARDATA_COMPRESSED_GET_COMPRESS_METHOD(stored) == TOAST_LZ4_COMPRESSION_ID ? CELL_LZ4 : CELL_PGLZ;
        return value;
    }

    span bytes = plain_bytes(stored);
    return value_of_bytes(storage, bytes.data, bytes.size);
}

static cf_value printed_value(Datum datum, cf_type storage, printer *p, const numeric_parts *digits, buffer *text)
{
    size_t start = text->size;

    if (storage == CF_NUMERIC) {
        numeric_append_text(text, digits);
    } else if (storage == CF_JSONB) {
        jsonb_append_text(text, datum);
    } else if (storage == CF_INTERVAL) {
        const Interval *interval = DatumGetIntervalP(datum);

        buffer_be64(text, (uint64)interval->time);
        buffer_be32(text, (uint32)interval->day);
        buffer_be32(text, (uint32)interval->month);
    } else {
        printer_append(text, p, datum);
    }
    if (!buffer_reserve(text, 0) || text->failed)
        report_out_of_memory();
    if (text->size - start > MaxAllocSize)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("the text of a value is longer than 1 GB"));
    return value_of_bytes(storage, NULL, text->size - start);
}

static pg_attribute_always_inline void convert(Datum datum, cf_type storage, printer *p, bool keep_stored, buffer *text,
                                               cf_value *value)
{
    if (storage == CF_TEXT || storage == CF_BYTEA || storage == CF_JSON) {
        *value = string_value(datum, storage, keep_stored);
    } else if (storage == CF_UUID) {
        *value = value_of_bytes(storage, DatumGetPointer(datum), UUID_LEN);
    } else if (storage == CF_NUMERIC) {
        span bytes = plain_bytes(follow_indirection(datum));
        numeric_parts digits = numeric_unpack(bytes.data, bytes.size);

        if (!numeric_to_decimal(&digits, value))
            *value = printed_value(datum, storage, p, &digits, text);
    } else if (storage_rules[storage].integer) {
        *value = value_of_integer(storage, storage == CF_FLOAT4 ? DatumGetUInt32(datum)
                                           : storage == CF_BOOL ? DatumGetBool(datum)
                                                                : (int64)datum);
    } else {
        *value = printed_value(datum, storage, p, NULL, text);
    }
}

cf_value datum_to_value(Datum datum, cf_type storage, printer *p, buffer *text)
{
    cf_value value;

    convert(datum, storage, p, false, text, &value);
    return value;
}

column_plan plan_column(const cf_column *column, Form_pg_attribute attribute)
{
    cf_type storage = column->storage;

    /* The server widens a stored integer to a datum with its sign. */
    return (column_plan){
        .attribute = column->number - 1,
        .storage = storage,
        .is_integer = attribute->attbyval && storage_rules[storage].least < 0,
        .is_varlena = attribute->attlen == -1,
        .printer = storage == CF_OTHER ? printer_create(attribute->atttypid, column) : NULL,
    };
}

static void free_text(void *text)
{
    buffer_free(text);
}

cf_value datum_copy_as_value(Datum datum, Oid type, const cf_column *column)
{
    buffer *text = palloc0(sizeof *text);

    release_with_context(CurrentMemoryContext, free_text, text);

    cf_value value =
        datum_to_value(datum, column->storage, column->storage == CF_OTHER ? printer_create(type, column) : NULL, text);
    if (value.cell == CF_BYTES && !value.bytes)
        value.bytes = text->data;
    return value;
}

void datums_from_tuple(HeapTuple tuple, TupleDesc layout, Datum *datums, bool *nulls)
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

void row_from_datums(row_maker *maker, bool old, bool key_only, const cf_table *table, const column_plan *plans,
                     const Datum *datums, const bool *nulls, cf_value *row)
{
    buffer *text = &maker->text[old];

    if (text->size > 0)
        buffer_reset(text);
    for (int i = 0, count = table->column_count; i < count; i++) {
        const column_plan *plan = &plans[i];
        Datum datum = datums[plan->attribute];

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
            convert(datum, plan->storage, plan->printer, true, text, &row[i]);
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
