/* The SQL functions keep all messages until they end. Sent into the COPY, frames need no room, and the client no wait.
 */
#include "output.h"

#include "report.h"

#include "codec/encoder.h"

/* With these, the next header needs those of GSSAPI and OpenSSL, for later fields of Port than the socket. */
#undef ENABLE_GSS
#undef USE_OPENSSL
#include "libpq/libpq.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/procsignal.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"

enum { MOST_UNSENT_BYTES = 16 * 1024 * 1024, CHANGES_BETWEEN_PUSHES = 256, COPY_DATA = 'd' };

struct output {
    LogicalDecodingContext *decoding;
    encoder encoder;
    size_t queued; /* bytes, since the client last had all */
    unsigned changes;
};

static void release(void *o)
{
    encoder_free(&((output *)o)->encoder);
}

output *output_create(LogicalDecodingContext *decoding)
{
    output *o = palloc0(sizeof *o);

    o->decoding = decoding;
    release_with_context(CurrentMemoryContext, release, o);
    return o;
}

static bool write_message(void *context, span frame, bool closing, cf_error *error)
{
    LogicalDecodingContext *decoding = ((output *)context)->decoding;

    /* Only a transaction's last frame has a position, or a client could confirm one that it has only in part. */
    (void)error;
    OutputPluginPrepareWrite(decoding, closing);
    appendBinaryStringInfo(decoding->out, frame.data, (int)frame.size);
    OutputPluginWrite(decoding, closing);
    return true;
}

/* An error would wait for the client to read it, with the slot and a snapshot in hand. */
static void hang_up(const char *why)
{
    whereToSendOutput = DestNone;
    ereport(FATAL, errcode(ERRCODE_CONNECTION_FAILURE), errmsg("%s", why));
}

static void push(output *o)
{
    if (pq_flush_if_writable() != 0)
        hang_up("connection to client lost");
    o->queued = pq_is_send_pending() ? o->queued : 0;
}

static void drain(output *o)
{
    for (push(o); o->queued > 0; push(o)) {
        if (QueryCancelPending || ProcDiePending)
            hang_up("terminating connection whose client does not read its changes");
        WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_WRITEABLE | WL_EXIT_ON_PM_DEATH, MyProcPort->sock, -1,
                          WAIT_EVENT_CLIENT_WRITE);
        ResetLatch(MyLatch);
        if (ProcSignalBarrierPending)
            ProcessProcSignalBarrier();
    }
}

static bool write_copy_data(void *context, span frame, bool closing, cf_error *error)
{
    output *o = context;

    (void)closing;
    (void)error;
    pq_putmessage_noblock(COPY_DATA, frame.data, frame.size);
    o->queued += frame.size;
    (o->queued < MOST_UNSENT_BYTES ? push : drain)(o);
    return true;
}

static bool is_copying_to_client(void)
{
    const Node *statement = ActivePortal && list_length(ActivePortal->stmts) == 1
                                ? linitial_node(PlannedStmt, ActivePortal->stmts)->utilityStmt
                                : NULL;
    const CopyStmt *copy = statement && IsA(statement, CopyStmt) ? (const CopyStmt *)statement : NULL;

    return copy && copy->query && !copy->filename && whereToSendOutput == DestRemote;
}

/* The slot is free between calls, so the client can know only from us that nobody has moved it. */
static void check_copy(cf_lsn from)
{
    XLogRecPtr confirmed = MyReplicationSlot->data.confirmed_flush;

    if (!is_copying_to_client())
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("option \"copy-from\" works only in COPY (SELECT ...) TO STDOUT"));
    if (confirmed != from)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("replication slot \"%s\" is at %s, not at %s", NameStr(MyReplicationSlot->data.name),
                       cf_lsn_label(confirmed).text, cf_lsn_label(from).text));
}

void output_configure(output *o, const plugin_options *options)
{
    if (options->copy_from)
        check_copy(options->copy_from);
    o->encoder.gathers = options->copy_from != 0;
    o->encoder.frames = (frame_writer){.sink = options->copy_from ? write_copy_data : write_message,
                                       .context = o,
                                       .level = options->compression_level};
}

bool output_write(void *context, const cf_change *change, cf_error *error)
{
    output *o = context;

    if (o->queued > 0 && ++o->changes % CHANGES_BETWEEN_PUSHES == 0)
        push(o);

    /* The startup callback cannot write, so the start frame waits for the first transaction. */
    return (o->encoder.start_count > 0 || encoder_start(&o->encoder, change->source, NULL, error)) &&
           encoder_write(&o->encoder, change, error);
}

void output_finish(output *o)
{
    cf_error error;

    if (!o->encoder.gathers)
        return;
    report_unless(encoder_flush(&o->encoder, &error), &error);
    drain(o);
}
