/* The source's replication slots, whatever their plugin. */
#ifndef CAPTURE_SLOT_H
#define CAPTURE_SLOT_H

#include "capture/source.h"

typedef struct slot_state {
    bool exists;
    bool logical;
    bool in_this_database;
    bool active;
    bool failover;
    bool two_phase;
    char plugin[64];
    char invalidation[64]; /* why, or "" */
    char wal_status[16];
    cf_lsn confirmed;
    cf_lsn restart;
} slot_state;

bool slot_read(session *sql, const char *name, slot_state *slot, cf_error *error);

/* Refuses one that is not a logical slot of this database, with this plugin unless that is NULL. */
bool slot_check(const char *name, const slot_state *slot, const char *plugin, cf_error *error);
/* The source's slot as it is now. If it exists, it must be one that this source can use. */
bool slot_read_own(capture_source *source, slot_state *slot, cf_error *error);
bool slot_check_room(capture_source *source, int needed, cf_error *error);

/* It waits for the transactions that are running. For a snapshot, the slot is temporary and exports one. */
PGresult *slot_create(capture_source *source, const char *name, bool for_snapshot, cf_error *error);

/* These are for the source's own slot. All but the first wait a while if it is in use, as it is after a kill. */
bool slot_copy(capture_source *source, const char *from, cf_error *error);
bool slot_start_streaming(capture_source *source, const char *plugin_options, cf_error *error);
bool slot_make_failover(capture_source *source, cf_error *error);
bool slot_advance(capture_source *source, cf_lsn lsn, cf_error *error);
bool slot_drop(capture_source *source, cf_error *error);
/* Runs what is in the buffer of the SQL session, with the slot's name as $1 and the LSN as $2. */
bool slot_run_when_free(capture_source *source, cf_lsn lsn, cf_error *error);

#endif
