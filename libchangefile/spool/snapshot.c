/* How often a snapshot is tried, and where it stands in the spool. */
#include "spool/snapshot.h"

#define SQLSTATE_SERIALIZATION_FAILURE "40001"

enum { SNAPSHOT_ATTEMPTS = 20 };

bool snapshot_retry(snapshot_attempt attempt, void *context, cf_error *error)
{
    for (int i = 0; i < SNAPSHOT_ATTEMPTS; i++) {
        bool changed = false;
        bool done = attempt(context, &changed, error);

        if (!done || !changed)
            return done;
    }
    fail(error, CF_ERROR_TEMPORARY, "could not take a snapshot: tables were changed by DDL in each of %d attempts",
         SNAPSHOT_ATTEMPTS);
    error_set_state(error, SQLSTATE_SERIALIZATION_FAILURE);
    return with_hint(error, "Exclude the table that is truncated or altered all the time, or try at a quieter moment.");
}

cf_transaction snapshot_transaction(const control *c)
{
    return (cf_transaction){
        .flags = CF_SNAPSHOT, .commit_lsn = c->start_lsn, .end_lsn = c->start_lsn, .time = c->complete_time};
}
