/* The output plugin's callbacks, which hand what the server decodes to a producer. */
#include "callbacks.h"

#include "actor_finder.h"
#include "output.h"
#include "report.h"
#include "settings.h"
#include "slot_progress.h"
#include "staging.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_class.h"
#include "replication/origin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

enum { CHANGES_BETWEEN_KEEPALIVES = 100 };

producer *hosted_producer = NULL;

typedef struct plugin {
    LogicalDecodingContext *decoding;
    producer *producer;
    saved_settings *settings;
    actor_finder *actors;
    staging *staged;
    slot_proposals proposals;
    output *out; /* NULL in the worker */
    bool checked_exclusions;
    bool has_shut_down;
    bool skipping;     /* the transaction's origin is not selected */
    bool is_described; /* all of a streamed transaction is out, but for its commit */
    unsigned changes;
    char *origin; /* its name */
    char *origin_utf8;
} plugin;

static void release(void *argument)
{
    plugin *self = argument;

    /* After an error in an SQL function, the server would leave its WAL file open for the rest of the session. */
    if (!self->has_shut_down && self->decoding->reader->seg.ws_file >= 0)
        wal_segment_close(self->decoding->reader);
}

/* A walsender starts outside a transaction. */
static producer *create_producer(plugin *self)
{
    MemoryContext caller = CurrentMemoryContext;
    bool in_transaction = IsTransactionState();

    if (!in_transaction)
        StartTransactionCommand();
    MemoryContextSwitchTo(caller);

    producer *p = producer_create(self->decoding->output_plugin_options, output_write, self->out);

    if (!in_transaction)
        CommitTransactionCommand();
    MemoryContextSwitchTo(caller);
    return p;
}

/* The server sends no keepalive while it thinks that a commit is about to go out. */
static void beat(void *context)
{
    LogicalDecodingContext *decoding = context;
    bool is_at_commit = decoding->end_xact;

    decoding->end_xact = false;
    compat_update_progress(decoding, false);
    decoding->end_xact = is_at_commit;
}

static void check_confirmation(XLogRecPtr lsn)
{
    if (lsn > compat_wal_end(NULL))
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("cannot confirm %s, which is past the end of the WAL", cf_lsn_label(lsn).text));
}

static void on_startup(LogicalDecodingContext *decoding, OutputPluginOptions *options, bool is_init)
{
    options->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
    options->receive_rewrites = true;
    decoding->streaming &= !is_init;
    if (is_init)
        return;

    MemoryContext caller = MemoryContextSwitchTo(decoding->context);
    plugin *self = palloc0(sizeof *self);
    release_with_context(decoding->context, release, self);
    self->decoding = decoding;
    self->producer = hosted_producer;
    if (!self->producer) {
        self->out = output_create(decoding);
        self->producer = create_producer(self);
        output_configure(self->out, &self->producer->options);
        check_confirmation(self->producer->options.confirm);
        confirm_slot(self->producer->options.confirm);
        self->settings = settings_pin();
    }
    if (self->producer->options.format >= 2 && selector_takes_op(self->producer->options.selector, CF_OBJECT))
        announcer_track_objects(self->producer->announcer, (heartbeat){beat, decoding});
    self->actors = actor_finder_create(decoding, !selector_withholds_values(self->producer->options.selector));
    self->staged = staging_create(decoding);
    decoding->output_plugin_private = self;
    MemoryContextSwitchTo(caller);
}

static void on_shutdown(LogicalDecodingContext *decoding)
{
    plugin *self = decoding->output_plugin_private;

    if (!self)
        return;
    if (self->out)
        output_finish(self->out);
    if (self->producer->options.copy_from)
        proposals_give_back(&self->proposals);
    self->has_shut_down = true;
    if (self->settings)
        settings_restore(self->settings);
}

/* An entry of exclude-columns whose table does not exist is likely a typo, though the table may be yet to come. */
static void check_exclusions(producer *p)
{
    const char *idle = exclusions_find_idle(p->options.selector);

    if (idle)
        report_warning(ERRCODE_UNDEFINED_TABLE, psprintf("exclude-columns entry \"%s\" matches no table", idle));
}

static MemoryContext enter(const plugin *self)
{
    return MemoryContextSwitchTo(self->producer->scratch);
}

static void leave(const plugin *self, MemoryContext caller)
{
    MemoryContextSwitchTo(caller);
    if (!self->producer->scratch->isReset || self->producer->scratch->firstchild)
        MemoryContextReset(self->producer->scratch);
}

static void name_origin(plugin *self, RepOriginId id)
{
    char *name = NULL;

    if (self->origin) {
        pfree(self->origin);
        pfree(self->origin_utf8);
    }
    self->origin = self->origin_utf8 = NULL;
    if (id == InvalidRepOriginId)
        return;
    if (id == DoNotReplicateId || !replorigin_by_oid(id, true, &name))
        name = psprintf("%u", id);
    self->origin_utf8 = MemoryContextStrdup(self->decoding->context, server_to_utf8(name));
    self->origin = MemoryContextStrdup(self->decoding->context, name);
}

