/* A table's rows by COPY: the statement, and its output as values. */
#ifndef CAPTURE_COPY_H
#define CAPTURE_COPY_H

#include "base/arena.h"
#include "base/bytes.h"

#include <changefile/table.h>

typedef enum copy_form {
    COPY_BINARY,
    COPY_TEXT,  /* for a table with a type that we store as its text */
    COPY_QUERY, /* binary too, but the server plans it */
} copy_form;

/* COPY refuses a generated column, and an empty list of columns. */
bool copy_needs_query(const cf_table *table);
copy_form copy_best_form(const cf_table *table);
void copy_append_statement(buffer *sql, const cf_table *table, copy_form form);

int copy_header_size(copy_form form);
bool copy_is_trailer(copy_form form, span message);
/* The row points into the message and the arena. False if it does not fit the table, or the arena has failed. */
bool copy_parse_row(const cf_table *table, copy_form form, span message, arena *memory, cf_value *row);

#endif
