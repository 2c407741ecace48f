/* From a source's replication slot into a spool. */
#ifndef CHANGEFILE_CAPTURE_H
#define CHANGEFILE_CAPTURE_H

#include <changefile/spool.h>

/* Zeros are the defaults. */
typedef struct cf_capture_options {
    const char *connection; /* a database name, a connection string or a URI; NULL for libpq's defaults */
    const char *slot;       /* NULL for that of the existing spool */
    const char *directory;
    bool create_slot; /* for a new spool; an existing one is resumed */
    bool no_snapshot;
    const char *from_slot; /* with create_slot: copy this slot, and take no snapshot */
    bool failover;         /* make the slot a failover slot, from PostgreSQL 17 */

    /* A spool keeps these. Later runs give the same or none. */
    const cf_plugin_option *plugin_options;
    size_t plugin_option_count;

    cf_lsn end_lsn; /* stop there; 0 to go on until told to stop */
    bool end_now;   /* stop at the source's present position */
    bool no_retry;  /* fail when the connection is lost */

    uint64_t seal_bytes;   /* default 64 MB */
    uint32_t seal_seconds; /* default 10 minutes */
    bool group_access;
    const char *seal_command; /* for sh, after each seal and until it succeeds; %p is the path, %f the file's name */

    cf_observer observer;
    bool (*should_seal)(void *context); /* asked often, with the observer's context */

    const char *trust;        /* roles, named as in a selector, whose code the snapshot may run with our rights */
    uint32_t receive_seconds; /* how long the source may be silent before capture connects again; default 60 */

    bool change_selection; /* the plugin options, even none, take the place of the spool's; what joins is copied */
    bool reseed;           /* if the slot is lost or the source was restored, go on with a new slot and snapshot */

    int jobs; /* up to CF_MAX_JOBS further connections copy each snapshot; with 0 or 1, the first does it alone */
    bool omit_keyless_warning; /* of tables with no replica identity */

    /* A spool keeps these too. */
    const char *plugin;      /* "pgoutput" needs nothing installed on the source; NULL for "pgrepack_fmt" */
    const char *publication; /* with pgoutput: someone else's; NULL for one that capture makes */
} cf_capture_options;

/* Runs until the end is reached or the observer says to stop, and seals what it has. */
CF_API bool cf_capture(const cf_capture_options *options, cf_error *error);

/*
 * Copies the tables, named as in a selector, into the spool again, and with them all that are stale; with NULL, only
 * those. It asks a running writer and waits, or else captures up to the present itself. It uses `connection`,
 * `directory`, `trust`, `jobs` and `observer`.
 */
CF_API bool cf_resnapshot(const cf_capture_options *options, const char *tables, cf_error *error);

/*
 * Drops the slot of the spool, which stays readable, and the publication that capture has made. It uses `connection`,
 * `slot`, `directory`, `plugin` and `observer`.
 */
CF_API bool cf_capture_drop_slot(const cf_capture_options *options, cf_error *error);

typedef struct cf_slot_status {
    bool is_source; /* the database is the spool's source; if not, nothing else is set */
    bool exists;
    bool active;
    char wal_status[16];
    cf_lsn wal_end;
    uint64_t lag_bytes;  /* WAL beyond what the spool has */
    double lag_seconds;  /* since the spool was last complete; 0 if there is no such WAL */
    uint64_t held_bytes; /* WAL that the slot keeps on the source */
    char problem[256];   /* one line on why the slot cannot feed the spool; "" if it can */
} cf_slot_status;

CF_API bool cf_slot_inspect(const char *connection, const cf_spool_status *spool, cf_slot_status *status,
                            cf_error *error);

#endif