static void on_begin(LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
    plugin *self = decoding->output_plugin_private;
    producer *p = self->producer;
    MemoryContext caller = enter(self);

    /* That of the commit record, since streaming puts a change's origin in the transaction's place. */
    RepOriginId origin = XLogRecGetOrigin(decoding->reader);

    p->printing.owner = NULL;
    serial_view_begin(&p->view, decoding, txn);
    if (!self->checked_exclusions)
        check_exclusions(p);
    self->checked_exclusions = true;
    name_origin(self, origin);
    p->transaction = (cf_transaction){.xid = txn->xid,
                                      .commit_lsn = txn->final_lsn,
                                      .end_lsn = txn->end_lsn,
                                      .time = compat_commit_time(txn),
                                      .origin_id = origin,
                                      .origin = self->origin,
                                      .actor = actor_finder_take(self->actors, txn->xid)};
    self->skipping = !selector_takes_origin(p->options.selector, self->origin_utf8);
    if (p->view.in_force && !self->skipping)
        announcer_begin(p->announcer);
    leave(self, caller);
}

static void describe_at_commit(plugin *self)
{
    if (!self->producer->view.in_force)
        return;

    MemoryContext caller = enter(self);

    serial_view_resume(&self->producer->view);
    (self->skipping ? announcer_skip : announcer_commit)(self->producer->announcer);
    leave(self, caller);
}

static void send_commit(plugin *self, const ReorderBufferTXN *txn)
{
    MemoryContext caller = enter(self);

    staging_forget(self->staged, txn);
    compat_update_progress(self->decoding, !emitter_has_begun(self->producer->out));
    emitter_commit(self->producer->out);
    leave(self, caller);
}

static void on_commit(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
    (void)commit_lsn;
    describe_at_commit(decoding->output_plugin_private);
    send_commit(decoding->output_plugin_private, txn);
}

/* Of a transaction that has committed. */
static inline void send_change(plugin *self, Relation relation, const decoded_change *change)
{
    if (self->skipping)
        return;

    MemoryContext caller = enter(self);

    /* A commit is in the WAL before it is in the commit log, and until then the server would refuse our scans. */
    CheckXidAlive = InvalidTransactionId;
    producer_take(self->producer, relation, change);
    leave(self, caller);
}

static inline bool has_committed(const ReorderBufferTXN *txn)
{
    return txn->end_lsn != InvalidXLogRecPtr;
}

static inline void take_change(plugin *self, const ReorderBufferTXN *txn, TransactionId xid, XLogRecPtr lsn,
                               Relation relation, const decoded_change *change)
{
    if (COMPAT_PLUGIN_KEEPS_ALIVE && ++self->changes % CHANGES_BETWEEN_KEEPALIVES == 0)
        compat_update_progress(self->decoding, false);
    if (has_committed(txn))
        send_change(self, relation, change);
    else
        staging_add(self->staged, xid, lsn, relation, change);
}

static void on_change(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, Relation relation,
                      ReorderBufferChange *change)
{
    decoded_change row = {.op = OidIsValid(relation->rd_rel->relrewrite)         ? CF_ROW
                                : change->action == REORDER_BUFFER_CHANGE_INSERT ? CF_INSERT
                                : change->action == REORDER_BUFFER_CHANGE_UPDATE ? CF_UPDATE
                                                                                 : CF_DELETE,
                          .old_tuple = COMPAT_TUPLE(change->data.tp.oldtuple),
                          .new_tuple = COMPAT_TUPLE(change->data.tp.newtuple)};

    take_change(decoding->output_plugin_private, txn, change->txn->xid, change->lsn, relation, &row);
}

static void on_truncate(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, int count, Relation relations[],
                        ReorderBufferChange *change)
{
    decoded_change truncate = {.op = CF_TRUNCATE,
                               .flags = (change->data.truncate.cascade ? CF_CASCADE : 0) |
                                        (change->data.truncate.restart_seqs ? CF_RESTART_IDENTITY : 0)};

    /* Each partition is listed too. */
    for (int i = 0; i < count; i++)
        if (relations[i]->rd_rel->relkind == RELKIND_RELATION)
            take_change(decoding->output_plugin_private, txn, change->txn->xid, change->lsn, relations[i], &truncate);
}

