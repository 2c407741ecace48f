/* How often a snapshot is tried, and where it stands in the spool. */
#include "spool/snapshot.h"

#define SQLSTATE_SERIALIZATION_FAILURE "40001"

enum { SNAPSHOT_ATTEMPTS = 20 };

bool snapshot_may_retry(int attempts, cf_error *error)
{
    if (attempts < SNAPSHOT_ATTEMPTS)
        return true;
    fail(error, CF_ERROR_TEMPORARY, "could not take a snapshot: tables were changed by DDL in each of %d attempts",
         SNAPSHOT_ATTEMPTS);
    error_set_state(error, SQLSTATE_SERIALIZATION_FAILURE);
    return with_hint(error, "Exclude the table that is truncated or altered all the time, or try at a quieter moment.");
}

bool snapshot_retry(snapshot_attempt attempt, void *context, cf_error *error)
{
    for (int attempts = 0; snapshot_may_retry(attempts, error); attempts++) {
        bool changed = false;
        bool done = attempt(context, &changed, error);

        if (!done || !changed)
            return done;
    }
    return false;
}

/* An object is gone or renamed, another kind of object has its name, or a lock met DDL in a deadlock. */
bool snapshot_met_ddl(const cf_error *error)
{
    return error_is(error, "42P01") || error_is(error, "3F000") || error_is(error, "42809") ||
           error_is(error, "42704") || error_is(error, "40P01") ||
           (error_is(error, "XX000") &&
            (strstr(error->message, "cache lookup failed") || strstr(error->message, "could not open relation") ||
             strstr(error->message, "invalid attnum")));
}

/* A default or a bound holds a value, whose output function may fail, be missing, or give too much. */
bool snapshot_may_ask_on(const cf_error *error)
{
    return snapshot_met_ddl(error) || error_is(error, "22") || error_is(error, "54") || error_is(error, "XX") ||
           error_is(error, "0A") || error_is(error, "58P01") || error_is(error, "42883");
}

bool snapshot_fail_table(const cf_table *table, const char *why, const char *sqlstate, cf_error *error)
{
    fail(error, CF_ERROR_REFUSED, "could not copy table %s: %s", table->label, why);
    error_set_state(error, sqlstate);
    return with_facts(error, CF_REASON_CANNOT_COPY, table->label, "");
}

cf_transaction snapshot_transaction(const control *c)
{
    return (cf_transaction){
        .flags = CF_SNAPSHOT, .commit_lsn = c->start_lsn, .end_lsn = c->start_lsn, .time = c->complete_time};
}
