/* The temporary slot that exports a snapshot. */
#include "capture/snapshot_slot.h"

#include "capture/copy.h"
#include "capture/slot.h"

#include <stdio.h>

bool snapshot_open(capture_source *source, snapshot_slot *slot, cf_error *error)
{
    session *sql = &source->server.sql;

    snprintf(slot->name, sizeof slot->name, "changecat_%d", PQbackendPID(source->server.replication.connection));

    /* The snapshot must be imported before the slot's connection is used again. */
    PGresult *created = slot_create(source, slot->name, true, error);
    bool done = created && server_now(&source->server, &slot->time, error);

    if (done) {
        slot->lsn = field_lsn(created, 0, 1);
        copy_append_import(&sql->sql, PQgetvalue(created, 0, 2));
    }
    PQclear(created);
    return done && session_run_buffer(sql, error);
}

bool snapshot_close(capture_source *source, const snapshot_slot *slot, bool keeps, cf_error *error)
{
    if (keeps && !slot_copy(source, slot->name, error))
        return false;
    buffer_printf(&source->server.replication.sql, "DROP_REPLICATION_SLOT \"%s\"", slot->name);
    return session_run_buffer(&source->server.replication, error);
}
