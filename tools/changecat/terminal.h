/* Standard error: messages, errors and progress. Standard output carries only results. */
#ifndef CHANGECAT_TERMINAL_H
#define CHANGECAT_TERMINAL_H

#include <changefile.h>

#include <stdio.h>

extern struct terminal {
    bool quiet;
    bool timestamps; /* as a service's log */
} terminal;

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Prints the error, and returns the exit status for it. */
int report(const cf_error *error);
int report_warning(const cf_error *warning);
__attribute__((noreturn)) void out_of_memory(void);

/* Logs, shows progress on a terminal, and stops on SIGINT and SIGTERM. */
cf_observer terminal_observer(void);
bool stop_was_asked(void);
void clear_progress(void);

/* It lives until the next call. */
const char *safe_text(const char *text, const char *encoding);

/* One JSON object on a line. The caller adds its members between these two. */
cf_json *begin_json_line(void);
void end_json_line(cf_json *json, FILE *out);

cf_label size_label(uint64_t bytes);
cf_label duration_label(double seconds);
const char *plural(uint64_t count);

/* A cf_write_fn. */
bool write_standard_output(void *context, const void *bytes, size_t size);

/* Turns a failure to write the output into a failure of the program. */
int finish_output(int status);

#endif
