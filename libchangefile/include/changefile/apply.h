/* From a reader into a target database: each transaction once, whole and in order. */
#ifndef CHANGEFILE_APPLY_H
#define CHANGEFILE_APPLY_H

#include <changefile/reader.h>

typedef enum cf_conflict_kind {
    CF_INSERT_EXISTS,   /* a unique value of the new row is taken */
    CF_UPDATE_EXISTS,   /* the same, for an update */
    CF_UPDATE_MISSING,  /* the row is not there */
    CF_DELETE_MISSING,  /* the same, for a delete */
    CF_UPDATE_DIFFERS,  /* in an undo: the row has been changed again since */
    CF_DELETE_DIFFERS,  /* the same, for a delete */
    CF_TABLE_NOT_EMPTY, /* a snapshot, or a new table under a known name, meets existing rows */
    CF_COLUMNS_LOST,    /* a rewrite would discard values in columns that only the target has */
    CF_HISTORY_MISSING, /* the table entered the selection by a rename, without its earlier rows */
    CF_TABLE_SHARED,    /* a change to all rows, such as a truncate, meets some that may be other tables' */
    /* Only a patch has these. */
    CF_PARENT_MISSING,     /* a foreign key of the row finds no row */
    CF_STILL_REFERENCED,   /* another row refers to the one that is deleted, or to values that it loses */
    CF_ROWS_COLLIDE,       /* a deferrable unique or exclusion constraint does not allow it beside another row */
    CF_DEPENDS_ON_SKIPPED, /* it needs a change that was skipped */
    CF_CONFLICT_KINDS,
} cf_conflict_kind;

/* "insert_exists" and so on. */
CF_API const char *cf_conflict_name(cf_conflict_kind kind);

typedef enum cf_resolution {
    CF_STOP,      /* fail, with the target at the transaction before */
    CF_SKIP,      /* leave the target's rows as they are */
    CF_OVERWRITE, /* make them the source's; where that cannot be done, fail */
    CF_MERGE,     /* only for an undo: restore the columns that have not been written since, and otherwise skip */
} cf_resolution;

/* It lives for the call. */
typedef struct cf_conflict {
    cf_conflict_kind kind;
    const cf_change *change;
    const char *description; /* one line with table, key, xid and LSN; UTF-8 and safe for a terminal */
} cf_conflict;

/* It lives for the call. A change that was skipped is only a conflict. */
typedef struct cf_table_result {
    const char *table; /* the source's, as its label */
    uint64_t inserted;
    uint64_t updated;
    uint64_t deleted;
    uint64_t emptied; /* how often it was truncated */
    uint64_t conflicts;
} cf_table_result;

/* Zeros are the defaults. */
typedef struct cf_apply_options {
    const char *connection;  /* a database name, a connection string or a URI; NULL for libpq's defaults */
    const char *name;        /* of the position on the target; NULL for "default" */
    const char *const *maps; /* each FROM=TO, where both are [schema.]table or both schema.* */
    size_t map_count;
    const uint32_t *skip_xids;
    size_t skip_xid_count;

    bool follow;        /* wait for more input, and reconnect */
    bool dry_run;       /* report every conflict, and change nothing */
    bool fire_triggers; /* and foreign key actions */
    bool sync_schema;   /* follow schema changes */
    bool drop;          /* with sync_schema: really drop columns and tables */
    bool accept_gaps;   /* go on past a CF_GAP */

    cf_resolution on_conflict;
    cf_resolution (*resolve)(void *context, const cf_conflict *conflict); /* if set, it decides; observer's context */

    /* For tests and comparisons: the result is the same. */
    bool ordered_only;
    size_t window_bytes;

    cf_observer observer;

    /* Roles, named as in a selector, whose checks, indexes, defaults and triggers may run with our rights. */
    const char *trust;

    bool whole_schema; /* follow every object, and really drop; it needs format 2, and takes no maps */
    bool omit_owners;  /* with whole_schema: leave out owners and grants */

    /* If set, it is called for each table at the end of a dry run or a patch, with the observer's context. */
    void (*report_table)(void *context, const cf_table_result *counts);

    /*
     * The position remembers the selector's CF_EXCLUDE_TABLES, and adds them to the selector of each later run. This is
     * a list of such entries to take back in, with their rows from the input.
     */
    const char *include_tables;

    /* Of the spool that is the only input. It is given each position that is durable on the target, in a real run. */
    const char *consumer;

    /* Up to CF_MAX_JOBS connections share large windows, whose parts then commit moments apart. 0 is one. */
    int jobs;
} cf_apply_options;

typedef struct cf_apply_result {
    uint64_t transactions;
    uint64_t changes;
    uint64_t conflicts[CF_CONFLICT_KINDS];
    uint64_t ordered_windows; /* those that the fast path could not take */
    bool patch;               /* the input was a one-off patch, and so moved no position */
    bool patch_repeated;      /* it had been applied before, and was not applied again */
    cf_lsn position;          /* the target's, in the end; 0 if it has none */
    cf_time position_time;
    char unfollowed[512]; /* with sync_schema: what whole_schema would have followed too, as "3 indexes, 1 view" */
    uint64_t skipped;     /* of the changes to rows, over a conflict */
    uint64_t merged;
    uint64_t kept_values; /* that those left as they found them */
    bool would_stop;      /* a dry run went past a conflict that stops a real one */
    uint32_t epoch;       /* of the position */
} cf_apply_result;

/*
 * Reads the reader to its end. Nothing must have been read from it. With `follow`, call cf_reader_follow on it first.
 * `result` says what was committed, also after a failure. A second thread sends statements, and runs no callback.
 *
 * While a table is stale, all goes into one transaction of the target. If the input ends before that table has a
 * snapshot, the target stays before it and this fails, with CF_ERROR_TEMPORARY for a spool; `follow` waits instead. The
 * reader may be taken back to its beginning for that, and its paths may be opened again.
 */
CF_API bool cf_apply(cf_reader *reader, const cf_apply_options *options, cf_apply_result *result, cf_error *error);

typedef struct cf_target_status {
    bool has_position;
    cf_lsn position;
    uint32_t xid;
    cf_time commit_time; /* on the source */
    bool applier_running;
    uint32_t epoch;    /* of the position */
    cf_lsn window_end; /* if not 0, the changes from the position up to here are applied in part */
} cf_target_status;

/* A target's position for a source and a name, which may be NULL. */
CF_API bool cf_target_inspect(const char *connection, const cf_source *source, const char *name,
                              cf_target_status *status, cf_error *error);

#endif