static void on_message(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr lsn, bool transactional,
                       const char *prefix, Size size, const char *content)
{
    plugin *self = decoding->output_plugin_private;
    producer *p = self->producer;
    decoded_change message = {.op = CF_MESSAGE, .prefix = prefix, .content = {content, size}};

    if (transactional) {
        /* Only this tells a streamed message's subtransaction. It is not set for one that has committed for good. */
        TransactionId xid = TransactionIdIsValid(CheckXidAlive) ? CheckXidAlive : txn->xid;

        take_change(self, txn, xid, lsn, NULL, &message);
    } else if (selector_takes_origin(p->options.selector, NULL)) {
        p->transaction = (cf_transaction){.flags = CF_NONTRANSACTIONAL, .commit_lsn = lsn, .end_lsn = lsn};
        producer_take(p, NULL, &message);
        emitter_commit(p->out);
    }
}

static void send_staged(void *context, Relation relation, const decoded_change *change)
{
    plugin *self = context;

    if (++self->changes % CHANGES_BETWEEN_KEEPALIVES == 0)
        beat(self->decoding);
    if (change)
        send_change(self, relation, change);
}

static void on_stream_start(LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
    plugin *self = decoding->output_plugin_private;

    if (!has_committed(txn)) {
        staging_begin_block(self->staged, txn);
        return;
    }
    on_begin(decoding, txn);
    staging_replay(self->staged, &self->producer->view, send_staged, self);
}

static void on_stream_stop(LogicalDecodingContext *decoding, ReorderBufferTXN *txn)
{
    plugin *self = decoding->output_plugin_private;

    if (!has_committed(txn)) {
        staging_end_block(self->staged, txn);
        return;
    }

    /* The server swallows an error that looks like a concurrent abort, and the rest of the block with it. */
    if (!HistoricSnapshotActive())
        elog(ERROR, "decoding of transaction %u broke off after its commit", txn->xid);
    CheckXidAlive = InvalidTransactionId;
    describe_at_commit(self);
    self->is_described = true;
}

static void on_stream_commit(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
    plugin *self = decoding->output_plugin_private;

    (void)commit_lsn;
    if (!self->is_described)
        elog(ERROR, "no block followed the commit of transaction %u", txn->xid);
    self->is_described = false;
    send_commit(self, txn);
}

static void on_stream_abort(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr abort_lsn)
{
    (void)abort_lsn;
    staging_forget(((plugin *)decoding->output_plugin_private)->staged, txn);
}

/*
 * Origins' names cannot be looked up between transactions, so this only spares the work when none at all is wanted, and
 * no rename could hide an excluded column.
 */
static bool shuns_origins(const cf_selector *selector)
{
    return BUFFER_COUNT(&selector->origins, char *) == 1 &&
           strcmp(BUFFER_ITEMS(&selector->origins, char *)[0], "none") == 0 && !selector_holds_columns(selector);
}

/*
 * The server would queue a transaction's message at its record's end, where the next change begins. If that is another
 * subtransaction's, it may come first, and if it is rolled back, the server drops the message with the rest of a block.
 */
static bool queue_message(LogicalDecodingContext *decoding)
{
    XLogReaderState *record = decoding->reader;

    if (XLogRecGetRmid(record) != RM_LOGICALMSG_ID)
        return false;

    const xl_logical_message *message = (const xl_logical_message *)XLogRecGetData(record);
    TransactionId xid = XLogRecGetXid(record);

    if (message->transactional && SnapBuildProcessChange(decoding->snapshot_builder, xid, record->ReadRecPtr))
        ReorderBufferQueueMessage(decoding->reorder, xid, NULL, record->ReadRecPtr, true, message->message,
                                  message->message_size, message->message + message->prefix_size);
    return message->transactional;
}

/* The server asks this as it reads each record, which is the only time that a plugin sees one ahead of its commit. */
static bool filter_by_origin(LogicalDecodingContext *decoding, RepOriginId origin)
{
    plugin *self = decoding->output_plugin_private;

    if (!self)
        return false;
    if (self->producer->options.copy_from)
        proposals_take(&self->proposals);
    staging_see_record(self->staged);
    return actor_finder_intercept(self->actors) ||
           (origin != InvalidRepOriginId && shuns_origins(self->producer->options.selector)) || queue_message(decoding);
}

extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *callbacks);

void _PG_output_plugin_init(OutputPluginCallbacks *callbacks)
{
    callbacks->startup_cb = on_startup;
    callbacks->shutdown_cb = on_shutdown;
    callbacks->begin_cb = on_begin;
    callbacks->commit_cb = on_commit;
    callbacks->change_cb = on_change;
    callbacks->truncate_cb = on_truncate;
    callbacks->message_cb = on_message;
    callbacks->stream_start_cb = on_stream_start;
    callbacks->stream_stop_cb = on_stream_stop;
    callbacks->stream_commit_cb = on_stream_commit;
    callbacks->stream_abort_cb = on_stream_abort;
    callbacks->stream_change_cb = on_change;
    callbacks->stream_truncate_cb = on_truncate;
    callbacks->stream_message_cb = on_message;
    callbacks->filter_by_origin_cb = filter_by_origin;
}
