/* The server's datums as the library's values. */
#ifndef PLUGIN_DATUM_H
#define PLUGIN_DATUM_H

#include "compat.h"

#include "codec/numeric.h"

#include <changefile/table.h>

/* Knows how to print one type that is stored as text. */
typedef struct printer printer;

/* Made in the current memory context. The column's labels must outlive it. */
printer *printer_create(Oid type, const cf_column *column);
void printer_append(buffer *out, printer *p, Datum datum);

void jsonb_append_text(buffer *out, Datum datum);

/* `bytes` are those of a numeric after its varlena header. */
numeric_parts numeric_unpack(const char *bytes, size_t size);

/*
 * The value of a datum that is not NULL. It points into the datum, or the current memory context; or, if its bytes
 * are NULL, they are what this call added to `text`. `p` is for CF_OTHER.
 */
cf_value datum_to_value(Datum datum, cf_type storage, printer *p, buffer *text);

/* The same with all its bytes in the datum or the current memory context. */
cf_value datum_copy_as_value(Datum datum, Oid type, const cf_column *column);

typedef struct column_plan {
    int attribute; /* its index in a tuple */
    cf_type storage;
    bool is_integer; /* the datum is the value */
    bool is_varlena;
    printer *printer;
} column_plan;

/* Its printer is made in the current memory context. */
column_plan plan_column(const cf_column *column, Form_pg_attribute attribute);

/* Where a row's values are made. `column` is the one in hand, for errors, or -1. */
typedef struct row_maker {
    buffer text[2]; /* for the new row and the old */
    int column;
    bool fetches_toast; /* the rows come from the table itself, and not from WAL */
} row_maker;

/* Compressed strings stay as they are stored. In an old row with `key_only`, the columns outside the replica identity
 * come out unchanged. */
void row_from_datums(row_maker *maker, bool old, bool key_only, const cf_table *table, const column_plan *plans,
                     const Datum *datums, const bool *nulls, cf_value *row);

/* As heap_deform_tuple, but the datums of NULLs may be left as they were. */
void datums_from_tuple(HeapTuple tuple, TupleDesc layout, Datum *datums, bool *nulls);

#endif
