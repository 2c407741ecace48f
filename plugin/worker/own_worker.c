/* Launching a worker for a session, and removing what a failed start has made. */
#include "worker/own_worker.h"

#include "utils/memutils.h"

#include <unistd.h>

own_worker own_worker_of(const worker_spool *spool, bool temporary)
{
    own_worker c = {.temporary = temporary};

    strlcpy(c.name, spool->name, sizeof c.name);
    strlcpy(c.directory, spool->directory, sizeof c.directory);
    return c;
}

bool launch_own_worker(own_worker *c, worker_spool *spool, bool reseeds, worker_phase enough)
{
    MemoryContext caller = MemoryContextSwitchTo(c->temporary ? TopMemoryContext : CurrentMemoryContext);

    if (c->handle)
        WaitForBackgroundWorkerShutdown(c->handle);
    c->handle = worker_launch(spool, true, reseeds);
    MemoryContextSwitchTo(caller);
    if (!c->handle)
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("could not start the worker of spool \"%s\": no background worker slot is free", spool->name),
                errhint("Raise max_worker_processes and restart the server."));
    for (;; pause_briefly()) {
        pid_t pid = 0;
        BgwHandleStatus status = GetBackgroundWorkerPid(c->handle, &pid);

        worker_spool_refresh(spool);
        if (status == BGWH_STARTED && spool->note.pid == pid && spool->note.phase >= enough && !spool->note.sqlstate)
            return true;
        if (status == BGWH_STOPPED)
            return false;
    }
}

static void drop_new_slot(const own_worker *c)
{
    control written = {0};
    cf_error error;

    if (!control_read(c->directory, &written, &error))
        ereport(WARNING, errmsg("%s", error.message),
                errhint("If replication slot \"%s\" is left, drop it with pg_drop_replication_slot.", c->name));
    else if (!drop_own_slot(c->name, &written))
        ereport(NOTICE, errmsg("replication slot \"%s\" was not made for this spool, and stays", c->name));
    control_free(&written);
}

void end_own_worker(int code, Datum argument)
{
    own_worker *c = (own_worker *)DatumGetPointer(argument);

    (void)code;
    HOLD_INTERRUPTS();
    if (c->handle) {
        TerminateBackgroundWorker(c->handle);
        WaitForBackgroundWorkerShutdown(c->handle);
    }
    if (c->made_files && c->handle && !c->temporary)
        drop_new_slot(c);
    if (c->made_files)
        worker_spool_empty(c->directory);
    if (c->made_directory)
        rmdir(c->directory);
    RESUME_INTERRUPTS();
}
