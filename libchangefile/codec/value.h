/* What each storage type may hold, and values as text. */
#ifndef CODEC_VALUE_H
#define CODEC_VALUE_H

#include "base/arena.h"
#include "base/bytes.h"

#include <changefile/value.h>

enum { LARGEST_SCALE = 18, VALUE_SIZE_LIMIT = 1 << 30 };

/* Cells that only the encoder takes: bytes as TOAST stores them. See stored.h. */
enum { CELL_PGLZ = CF_BYTES + 1, CELL_LZ4 };
enum { STORED_HEADER_SIZE = 4 };

typedef struct storage_rule {
    const char *name; /* in pg_catalog */
    uint32_t oid;
    uint8_t width; /* in PostgreSQL's binary form; 0 if that varies */
    bool integer;
    bool bytes;
    int64_t least;
    int64_t most;
} storage_rule;

extern const storage_rule storage_rules[CF_JSONB + 1];

static inline cf_value value_of_decimal(cf_type type, int64_t integer, uint8_t scale)
{
    return (cf_value){.cell = CF_INTEGER, .type = (uint8_t)type, .scale = scale, .integer = integer};
}

static inline cf_value value_of_integer(cf_type type, int64_t integer)
{
    return value_of_decimal(type, integer, 0);
}

static inline cf_value value_of_bytes(cf_type type, const char *bytes, size_t size)
{
    return (cf_value){.cell = CF_BYTES, .type = (uint8_t)type, .size = (uint32_t)size, .bytes = bytes};
}

static inline cf_value value_without(cf_type type, cf_cell cell)
{
    return (cf_value){.cell = (uint8_t)cell, .type = (uint8_t)type};
}

static inline bool storage_is_number(cf_type type)
{
    return type >= CF_INT2 && type <= CF_NUMERIC;
}

static inline bool value_present(const cf_value *value)
{
    return value->cell >= CF_INTEGER;
}

static inline span value_span(const cf_value *value)
{
    return (span){value->bytes, value->size};
}

typedef struct interval_parts {
    int64_t microseconds;
    int32_t days;
    int32_t months;
} interval_parts;

static inline interval_parts interval_parts_of(const char *bytes)
{
    return (interval_parts){(int64_t)load_be64(bytes), (int32_t)load_be32(bytes + 8), (int32_t)load_be32(bytes + 12)};
}

static inline bool interval_is_infinite(interval_parts i)
{
    return (i.microseconds == INT64_MAX && i.days == INT32_MAX && i.months == INT32_MAX) ||
           (i.microseconds == INT64_MIN && i.days == INT32_MIN && i.months == INT32_MIN);
}

static inline size_t stored_expanded_size(span stored)
{
    return stored.size < STORED_HEADER_SIZE ? 0 : load_le32(stored.data) & (VALUE_SIZE_LIMIT - 1);
}

/* The same representation, which is stricter than equality. */
static inline bool value_identical(const cf_value *a, const cf_value *b)
{
    if (a->cell != b->cell || !value_present(a))
        return a->cell == b->cell;
    if (a->cell == CF_INTEGER)
        return a->integer == b->integer && a->scale == b->scale;
    return span_equal(value_span(a), value_span(b));
}

/* Whether the bytes of such a value are its text. */
static inline bool value_is_text(const cf_value *value)
{
    return value->cell == CF_BYTES && value->type != CF_BYTEA && value->type != CF_UUID && value->type != CF_INTERVAL;
}

bool bytes_are_valid(span bytes, cf_type type);
bool value_is_valid(const cf_value *value, cf_type type);

/* The length of each value, or 8 for a number. A NULL row has none. */
size_t row_size(const cf_value *row, int column_count);
bool row_is_whole(const cf_value *row, int column_count);

/* As PostgreSQL prints it under the pinned settings, in the source's encoding. The value must be present. */
void value_append_text(buffer *out, const cf_value *value);

/* The same without a copy where the bytes are the text; otherwise it replaces the contents of `scratch`. */
span value_text(buffer *scratch, const cf_value *value);

/*
 * The inverse of value_append_text. The value points into `text` if its bytes are its text, and else into `memory`.
 * False if that is no text of the type, or if memory ran out, which shows in the arena's `failed`.
 */
bool value_from_text(cf_type type, span text, arena *memory, cf_value *value);

/* Any spelling that strtod takes in the C locale, whatever the host's is. */
bool float_from_text(cf_type type, const char *text, cf_value *value);

void append_integer(buffer *out, int64_t integer);
void append_hex(buffer *out, span bytes);

/* The shortest text that reads back exactly, as PostgreSQL prints it. */
void append_float(buffer *out, double number, bool single);

/* The session settings under which all other types are printed and read. */
typedef struct pinned_setting {
    const char *name;
    const char *value;
} pinned_setting;

enum { PINNED_SETTING_COUNT = 12 };
extern const pinned_setting pinned_settings[PINNED_SETTING_COUNT];

/* SET statements for them, one to a line. */
void append_pinned_settings(buffer *sql);

#endif
