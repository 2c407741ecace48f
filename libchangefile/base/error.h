/* Filling in a cf_error. Each function returns false, so that `return fail(...)` reports and returns. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <changefile/common.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

void error_set(cf_error *error, cf_error_code code, const char *format, ...) PRINTF_LIKE(3);
void error_set_errno(cf_error *error, const char *format, ...) PRINTF_LIKE(2);
void error_add_detail(cf_error *error, const char *format, ...) PRINTF_LIKE(2);
void error_add_hint(cf_error *error, const char *format, ...) PRINTF_LIKE(2);
void error_add_prefix(cf_error *error, const char *format, ...) PRINTF_LIKE(2);

#define SQLSTATE_DISK_FULL "53100"
#define SQLSTATE_LOCK_NOT_AVAILABLE "55P03"

void error_set_reason(cf_error *error, cf_reason reason, const char *first, const char *second);
void error_set_state(cf_error *error, const char *sqlstate);
/* Whether it has this SQLSTATE, or is of this class of two characters. */
bool error_is(const cf_error *error, const char *sqlstate);

/* Macros, so that compilers and analysers see the false. */
static inline bool failure(void)
{
    return false;
}
#define fail(...) (error_set(__VA_ARGS__), failure())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), failure()) /* appends what errno says */
#define fail_memory(error) fail(error, CF_ERROR_TEMPORARY, "out of memory")
#define fail_damaged(error, ...) fail(error, CF_ERROR_DAMAGED, __VA_ARGS__)
#define with_detail(...) (error_add_detail(__VA_ARGS__), failure())
#define with_hint(...) (error_add_hint(__VA_ARGS__), failure())
#define with_facts(...) (error_set_reason(__VA_ARGS__), failure())
#define with_reason(error, reason) with_facts(error, reason, "", "")
#define with_prefix(...) (error_add_prefix(__VA_ARGS__), failure())

cf_label number_label(uint64_t number);

/* Zeroed memory, or NULL with the error set. */
void *allocate(size_t size, cf_error *error);

void observer_log(const cf_observer *observer, const char *format, ...) PRINTF_LIKE(2);
bool observer_stops(const cf_observer *observer);

/* Sleeps, and returns false early if the observer says to stop. */
bool observer_sleep(const cf_observer *observer, int milliseconds);

#endif
