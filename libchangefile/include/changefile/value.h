/* One cell of a row, with its typed and text accessors. */
#ifndef CHANGEFILE_VALUE_H
#define CHANGEFILE_VALUE_H

#include <changefile/common.h>

/* How a column's values are stored. A domain is stored as its base type. */
typedef enum cf_type {
    CF_OTHER,       /* bytes: the type's text output */
    CF_BOOL,        /* integer: 0 or 1 */
    CF_INT2,        /* integer */
    CF_INT4,        /* integer */
    CF_INT8,        /* integer */
    CF_FLOAT4,      /* integer: the IEEE 754 bits */
    CF_FLOAT8,      /* integer: the IEEE 754 bits */
    CF_NUMERIC,     /* integer / 10^scale if it has at most 18 digits; otherwise bytes: its text */
    CF_TEXT,        /* bytes: text, varchar or char */
    CF_BYTEA,       /* bytes */
    CF_UUID,        /* 16 bytes */
    CF_DATE,        /* integer: days since 2000-01-01; INT32_MIN and INT32_MAX are the infinities */
    CF_TIME,        /* integer: microseconds since midnight */
    CF_TIMESTAMP,   /* integer: microseconds since 2000-01-01; INT64_MIN and INT64_MAX are the infinities */
    CF_TIMESTAMPTZ, /* integer: the same, in UTC */
    CF_INTERVAL,    /* 16 bytes, big-endian: microseconds (8), days (4), months (4) */
    CF_JSON,        /* bytes: its text */
    CF_JSONB,       /* bytes: its text */
} cf_type;

typedef enum cf_cell {
    CF_NULL,
    CF_UNCHANGED, /* not logged: an out-of-line value that an UPDATE left alone, or an old value outside the key */
    CF_INTEGER,
    CF_BYTES,
} cf_cell;

/* Bytes are not terminated. Text is in the source's encoding. */
typedef struct cf_value {
    uint8_t cell; /* a cf_cell */
    uint8_t type; /* a cf_type */
    uint8_t scale;
    uint32_t size;
    union {
        int64_t integer;
        const char *bytes;
    };
} cf_value;

/* Each returns false if the cell holds no value, or none of a type that it can give. */
CF_API bool cf_value_bool(const cf_value *value, bool *result);
CF_API bool cf_value_int64(const cf_value *value, int64_t *result);     /* smallint, integer, bigint */
CF_API bool cf_value_double(const cf_value *value, double *result);     /* real, double precision */
CF_API bool cf_value_timestamp(const cf_value *value, cf_time *result); /* with or without time zone */

/* Turns values and names into text. */
typedef struct cf_text cf_text;

CF_API cf_text *cf_text_create(void); /* NULL if out of memory */
CF_API void cf_text_free(cf_text *text);

/*
 * The value as PostgreSQL prints it (ISO dates, UTC), converted from `encoding` to UTF-8 and terminated. Bytes that
 * have no meaning in that encoding pass through. The result lives until the next call with this `text`.
 * Returns NULL if the cell holds no value, or if out of memory.
 */
CF_API const char *cf_value_text(cf_text *text, const cf_value *value, const char *encoding);

/* The same for a name, with control characters escaped, so that it is safe for a terminal. */
CF_API const char *cf_name_text(cf_text *text, const char *name, const char *encoding);

#endif
