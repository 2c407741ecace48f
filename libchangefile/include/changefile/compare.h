/* Whether two databases have the same schema, rows and sequences. */
#ifndef CHANGEFILE_COMPARE_H
#define CHANGEFILE_COMPARE_H

#include <changefile/selector.h>

/* It lives for the call. */
typedef struct cf_difference {
    const char *description; /* one line, in UTF-8 and safe for a terminal */
} cf_difference;

/* Zeros are the defaults. */
typedef struct cf_compare_options {
    const char *source; /* a database name, a connection string or a URI; NULL for libpq's defaults */
    const char *target;
    const char *directory; /* of the spool by which the target follows the source; or NULL */
    const char *name;      /* of the target's position; NULL for "default" */

    int jobs;          /* connections on each side, up to CF_MAX_JOBS; 0 for as many as this machine has cores */
    const char *trust; /* roles, named as in a selector, whose code may run with our rights */
    bool omit_owners;  /* and grants */
    bool is_at_rest;   /* the target has all of the source, so of the spool only the selection counts */

    cf_observer observer;
    void (*report_difference)(void *context, const cf_difference *difference); /* with the observer's context */
} cf_compare_options;

typedef struct cf_compare_result {
    uint64_t objects;
    uint64_t tables;
    uint64_t rows;
    uint64_t sequences;
    uint64_t differences;
} cf_compare_result;

/* A difference is no failure. */
CF_API bool cf_compare(const cf_compare_options *options, cf_compare_result *result, cf_error *error);

#endif
