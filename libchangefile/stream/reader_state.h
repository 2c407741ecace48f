/* The reader from the inside, only for the files of this folder that make it up. */
#ifndef STREAM_READER_STATE_H
#define STREAM_READER_STATE_H

#include "codec/decoder.h"
#include "stream/bounds.h"
#include "stream/lost_xids.h"
#include "stream/scanner.h"
#include "stream/sealed.h"
#include "stream/unhealed.h"
#include "stream/unrecorded.h"

struct cf_reader {
    cf_selector *selector;
    cf_selector *own_selector;
    cf_filter_fn filter;
    void *filter_context;
    bool thorough;       /* read even the files that only repeat */
    bool keeps_empty;    /* transactions */
    bool takes_damaged;  /* add a spool though files are missing from it */
    cf_summary *summary; /* if set, takes the footers of files that are selected whole */
    bool follows;
    bool wants_objects;
    buffer paths; /* of what was added by path, each terminated */

    /* reader_restart clears all from here on. */
    bool has_spool;
    buffer inputs; /* of input *; NULL once passed */
    size_t first_input;
    bool has_other_inputs;
    struct spool_watcher *watcher;
    position complete;   /* how far the followed spool was complete before it was last read to its end */
    bool newest_missing; /* its control file tells of files that are not there */

    scanner main;
    scanner scout; /* looks ahead for the commit */
    bool scouting; /* the scout has stopped at the end of the input */
    bool cleared;  /* the commit of the open transaction has been seen */
    uint64_t frame_offset;
    bool in_sealed_file;
    uint64_t file_checksum;
    sealed_ends ends;
    decoder decoder;
    continuity continuity;
    bounds bounds;
    bound kept_start; /* a consumer's, from an earlier run */
    unrecorded unrecorded;
    lost_xids lost_xids;
    unhealed unhealed;

    bool is_new;         /* the open transaction is no repeat */
    bool lacks_actor;    /* and the selector needs one */
    bool gives_only_gap; /* it is a reseed that the selector does not take */
    bool begun;          /* its CF_BEGIN has been handed out */
    bool pending;        /* the decoder's change has not, since another had to go first */
    cf_change begin;
    cf_reader_counts counts;
};

/* Whether the input that has no more is a pipe that is only silent for now. */
static inline bool pipe_is_silent(const cf_reader *r)
{
    const input *in = r->inputs.size > 0 ? scanner_input(r->scouting ? &r->scout : &r->main) : NULL;

    return in && !r->bounds.past_end && !in->seekable && !in->closed;
}

/* Before the first start frame is taken: finds the epochs of the selector's start and end. */
bool frames_settle_bounds(cf_reader *r, cf_error *error);

/* The main scanner's next frame. Inputs that it has passed are freed. */
cf_step frames_peek(cf_reader *r, frame *f, cf_error *error);

/* Reads the start frame that must come next into `ends`, and stays before it. */
cf_step frames_peek_start(cf_reader *r, cf_error *error);

/* Gives the decoder its next frame, once it is known that the transactions in it commit. */
cf_step frames_load(cf_reader *r, cf_error *error);

/* Passes over the rest of a sealed file, whose start frame was just loaded, if its footer allows. */
bool skip_sealed_file(cf_reader *r, cf_error *error);

#endif
