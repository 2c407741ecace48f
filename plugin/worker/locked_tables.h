/* A temporary spool's tables. Locks keep their files the same, so other files' rows need no decoding. */
#ifndef PLUGIN_WORKER_LOCKED_TABLES_H
#define PLUGIN_WORKER_LOCKED_TABLES_H

#include "catalog.h"
#include "compat.h"

typedef struct locked_tables locked_tables;

/* Locks a List of descriptions for as long as this process lives. */
locked_tables *lock_tables(const char *spool_name, List *tables);

/* Fails if a selected table is not among them, or has another file all the same. */
void locked_tables_check(const locked_tables *locked, Oid oid, const description *selected);

/* Does all that the record needs if it only changes rows of another table. */
bool locked_tables_skip_record(const locked_tables *locked, LogicalDecodingContext *decoding);

#endif
