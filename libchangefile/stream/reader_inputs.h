/* For those who find a reader's inputs for it, as a spool does. */
#ifndef STREAM_READER_INPUTS_H
#define STREAM_READER_INPUTS_H

#include "stream/input.h"
#include "stream/position.h"

/* Adds a spool's new files while the reader waits for more. */
typedef struct spool_watcher {
    bool (*refresh)(struct spool_watcher *self, cf_reader *reader, cf_error *error);
    void (*close)(struct spool_watcher *self);

    /* The base file that a prune has put in the place of this batch since it was added, or NULL. */
    input *(*find_stand_in)(struct spool_watcher *self, const input *gone);
} spool_watcher;

/* Closes the last one, and takes `next` over. */
void reader_set_watcher(cf_reader *r, spool_watcher *next);

/* Takes the input over, also on failure. */
bool reader_add_input(cf_reader *r, input *in, cf_error *error);

/* Reads `in` from its start, in place of the last input, which must have been read to its end. */
void reader_replace_input(cf_reader *r, input *in);

/* Like cf_reader_add_memory, for memory that does not last. */
bool reader_add_copy(cf_reader *r, span bytes, const char *name, cf_error *error);

bool reader_follows(const cf_reader *r);
bool reader_takes_damaged(const cf_reader *r);

/* How far the spool says that it is complete, and whether files that it tells of are not there. */
void reader_note_spool_end(cf_reader *r, position complete, bool newest_missing);

/* Keeps the path for reader_restart. */
bool reader_note_path(cf_reader *r, const char *path, cf_error *error);

#endif
