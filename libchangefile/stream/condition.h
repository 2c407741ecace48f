/* COLUMN=VALUE. The value is compared as the column's type reads it, so that 1.5 finds 1.50. */
#ifndef STREAM_CONDITION_H
#define STREAM_CONDITION_H

#include "base/charset.h"
#include "codec/literal.h"
#include "stream/pattern.h"

#include <changefile/table.h>

enum { LONGEST_SAMPLE = 200 };

typedef enum comparison {
    AS_VALUE,
    AS_DIGITS,
    AS_TEXT,
    AS_PADDED_TEXT,
    AS_CASELESS_TEXT,
    AS_LABEL,
    AS_PRINTED, /* only the server knows the type's other spellings */
} comparison;

typedef struct met_column {
    const cf_table *table; /* NULL if none was met */
    int index;
} met_column;

typedef struct condition {
    pattern column;
    const char *text; /* without the single quotes that it may have come in */
    bool is_null;
    literal literal;

    /* The last table that was asked about. */
    const cf_table *table;
    int index;
    comparison comparison;

    /* What tells a value that no row has from one that could not be found. */
    bool has_held;
    bool fits;          /* some column can hold the value */
    met_column misfit;  /* one that cannot */
    met_column printed; /* one in which another spelling would not match */
    char sample[LONGEST_SAMPLE + sizeof "..."];
} condition;

bool condition_parse(const char *text, arena *memory, condition *result, cf_error *error);
void condition_free(condition *c);

/* The index of the condition's column in the table, or -1. The next two are then about that column. */
int condition_column(condition *c, const cf_table *table, charset *names);

/* Notes that its table is selected. False if that calls for condition_fail_unreadable at once. */
bool condition_meet(condition *c, charset *names);
bool condition_holds(condition *c, const cf_value *row, charset *names, buffer *scratch);

bool condition_fail_unreadable(const condition *c, cf_error *error);

/* At the end of the input: fails if it matched nothing, and the value or its spelling may be why. */
bool condition_finish(const condition *c, cf_error *error);

#endif
