/* spool_start, and the end of a session's temporary spools. */
#include "worker/own_worker.h"

#include "exclusions.h"
#include "report.h"
#include "worker/asking.h"
#include "worker/selection.h"
#include "worker/wal_end.h"

#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include <sys/stat.h>
#include <unistd.h>

/* Version 0.1.0 of the extension has the first five. */
enum {
    NAME,
    TABLES,
    SNAPSHOT,
    TEMPORARY,
    FROM_SLOT,
    EXCLUDE_TABLES,
    EXCLUDE_COLUMNS,
    OPERATIONS,
    ORIGINS,
    CHANGE_SELECTION,
    RESEED
};

typedef struct request {
    option_list options;
    cf_selector *selector; /* made of those */
    const char *selection; /* its text */
    bool snapshot;
    bool temporary;
    const char *from_slot;
    bool change_selection;
    bool reseed;
} request;

static List *temporary_spools = NIL;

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

static bool is_given(FunctionCallInfo fcinfo, int argument)
{
    return argument < PG_NARGS() && !PG_ARGISNULL(argument);
}

static option_list read_options(FunctionCallInfo fcinfo)
{
    static const char *const names[] = {[TABLES] = "tables",
                                        [EXCLUDE_TABLES] = "exclude-tables",
                                        [EXCLUDE_COLUMNS] = "exclude-columns",
                                        [OPERATIONS] = "operations",
                                        [ORIGINS] = "origins"};
    List *options = NIL;

    for (int i = 0; i < (int)lengthof(names); i++)
        if (names[i] && is_given(fcinfo, i))
            options = add_options(options, names[i], PG_GETARG_ARRAYTYPE_P(i));

    cf_plugin_option *items = palloc((size_t)list_length(options) * sizeof *items);

    for (int i = 0; i < list_length(options); i++)
        items[i] = *(cf_plugin_option *)list_nth(options, i);
    return (option_list){items, (size_t)list_length(options)};
}

static request read_request(FunctionCallInfo fcinfo)
{
    request r = {
        .options = read_options(fcinfo),
        .snapshot = PG_ARGISNULL(FROM_SLOT) && (PG_ARGISNULL(SNAPSHOT) || PG_GETARG_BOOL(SNAPSHOT)),
        .temporary = is_given(fcinfo, TEMPORARY) && PG_GETARG_BOOL(TEMPORARY),
        .from_slot = PG_ARGISNULL(FROM_SLOT) ? NULL : text_to_cstring(PG_GETARG_TEXT_PP(FROM_SLOT)),
        .change_selection = is_given(fcinfo, CHANGE_SELECTION) && PG_GETARG_BOOL(CHANGE_SELECTION),
        .reseed = is_given(fcinfo, RESEED) && PG_GETARG_BOOL(RESEED),
    };
    cf_error error;

    r.selector = selector_in_context(selector_of_options(r.options, &error), &error);
    if (!(r.selection = selector_describe(r.selector, "")))
        report_out_of_memory();
    return r;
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

static void check_tables(const request *r, bool whole)
{
    ListCell *cell;

    foreach (cell, selected_tables(r->selector))
        check_readable(((description *)lfirst(cell))->table.oid, whole);
}

static void check_new(const worker_spool *spool, const request *r)
{
    if (SearchNamedReplicationSlot(spool->name, true))
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("replication slot \"%s\" already exists", spool->name),
                errhint("Give the spool another name. from_slot starts it from a copy of that slot."));
    check_no_batches(spool);
    if (r->from_slot)
        check_slot_to_copy(r->from_slot);
    exclusions_check((exclusion_check){.needs_tables = r->snapshot}, r->options);
    check_tables(r, r->snapshot);
}

static bool differs(const worker_spool *spool, const request *r)
{
    return (r->options.count > 0 || r->change_selection) &&
           strcmp(r->selection, spool_wanted_selection(&spool->control)) != 0;
}

static void check_other_selection(const worker_spool *spool, const request *r)
{
    const control *c = &spool->control;
    const char *own = spool_wanted_selection(c);
    cf_error error;

    if (r->change_selection && !r->temporary) {
        require_no_writes("change a spool's selection");
        exclusions_check((exclusion_check){.spool = c->ready && worker_spool_is_of_this_database(spool) ? c : NULL,
                                           .needs_tables = true},
                         r->options);
        check_tables(r, true);
        return;
    }
    error_set(&error, CF_ERROR_REFUSED, "spool \"%s\" already exists, with another selection", spool->name);
    error_set_state(&error, unpack_sql_state(ERRCODE_DUPLICATE_OBJECT));
    error_add_detail(&error, "It holds %s, and this asks for %s.", *own ? own : "everything",
                     *r->selection ? r->selection : "everything");
    error_add_hint(&error, "To resume it, give no selection.");
    if (!r->temporary)
        error_set_reason(&error, CF_REASON_OTHER_SELECTION, "", "");
    else
        error_add_hint(&error, "Or drop it, and start it again.");
    report_error(&error);
}

/* The spool's role means nothing in another database. */
static void check_takeover(const worker_spool *spool)
{
    if (!superuser())
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be superuser to reseed spool \"%s\" from another database", spool->name));
}

