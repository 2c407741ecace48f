/* A record batch that is being filled with one table's rows or changes. */
#ifndef FEED_SHEET_H
#define FEED_SHEET_H

#include "base/map.h"
#include "feed/conversion.h"

#include <changefile/change.h>

enum { SHEET_BYTES = 16 * 1024 * 1024 };

/* The columns that come before a table's own. */
typedef enum own_column {
    OWN_OP,
    OWN_TABLE,
    OWN_EPOCH,
    OWN_LSN,
    OWN_ORDINAL,
    OWN_XID,
    OWN_TIME,
    OWN_ROLE,
    OWN_APPLICATION,
    OWN_CLIENT,
    OWN_ORIGIN,
    OWN_UNCHANGED,
    OWN_UNFIT,
    OWN_COLUMN_COUNT
} own_column;

/* What the sheets of one reading share. Zeros, with the first three set. */
typedef struct scribe {
    bool has_changes;
    bool keeps_unfit;
    const cf_observer *observer; /* may be NULL */
    converter converter;
    cell stamp[OWN_COLUMN_COUNT]; /* of the transaction, and the ordinal of its last row */
    arena texts;
    map warned; /* by table and column */
} scribe;

void scribe_begin(scribe *s, const cf_change *begin);
void scribe_free(scribe *s);

typedef struct sheet_field {
    const cf_table *table; /* the newest that has it */
    int column;
    arrow_type type;
    bool is_gone; /* so another may have its name */
} sheet_field;

/* For each field of a sheet: where one version of a table has it, or -1. */
typedef struct field_source {
    int column;
    value_form form;
} field_source;

/* Zeros, before it is opened. */
typedef struct sheet {
    scribe *scribe;
    node root;
    node *fields;
    int field_count;
    size_t bytes; /* about */
    arena names;
} sheet;

bool sheet_open(sheet *s, scribe *writer, const sheet_field *fields, int count, cf_error *error);
void sheet_close(sheet *s);

/* The "_op" of a change's first row; NULL if it has none. */
const char *sheet_op(const cf_change *change);
/* An update that has an old row is two rows. One that leaves its table stale comes after a row that says so. */
bool sheet_add(sheet *s, const field_source *sources, const cf_change *change, cf_error *error);
/* `row` may be NULL. */
bool sheet_add_row(sheet *s, const field_source *sources, const char *op, const cf_table *table, const cf_value *row,
                   cf_error *error);
bool sheet_take(sheet *s, struct ArrowArray *array, cf_error *error);

#endif
