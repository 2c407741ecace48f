/* Words errors and log lines, with what they quote made safe. */
#include "base/error.h"

#include "base/character.h"
#include "base/clock.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

/* Cuts the text to fit. Backslashes stay, so that escaping twice changes nothing. */
static void escape_message(char *out, size_t capacity, const char *text, bool keep_newlines)
{
    size_t used = 0;

    for (span rest = span_of(text); rest.size > 0;) {
        char escaped[LONGEST_ESCAPE];
        bool kept = rest.data[0] == '\\' || (keep_newlines && (rest.data[0] == '\n' || rest.data[0] == '\t'));
        size_t taken = kept ? copy_character(escaped, rest, 1) : terminal_character(escaped, rest);
        size_t length = strlen(escaped);

        if (used + length >= capacity)
            break;
        memcpy(out + used, escaped, length);
        used += length;
        rest = (span){rest.data + taken, rest.size - taken};
    }
    out[used] = '\0';
}

/* Formats onto the end of `text`. Messages quote users' names, so they are made safe here, once. */
__attribute__((format(printf, 4, 0))) static void append(char *text, size_t capacity, bool lines, const char *format,
                                                         va_list arguments)
{
    char raw[4096];
    size_t used = strlen(text);

    vsnprintf(raw, sizeof raw, format, arguments);
    if (lines && used > 0 && used + 1 < capacity)
        text[used++] = '\n';
    escape_message(text + used, capacity - used, raw, lines);
}

#define APPEND(text, lines, format)                                                                                    \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        append(text, sizeof(text), lines, format, arguments);                                                          \
        va_end(arguments);                                                                                             \
    } while (0)

static void reset(cf_error *error, cf_error_code code)
{
    error->code = code;
    error_set_reason(error, CF_REASON_NONE, "", "");
    error->message[0] = error->detail[0] = error->hint[0] = error->sqlstate[0] = '\0';
}

void error_set(cf_error *error, cf_error_code code, const char *format, ...)
{
    reset(error, code);
    APPEND(error->message, false, format);
}

void error_set_errno(cf_error *error, const char *format, ...)
{
    int cause = errno;
    bool full = cause == ENOSPC || cause == EDQUOT;
    bool passing = full || cause == ENOMEM || cause == EIO || cause == EMFILE || cause == ENFILE || cause == EAGAIN;
    char what[sizeof error->message] = "";

    APPEND(what, false, format);
    error_set(error, passing ? CF_ERROR_TEMPORARY : CF_ERROR_REFUSED, "%s: %s", what, strerror(cause));
    if (full) {
        error_set_state(error, SQLSTATE_DISK_FULL);
        error_add_hint(error, "Free some disk space, then run the same command again.");
    }
}

void error_set_state(cf_error *error, const char *sqlstate)
{
    snprintf(error->sqlstate, sizeof error->sqlstate, "%s", sqlstate);
}

void error_set_reason(cf_error *error, cf_reason reason, const char *first, const char *second)
{
    error->reason = reason;
    escape_message(error->facts[0], sizeof error->facts[0], first, false);
    escape_message(error->facts[1], sizeof error->facts[1], second, false);
}

bool error_is(const cf_error *error, const char *sqlstate)
{
    return strncmp(error->sqlstate, sqlstate, strlen(sqlstate)) == 0;
}

void error_add_detail(cf_error *error, const char *format, ...)
{
    APPEND(error->detail, true, format);
}

void error_add_hint(cf_error *error, const char *format, ...)
{
    APPEND(error->hint, true, format);
}

void error_add_prefix(cf_error *error, const char *format, ...)
{
    char whole[sizeof error->message] = "";

    APPEND(whole, false, format);
    size_t used = strlen(whole);
    escape_message(whole + used, sizeof whole - used, error->message, false);
    memcpy(error->message, whole, sizeof whole);
}

void *allocate(size_t size, cf_error *error)
{
    void *memory = calloc(1, size ? size : 1);

    if (!memory)
        fail_memory(error);
    return memory;
}

void observer_log(const cf_observer *observer, const char *format, ...)
{
    char line[4096] = "";

    if (!observer->log)
        return;
    APPEND(line, true, format);
    observer->log(observer->context, line);
}

bool observer_stops(const cf_observer *observer)
{
    return observer->should_stop && observer->should_stop(observer->context);
}

bool observer_sleep(const cf_observer *observer, int milliseconds)
{
    enum { SLICE = 20 };

    for (; milliseconds > 0 && !observer_stops(observer); milliseconds -= SLICE)
        clock_sleep(milliseconds < SLICE ? milliseconds : SLICE);
    return !observer_stops(observer);
}

const char *cf_version(void)
{
    return CF_VERSION;
}

cf_label number_label(uint64_t number)
{
    cf_label label;

    snprintf(label.text, sizeof label.text, "%llu", (unsigned long long)number);
    return label;
}
