/* What the parts of capture share. */
#ifndef CAPTURE_CAPTURE_H
#define CAPTURE_CAPTURE_H

#include "client/connect.h"
#include "spool/writer.h"
#include "stream/selector.h"

#define PLUGIN_NAME "pgrepack_fmt"

typedef struct slot_state {
    bool exists;
    bool logical;
    bool in_this_database;
    bool active;
    bool failover;
    char plugin[64];
    char invalidation[64]; /* why, or "" */
    char wal_status[16];
    cf_lsn confirmed;
    cf_lsn restart;
} slot_state;

typedef struct seal_command {
    pid_t child;     /* 0 if none runs */
    uint64_t number; /* of the batch that it was last given */
    spool_path path;
    int failures;
    int64_t retry_at;
} seal_command;

typedef struct capture {
    const cf_capture_options *options;
    const cf_observer *observer;
    spool_writer *spool;
    const char *slot;
    const cf_plugin_option *plugin_options;
    size_t plugin_option_count;
    cf_selector *selector;
    arena memory;

    endpoint server;
    session sql;
    session replication;
    session watch; /* a second replication connection, by which a standby tells its timeline */
    bool on_standby;
    cf_source source;
    cf_lsn wal_end;
    cf_lsn end_lsn;
    bool has_history; /* the spool was ready before this connection */
    bool has_streamed;
    bool is_quiet;          /* it left the last connection of its own accord, so the next is no news */
    bool was_unwanted;      /* the setting made it a synchronous standby, when it was last looked at */
    bool awaits_replay;     /* of a standby that is behind the spool */
    bool unproven_timeline; /* the source's is not the spool's, until it has sent the spool's last transaction */
    bool finished;
    seal_command command;
} capture;

/* In source.c. */
bool source_now(session *s, cf_time *now, cf_error *error);
bool source_slot(session *s, const char *name, slot_state *slot, cf_error *error);
bool source_connect(capture *c, cf_error *error);
bool source_find_end(capture *c, cf_error *error);

bool source_check_slot(const char *name, const slot_state *slot, bool any_plugin, cf_error *error);
bool source_drop_slot(capture *c, cf_error *error);

/* After a failure: pauses and says true if the slot is in use, as it is for a moment after its user was killed. */
bool waits_for_slot(const capture *c, const cf_error *error, int attempt);

/* Adds the hint for an error that came from loading the plugin or from lack of slots. */
bool hint_at_setup(cf_error *error);
bool hint_more_slots(cf_error *error);

/* In timeline.c. */
bool timeline_ask(session *replication, uint32_t *timeline, cf_error *error);
/* Checks that the source's history holds the spool's, or sets `unproven_timeline` to have the stream show it. */
bool timeline_follow(capture *c, const slot_state *slot, cf_error *error);

/* In confirming.c: what must hold before a position is confirmed. */
typedef enum confirming {
    CONFIRM_AS_USUAL,
    CONFIRM_APART,    /* a confirmation would make capture a synchronous standby that nobody has named */
    CONFIRM_NOT_HERE, /* the timeline has changed, which only a new connection can record */
    CONFIRM_UNKNOWN,  /* the source could not be asked */
} confirming;

bool confirming_look(capture *c, confirming *how, cf_error *error);
void confirming_rest(capture *c); /* when nothing has needed a look for a while */
/* Ends the replication connection, and moves the slot without one. */
bool confirm_apart(capture *c, cf_lsn lsn, cf_error *error);

/* In begin.c: makes the spool ready, with its slot and snapshot. */
bool capture_begin(capture *c, cf_error *error);

/* In snapshot.c. Sets `*changed` if DDL slipped in, and the snapshot must be taken again. */
bool snapshot_copy(capture *c, const char *exported, bool *changed, cf_error *error);

/* Names the selected tables whose updates and deletes will say nothing of their row. */
bool report_keyless_tables(capture *c, cf_error *error);

/* In stream.c: until the end, a stop, a failure, or the need for a new connection. */
bool capture_stream(capture *c, cf_lsn confirmed, cf_error *error);

/* In command.c: starts the command for the next sealed file, or with `wait` runs it for all of them. */
bool command_tend(capture *c, bool wait, cf_error *error);

/* Records in the spool whether a command is in use, runs `work`, and ships what is left. No command outlives it. */
bool command_accompany(capture *c, bool (*work)(capture *c, cf_error *error), cf_error *error);

#endif
