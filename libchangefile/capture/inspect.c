/* Whether a spool's slot can feed it, and how far behind the spool is. */
#include "base/clock.h"
#include "capture/slot.h"
#include "codec/message.h"
#include "spool/control.h"

#include <changefile/capture.h>

#include <stdio.h>

/* The spool is looked at again after the slot, since its writer may have moved both meanwhile. */
static bool find_problem(const cf_spool_status *spool, const slot_state *slot, cf_slot_status *status, cf_error *error)
{
    cf_error problem;
    control now = {0};
    bool done = control_read(spool->directory, &now, error);

    if (!slot->exists)
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" does not exist", spool->slot);
    else if (!slot_check(spool->slot, slot, source_type_for(spool->publication)->plugin, &problem))
        status->held_bytes = 0;
    else if (slot->invalidation[0])
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" is lost: %s", spool->slot, slot->invalidation);
    else if (slot->confirmed > now.complete_lsn)
        fail(&problem, CF_ERROR_REFUSED, "replication slot \"%s\" is ahead of the spool, so it is not this spool's",
             spool->slot);
    else
        problem.message[0] = '\0';
    snprintf(status->problem, sizeof status->problem, "%.255s", problem.message);
    control_free(&now);
    return done;
}

bool cf_slot_inspect(const char *connection, const cf_spool_status *spool, cf_slot_status *status, cf_error *error)
{
    source_server server = {.address = {.connection = connection, .role = "database"}};
    slot_state slot = {0};
    cf_time now = 0;
    bool done = session_open(&server.sql, &server.address, SESSION_BRIEF, error) &&
                server_identify(&server, &now, error) && slot_read(&server.sql, spool->slot, &slot, error);
    cf_lsn wal_end = server.wal_end;

    server_disconnect(&server);
    *status = (cf_slot_status){.is_source = done && source_is_now(&spool->source, &server.identity)};
    if (!status->is_source)
        return done;
    status->exists = slot.exists;
    status->active = slot.active;
    memcpy(status->wal_status, slot.wal_status, sizeof status->wal_status);
    status->wal_end = wal_end;
    status->lag_bytes = wal_end > spool->complete_lsn ? wal_end - spool->complete_lsn : 0;
    status->held_bytes = slot.restart && wal_end > slot.restart ? wal_end - slot.restart : 0;
    if (status->lag_bytes > 0 && spool->complete_time > 0 && now > spool->complete_time)
        status->lag_seconds = (double)(now - spool->complete_time) / MICROSECONDS;
    return !spool->ready || find_problem(spool, &slot, status, error);
}
