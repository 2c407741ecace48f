/* COLUMN=VALUE. The value is compared as the column's type reads it, so that 1.5 finds 1.50. */
#ifndef STREAM_CONDITION_H
#define STREAM_CONDITION_H

#include "base/charset.h"
#include "stream/pattern.h"

#include <changefile/table.h>

typedef struct condition {
    pattern column;
    const char *text; /* without the single quotes that it may have come in */
    bool is_null;
    bool is_integer;
    bool is_float;
    bool is_local_time;
    bool is_plain_time;
    int truth; /* 0, 1, or -1 if it is no boolean */
    int64_t integer;
    double real;
    cf_time local_time;
    cf_time plain_time;

    /* The last table that was asked about. */
    const cf_table *table;
    int index;
} condition;

bool condition_parse(const char *text, arena *memory, condition *result, cf_error *error);

/* The index of the condition's column in the table, or -1. */
int condition_column(condition *c, const cf_table *table, charset *names);
bool condition_holds(const condition *c, const cf_table *table, const cf_value *row, charset *names, buffer *scratch);

#endif
