/* The temporary slot that exports a snapshot. */
#include "capture/snapshot_slot.h"

#include "capture/copy.h"
#include "capture/fingerprints.h"
#include "capture/slot.h"
#include "spool/snapshot.h"

#include <stdio.h>

static bool export_snapshot(capture_source *source, snapshot_slot *slot, cf_error *error)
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

typedef struct opening {
    capture_source *source;
    const char *publication;
    snapshot_slot *slot;
} opening;

/* A writer that is open at the snapshot began while the slot was being made. pgoutput shows it the catalog of then. */
static bool try_to_open(void *context, bool *changed, cf_error *error)
{
    const opening *o = context;
    session *sql = &o->source->server.sql;
    unlocked_digest before = {0};

    if (!digest_unlocked(sql, o->publication, &before, error) || !export_snapshot(o->source, o->slot, error))
        return false;

    unlocked_digest after = before;

    if (!digest_unlocked(sql, o->publication, &after, error))
        return false;
    *changed = before.hash != after.hash;
    return !*changed || (session_run(sql, "ROLLBACK", error) && snapshot_close(o->source, o->slot, false, error));
}

bool snapshot_open(capture_source *source, const char *publication, snapshot_slot *slot, cf_error *error)
{
    return publication ? snapshot_retry(try_to_open, &(opening){source, publication, slot}, error)
                       : export_snapshot(source, slot, error);
}

bool snapshot_close(capture_source *source, const snapshot_slot *slot, bool keeps, cf_error *error)
{
    if (keeps && !slot_copy(source, slot->name, error))
        return false;
    buffer_printf(&source->server.replication.sql, "DROP_REPLICATION_SLOT \"%s\"", slot->name);
    return session_run_buffer(&source->server.replication, error);
}