static void check_resumable(worker_spool *spool, const request *r)
{
    bool may_reseed = r->reseed && !spool->note.session_pid;

    if (may_reseed && worker_spool_may_be_restored(spool))
        check_takeover(spool);
    else
        worker_spool_check_access(spool);
    if (!may_reseed)
        worker_spool_check_slot_is_kept(spool);
    if (r->temporary != (spool->note.session_pid != 0) || (r->temporary && spool->note.session_pid != MyProcPid))
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                errmsg("spool \"%s\" already exists, with another lifetime", spool->name),
                errhint("To resume it, give only its name."));
    if (differs(spool, r))
        check_other_selection(spool, r);
}

static void create_files(worker_spool *spool, const request *r, own_worker *c)
{
    cf_source source = {
        .system_identifier = GetSystemIdentifier(), .database_oid = MyDatabaseId, .selection = r->selection};
    worker_note note = {.server_started = PgStartTime,
                        .session_pid = r->temporary ? MyProcPid : 0,
                        .session = r->temporary ? MyProc : NULL};
    const char *root = spools_root();
    cf_error error;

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
            spool_create(writer, &source, spool->name, r->snapshot, r->options.items, r->options.count, &error),
        &error);
    worker_spool_close_writer(spool);
}

/* A spool that is not ready has no history to keep. */
static bool begin_again(const worker_spool *spool, spool_writer *writer, const request *r, cf_error *error)
{
    cf_source source = spool->control.source;

    source.selection = r->selection;
    drop_own_slot(spool->name, &spool->control);
    return spool_create(writer, &source, spool->name, spool->control.snapshot, r->options.items, r->options.count,
                        error);
}

/* What has committed so far is still taken by the old selection, if the worker runs. */
static void change_selection(worker_spool *spool, const request *r)
{
    cf_error error;

    if (worker_spool_is_alive(spool))
        ask_for_cut(spool, record_end(wal_written()), true);
    end_worker(spool);

    spool_writer *writer = worker_spool_open_writer(spool);

    report_unless(spool->control.ready ? spool_change_selection(writer, r->options, &error)
                                       : begin_again(spool, writer, r, &error),
                  &error);
    worker_spool_close_writer(spool);
}

static void await_selection(worker_spool *spool)
{
    cf_error error;

    if (!spool->control.selection_is_changing || ask_for_healing(spool, &error))
        return;
    if (!spool->control.selection_is_changing) {
        report_as_warning(&error);
        return;
    }
    error_add_detail(&error,
                     "Until that is done, the spool takes only what both selections have. Its worker tries again.");
    report_error(&error);
}

/* The spool's own slot is of no more use. Another's is never touched. */
static void prepare_reseed(worker_spool *spool)
{
    const ReplicationSlot *slot = SearchNamedReplicationSlot(spool->name, true);
    bool is_own_database = worker_spool_is_of_this_database(spool);
    cf_error error;

    require_no_writes("reseed a spool");
    exclusions_check(
        (exclusion_check){.spool = is_own_database ? &spool->control : NULL, .is_reseed = true, .needs_tables = true},
        spool_wanted_options(&spool->control, &spool->control.memory));
    if (slot && !(is_own_database && slot_has_our_plugin(slot)))
        report_foreign_slot(spool->name);
    if (slot)
        ReplicationSlotDrop(spool->name, true);

    spool_writer *writer = worker_spool_open_writer(spool);

    report_unless(spool_record_slot(writer, spool->name, &error) &&
                      (is_own_database || spool_record_worker(writer, GetUserId(), true, &error)),
                  &error);
    worker_spool_close_writer(spool);
}

/* Only decoding shows whether a restored source lacks the spool's last transaction. */
static bool start_worker(worker_spool *spool, const request *r, own_worker *c)
{
    bool may_reseed = r->reseed && spool->control.ready;

    spool->note.dropped = false;
    if (!spool->control.exists)
        create_files(spool, r, c);
    else
        worker_spool_set_wanted(spool, true);
    if (r->temporary)
        BecomeLockGroupLeader();

    /* A session's own locks do not keep out its temporary worker, so it waits for the snapshot too. */
    if (!may_reseed)
        return launch_own_worker(c, spool, false, r->temporary ? PHASE_STREAMING : PHASE_COPYING);
    if (worker_spool_is_of_this_database(spool)) {
        if (launch_own_worker(c, spool, false, PHASE_STREAMING) && ask_for_cut(spool, record_end(wal_written()), true))
            return true;
        if (!spool->note.needs_reseed)
            return false;
    }
    prepare_reseed(spool);
    return launch_own_worker(c, spool, true, PHASE_STREAMING);
}

static void start(worker_spool *spool, const request *r)
{
    own_worker c = own_worker_of(spool, r->temporary);

    if (!spool->control.ready)
        require_no_writes("start a spool");
    PG_ENSURE_ERROR_CLEANUP(end_own_worker, PointerGetDatum(&c));
    {
        if (!start_worker(spool, r, &c))
            worker_spool_report_failure(spool);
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

    require_primary();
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

    bool changes = spool->control.exists && differs(spool, &r);

    if (changes)
        change_selection(spool, &r);
    if (changes || !worker_spool_is_alive(spool))
        start(spool, &r);
    unlock_name(name);
    if (r.change_selection)
        await_selection(spool);
    PG_RETURN_TEXT_P(cstring_to_text(spool->directory));
}
