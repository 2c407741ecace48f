/* On a standby, a new slot waits for the primary's open transactions with no lock, and so with no lock_timeout. */
#ifndef CAPTURE_STANDBY_WAIT_H
#define CAPTURE_STANDBY_WAIT_H

#include "capture/snapshot_slot.h"

/* As snapshot_open. It fails as at a lock timeout once later commits have waited that long for one open transaction. */
bool standby_open_snapshot(capture_source *source, const char *publication, int seconds, snapshot_slot *slot,
                           cf_error *error);

#endif
