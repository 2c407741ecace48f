/* Whether two databases have the same schema, rows and sequences. */
#ifndef CHANGEFILE_COMPARE_H
#define CHANGEFILE_COMPARE_H

#include <changefile/selector.h>

typedef enum cf_aspect { CF_ASPECT_SCHEMA = 1, CF_ASPECT_ROWS = 2, CF_ASPECT_SEQUENCES = 4 } cf_aspect;

typedef enum cf_difference_kind {
    CF_MISSING, /* only the source has it */
    CF_EXTRA,   /* only the target has it */
    CF_CHANGED,
} cf_difference_kind;

/* It lives for the call. Its texts are UTF-8 and safe for a terminal. A table's comes before those of its first rows.
 */
typedef struct cf_difference {
    const char *description; /* one line */
    cf_aspect aspect;
    cf_difference_kind kind;
    bool is_note;       /* it is to be expected, and does not count */
    const char *name;   /* of the object, table or sequence */
    const char *key;    /* of one row, as (id)=(7); otherwise NULL */
    const char *detail; /* the columns of a changed row, or the trait of a changed object; otherwise NULL */
    uint64_t rows[3];   /* of a table whose rows differ: how many, by cf_difference_kind */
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

    unsigned aspects;           /* of cf_aspect; 0 for all, or with maps for the rows */
    const char *tables;         /* as CF_TABLES; or NULL */
    const char *exclude_tables; /* likewise */
    const char *const *maps;    /* as apply's */
    size_t map_count;

    cf_observer observer;
    void (*report_difference)(void *context, const cf_difference *difference); /* with the observer's context */
} cf_compare_options;

typedef struct cf_compare_result {
    uint64_t objects;
    uint64_t tables;
    uint64_t rows;
    uint64_t sequences;
    uint64_t differences; /* objects, tables and sequences */
    cf_lsn position;      /* of the source, if the target was met there */
    bool has_no_follower; /* nothing follows the spool, so the target may only be behind */
} cf_compare_result;

/* A difference is no failure. */
CF_API bool cf_compare(const cf_compare_options *options, cf_compare_result *result, cf_error *error);

#endif
