/*
 * A type's own hash function serves only where it tells all values apart. Those of bigint and the timestamps fold the
 * value into 32 bits, and many others hash equal values alike, as 1.0 and 1.00. No cast is used that a user can define.
 */
#include "move/compare_hash.h"

#include "base/escape.h"

enum { COLUMNS_IN_A_GROUP = 40 };

/* In the templates, @ is the column, $ its seed and ? its number. */
#define OF_BYTES(bytes) "hash_array_extended(ARRAY[" bytes "], $)"
#define OF_TEXT(text) "hashtextextended(" text " COLLATE \"C\", $)"
#define UNLESS_NULL(hash) "CASE num_nulls(@) WHEN 0 THEN " hash " END"
#define OF_FLOAT "CASE WHEN @ = 0 THEN " OF_TEXT("concat(@)") " ELSE hashfloat8extended(@, $) END"
#define IN_UTF8(text) "convert_to(" text ", 'UTF8')"
#define BY_SHA256(bytes) "('x' || left(encode(sha256(int4send(?) || " bytes "), 'hex'), 16))::bit(64)::int8"

/* These types order their keys by bytes, which differ between encodings. */
// clang-format off
#define IN_ORDER(piece, key) "string_agg(" piece ", ' ' ORDER BY " IN_UTF8(key) ")"
#define SORTED_JSONB(value) \
    "(WITH RECURSIVE n(path, v) AS (SELECT '', to_jsonb(" value ") UNION ALL SELECT path || step, w FROM n, LATERAL" \
    " (SELECT to_jsonb(key)::text, value FROM jsonb_each(CASE jsonb_typeof(v) WHEN 'object' THEN v END) UNION ALL" \
    " SELECT i || ',', e FROM jsonb_array_elements(CASE jsonb_typeof(v) WHEN 'array' THEN v END)" \
    " WITH ORDINALITY a(e, i)) inside(step, w)) SELECT " IN_ORDER("path || '=' || CASE WHEN jsonb_typeof(v) IN" \
    " ('object', 'array') THEN jsonb_typeof(v) ELSE v::text END", "path") " FROM n)"
#define SORTED_MATCHES(value, pattern) \
    "(SELECT coalesce(" IN_ORDER("m[1]", "m[1]") ", '')" \
    " FROM regexp_matches(concat(" value ") COLLATE \"C\", E'" pattern "', 'g') m)"
#define EITHER(first, second) "(\\077:" first "|" second ")" /* a template cannot have a question mark */
#define BACKSLASH "\\\\\\\\"
#define HSTORE_TEXT "\"" EITHER("[^\"" BACKSLASH "]", BACKSLASH ".") "*\""
#define SORTED_HSTORE(value) SORTED_MATCHES(value, HSTORE_TEXT "=>" EITHER("NULL", HSTORE_TEXT))
#define SORTED_TSVECTOR(value) SORTED_MATCHES(value, "''" EITHER("[^'']", "''''") "*''[^ '']*")
#define OF_SORTED(sorted) UNLESS_NULL(OF_BYTES(IN_UTF8(sorted("@"))))
#define OF_SORTED_ARRAY(sorted) UNLESS_NULL(OF_BYTES(IN_UTF8( \
    "concat(array_dims(@), ARRAY(SELECT CASE num_nulls(item) WHEN 0 THEN " sorted("item") " END" \
    " FROM unnest(@) WITH ORDINALITY items(item, place) ORDER BY place))")))
// clang-format on

static const struct {
    const char *type;
    const char *hash;
    const char *hash_of_array;
} sorting_hashes[] = {
    {"jsonb", OF_SORTED(SORTED_JSONB), OF_SORTED_ARRAY(SORTED_JSONB)},
    {"tsvector", OF_SORTED(SORTED_TSVECTOR), OF_SORTED_ARRAY(SORTED_TSVECTOR)},
    {"hstore", OF_SORTED(SORTED_HSTORE), OF_SORTED_ARRAY(SORTED_HSTORE)},
};

