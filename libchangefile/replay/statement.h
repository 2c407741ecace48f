/*
 * The one builder of statements that change rows. The same statement takes its values from parameters (the ordered
 * path), from arrays (the fast path) or from literals (scripts).
 */
#ifndef REPLAY_STATEMENT_H
#define REPLAY_STATEMENT_H

#include "replay/shape.h"

/* The target's own search path is in force, so every name and operator is qualified. */
#define EQUALS " OPERATOR(pg_catalog.=) "
/* True of our own rows, and of the few that others have written since we began. */
#define IS_RECENT(row) "pg_catalog.age(" row ".xmin) OPERATOR(pg_catalog.<=) 0"

/* These fill `parameters` with what each stands for. */
void statement_with_parameters(buffer *sql, const target_table *target, const shape *s, buffer *parameters);
void statement_with_arrays(buffer *sql, const target_table *target, const shape *s, buffer *parameters);
void statement_with_literals(buffer *sql, const target_table *target, const shape *s, const cf_change *change);

void statement_copy(buffer *sql, const target_table *target, bool binary);
void statement_delete_all(buffer *sql, const target_table *target);
void statement_create_staging(buffer *sql, const target_table *target);

/* Inserts what was staged, and drops the staging table. */
void statement_unstage(buffer *sql, const target_table *target);

#endif
