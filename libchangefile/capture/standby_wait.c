/* It watches from the SQL session while the replication session waits for the slot. */
#include "capture/standby_wait.h"

#include "base/clock.h"

#define BOUNDS_SQL "SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s) FROM pg_current_snapshot() s"

/* That long after it has written anything, the primary has logged its running transactions. */
enum { LOGGING_SECONDS = 16 };

typedef struct vigil {
    capture_source *source;
    int seconds;
    uint64_t first_horizon;
    uint64_t oldest; /* the oldest transaction that may be open */
    int64_t oldest_since;
    cf_error cause; /* once it has a code, the wait is given up */
} vigil;

static bool may_wait_on(vigil *v)
{
    PGresult *result = session_query(&v->source->server.sql, &v->cause, BOUNDS_SQL, NULL);

    if (!result)
        return false;

    uint64_t oldest = field_number(result, 0, 0);
    uint64_t horizon = field_number(result, 0, 1);

    PQclear(result);
    v->first_horizon = v->first_horizon ? v->first_horizon : horizon;

    /* An open transaction shows only once a later xid has ended. Otherwise the length of the wait must tell. */
    bool is_overtaken = oldest < horizon;
    int seconds = v->seconds + (is_overtaken ? 0 : LOGGING_SECONDS);

    if (oldest != v->oldest || (!is_overtaken && horizon == v->first_horizon)) {
        v->oldest = oldest;
        v->oldest_since = clock_milliseconds();
    }
    if (clock_milliseconds() - v->oldest_since < seconds * INT64_C(1000))
        return true;
    fail(&v->cause, CF_ERROR_TEMPORARY, "a transaction on the primary has been open for %d s", seconds);
    error_set_state(&v->cause, SQLSTATE_LOCK_NOT_AVAILABLE);
    return false;
}

static bool should_stop(void *context)
{
    vigil *v = context;

    return observer_stops(v->source->observer) || v->cause.code || !may_wait_on(v);
}

bool standby_open_snapshot(capture_source *source, const char *publication, int seconds, snapshot_slot *slot,
                           cf_error *error)
{
    session *replication = &source->server.replication;
    const cf_observer *usual = replication->observer;
    vigil v = {.source = source, .seconds = seconds};
    cf_observer watching = {.context = &v, .should_stop = should_stop};

    session_take_over(replication, &watching);

    bool done = snapshot_open(source, publication, slot, error);

    session_take_over(replication, usual);
    if (v.cause.code && replication->given_up)
        *error = v.cause;
    return done;
}
