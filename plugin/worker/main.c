/* The worker's process, from its start to the stream. */
#include "report.h"
#include "settings.h"
#include "worker/begin.h"
#include "worker/disk_space.h"
#include "worker/healing.h"
#include "worker/sampling.h"
#include "worker/stream.h"

#include "access/xact.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* Hooks take no argument of ours. */
static worker this_worker;
static emit_log_hook_type next_log_hook;

static void note_error(ErrorData *data)
{
    worker_note *note = &this_worker.spool->note;
    cf_error ignored;

    if (data->elevel >= ERROR) {
        note->sqlstate = data->sqlerrcode;
        note->needs_reseed = report_last_reason() == CF_REASON_SPOOL_IS_OVER;
        strlcpy(note->message, data->message ? data->message : "", sizeof note->message);
        strlcpy(note->detail, data->detail ? data->detail : "", sizeof note->detail);
        strlcpy(note->hint, data->hint ? data->hint : "", sizeof note->hint);
        note_write(this_worker.spool->directory, note, &ignored);
    }
    if (next_log_hook)
        next_log_hook(data);
}

static void log_line(void *context, const char *line)
{
    ereport(LOG, errmsg("spool \"%s\": %s", ((const worker *)context)->spool->name, line));
}

static void open_spool(worker *w)
{
    worker_spool *spool = w->spool;

    spool->note.pid = MyProcPid;
    spool->note.server_started = PgStartTime;
    spool->note.sqlstate = 0;
    spool->note.cut_asked_at = 1;
    spool->note.needs_reseed = false;
    next_log_hook = emit_log_hook;
    emit_log_hook = note_error;
    if (!worker_spool_claim(spool)) {
        /* The note is the other's. */
        emit_log_hook = next_log_hook;
        ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE), errmsg("spool \"%s\" already has a worker", spool->name));
    }
    w->writer = worker_spool_open_writer(spool);
    worker_spool_set_phase(w->spool, PHASE_STARTING);
}

static void connect_as_owner(worker *w, Oid database)
{
    const control *c = spool_control(w->writer);
    const worker_note *note = &w->spool->note;

    /* As one of its session's lock group, it never blocks that session. */
    if (note->session_pid && !BecomeLockGroupMember(note->session, note->session_pid))
        ereport(ERROR, errmsg("the session of temporary spool \"%s\" has ended", w->spool->name));
    BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
    SetConfigOption("row_security", "off", PGC_USERSET, PGC_S_OVERRIDE);
    SetConfigOption("lock_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);
    if (GetConfigOption("transaction_timeout", true, false))
        SetConfigOption("transaction_timeout", "0", PGC_USERSET, PGC_S_OVERRIDE);
    StartTransactionCommand();
    SetCurrentRoleId(c->worker_role, superuser_arg(c->worker_role));
    compat_check_replication_right();
    CheckLogicalDecodingRequirements();
    MemoryContextSwitchTo(TopMemoryContext);

    w->source = present_source(pstrdup(c->source.selection), CF_FORMAT_VERSION);
    CommitTransactionCommand();
    MemoryContextSwitchTo(TopMemoryContext);
    settings_pin();
}

static void set_up_parts(worker *w)
{
    static arena memory;
    const control *c = spool_control(w->writer);
    option_list wanted = options_with_holds(spool_wanted_options(c, &memory), &(ledger){0}, &memory);
    cf_error error;

    if (memory.failed)
        report_out_of_memory();
    report_unless((w->selector = selector_of_options(wanted, &error)) != NULL, &error);
    w->observer = (cf_observer){.log = log_line, .context = w};
    w->healer = (healer){.spool = w->writer, .directory = w->spool->directory, .observer = &w->observer};
    sampling_begin(w);
}

static void stream_until_healing(worker *w)
{
    /* Decoding aborts a transaction after each one, which would release the locks. Inside this, it aborts a part. */
    if (w->locked)
        StartTransactionCommand();
    worker_stream(w, InvalidXLogRecPtr);
    if (w->locked)
        CommitTransactionCommand();
}

extern PGDLLEXPORT void pgrepack_fmt_worker_main(Datum argument);

void pgrepack_fmt_worker_main(Datum argument)
{
    worker *w = &this_worker;
    Oid reseeded_from = DatumGetObjectId(argument);

    pqsignal(SIGTERM, die);
    pqsignal(SIGUSR2, worker_request_cut);
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    BackgroundWorkerUnblockSignals();
    w->spool = worker_spool_find(MyBgworkerEntry->bgw_extra);
    if (!w->spool->control.exists)
        return;
    open_spool(w);
    connect_as_owner(w,
                     OidIsValid(reseeded_from) ? reseeded_from : source_present_oid(&spool_control(w->writer)->source));
    set_up_parts(w);
    check_disk_space(w);
    if (!spool_control(w->writer)->ready)
        worker_begin(w);
    else if (OidIsValid(reseeded_from))
        worker_reseed(w);
    for (;;) {
        stream_until_healing(w);
        worker_heal(w);
    }
}
