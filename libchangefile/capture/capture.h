/* What the parts of capture share. */
#ifndef CAPTURE_CAPTURE_H
#define CAPTURE_CAPTURE_H

#include "client/session.h"
#include "spool/writer.h"
#include "stream/selector.h"

#define PLUGIN_NAME "pgrepack_fmt"

typedef struct slot_state {
    bool exists;
    bool logical;
    bool in_this_database;
    bool active;
    char plugin[64];
    char invalidation[64]; /* why, or "" */
    char wal_status[16];
    cf_lsn confirmed;
    cf_lsn restart;
} slot_state;

typedef struct seal_command {
    pid_t child; /* 0 if none runs */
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

    session sql;
    session replication;
    cf_source source;
    cf_lsn wal_end;
    cf_lsn end_lsn;
    bool has_streamed;
    int failures; /* of the connection, in a row */
    bool finished;
    seal_command command;
} capture;

/* In source.c. */
bool source_now(session *s, cf_time *now, cf_error *error);
bool source_slot(session *s, const char *name, slot_state *slot, cf_error *error);
bool source_connect(capture *c, cf_error *error);
bool source_find_end(capture *c, cf_error *error);
bool source_follow_timeline(capture *c, cf_error *error);
bool source_check_slot(const char *name, const slot_state *slot, bool any_plugin, cf_error *error);
bool source_drop_slot(capture *c, cf_error *error);

/* After a failure: pauses and says true if the slot is in use, as it is for a moment after its user was killed. */
bool waits_for_slot(const capture *c, const session *s, int attempt);

/* Adds the hint for an error of the session that came from loading the plugin or from lack of slots. */
bool hint_at_setup(const session *s, cf_error *error);
bool hint_more_slots(cf_error *error);

/* In begin.c: makes the spool ready, with its slot and snapshot. */
bool capture_begin(capture *c, cf_error *error);

/* In snapshot.c. Sets `*changed` if DDL slipped in, and the snapshot must be taken again. */
bool snapshot_copy(capture *c, const char *exported, bool *changed, cf_error *error);

/* Names the selected tables whose updates and deletes will say nothing of their row. */
bool report_keyless_tables(capture *c, cf_error *error);

/* In stream.c: until the end, a stop or a failure. */
bool capture_stream(capture *c, cf_lsn confirmed, cf_error *error);

/* In command.c: starts the command for the next sealed file, or with `wait` runs it for all of them. */
bool command_tend(capture *c, bool wait, cf_error *error);

#endif
