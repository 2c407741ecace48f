/* The worker's loop over the WAL. It never blocks on a read, so it always hears requests. */
#include "worker/stream.h"

#include "callbacks.h"
#include "report.h"
#include "slot_progress.h"
#include "worker/disk_space.h"

#include "base/clock.h"
#include "spool/schedule.h"

#include "access/timeline.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "replication/decode.h"
#include "storage/latch.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include <signal.h>

enum {
    RECORDS_BETWEEN_TENDING = 4096,
    SHORTEST_NAP_MILLISECONDS = 10,
    LONGEST_NAP_MILLISECONDS = 250,
};

typedef struct stream {
    worker *worker;
    LogicalDecodingContext *decoding;
    XLogRecPtr until;
} stream;

/* The callback takes no argument of ours. */
static XLogRecPtr readable_end;
static bool reached_end;

/* A cut may be asked of one stream and made by the next. */
static volatile sig_atomic_t cut_requested;
static XLogRecPtr cut_at; /* 0 if none is asked for */
static int64_t cut_asked_at;

void worker_request_cut(SIGNAL_ARGS)
{
    int saved = errno;

    (void)postgres_signal_arg;
    cut_requested = true;
    SetLatch(MyLatch);
    errno = saved;
}

/* The flushed WAL can end inside a record, so it is the page that must be refused. */
static int read_page(XLogReaderState *reader, XLogRecPtr page, int length, XLogRecPtr record, char *into)
{
    if (page + (XLogRecPtr)length > readable_end) {
        readable_end = compat_wal_end(NULL);
        compat_wait_for_standbys(readable_end);
    }
    reached_end = page + (XLogRecPtr)length > readable_end;
    return reached_end ? -1 : read_local_xlog_page(reader, page, length, record, into);
}

static void follow_timeline(worker *w)
{
    uint32 own = spool_control(w->writer)->source.timeline;
    TimeLineID present = w->source.timeline;
    cf_error error;

    if (own == present)
        return;

    List *history = readTimeLineHistory(present);
    report_unless(spool_change_timeline(w->writer, present,
                                        tliInHistory(own, history) ? tliSwitchPoint(own, history, NULL) : 0, &error),
                  &error);
}

static void acquire_slot(worker *w)
{
    bool exists = SearchNamedReplicationSlot(w->spool->name, true) != NULL;
    cf_error error;

    follow_timeline(w);
    if (exists)
        compat_acquire_slot(w->spool->name);
    if (exists && !slot_has_our_plugin(MyReplicationSlot))
        report_foreign_slot(w->spool->name);

    XLogRecPtr confirmed = exists ? MyReplicationSlot->data.confirmed_flush : 0;
    const char *invalidation = exists && compat_slot_is_invalid(MyReplicationSlot) ? "what it needs is gone" : NULL;
    report_unless(spool_check_slot(w->writer, exists, invalidation, confirmed, compat_wal_end(NULL), &error) &&
                      spool_resume(w->writer, confirmed, &error),
                  &error);
}

/* `caught_up_at` is when there was no more WAL than has been read, or 0. */
static void sync_and_confirm(stream *s, TimestampTz caught_up_at)
{
    spool_writer *writer = s->worker->writer;
    XLogRecPtr position = s->decoding->reader->EndRecPtr;
    sampler *sequences = &s->worker->sequences;
    bool synced;
    cf_error error;

    report_unless(spool_advance(writer, position, caught_up_at, &error), &error);

    spool_demand demand = {.seal = cut_at && (position >= cut_at || (caught_up_at && readable_end >= cut_at)),
                           .catching_up = !caught_up_at,
                           .heard_at = clock_milliseconds()};
    report_unless(sampler_run_schedule(sequences, demand, &synced, &error), &error);
    if (synced)
        confirm_slot(spool_reached(writer).durable_lsn);
    cut_at = demand.seal ? 0 : cut_at;
    if (cut_asked_at && !cut_at && !sampler_owes_seal(sequences)) {
        s->worker->spool->note.cut_asked_at = cut_asked_at;
        cut_asked_at = 0;
        worker_spool_set_phase(s->worker->spool, PHASE_STREAMING);
    }
    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
}

static bool decode_record(const stream *s)
{
    char *problem = NULL;

    reached_end = false;
    if (!XLogReadRecord(s->decoding->reader, &problem)) {
        if (!reached_end)
            ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                    errmsg("could not read the WAL: %s", problem ? problem : "unknown cause"));
        return false;
    }
    if (!s->worker->locked || !locked_tables_skip_record(s->worker->locked, s->decoding))
        LogicalDecodingProcessRecord(s->decoding, s->decoding->reader);
    return true;
}

