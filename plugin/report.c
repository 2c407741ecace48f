/* Raises the library's errors in the server, and ties the library's memory and text to the server's. */
#include "report.h"

#include "base/charset.h"
#include "spool/writer.h"

#include "mb/pg_wchar.h"

static cf_reason last_reason;

/* Conversion from UTF-8 could itself fail, and needs a transaction. */
static const char *for_server(char *text)
{
    for (char *c = text; *c && GetDatabaseEncoding() != PG_UTF8; c++)
        if (IS_HIGHBIT_SET(*c))
            *c = '?';
    return text;
}

static int state_of(const cf_error *error)
{
    const char *state = error->sqlstate;

    return *state                            ? MAKE_SQLSTATE(state[0], state[1], state[2], state[3], state[4])
           : error->code == CF_ERROR_USAGE   ? ERRCODE_INVALID_PARAMETER_VALUE
           : error->code == CF_ERROR_DAMAGED ? ERRCODE_DATA_CORRUPTED
           : error->code == CF_ERROR_REFUSED ? ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE
                                             : ERRCODE_INSUFFICIENT_RESOURCES;
}

/* Only the form of read_spool that takes text can have an LSN and a time together. */
#define CAST_HINT(other_bound) "If the " other_bound " is a timestamp, cast it to text."

#define RESEED "pgrepack_fmt.spool_start with reseed => true goes on in this spool, with a new slot and snapshot."

/* Here every spool is a worker's, and the SQL functions have their own options. */
const char *report_hint(cf_error *error)
{
    if (error_is(error, SQLSTATE_DISK_FULL))
        return "Free some disk space, then call pgrepack_fmt.spool_start.";
    switch (error->reason) {
    case CF_REASON_SPOOL_IS_OVER:
        return RESEED;
    case CF_REASON_SLOT_IS_AHEAD:
    case CF_REASON_OTHERS_SLOT:
        return "If nothing else needs the slot, drop it with pg_drop_replication_slot. Then " RESEED;
    case CF_REASON_MAYBE_A_COPY:
        return "They stay readable with changecat. Give the spool another name, or move that directory away.";
    case CF_REASON_OTHER_SOURCE:
        return "Connect to that one. If this is that database after a restore or an upgrade, " RESEED;
    case CF_REASON_OTHER_SELECTION:
        error_add_hint(error, "pgrepack_fmt.spool_start with change_selection => true gives the spool another "
                              "selection, and copies what joins.");
        break;
    case CF_REASON_NEEDS_SNAPSHOT:
        return "pgrepack_fmt.spool_resnapshot copies it.";
    case CF_REASON_CANNOT_COPY:
        return "Mend that and try again. Or give pgrepack_fmt.spool_start exclude_columns or exclude_tables, with "
               "change_selection => true if the spool exists.";
    case CF_REASON_DAMAGED:
        error_add_hint(error, "Or save what is intact with \"changecat recover\".");
        break;
    case CF_REASON_GAP:
        error_add_hint(error, "A start of '%s' goes on without what is gone. " CAST_HINT("end"), error->facts[0]);
        break;
    case CF_REASON_START_IN_NET:
        error_add_hint(
            error,
            "A start of '%s' goes on after that point, and one of '%s' takes all that there is. " CAST_HINT("end"),
            error->facts[0], error->facts[1]);
        break;
    case CF_REASON_END_TOO_EARLY:
        error_add_hint(error, "Give an end of '%s' or later. " CAST_HINT("start"), error->facts[0]);
        break;
    default:
        break;
    }
    return error->hint;
}

static void report(int level, cf_error *error)
{
    const char *hint = for_server(pstrdup(report_hint(error)));

    ereport(level, errcode(state_of(error)), errmsg("%s", for_server(error->message)),
            error->detail[0] ? errdetail("%s", for_server(error->detail)) : 0, *hint ? errhint("%s", hint) : 0);
}

void report_error(cf_error *error)
{
    last_reason = error->reason;
    report(ERROR, error);
    pg_unreachable();
}

void report_as_warning(cf_error *error)
{
    report(WARNING, error);
}

void report_warning(int sqlstate, const char *utf8)
{
    ereport(WARNING, errcode(sqlstate), errmsg("%s", for_server(pstrdup(utf8))));
}

cf_reason report_last_reason(void)
{
    return last_reason;
}

void report_out_of_memory(void)
{
    ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
}

void error_from_server(cf_error *error, const ErrorData *thrown)
{
    error_set(error, CF_ERROR_REFUSED, "%s", server_to_utf8(thrown->message ? thrown->message : ""));
    error_set_state(error, unpack_sql_state(thrown->sqlerrcode));
    if (thrown->detail)
        error_add_detail(error, "%s", server_to_utf8(thrown->detail));
    if (thrown->hint)
        error_add_hint(error, "%s", server_to_utf8(thrown->hint));
}

void release_with_context(MemoryContext context, void (*release)(void *), void *argument)
{
    MemoryContextCallback *callback = MemoryContextAlloc(context, sizeof *callback);

    callback->func = release;
    callback->arg = argument;
    MemoryContextRegisterResetCallback(context, callback);
}

char *server_to_utf8(const char *text)
{
    char *copy = palloc0(strlen(text) * MAX_CONVERSION_GROWTH + 1);
    charset converter = {0};
    span converted = charset_to_utf8(&converter, GetDatabaseEncodingName(), span_of(text));
    bool failed = converter.converted.failed;

    memcpy(copy, converted.data, converted.size);
    charset_free(&converter);
    if (failed)
        report_out_of_memory();
    return copy;
}

char *utf8_to_server(const char *text)
{
    return pstrdup(GetDatabaseEncoding() == PG_SQL_ASCII ? text : pg_any_to_server(text, (int)strlen(text), PG_UTF8));
}
