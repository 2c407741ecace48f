/* spool_start, and the end of a session's temporary spools. */
#include "worker/commands.h"

#include "report.h"
#include "worker/launcher.h"
#include "worker/selection.h"

#include "access/xact.h"
#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include <sys/stat.h>
#include <unistd.h>

typedef struct request {
    List *tables; /* in UTF-8 */
    bool snapshot;
    bool temporary;
    const char *from_slot;
    cf_selector *selector;
} request;

/* A worker that this session must end: a temporary spool's, or one whose start may yet fail. */
typedef struct own_worker {
    char name[NAMEDATALEN];
    char directory[MAXPGPATH];
    BackgroundWorkerHandle *handle;
    bool made_directory; /* what this session made is all that it removes */
    bool made_files;
    bool temporary;
} own_worker;

static List *temporary_spools = NIL;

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

static void end_own_worker(int code, Datum argument)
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

static void end_temporary_spools(int code, Datum argument)
{
    ListCell *cell;

    (void)argument;
    foreach (cell, temporary_spools) {
        own_worker *c = lfirst(cell);

        /* It may have been dropped, and its name used again. */
        c->made_files = worker_spool_is_of_this_session(c->directory);
        c->made_directory &= c->made_files;
        end_own_worker(code, PointerGetDatum(c));
    }
}

static void free_selector(void *selector)
{
    cf_selector_free(selector);
}

static request read_request(FunctionCallInfo fcinfo)
{
    request r = {
        .tables = PG_ARGISNULL(1) ? NIL : tables_as_options(PG_GETARG_ARRAYTYPE_P(1)),
        .snapshot = PG_ARGISNULL(4) && (PG_ARGISNULL(2) || PG_GETARG_BOOL(2)),
        .temporary = !PG_ARGISNULL(3) && PG_GETARG_BOOL(3),
        .from_slot = PG_ARGISNULL(4) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(4)),
    };
    cf_error error;
    ListCell *cell;

    report_unless((r.selector = cf_selector_create(&error)) != NULL, &error);
    release_with_context(CurrentMemoryContext, free_selector, r.selector);
    foreach (cell, r.tables)
        report_unless(cf_selector_add(r.selector, CF_TABLES, lfirst(cell), &error), &error);
    return r;
}

static const char *selection_of(const request *r)
{
    const char *selection = selector_describe(r->selector, "");

    if (!selection)
        report_out_of_memory();
    return selection;
}

static void check_slot_to_copy(const char *name)
{
    const ReplicationSlot *slot = SearchNamedReplicationSlot(name, true);

    if (!slot)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("replication slot \"%s\" does not exist", name));
    if (slot->data.database != MyDatabaseId)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("replication slot \"%s\" %s", name,
                       SlotIsPhysical(slot) ? "is physical" : "belongs to another database"),
                errhint("Name a logical slot of this database."));
}

static void check_no_batches(const worker_spool *spool)
{
    listing files = {0};
    cf_error error;

    report_unless(access(spool->directory, F_OK) != 0 || spool_list(spool->directory, &files, &error), &error);
    if (files.last > 0 || files.last_open > 0)
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("directory \"%s\" has batch files but no control file", spool->directory),
            errhint("They stay readable with changecat. Give the spool another name, or move that directory away."));
}

static void check_new(const worker_spool *spool, const request *r)
{
    ListCell *cell;

    if (SearchNamedReplicationSlot(spool->name, true))
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("replication slot \"%s\" already exists", spool->name),
                errhint("Give the spool another name. from_slot starts it from a copy of that slot."));
    check_no_batches(spool);
    if (r->from_slot)
        check_slot_to_copy(r->from_slot);
    foreach (cell, selected_tables(r->selector))
        check_readable(((description *)lfirst(cell))->table.oid, r->snapshot);
}

static void check_resumable(const worker_spool *spool, const request *r)
{
    worker_spool_check_access(spool);
    if (spool->note.dropped || (spool->note.session_pid && !spool->running))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot resume spool \"%s\": its slot is gone", spool->name),
                errhint("Choose another name, or remove its files with spool_drop and delete_files => true."));
    if (r->temporary != (spool->note.session_pid != 0) || (r->temporary && spool->note.session_pid != MyProcPid) ||
        (r->tables && strcmp(selection_of(r), spool->control.source.selection) != 0))
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                errmsg("spool \"%s\" already exists, with other tables or another lifetime", spool->name),
                errhint("To resume it, give only its name."));
}

