/* The library's errors as the server's. */
#ifndef PLUGIN_REPORT_H
#define PLUGIN_REPORT_H

#include "compat.h"

#include "base/error.h"

#define NEW_SPOOL_HINT "This spool stays readable. Start a new one under another name, and drop this one."

__attribute__((noreturn)) void report_error(cf_error *error);
__attribute__((noreturn)) void report_out_of_memory(void);

static inline void report_unless(bool succeeded, cf_error *error)
{
    if (!succeeded)
        report_error(error);
}

/* Calls `release` when the context goes, which it does after an error too. */
void release_with_context(MemoryContext context, void (*release)(void *), void *argument);

/* A copy of a text from the server, in UTF-8. It needs no transaction. */
char *server_to_utf8(const char *text);

/* The way back, which needs one. */
char *utf8_to_server(const char *text);

#endif
