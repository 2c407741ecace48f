/* A table's rows by COPY: the statement, and its output as values. */
#ifndef CAPTURE_COPY_H
#define CAPTURE_COPY_H

#include "base/arena.h"
#include "client/session.h"

#include <changefile/table.h>

typedef enum copy_form {
    COPY_BINARY,
    COPY_TEXT,  /* for a table with a type that we store as its text */
    COPY_QUERY, /* binary too, but the server plans it */
} copy_form;

/* From the first page to just before `end`, where 0 is the table's end. Any range but the whole needs a query. */
typedef struct page_range {
    uint32_t first;
    uint32_t end;
} page_range;

static inline bool range_is_whole(page_range pages)
{
    return pages.first == 0 && pages.end == 0;
}

/* With these, each reading of a heap under one snapshot gives its rows in the same order. */
#define COPY_IN_ORDER_SQL                                                                                              \
    "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0;"                             \
    "SET LOCAL enable_indexscan = off; SET LOCAL enable_indexonlyscan = off; SET LOCAL enable_bitmapscan = off;"       \
    "SET LOCAL enable_seqscan = on; SET LOCAL enable_tidscan = on;"

/* Begins a transaction under an exported snapshot. */
void copy_append_import(buffer *sql, const char *snapshot);

/* COPY refuses a generated column, and an empty list of columns. */
bool copy_needs_query(const cf_table *table);
copy_form copy_best_form(const cf_table *table);
void copy_append_statement(buffer *sql, const cf_table *table, copy_form form, page_range pages);

/* Adds a hint if the error is a missing right, and returns false. */
bool copy_hint_at_access(session *sql, cf_error *error);
/* Fails if the observer says to stop. */
bool copy_may_go_on(const cf_observer *observer, cf_error *error);

int copy_header_size(copy_form form);
bool copy_is_trailer(copy_form form, span message);

/* Takes a COPY that has begun to its end, with a message for each row. */
typedef bool (*copy_sink)(void *context, span message, cf_error *error);
bool copy_receive(session *sql, const cf_table *table, copy_form form, copy_sink sink, void *context, cf_error *error);

/* Zeros are ready for use. */
typedef struct copy_parser {
    arena memory;
    cf_value row[CF_MAX_COLUMNS];
} copy_parser;

/* The row points into the message, and lasts until the next call. NULL on failure. */
const cf_value *copy_parse_row(copy_parser *p, const cf_table *table, copy_form form, span message, cf_error *error);
void copy_parser_free(copy_parser *p);

#endif
