/* One connection to the target, set up for apply. */
#ifndef APPLY_TARGET_H
#define APPLY_TARGET_H

#include "base/map.h"
#include "client/connect.h"
#include "schema/tracked.h"

#include <changefile/apply.h>

/* Our own queries run with an empty search path. The target's code gets its usual one, for the time that it runs. */
#define SET_TARGETS_PATH "SET LOCAL search_path TO DEFAULT"
#define SET_OWN_PATH "SET LOCAL search_path = ''"

/* Each statement for rows finds them by index, so that its cost follows the window and never the table. */
#define SET_PLANNER(scope, value)                                                                                      \
    "SET " scope " enable_seqscan TO " value "; SET " scope " enable_hashjoin TO " value "; SET " scope                \
    " enable_mergejoin TO " value ";"                                                                                  \
    "SET " scope " enable_bitmapscan TO " value "; SET " scope " enable_memoize TO " value "; SET " scope              \
    " enable_material TO " value ";"

typedef struct target {
    const cf_apply_options *options;
    const cf_source *source;
    session session;
    session side;     /* for what must be committed at once */
    uint32_t backend; /* its process id, for which a pooler gives libpq a made-up one */
    bool as_replica;
    bool has_lock_timeout;
    buffer trusted_roles;
    bool has_suspects; /* a role has been seen that is not trusted */
    map prepared;      /* the numbers of the statements that the session has */
} target;

/* The options and the source must outlive it. Close it also after a failure. */
bool target_open(target *t, const cf_apply_options *options, const cf_source *source, cf_error *error);
void target_close(target *t);
bool target_in_transaction(const target *t);
void target_rollback(target *t);
/*
 * Commits the statement at once on a second connection, unless the open transaction stands in its way, or gives the
 * query `probe` another answer than that connection gets.
 */
bool target_try_apart(target *t, const char *sql, const char *probe, bool *has_run, cf_error *error);
/* By place, or by OID if that is NULL. Gives a reference, or NULL if there is no such table. */
bool target_find_table(target *t, const table_place *place, uint32_t oid, const cf_table **found, cf_error *error);
/* Adds nothing unless permission was denied. */
void target_hint_at_privileges(const target *t, const cf_table *actual, cf_error *error);
void target_hint_at_temporary(const target *t, cf_error *error);
void target_hint_at_replica_role(const target *t, cf_error *error);
bool target_hint_at_schema(const target *t, const char *schema, cf_error *error);

/* Whether a GRANT on the table would mend the error. If it takes one on a schema, that becomes the hint. */
bool target_lacks_table_privilege(const target *t, cf_error *error);

#endif