static const struct {
    const char *type;
    bool is_text;
    const char *hash;
} own_hashes[] = {
    {"int2", false, "hashint2extended(@, $)"},
    {"int4", false, "hashint4extended(@, $)"},
    {"int8", false, "hashint4extended(?, @)"},
    {"bool", false, "hashint4extended(int4(@), $)"},
    {"float4", false, OF_FLOAT},
    {"float8", false, OF_FLOAT},
    {"uuid", false, "uuid_hash_extended(@, $)"},
    {"bytea", false, OF_BYTES("@")},
    {"date", false, OF_BYTES("date_send(@)")},
    {"timestamp", false, OF_BYTES("timestamp_send(@)")},
    {"timestamptz", false, OF_BYTES("timestamptz_send(@)")},
    {"text", true, OF_TEXT("@")},
    {"varchar", true, OF_TEXT("@")},
};

static const char *template_for(hashing h, const paired_column *c)
{
    const cf_type_name *type = &c->column->base_type;
    bool is_built_in = c->has_one_type && strcmp(type->schema, "pg_catalog") == 0;

    if (h.mixes_byte_order)
        return UNLESS_NULL(BY_SHA256(IN_UTF8("concat(@)")));
    for (size_t i = 0; is_built_in && !type->array && i < LENGTH(own_hashes); i++)
        if (strcmp(type->name, own_hashes[i].type) == 0 && !(own_hashes[i].is_text && h.converts))
            return own_hashes[i].hash;
    if (!h.converts)
        return UNLESS_NULL(OF_TEXT("concat(@)"));
    for (size_t i = 0; c->has_one_type && type->kind == 'b' && i < LENGTH(sorting_hashes); i++)
        if (strcmp(type->name, sorting_hashes[i].type) == 0)
            return type->array ? sorting_hashes[i].hash_of_array : sorting_hashes[i].hash;
    return UNLESS_NULL(OF_BYTES(IN_UTF8("concat(@)")));
}

void append_column_hash(buffer *sql, hashing h, const table_pair *pair, size_t column)
{
    const paired_column *c = &COLUMNS_OF(pair)[column];

    buffer_string(sql, "coalesce(");
    for (const char *at = template_for(h, c); *at; at++) {
        if (*at == '@') {
            buffer_string(sql, "t.");
            escape_identifier(sql, c->column->name);
        } else if (*at == '$') {
            buffer_string(sql, number_label((column + 1) * UINT64_C(0x9E3779B97F4A7C15) >> 1).text);
        } else if (*at == '?') {
            buffer_string(sql, number_label(column + 1).text);
        } else {
            buffer_char(sql, *at);
        }
    }
    buffer_string(sql, ", 0)");
}

/* The columns' hashes are hashed once more, or a sum would not see values change places between rows. */
void append_row_hash(buffer *sql, hashing h, const table_pair *pair, bool only_key)
{
    size_t count = 0;

    buffer_string(sql, "hashint4extended(0, (");
    for (size_t i = 0; i < COLUMN_COUNT(pair); i++) {
        if (only_key && pair->has_key && !COLUMNS_OF(pair)[i].is_key)
            continue;
        buffer_string(sql, count == 0 ? "" : count % COLUMNS_IN_A_GROUP ? " # " : ") # (");
        append_column_hash(sql, h, pair, i);
        count++;
    }
    buffer_string(sql, count ? "))" : "0))");
}

void append_member(buffer *sql, const side_table *member)
{
    buffer_string(sql, *member->users_rows ? " FROM (SELECT ctid, * FROM ONLY " : " FROM ONLY ");
    escape_qualified(sql, member->table->schema, member->table->name);
    buffer_printf(sql, " %s%s t", member->users_rows, *member->users_rows ? ")" : "");
}
