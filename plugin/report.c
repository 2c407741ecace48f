/* Raises the library's errors in the server, and ties the library's memory and text to the server's. */
#include "report.h"

#include "base/charset.h"
#include "spool/writer.h"

#include "mb/pg_wchar.h"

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

/* Here every spool is a worker's, and the SQL functions have their own options. */
static const char *hint_of(cf_error *error)
{
    if (error_is(error, SQLSTATE_DISK_FULL))
        return "Free some disk space, then call pgrepack_fmt.spool_start.";
    switch (error->reason) {
    case CF_REASON_SPOOL_IS_OVER:
        return NEW_SPOOL_HINT;
    case CF_REASON_GAP:
    case CF_REASON_START_IN_NET:
        return psprintf("A start of '%s' goes on after that point.", error->facts[0]);
    case CF_REASON_END_TOO_EARLY:
        return psprintf("Give an end of '%s' or later.", error->facts[0]);
    default:
        return for_server(error->hint);
    }
}

void report_error(cf_error *error)
{
    const char *hint = hint_of(error);

    ereport(ERROR, errcode(state_of(error)), errmsg("%s", for_server(error->message)),
            error->detail[0] ? errdetail("%s", for_server(error->detail)) : 0, *hint ? errhint("%s", hint) : 0);
}

void report_out_of_memory(void)
{
    ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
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
