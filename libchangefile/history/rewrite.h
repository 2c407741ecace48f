/* What the calls that make a new file share. */
#ifndef HISTORY_REWRITE_H
#define HISTORY_REWRITE_H

#include "merge/sorter.h"
#include "stream/reader.h"
#include "stream/writer.h"

#include <changefile/history.h>

typedef struct rewrite {
    const cf_rewrite_options *options;
    const batch *place; /* in a spool, or NULL */
    file_access access;
    sort_space space;
    cf_source source; /* the output's */
    cf_source input;
    arena strings;
    bool has_source;
    bool folds;            /* the input may have several epochs and versions of a selection; the last counts */
    bool drops_statements; /* their text may hold what the selector leaves out */
    cf_writer *writer;
    cf_summary *written;
    const cf_transaction *transaction; /* of changes that come without one */
    cf_lsn last_lsn;                   /* the end of the last one that was written */
    cf_progress progress;
    uint64_t checksum; /* of the finished file */
    uint64_t size;
} rewrite;

bool rewrite_open(rewrite *w, const cf_rewrite_options *options, cf_summary *written, cf_error *error);
void rewrite_init(rewrite *w, const cf_rewrite_options *options); /* for one that only reads */

/* The first call settles the output's source; later ones refuse another. `reader` gave it, or is NULL. */
bool rewrite_from(rewrite *w, const cf_source *source, const cf_reader *reader, cf_error *error);

/* The reader's next change, with progress reported and the source checked. */
cf_step rewrite_read(rewrite *w, cf_reader *reader, const cf_change **change, cf_error *error);

/* A change_sink. */
bool rewrite_write(void *context, const cf_change *change, cf_error *error);

/* Completes the file if all went well, and frees all in any case. Returns the outcome. */
bool rewrite_close(rewrite *w, bool went_well, cf_error *error);

#endif
