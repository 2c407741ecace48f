/* A commit keeps its locks until its standbys confirm it, and the server's deadlock detector does not know that. */
#include "sync_standby.h"

#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/proc.h"
#include "utils/guc.h"

static bool is_named(void)
{
    const char *name = SyncRepConfig ? SyncRepConfig->member_names : NULL;

    for (int i = 0; name && i < SyncRepConfig->nmembers; i++, name += strlen(name) + 1)
        if (strcmp(name, "*") != 0 && pg_strcasecmp(name, application_name) == 0)
            return true;
    return false;
}

/* A client that only '*' matches stays out of it by reporting no flush position. Only this process writes these. */
static bool is_synchronous(void)
{
    return MyWalSnd->sync_standby_priority > 0 && (MyWalSnd->flush != InvalidXLogRecPtr || is_named());
}

static XLogRecPtr oldest_waiting_commit(void)
{
    XLogRecPtr oldest = InvalidXLogRecPtr;

    LWLockAcquire(SyncRepLock, LW_SHARED);
    for (const PGPROC *p = ProcGlobal->allProcs; p < ProcGlobal->allProcs + ProcGlobal->allProcCount; p++)
        if (p->syncRepState == SYNC_REP_WAITING && (oldest == InvalidXLogRecPtr || p->waitLSN < oldest))
            oldest = p->waitLSN;
    LWLockRelease(SyncRepLock);
    return oldest;
}

/* Any commit counts, since the lock's holder may wait for it, or be its prepared transaction. */
void sync_standby_check_wait(XLogRecPtr *oldest_commit)
{
    XLogRecPtr earlier = *oldest_commit;

    if (!am_walsender || !MyWalSnd)
        return;

    /* The server does this too while a plugin writes, but not while it is silent. */
    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
        SyncRepInitConfig();
    }
    *oldest_commit = is_synchronous() ? oldest_waiting_commit() : InvalidXLogRecPtr;

    /* If it has moved, another standby is confirming. */
    if (earlier != InvalidXLogRecPtr && earlier == *oldest_commit)
        ereport(ERROR, errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
                errmsg("cannot wait for a table's lock as a synchronous standby"),
                errdetail("Format 2 locks the tables that it describes, and a commit keeps its locks until it is "
                          "confirmed."),
                errhint("Connect again with format-version 1, or take \"%s\" out of synchronous_standby_names.",
                        application_name));
}
