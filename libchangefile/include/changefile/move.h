/* Moving a live database: clone it, compare the two, and cut over. */
#ifndef CHANGEFILE_MOVE_H
#define CHANGEFILE_MOVE_H

#include <changefile/compare.h>
#include <changefile/spool.h>

/* Something that stops a clone, or that it does not carry. It lives for the call. */
typedef struct cf_finding {
    bool stops;
    const cf_error *what; /* with its hint and reason, as a failure would have them */
} cf_finding;

/* Zeros are the defaults. */
typedef struct cf_clone_options {
    const char *source; /* a database name, a connection string or a URI; NULL for libpq's defaults */
    const char *target;
    const char *directory; /* of the spool */
    const char *slot;      /* NULL for one that is named after the target */

    bool follow;       /* go on until the observer says to stop, or a cutover does */
    int jobs;          /* connections on each side, up to CF_MAX_JOBS; 0 for as many as this machine has cores */
    const char *trust; /* roles, named as in a selector, whose code may run with our rights */
    bool omit_owners;  /* and grants */

    /* These are as in cf_capture_options. */
    const char *plugin;
    const char *publication;
    const cf_plugin_option *plugin_options;
    size_t plugin_option_count;

    cf_observer observer;
    void (*report_finding)(void *context, const cf_finding *finding); /* with the observer's context; NULL to log */
} cf_clone_options;

typedef struct cf_clone_result {
    bool is_caught_up; /* without `follow`: it was not stopped before that */
    bool was_cut_over;
    char slot[64]; /* it remains on the source; "" if there is none */
} cf_clone_result;

/*
 * Checks both sides, copies the source into an empty target with its whole schema, and catches up. The target is not
 * to be used until its first position is stored. After a kill or a failure, the same call goes on.
 */
CF_API bool cf_clone(const cf_clone_options *options, cf_clone_result *result, cf_error *error);

/* Zeros are the defaults, with which nothing on the source is changed. */
typedef struct cf_cutover_options {
    /* The two sides, the spool's directory and the rest, as for the comparison. Its observer serves the whole call. */
    cf_compare_options compare;

    bool make_read_only;  /* first: new sessions of the source default to that, and the others are ended */
    bool drop_slot;       /* last */
    const char *way_back; /* if set, the directory of a new spool of the target, with no snapshot */

    void (*report_finding)(void *context, const cf_finding *finding); /* of what is not carried; NULL to log */
} cf_cutover_options;

typedef struct cf_cutover_result {
    bool is_safe;        /* to switch; it stays so if a later step fails */
    bool was_cut_over;   /* before this call, so that the target may be in use; it was only compared */
    char uncarried[160]; /* in words, the kinds of things that the source has and no clone carries; or "" */
    bool omit_owners;    /* as asked, or as the clone was */
    bool made_read_only;
    char source_name[72]; /* the database's, as SQL */
    char slot[64];        /* "" once it is dropped */
    char way_back_slot[64];
    uint64_t other_sessions; /* that are still connected to the source */
    bool other_follower;     /* an apply that is no clone still runs */
    cf_compare_result compared;
} cf_cutover_result;

/*
 * For when the application has stopped writing: waits until the target has everything, sets its sequences, compares,
 * and ends the clone that follows. If none runs, it catches up itself. It fails on a write to the source, and on a
 * difference. Once it has succeeded, neither it nor cf_clone writes to the target with that spool.
 */
CF_API bool cf_cutover(const cf_cutover_options *options, cf_cutover_result *result, cf_error *error);

#endif
