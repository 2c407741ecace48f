/* Datums of the types that are stored natively, as the library's values. The common cases are inline, for speed. */
#ifndef PLUGIN_DATUM_H
#define PLUGIN_DATUM_H

#include "stored_numeric.h"

#include "access/detoast.h"
#include "access/toast_compression.h"
#include "utils/uuid.h"

/* The value whose bytes are those of `text` from `start`. Since the text may yet move, they have no address. */
cf_value value_in_text(cf_type storage, buffer *text, size_t start);

/* Of a jsonb, an interval, or a numeric with these digits. */
cf_value datum_to_text_value(Datum datum, cf_type storage, const numeric_parts *digits, buffer *text);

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

/*
 * The value of a datum that is neither NULL nor CF_OTHER. It points into the datum, or the current memory context; or,
 * if its bytes are NULL, they are what this call added to `text`. With `keep_stored`, a string stays compressed.
 */
static pg_attribute_always_inline void datum_to_value(Datum datum, cf_type storage, bool keep_stored, buffer *text,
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
            *value = datum_to_text_value(datum, storage, &digits, text);
    } else if (storage_rules[storage].integer) {
        *value = value_of_integer(storage, storage == CF_FLOAT4 ? DatumGetUInt32(datum)
                                           : storage == CF_BOOL ? DatumGetBool(datum)
                                                                : (int64)datum);
    } else {
        *value = datum_to_text_value(datum, storage, NULL, text);
    }
}

#endif
