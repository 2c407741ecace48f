/* Starting workers: for a session, and for every wanted spool when the server starts. */
#include "worker/launcher.h"

#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"

enum { RESTART_SECONDS = 5 };

bool launcher_is_registered = false;

static BackgroundWorker describe_worker(const char *function, const char *type)
{
    BackgroundWorker worker = {.bgw_flags = BGWORKER_SHMEM_ACCESS, .bgw_start_time = BgWorkerStart_RecoveryFinished};

    strlcpy(worker.bgw_library_name, PLUGIN_NAME, sizeof worker.bgw_library_name);
    strlcpy(worker.bgw_function_name, function, sizeof worker.bgw_function_name);
    strlcpy(worker.bgw_type, type, sizeof worker.bgw_type);
    strlcpy(worker.bgw_name, type, sizeof worker.bgw_name);
    return worker;
}

BackgroundWorkerHandle *worker_launch(const worker_spool *spool, bool notify, bool reseeds)
{
    BackgroundWorker worker = describe_worker("pgrepack_fmt_worker_main", PLUGIN_NAME " worker");
    BackgroundWorkerHandle *handle;

    worker.bgw_flags |= BGWORKER_BACKEND_DATABASE_CONNECTION;
    worker.bgw_restart_time = BGW_NEVER_RESTART;
    worker.bgw_main_arg = ObjectIdGetDatum(reseeds ? MyDatabaseId : InvalidOid);
    worker.bgw_notify_pid = notify ? MyProcPid : 0;
    snprintf(worker.bgw_name, sizeof worker.bgw_name, PLUGIN_NAME " worker for %s", spool->name);
    strlcpy(worker.bgw_extra, spool->name, sizeof worker.bgw_extra);
    return RegisterDynamicBackgroundWorker(&worker, &handle) ? handle : NULL;
}

void launcher_register(void)
{
    BackgroundWorker launcher = describe_worker("pgrepack_fmt_launcher_main", PLUGIN_NAME " launcher");

    launcher.bgw_restart_time = RESTART_SECONDS;
    RegisterBackgroundWorker(&launcher);
    launcher_is_registered = true;
}

static void resume(const char *name)
{
    worker_spool *spool = worker_spool_find(name);

    if (worker_spool_is_orphan(spool))
        worker_spool_delete_orphan(spool);
    else if (spool->control.worker_wanted && !spool->running && !worker_launch(spool, false, false))
        ereport(WARNING, errmsg("could not resume spool \"%s\": no background worker slot is free", name),
                errhint("Raise max_worker_processes."));
}

extern PGDLLEXPORT void pgrepack_fmt_launcher_main(Datum argument);

void pgrepack_fmt_launcher_main(Datum argument)
{
    MemoryContext own = CurrentMemoryContext;
    ListCell *cell;

    (void)argument;
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    foreach (cell, spool_names()) {
        /* One damaged spool must not keep the others down. */
        PG_TRY();
        {
            resume(lfirst(cell));
        }
        PG_CATCH();
        {
            MemoryContextSwitchTo(own);
            LockReleaseAll(USER_LOCKMETHOD, true);
            EmitErrorReport();
            FlushErrorState();
        }
        PG_END_TRY();
    }

    /* The server starts it again after a crash only if it has never ended. */
    for (;;) {
        WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
}
