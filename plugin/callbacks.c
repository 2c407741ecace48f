/* The output plugin's callbacks, which hand what the server decodes to a producer. */
#include "callbacks.h"

#include "actor_finder.h"
#include "report.h"
#include "settings.h"

#include "codec/encoder.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_class.h"
#include "replication/origin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

enum { CHANGES_BETWEEN_KEEPALIVES = 100 };

producer *hosted_producer = NULL;

typedef struct plugin {
    LogicalDecodingContext *decoding;
    producer *producer;
    saved_settings *settings;
    actor_finder *actors;
    encoder encoder;
    bool checked_exclusions;
    bool has_shut_down;
    bool skipping; /* the transaction's origin is not selected */
    unsigned changes;
    char *origin; /* its name */
    char *origin_utf8;
} plugin;

static bool write_message(void *context, span frame, bool closing, cf_error *error)
{
    LogicalDecodingContext *decoding = ((plugin *)context)->decoding;

    /* Only a transaction's last frame has a position, or a client could confirm one that it has only in part. */
    (void)error;
    OutputPluginPrepareWrite(decoding, closing);
    appendBinaryStringInfo(decoding->out, frame.data, (int)frame.size);
    OutputPluginWrite(decoding, closing);
    return true;
}

static bool encode_change(void *context, const cf_change *change, cf_error *error)
{
    plugin *self = context;

    /* The startup callback cannot write, so the start frame waits for the first transaction. */
    return (self->encoder.start_count > 0 || encoder_start(&self->encoder, change->source, NULL, error)) &&
           encoder_write(&self->encoder, change, error);
}

