/* Versions, errors, positions and times. */
#ifndef CHANGEFILE_COMMON_H
#define CHANGEFILE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define CF_API extern "C" __attribute__((visibility("default")))
#else
#define CF_API __attribute__((visibility("default")))
#endif

#define CF_VERSION "0.2.0"
#define CF_FORMAT_VERSION 1

/* The release of the library that is running. */
CF_API const char *cf_version(void);

typedef enum cf_error_code {
    CF_ERROR_USAGE = 1, /* a bad argument or option */
    CF_ERROR_DAMAGED,   /* the input is damaged, incomplete or foreign */
    CF_ERROR_REFUSED,   /* going on would be wrong, or something must be set up first */
    CF_ERROR_CONFLICT,  /* the target's rows are not what the change expects */
    CF_ERROR_TEMPORARY, /* a retry may help: a connection, a lock, disk space, memory */
} cf_error_code;

/* The texts are UTF-8 and safe for a terminal. Detail and hint may be empty, and may have several lines. */
typedef struct cf_error {
    cf_error_code code;
    char message[1024];
    char detail[2048];
    char hint[4096];
    char sqlstate[6]; /* the server's; 08006 for a lost connection and 53100 for a full disk; otherwise "" */
} cf_error;

typedef enum cf_step { CF_FAILED = -1, CF_DONE = 0, CF_MORE = 1 } cf_step;

/* Takes all `size` bytes and returns true, or sets errno and returns false. */
typedef bool (*cf_write_fn)(void *context, const void *bytes, size_t size);

/* How far a long job is. `total` is an estimate, in the unit of `done`, or 0 if there is none. */
typedef struct cf_progress {
    uint64_t changes;
    uint64_t done;
    uint64_t total;
} cf_progress;

/* How a long job talks to its caller. Each function may be NULL, and is called on the caller's thread. */
typedef struct cf_observer {
    void *context;
    void (*log)(void *context, const char *line); /* UTF-8, safe for a terminal, no newline at the end */
    void (*progress)(void *context, const cf_progress *progress);
    bool (*should_stop)(void *context); /* asked often; true ends the job cleanly */
} cf_observer;

/* A position in the source's WAL. */
typedef uint64_t cf_lsn;

/* Microseconds since 2000-01-01 00:00 UTC, as in PostgreSQL. */
typedef int64_t cf_time;

/* A short text that is returned by value, so that it can stand in an argument list. */
typedef struct cf_label {
    char text[48];
} cf_label;

CF_API cf_label cf_lsn_label(cf_lsn lsn);    /* 0/16B3748 */
CF_API cf_label cf_time_label(cf_time time); /* 2027-01-02 14:02:07.000123+01, in the local zone */
CF_API bool cf_lsn_parse(const char *text, cf_lsn *lsn);

/*
 * Reads a time as people type it, such as "2027-01-02 14:05", "yesterday at 2pm" or "90min ago". The date defaults to
 * today and the zone to the local one.
 */
CF_API bool cf_time_parse(const char *text, cf_time *time, cf_error *error);
CF_API cf_time cf_time_now(void);

/* Reads a length of time, such as "30s", "1h30m" or "2 days". A bare number is seconds, and a month is 30 days. */
CF_API bool cf_duration_parse(const char *text, int64_t *microseconds);

#endif
