/* Tells when a walsender's wait for a lock holds up commits that wait for its client. */
#ifndef PLUGIN_SYNC_STANDBY_H
#define PLUGIN_SYNC_STANDBY_H

#include "compat.h"

#include "access/xlogdefs.h"

/* Call it after each vain attempt at a lock, with a variable that starts as 0. It throws if waiting may never end. */
void sync_standby_check_wait(XLogRecPtr *oldest_commit);

#endif