static void release(void *argument)
{
    plugin *self = argument;

    encoder_free(&self->encoder);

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

    producer *p = producer_create(self->decoding->output_plugin_options, encode_change, self);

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

static void on_startup(LogicalDecodingContext *decoding, OutputPluginOptions *options, bool is_init)
{
    options->output_type = OUTPUT_PLUGIN_BINARY_OUTPUT;
    options->receive_rewrites = true;
    if (is_init)
        return;

    MemoryContext caller = MemoryContextSwitchTo(decoding->context);
    plugin *self = palloc0(sizeof *self);
    release_with_context(decoding->context, release, self);
    self->decoding = decoding;
    self->producer = hosted_producer;
    if (!self->producer) {
        self->producer = create_producer(self);
        self->encoder.frames =
            (frame_writer){.sink = write_message, .context = self, .level = self->producer->options.compression_level};
        self->settings = settings_pin();
    }
    if (self->producer->options.format >= 2 && selector_takes_op(self->producer->options.selector, CF_OBJECT))
        announcer_track_objects(self->producer->announcer, (heartbeat){beat, decoding});
    self->actors = actor_finder_create(decoding, !selector_withholds_values(self->producer->options.selector));
    decoding->output_plugin_private = self;
    MemoryContextSwitchTo(caller);
}

static void on_shutdown(LogicalDecodingContext *decoding)
{
    plugin *self = decoding->output_plugin_private;

    if (!self)
        return;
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

    p->printing.owner = NULL;
    serial_view_begin(&p->view, decoding, txn);
    if (!self->checked_exclusions)
        check_exclusions(p);
    self->checked_exclusions = true;
    name_origin(self, txn->origin_id);
    p->transaction = (cf_transaction){.xid = txn->xid,
                                      .commit_lsn = txn->final_lsn,
                                      .end_lsn = txn->end_lsn,
                                      .time = compat_commit_time(txn),
                                      .origin_id = txn->origin_id,
                                      .origin = self->origin,
                                      .actor = actor_finder_take(self->actors, txn->xid)};
    self->skipping = !selector_takes_origin(p->options.selector, self->origin_utf8);
    if (p->view.in_force && !self->skipping)
        announcer_begin(p->announcer);
    leave(self, caller);
}

static void on_commit(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
    plugin *self = decoding->output_plugin_private;
    MemoryContext caller = enter(self);

    (void)txn;
    (void)commit_lsn;
    if (self->producer->view.in_force) {
        serial_view_resume(&self->producer->view);
        (self->skipping ? announcer_skip : announcer_commit)(self->producer->announcer);
    }
    compat_update_progress(decoding, !emitter_has_begun(self->producer->out));
    emitter_commit(self->producer->out);
    leave(self, caller);
}

static void keep_alive(plugin *self)
{
    if (COMPAT_PLUGIN_KEEPS_ALIVE && ++self->changes % CHANGES_BETWEEN_KEEPALIVES == 0)
        compat_update_progress(self->decoding, false);
}

/* For a row of a transaction that changed the catalogs, or overlapped one that did. False to pass over the row. */
static bool catch_up(producer *p, Relation relation, cf_op op)
{
    Oid table = op == CF_ROW ? relation->rd_rel->relrewrite : RelationGetRelid(relation);

    serial_view_resume(&p->view);
    if (announcer_passes_over(p->announcer, selector_takes_op(p->options.selector, op) ? table : InvalidOid))
        return false;
    if (op != CF_ROW)
        announce_ddl(p->announcer);
    return true;
}

static void on_change(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, Relation relation,
                      ReorderBufferChange *change)
{
    plugin *self = decoding->output_plugin_private;
    producer *p = self->producer;
    cf_op op = OidIsValid(relation->rd_rel->relrewrite)         ? CF_ROW
               : change->action == REORDER_BUFFER_CHANGE_INSERT ? CF_INSERT
               : change->action == REORDER_BUFFER_CHANGE_UPDATE ? CF_UPDATE
                                                                : CF_DELETE;

    (void)txn;
    keep_alive(self);
    if (self->skipping)
        return;

    MemoryContext caller = enter(self);
    if ((!p->view.in_force || catch_up(p, relation, op)) && selector_takes_op(p->options.selector, op)) {
        table_entry *entry = op == CF_ROW ? announce_rewrite(p->announcer, relation)
                                          : announce_table(p->announcer, RelationGetRelid(relation));

        if (entry->table)
            producer_emit_row(p, entry, op, RelationGetDescr(relation), COMPAT_TUPLE(change->data.tp.oldtuple),
                              COMPAT_TUPLE(change->data.tp.newtuple));
    }
    leave(self, caller);
}

static void on_truncate(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, int count, Relation relations[],
                        ReorderBufferChange *change)
{
    plugin *self = decoding->output_plugin_private;
    producer *p = self->producer;
    uint32 flags = (change->data.truncate.cascade ? CF_CASCADE : 0) |
                   (change->data.truncate.restart_seqs ? CF_RESTART_IDENTITY : 0);

    (void)txn;
    keep_alive(self);
    if (self->skipping || !selector_takes_op(p->options.selector, CF_TRUNCATE))
        return;

    MemoryContext caller = enter(self);
    for (int i = 0; i < count; i++) {
        /* Each partition is listed too. */
        const table_entry *entry = relations[i]->rd_rel->relkind == RELKIND_RELATION &&
                                           (!p->view.in_force || catch_up(p, relations[i], CF_TRUNCATE))
                                       ? announce_table(p->announcer, RelationGetRelid(relations[i]))
                                       : NULL;

        if (entry && entry->table)
            emitter_send(p->out, &(cf_change){.op = CF_TRUNCATE, .flags = flags, .table = entry->table});
    }
    leave(self, caller);
}

static void on_message(LogicalDecodingContext *decoding, ReorderBufferTXN *txn, XLogRecPtr lsn, bool transactional,
                       const char *prefix, Size size, const char *content)
{
    plugin *self = decoding->output_plugin_private;
    producer *p = self->producer;

    (void)txn;
    keep_alive(self);
    if (!selector_takes_op(p->options.selector, CF_MESSAGE) ||
        (transactional ? self->skipping : !selector_takes_origin(p->options.selector, NULL)))
        return;
    if (!transactional)
        p->transaction = (cf_transaction){.flags = CF_NONTRANSACTIONAL, .commit_lsn = lsn, .end_lsn = lsn};
    emitter_send(p->out, &(cf_change){.op = CF_MESSAGE, .prefix = prefix, .content = content, .content_size = size});
    if (!transactional)
        emitter_commit(p->out);
}

/*
 * The server asks this as it reads each record, which is the only time that a plugin sees one ahead of its commit.
 * Origins' names cannot be looked up here, so of those it only spares the work when none at all is wanted, and
 * no rename could hide an excluded column.
 */
static bool filter_by_origin(LogicalDecodingContext *decoding, RepOriginId origin)
{
    const plugin *self = decoding->output_plugin_private;

    if (!self)
        return false;
    if (actor_finder_intercept(self->actors))
        return true;

    const cf_selector *selector = self->producer->options.selector;
    return origin != InvalidRepOriginId && BUFFER_COUNT(&selector->origins, char *) == 1 &&
           strcmp(BUFFER_ITEMS(&selector->origins, char *)[0], "none") == 0 && !selector_holds_columns(selector);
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
    callbacks->filter_by_origin_cb = filter_by_origin;
}
