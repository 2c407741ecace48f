/* The library's errors as the server's. */
#ifndef PLUGIN_REPORT_H
#define PLUGIN_REPORT_H

#include "compat.h"

#include "base/error.h"

__attribute__((noreturn)) void report_error(cf_error *error);
__attribute__((noreturn)) void report_out_of_memory(void);
void report_as_warning(cf_error *error);
void report_warning(int sqlstate, const char *utf8);

/* That of the last error that was reported, which the server's errors have no room for. */
cf_reason report_last_reason(void);

static inline void report_unless(bool succeeded, cf_error *error)
{
    if (!succeeded)
        report_error(error);
}

/* In the words of the SQL functions, in UTF-8. */
const char *report_hint(cf_error *error);

/* The way back, for an error that was caught. */
void error_from_server(cf_error *error, const ErrorData *thrown);

/* Calls `release` when the context goes, which it does after an error too. */
void release_with_context(MemoryContext context, void (*release)(void *), void *argument);

/* A copy of a text from the server, in UTF-8. It needs no transaction. */
char *server_to_utf8(const char *text);

/* The way back, which needs one. */
char *utf8_to_server(const char *text);

#endif