/* A cut that is under way comes first, since someone waits for it. */
static bool is_time_to_heal(const stream *s)
{
    return !s->until && !cut_asked_at && healer_is_due(&s->worker->healer, false);
}

static void run(stream *s)
{
    long nap = SHORTEST_NAP_MILLISECONDS;
    TimestampTz woke_at = GetCurrentTimestamp();
    XLogRecPtr napped_at = 0;

    for (unsigned records = 1;; records++) {
        CHECK_FOR_INTERRUPTS();
        if (cut_requested && !cut_asked_at) {
            cut_requested = false;
            cut_asked_at = clock_milliseconds();
            cut_at = compat_wal_end(NULL);
        }

        bool has_read = decode_record(s);
        XLogRecPtr position = s->decoding->reader->EndRecPtr;

        if (s->until && position >= s->until)
            return;
        if (has_read && records % RECORDS_BETWEEN_TENDING != 0 && !(cut_at && position >= cut_at))
            continue;
        sync_and_confirm(s, has_read ? 0 : woke_at);
        if (is_time_to_heal(s))
            return;
        if (has_read)
            continue;
        nap = position != napped_at ? SHORTEST_NAP_MILLISECONDS : Min(nap * 2, LONGEST_NAP_MILLISECONDS);
        napped_at = position;
        InvalidateCatalogSnapshot();
        if (!cut_requested || cut_asked_at)
            WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        if (catchupInterruptPending)
            ProcessCatchupInterrupt();
        woke_at = GetCurrentTimestamp();
    }
}

static void watch_table(void *context, Oid oid, const description *selected)
{
    locked_tables_check(((const worker *)context)->locked, oid, selected);
}

static bool write_change(void *context, const cf_change *change, cf_error *error)
{
    worker *w = context;

    watch_disk_space(w);
    return sampler_meet(&w->sequences, change, error) && spool_write(w->writer, change, error);
}

static DefElem *option_of(const char *name, const char *value)
{
    return makeDefElem(pstrdup(name), (Node *)makeString(utf8_to_server(value)), -1);
}

/* Each stream has its own, since a snapshot may have changed the selection. */
static producer *create_producer(worker *w)
{
    MemoryContext caller = CurrentMemoryContext;
    bool in_transaction = IsTransactionState();
    arena memory = {0};
    option_list own = spool_decoding_options(spool_control(w->writer), CF_FORMAT_VERSION, &memory);

    if (memory.failed)
        report_out_of_memory();
    if (!in_transaction)
        StartTransactionCommand();
    MemoryContextSwitchTo(caller);

    List *options = list_make1(option_of("format-version", CppAsString2(CF_FORMAT_VERSION)));

    for (size_t i = 0; i < own.count; i++)
        options = lappend(options, option_of(own.items[i].name, own.items[i].value));
    arena_free(&memory);

    producer *p = producer_create(options, write_change, w);

    if (!in_transaction)
        CommitTransactionCommand();
    MemoryContextSwitchTo(caller);
    announcer_watch(p->announcer, w->locked ? watch_table : NULL, w);
    return p;
}

static void leave(const stream *s)
{
    worker *w = s->worker;
    cf_error error;

    report_unless(spool_advance(w->writer, s->decoding->reader->EndRecPtr, 0, &error) &&
                      sampler_catch_up(&w->sequences, &error) && spool_sync(w->writer, &error),
                  &error);
    confirm_slot(spool_reached(w->writer).durable_lsn);
    FreeDecodingContext(s->decoding);
    ReplicationSlotRelease();
}

void worker_stream(worker *w, XLogRecPtr until)
{
    MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "pgrepack_fmt stream", ALLOCSET_DEFAULT_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(memory);
    ResourceOwner owner = CurrentResourceOwner;
    stream s = {.worker = w, .until = until};
    cf_error error;

    hosted_producer = create_producer(w);
    acquire_slot(w);
    spool_set_server_version(w->writer, PG_VERSION_NUM);
    report_unless(spool_set_format(w->writer, CF_FORMAT_VERSION, &error), &error);
    s.decoding = CreateDecodingContext(
        InvalidXLogRecPtr, NIL, false,
        XL_ROUTINE(.page_read = read_page, .segment_open = wal_segment_open, .segment_close = wal_segment_close), NULL,
        NULL, NULL);
    XLogBeginRead(s.decoding->reader, MyReplicationSlot->data.restart_lsn);

    /* The caches hold the present, and decoding looks at the past. */
    InvalidateSystemCaches();
    worker_spool_set_phase(w->spool, PHASE_STREAMING);
    run(&s);
    CurrentResourceOwner = owner;
    leave(&s);
    hosted_producer = NULL;
    MemoryContextSwitchTo(caller);
    MemoryContextDelete(memory);
    InvalidateSystemCaches();
}