static void create_files(worker_spool *spool, const request *r, own_worker *c)
{
    cf_source source = {
        .system_identifier = GetSystemIdentifier(), .database_oid = MyDatabaseId, .selection = selection_of(r)};
    cf_plugin_option *options = palloc((size_t)list_length(r->tables) * sizeof *options);
    worker_note note = {.server_started = PgStartTime,
                        .session_pid = r->temporary ? MyProcPid : 0,
                        .session = r->temporary ? MyProc : NULL};
    const char *root = spools_root();
    cf_error error;

    for (int i = 0; i < list_length(r->tables); i++)
        options[i] = (cf_plugin_option){"tables", list_nth(r->tables, i)};
    strlcpy(note.from_slot, r->from_slot ? r->from_slot : "", sizeof note.from_slot);
    if (MakePGDirectory(root) != 0 && errno != EEXIST)
        ereport(ERROR, errcode_for_file_access(), errmsg("could not create directory \"%s\": %m", root),
                errhint("The setting pgrepack_fmt.spool_directory chooses it."));
    c->made_directory = access(spool->directory, F_OK) != 0;

    /* Opening refuses batch files, so under its lock the directory is known to hold nothing of anyone else's. */
    spool_writer *writer = worker_spool_open_writer(spool);
    if (spool_control(writer)->exists)
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                errmsg("another process has begun a spool in \"%s\"", spool->directory),
                errhint("Give this one another name."));
    c->made_files = true;
    report_unless(
        file_sync_parent(root, &error) && note_write(spool->directory, &note, &error) &&
            spool_record_worker(writer, GetUserId(), !r->temporary, &error) &&
            spool_create(writer, &source, spool->name, r->snapshot, options, (size_t)list_length(r->tables), &error),
        &error);
    worker_spool_close_writer(spool);
}

static void await_worker(worker_spool *spool, const own_worker *c)
{
    /* A session's own locks do not keep out its temporary worker, so it waits for the snapshot too. */
    worker_phase enough = c->temporary ? PHASE_STREAMING : PHASE_COPYING;

    for (;; pause_briefly()) {
        pid_t pid = 0;
        BgwHandleStatus status = GetBackgroundWorkerPid(c->handle, &pid);

        worker_spool_refresh(spool);
        if (status == BGWH_STARTED && spool->note.pid == pid && spool->note.phase >= enough && !spool->note.sqlstate)
            return;
        if (status == BGWH_STOPPED)
            worker_spool_report_failure(spool);
    }
}

static void start_worker(worker_spool *spool, const request *r, own_worker *c)
{
    if (!spool->control.exists)
        create_files(spool, r, c);
    else
        worker_spool_set_wanted(spool, true);
    if (r->temporary)
        BecomeLockGroupLeader();

    MemoryContext caller = MemoryContextSwitchTo(r->temporary ? TopMemoryContext : CurrentMemoryContext);
    c->handle = worker_launch(spool, true);
    MemoryContextSwitchTo(caller);
    if (!c->handle)
        ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                errmsg("could not start the worker of spool \"%s\": no background worker slot is free", spool->name),
                errhint("Raise max_worker_processes and restart the server."));
    await_worker(spool, c);
}

static void start(worker_spool *spool, const request *r)
{
    own_worker c = {.temporary = r->temporary};

    if (!spool->control.ready && GetTopTransactionIdIfAny() != InvalidTransactionId)
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("cannot start a spool in a transaction that has performed writes"),
                errdetail("Its slot would wait for this transaction to end."));
    strlcpy(c.name, spool->name, sizeof c.name);
    strlcpy(c.directory, spool->directory, sizeof c.directory);
    PG_ENSURE_ERROR_CLEANUP(end_own_worker, PointerGetDatum(&c));
    {
        start_worker(spool, r, &c);
    }
    PG_END_ENSURE_ERROR_CLEANUP(end_own_worker, PointerGetDatum(&c));
    if (!r->temporary)
        return;

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    if (!temporary_spools)
        before_shmem_exit(end_temporary_spools, 0);
    temporary_spools = lappend(temporary_spools, memcpy(palloc(sizeof c), &c, sizeof c));
    MemoryContextSwitchTo(caller);
}

PG_FUNCTION_INFO_V1(pgrepack_fmt_spool_start);

Datum pgrepack_fmt_spool_start(PG_FUNCTION_ARGS)
{
    const char *name = name_argument(fcinfo);
    request r = read_request(fcinfo);

    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cannot start a spool on a standby"),
                errhint("\"changecat capture\" works there, from PostgreSQL 16."));
    CheckLogicalDecodingRequirements();
    lock_name(name);

    worker_spool *spool = worker_spool_find(name);
    if (worker_spool_is_orphan(spool)) {
        worker_spool_delete(spool->directory);
        worker_spool_refresh(spool);
    }
    if (spool->control.exists)
        check_resumable(spool, &r);
    else
        check_new(spool, &r);
    if (!worker_spool_is_alive(spool))
        start(spool, &r);
    unlock_name(name);
    PG_RETURN_TEXT_P(cstring_to_text(spool->directory));
}
