/* Where capture's changes come from, and the interface for all that depends on the output plugin. */
#ifndef CAPTURE_SOURCE_H
#define CAPTURE_SOURCE_H

#include "capture/selection.h"
#include "capture/server.h"
#include "schema/sequences.h"

typedef struct capture_source {
    const struct source_type *type;
    source_server server;
    const char *slot;
    const char *publication; /* NULL unless the plugin is pgoutput */
    bool owns_publication;
    bool takes_only_whole; /* transactions, none while they are open */
    bool takes_only_text;  /* values, none in a binary form */
    bool starts_over;      /* the run of decoding has failed only so that the next can be another kind */
    spool_writer *spool;
    const char *directory;
    int newest_format; /* that may be asked for */
    bool omits_keyless_warning;
    table_selection selection;
    sampler sequences;
    const cf_observer *observer;
} capture_source;

typedef struct source_type {
    const char *plugin; /* slots are made with it, and must have it */

    /* Checks or sets up what the slot relies on, before that is made or first used. It may be called again. */
    bool (*prepare)(capture_source *source, cf_error *error);
    /* May add a hint when the slot could not be made or started. */
    void (*hint_at_setup)(cf_error *error);

    /* Asks a temporary slot whether it can send the identity's format. If not, it lowers that, and the slot is gone. */
    bool (*try_format)(capture_source *source, const char *slot, cf_error *error);

    /* After `open`: starts streaming, and sets the identity's format. */
    bool (*start)(capture_source *source, void *state, cf_error *error);
    /* How much WAL a peek may read at once; 0 if this server is only to be streamed. */
    cf_lsn (*peek_bytes)(const capture_source *source);
    /* Leaves in the reader's buffer a COPY of the messages up to there. It gives none unless the slot is at `from`. */
    bool (*prepare_peek)(capture_source *source, void *state, cf_lsn from, cf_lsn upto, session *reader,
                         cf_error *error);
    /* Its rows are in the binary format, and NULL refuses. Otherwise each is a message, and an error refuses. */
    bool peeks_in_binary;
    /* Moves the slot, which is not being streamed. */
    bool (*confirm)(capture_source *source, cf_lsn lsn, cf_error *error);

    /* For each run of decoding. It gives the state that the calls below take, or NULL. */
    void *(*open)(capture_source *source, cf_error *error);
    /* Takes one message of the plugin, which lives until `next` has given CF_DONE. */
    bool (*load)(void *state, span message, cf_error *error);
    /* Gives whole transactions in commit order, a change at a time. CF_DONE asks for another message. */
    cf_step (*next)(void *state, const cf_change **change, cf_error *error);
    void (*close)(void *state);

    /*
     * NULL unless whole transactions, and positions, must wait for a look at the source. It takes one if it is time,
     * after which `next` may have more.
     */
    bool (*look)(void *state, bool *has_looked, cf_error *error);
    bool (*holds)(void *state);

    /* These may be NULL. The first says whether it has part of a transaction that `next` has not begun. */
    bool (*is_gathering)(void *state);
    /* After a stream has failed. It sets `starts_over` if another kind of stream will not. */
    void (*take_failure)(capture_source *source, const cf_error *error);
} source_type;

extern const source_type own_plugin_source;
extern const source_type pgoutput_source;

/* Sets the type and the publication, with the slot set. A spool has its own, and the names may be NULL. */
bool source_choose(capture_source *source, const char *plugin, const char *publication, const control *spool,
                   arena *memory, cf_error *error);

static inline const source_type *source_type_for(const char *publication)
{
    return publication && *publication ? &pgoutput_source : &own_plugin_source;
}

#endif
