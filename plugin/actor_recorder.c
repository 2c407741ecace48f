/* Notes the roles and statements with which a transaction writes, and logs its actor before it commits or prepares. */
#include "actor_recorder.h"

#include "actor_message.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "mb/pg_wchar.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define CUT_MARK "..."

static bool record_actors = true;
static bool record_statements = false;
static int statement_bytes = 4096;

static ExecutorStart_hook_type next_executor_start;
static ProcessUtility_hook_type next_process_utility;

/* A role or a statement of the open transaction. They form a stack, so a subtransaction's are on top. */
typedef struct note {
    struct note *earlier;
    SubTransactionId subtransaction;
    Oid role;
    int total; /* the bytes of this statement and all before it */
    bool is_cut;
    char text[FLEXIBLE_ARRAY_MEMBER];
} note;

static note *roles;
static note *statements;

static note *push_note(note **stack, size_t text_size)
{
    note *n = MemoryContextAllocZero(TopTransactionContext, sizeof *n + text_size);

    n->earlier = *stack;
    n->subtransaction = GetCurrentSubTransactionId();
    return *stack = n;
}

static void pop_notes(note **stack, SubTransactionId from)
{
    while (*stack && (*stack)->subtransaction >= from) {
        note *top = *stack;

        *stack = top->earlier;
        pfree(top);
    }
}

/*
 * That of SET ROLE or SET SESSION AUTHORIZATION. The owner as whom a SECURITY DEFINER function or a foreign key acts is
 * left out: selecting that role would take the transactions of everyone who fired its trigger.
 */
static void note_role(void)
{
    Oid role = GetOuterUserId();

    for (const note *n = roles; n; n = n->earlier)
        if (n->role == role)
            return;
    push_note(&roles, 0)->role = role;
}

/* The client's own text, which comes again for each write of a function that it calls. */
static void note_statement(const char *text)
{
    int used = statements ? statements->total : 0;
    int room = Max(statement_bytes - used, 0);

    if (statements && (statements->is_cut || strcmp(statements->text, text) == 0))
        return;

    int length = (int)strnlen(text, room + 1);
    int kept = length <= room ? length : pg_mbcliplen(text, length, room);
    note *n = push_note(&statements, kept + sizeof CUT_MARK);

    n->total = used + kept;
    n->is_cut = kept < length;
    memcpy(n->text, text, kept);
    if (n->is_cut)
        memcpy(n->text + kept, CUT_MARK, sizeof CUT_MARK);
}

static bool is_recording(void)
{
    return record_actors && XLogLogicalInfoActive();
}

static void note_write(void)
{
    note_role();
    if (record_statements && debug_query_string)
        note_statement(debug_query_string);
}

static void on_executor_start(QueryDesc *query, int flags)
{
    if ((query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE) && !(flags & EXEC_FLAG_EXPLAIN_ONLY) &&
        is_recording())
        note_write();
    (next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);
}

static void on_utility(PlannedStmt *statement, const char *text, bool read_only_tree, ProcessUtilityContext context,
                       ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *receiver,
                       QueryCompletion *completion)
{
    /* The log takes a PREPARE for the statement in it. */
    if (is_recording() && !IsA(statement->utilityStmt, PrepareStmt) &&
        GetCommandLogLevel(statement->utilityStmt) <= LOGSTMT_MOD)
        note_write();
    (next_process_utility ? next_process_utility : standard_ProcessUtility)(
        statement, text, read_only_tree, context, parameters, environment, receiver, completion);
}

static void add_role(StringInfo content, actor_field field, Oid role)
{
    const char *name = GetUserNameFromId(role, true);

    /* A role can be dropped while it is logged in. */
    actor_message_add(content, field, name ? name : psprintf("%u", role));
}

/* Empty for a Unix socket, and for a process of the server's own. */
static const char *client_address(void)
{
    static const char *address;

    if (!address) {
        LOCAL_FCINFO(call, 0);

        InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
        Datum inet = inet_client_addr(call);
        address = call->isnull ? ""
                               : MemoryContextStrdup(TopMemoryContext,
                                                     TextDatumGetCString(DirectFunctionCall1(network_host, inet)));
    }
    return address;
}

static const char *application(void)
{
    return application_name && *application_name ? application_name : MyBgworkerEntry ? MyBgworkerEntry->bgw_type : "";
}

static List *oldest_first(note *stack)
{
    List *list = NIL;

    for (; stack; stack = stack->earlier)
        list = lcons(stack, list);
    return list;
}

static void log_actor(FullTransactionId xid)
{
    MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
    Oid login = GetAuthenticatedUserId();
    StringInfoData content;
    ListCell *cell;

    /* A function may have written without the executor. */
    if (!roles)
        note_role();
    initStringInfo(&content);
    actor_message_begin(&content);
    add_role(&content, ACTOR_ROLE, login);
    foreach (cell, oldest_first(roles))
        if (((note *)lfirst(cell))->role != login)
            add_role(&content, ACTOR_ACTING_AS, ((note *)lfirst(cell))->role);
    if (*application())
        actor_message_add(&content, ACTOR_APPLICATION, application());
    if (*client_address())
        actor_message_add(&content, ACTOR_CLIENT, client_address());
    foreach (cell, oldest_first(statements))
        actor_message_add(&content, ACTOR_STATEMENT, ((note *)lfirst(cell))->text);
    actor_message_sign(&content, xid);
    compat_log_message(ACTOR_MESSAGE_PREFIX, content.data, content.len);
    MemoryContextSwitchTo(caller);
}

/* Parallel workers have events of their own, and a standby has no xid. */
static void on_transaction(XactEvent event, void *argument)
{
    (void)argument;
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
        FullTransactionId xid = GetTopFullTransactionIdIfAny();

        /* One that has written no WAL has nothing to decode, and a message would make its commit wait for the disk. */
        if (FullTransactionIdIsValid(xid) && XactLastRecEnd != InvalidXLogRecPtr && is_recording() &&
            OidIsValid(MyDatabaseId))
            log_actor(xid);
    } else {
        roles = statements = NULL;
    }
}

static void on_subtransaction(SubXactEvent event, SubTransactionId own, SubTransactionId parent, void *argument)
{
    (void)parent;
    (void)argument;
    if (event == SUBXACT_EVENT_ABORT_SUB) {
        pop_notes(&roles, own);
        pop_notes(&statements, own);
    }
}

void actor_recorder_define_settings(void)
{
    DefineCustomBoolVariable(
        "pgrepack_fmt.record_actors", "Records the role, application name and client address of each transaction.",
        "It needs pgrepack_fmt in shared_preload_libraries.", &record_actors, true, PGC_SUSET, 0, NULL, NULL, NULL);
    DefineCustomBoolVariable("pgrepack_fmt.record_statements", "Also records the text of the statements that write.",
                             "Every logical slot of the database can read it.", &record_statements, false, PGC_SUSET, 0,
                             NULL, NULL, NULL);
    DefineCustomIntVariable("pgrepack_fmt.statement_bytes", "How much statement text is recorded for one transaction.",
                            NULL, &statement_bytes, 4096, 64, 256 * 1024, PGC_SUSET, GUC_UNIT_BYTE, NULL, NULL, NULL);
}

void actor_recorder_install(void)
{
    if (!actor_message_prepare())
        return;
    next_executor_start = ExecutorStart_hook;
    ExecutorStart_hook = on_executor_start;
    next_process_utility = ProcessUtility_hook;
    ProcessUtility_hook = on_utility;
    RegisterXactCallback(on_transaction, NULL);
    RegisterSubXactCallback(on_subtransaction, NULL);
}
