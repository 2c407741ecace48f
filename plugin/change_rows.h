/* A reader's changes as the rows of an SQL function. */
#ifndef PLUGIN_CHANGE_ROWS_H
#define PLUGIN_CHANGE_ROWS_H

#include "compat.h"

#include <changefile/reader.h>

/* A reader and its selector, which live as long as a memory context. */
typedef struct sql_reader {
    cf_selector *selector;
    cf_reader *reader;
} sql_reader;

sql_reader *sql_reader_create(MemoryContext context);

/* Opens the reader, anew if it was open. */
void sql_reader_open(sql_reader *r);

/* Reads to the end of the input, into the function's result. */
bool return_changes(FunctionCallInfo fcinfo, cf_reader *reader, cf_error *error);

#endif
