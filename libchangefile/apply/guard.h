/*
 * Whatever lets the target run code of its own goes through here. A table's owner can add code at any time, so each
 * transaction first locks its tables and then asks.
 */
#ifndef APPLY_GUARD_H
#define APPLY_GUARD_H

#include "apply/pipeline.h"
#include "client/trust.h"

/* What is about to be touched. Zeros are an empty one, and each function that takes it to the target leaves it so. */
typedef struct guard {
    buffer locks; /* the statement, or empty */
    bool only_reads;
    trust_subject subject;
    buffer tags; /* of size_t: the caller's, for each of the subject's tables */
} guard;

/* The columns of `written`, unless that is NULL, get their values from us. */
void guard_add_table(guard *g, const cf_table *written, const cf_table *actual, size_t tag);
void guard_add_sequence(guard *g, table_place place, size_t tag);
void guard_free(guard *g);

/* Before rows are written: as requests that only fail, or at once with the error and the offender's tag. */
void guard_queue(guard *g, const target *t, pipeline *p);
bool guard_pass(guard *g, target *t, size_t *tag, cf_error *error);

/* These run what is in the session's buffer, which touches the rows of one table. */
PGresult *guarded_query(target *t, const cf_table *written, const cf_table *actual, cf_error *error);
bool guarded_run(target *t, const cf_table *written, const cf_table *actual, bool as_replica, cf_error *error);
/* This one is a LOCK behind which others would queue. */
bool guarded_lock(target *t, cf_error *error);
/* Before a query of the table. The guard may have types, and no other table. */
bool guard_pass_for_reading(guard *g, target *t, const cf_table *actual, cf_error *error);
/* Before DDL on what the guard has; and then each statement. One that `scans` gets the planner's usual settings. */
bool guard_pass_for_ddl(guard *g, target *t, cf_error *error);
bool guarded_ddl(target *t, const char *sql, bool with_own_path, bool scans, cf_error *error);

#endif
