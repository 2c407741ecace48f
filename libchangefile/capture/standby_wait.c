/* It watches from the SQL session while the replication session waits for the slot. */
#include "capture/standby_wait.h"

#include "base/clock.h"

#define OLDEST_OPEN_SQL "SELECT nullif(pg_snapshot_xmin(s), pg_snapshot_xmax(s)) FROM pg_current_snapshot() s"

typedef struct vigil {
    capture_source *source;
    int seconds;
    uint64_t oldest; /* the oldest open transaction that a later one has overtaken; 0 if there is none */
    int64_t oldest_since;
    cf_error cause; /* once it has a code, the wait is given up */
} vigil;

static bool may_wait_on(vigil *v)
{
    PGresult *result = session_query(&v->source->server.sql, &v->cause, OLDEST_OPEN_SQL, NULL);

    if (!result)
        return false;

    uint64_t oldest = field_number(result, 0, 0);

    PQclear(result);
    if (oldest == 0 || oldest != v->oldest) {
        v->oldest = oldest;
        v->oldest_since = clock_milliseconds();
    }
    if (clock_milliseconds() - v->oldest_since < v->seconds * INT64_C(1000))
        return true;
    fail(&v->cause, CF_ERROR_TEMPORARY, "a transaction on the primary has been open for %d s", v->seconds);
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
