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
#define CF_FORMAT_VERSION 2 /* the newest */
#define CF_MAX_JOBS 32

/* The release of the library that is running. */
CF_API const char *cf_version(void);

typedef enum cf_error_code {
    CF_ERROR_USAGE = 1, /* a bad argument or option */
    CF_ERROR_DAMAGED,   /* the input is damaged, incomplete or foreign */
    CF_ERROR_REFUSED,   /* going on would be wrong, or something must be set up first */
    CF_ERROR_CONFLICT,  /* the target's rows are not what the change expects */
    CF_ERROR_TEMPORARY, /* a retry may help: a connection, a lock, disk space, memory */
} cf_error_code;

/* A failure that one of the caller's options gets past. The hint leaves those out, for each front end to word. */
typedef enum cf_reason {
    CF_REASON_NONE,
    CF_REASON_DAMAGED,          /* cf_recover saves what is intact */
    CF_REASON_NOT_A_SPOOL,      /* capture makes one */
    CF_REASON_OUTPUT_EXISTS,    /* it may be overwritten */
    CF_REASON_GAP,              /* the first fact is a start that goes on past it */
    CF_REASON_MARKED_GAP,       /* the same, or apply accepts gaps */
    CF_REASON_START_IN_NET,     /* the facts are a start after the net effect, and one that takes it all */
    CF_REASON_END_TOO_EARLY,    /* the first fact is the earliest end that the input can give */
    CF_REASON_TWO_FILES,        /* the facts are an end for the first of them, and a start for the second */
    CF_REASON_NO_BEGINNING,     /* the first fact is where what is left starts, if the target has the rows of then */
    CF_REASON_TABLE_IN_THE_WAY, /* the selection may exclude it; the first fact is the xid, if one is to blame */
    CF_REASON_OTHER_COLUMN,     /* a condition may be meant for another table */
    CF_REASON_CANNOT_FOLD,      /* prune may discard */
    CF_REASON_NOTHING_SELECTED,
    CF_REASON_SNAPSHOT_SELECTED,
    CF_REASON_PARTLY_SELECTED, /* the first fact is the xid */
    CF_REASON_TABLE_DROPPED,   /* the facts are the table, and the last position at which it was there */
    CF_REASON_REWRITTEN,       /* undo may trust rewrites */
    CF_REASON_RESEEDED,        /* cf_old_rows still has the old values */
    CF_REASON_COLUMNS_UNKNOWN, /* undo may be partial */
    CF_REASON_STALE_PATCH,     /* undo must read the newest history */
    CF_REASON_DDL_UNSEEN,      /* the history leaves out schema changes; undo may trust rewrites */
    CF_REASON_SPOOL_IS_OVER,   /* it goes on only by a reseed */
    CF_REASON_OTHER_SOURCE,    /* a reseed takes this database for a restored copy of the spool's */
    CF_REASON_OTHER_SELECTION, /* capture may change the spool's selection */
    CF_REASON_SLOT_IS_AHEAD,   /* the first fact is a free name for the slot of a reseed */
    CF_REASON_NEEDS_SNAPSHOT,  /* the first fact is a stale table, which cf_resnapshot heals */
    CF_REASON_CANNOT_COPY,     /* the first fact is a stale table, which the selection may leave out */
    CF_REASON_POSITION_LOST,   /* the facts are a consumer and its spool; once it is forgotten, it can begin anew */
    CF_REASON_NO_CONSUMER,     /* the first fact is the spool */
    CF_REASON_NO_SLOT,
    CF_REASON_SLOT_EXISTS,
    CF_REASON_OTHER_PLUGIN,       /* the first fact is the slot, which may be copied */
    CF_REASON_OTHERS_SLOT,        /* the first fact is the slot, which may be dropped without naming a spool */
    CF_REASON_UNTRUSTED,          /* the first fact is the list of roles to trust */
    CF_REASON_OTHER_POSITION,     /* apply needs another name for it */
    CF_REASON_SCHEMA_DIFFERS,     /* apply may follow the schema */
    CF_REASON_WOULD_FIRE,         /* apply may fire triggers */
    CF_REASON_CONFLICT,           /* the facts are its name, and its xid if that may be skipped */
    CF_REASON_CANNOT_REPLACE,     /* the conflict may be skipped */
    CF_REASON_CANNOT_CREATE,      /* the table may be mapped to another */
    CF_REASON_NEEDS_WHOLE_SCHEMA, /* apply may follow all of it */
    CF_REASON_NO_OBJECTS,         /* apply may follow only tables */
    CF_REASON_NO_ROLE,            /* apply may leave out owners and grants */
    CF_REASON_STALE_TABLE,        /* the facts are the tables that lack a snapshot, and an xid that apply may skip */
    CF_REASON_END_IN_STRETCH,     /* the same, where a later end may take the snapshot in */
    CF_REASON_CANNOT_REPLAY,      /* the first fact is the xid, which apply may skip */
    CF_REASON_MAYBE_A_COPY,       /* these files cannot be added to, but their slot may feed the original */
    CF_REASON_NO_ACTOR,           /* the first fact is a start from which the actors are recorded */
    CF_REASON_CANNOT_MERGE,       /* the input is no patch from undo */
    CF_REASON_KEY_TAKEN,          /* undo may be partial, and leave the row out */
    CF_REASON_BEHIND_SNAPSHOT,    /* a first snapshot stands for what the target has missed, and may replace its rows */
    CF_REASON_STILL_WRITTEN,      /* cutover may make the source read-only */
    CF_REASON_NO_FOLLOWER, /* nothing moves the source's changes to the target; clone, or capture and apply, would */
    CF_REASON_NO_PLUGIN,   /* the source does not load our plugin; capture may use pgoutput */
    CF_REASON_NEEDS_PUBLICATION, /* capture from pgoutput must be given one */
    CF_REASON_INCOMPLETE,        /* undo may be partial, and take what the input has of the transaction */
    CF_REASON_MAYBE_SUBSCRIBED,  /* the slot may be dropped if its plugin, the first fact, is named */
} cf_reason;

/* The texts are UTF-8 and safe for a terminal. Detail and hint may be empty, and may have several lines. */
typedef struct cf_error {
    cf_error_code code;
    char message[1024];
    char detail[2048];
    char hint[4096];
    char sqlstate[6]; /* the server's; 08006 for a lost connection and 53100 for a full disk; otherwise "" */
    cf_reason reason;
    char facts[2][512];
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

/* An LSN in an epoch of a spool: 1:0/16B3748, or in epoch 0 the LSN alone. CF_START and CF_END take these. */
CF_API cf_label cf_position_label(uint32_t epoch, cf_lsn lsn);

/* Without an epoch in the text, it leaves `*epoch` as it is. */
CF_API bool cf_position_parse(const char *text, uint32_t *epoch, cf_lsn *lsn);

/*
 * Reads a time as people type it, such as "2027-01-02 14:05", "yesterday at 2pm" or "90min ago". The date defaults to
 * today and the zone to the local one.
 */
CF_API bool cf_time_parse(const char *text, cf_time *time, cf_error *error);
CF_API cf_time cf_time_now(void);

/* Reads a length of time, such as "30s", "1h30m" or "2 days". A bare number is seconds, and a month is 30 days. */
CF_API bool cf_duration_parse(const char *text, int64_t *microseconds);

#endif
