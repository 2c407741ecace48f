/* The reader from the inside, for the files that make it up. */
#ifndef STREAM_READER_STATE_H
#define STREAM_READER_STATE_H

#include "codec/decoder.h"
#include "stream/bounds.h"
#include "stream/continuity.h"
#include "stream/reader.h"
#include "stream/scanner.h"
#include "stream/sealed.h"

/* What keeps the last input up to date while the reader follows it. */
typedef struct follower {
    bool (*refresh)(struct follower *self, cf_reader *reader, cf_error *error);
    void (*close)(struct follower *self);
} follower;

struct cf_reader {
    cf_selector *selector;
    cf_selector *own_selector;
    cf_filter_fn filter;
    void *filter_context;
    bool thorough;       /* read even the files that only repeat */
    bool verbatim;       /* hand out empty transactions too, since a target's position may be one */
    bool takes_damaged;  /* add a spool though files are missing from it */
    cf_summary *summary; /* if set, takes the footers of files that are selected whole */
    bool follows;
    buffer paths; /* of what was added by path, each terminated */

    /* reader_reset clears all from here on. */
    bool has_spool;
    buffer inputs; /* of input *; NULL once passed */
    size_t first_input;
    bool has_other_inputs;
    follower *follower;
    cf_lsn complete_lsn; /* how far the followed spool was complete before it was last read to its end */
    cf_time complete_time;
    bool newest_missing; /* its control file tells of files that are not there */

    scanner main;
    scanner scout; /* looks ahead for the commit */
    bool scouting; /* the scout has stopped at the end of the input */
    bool cleared;  /* the commit of the open transaction has been seen */
    uint64_t frame_offset;
    uint64_t file_checksum;
    sealed_ends ends;
    decoder decoder;
    continuity continuity;
    bounds bounds;

    bool past_start;
    bool past_end;
    bool is_new;  /* the open transaction is no repeat */
    bool begun;   /* its CF_BEGIN has been handed out */
    bool pending; /* and the change that caused that has not */
    cf_change begin;
    cf_reader_counts counts;
};

/* Closes the last one, and takes `next` over. */
void reader_set_follower(cf_reader *r, follower *next);

/* Takes the input over, also on failure. */
bool reader_add_input(cf_reader *r, input *in, cf_error *error);

/* Reads `in` from its start, in place of the last input, which must have been read to its end. */
void reader_replace_input(cf_reader *r, input *in);

/* Goes back to how it was when created, but for its filter and its paths. */
void reader_reset(cf_reader *r);

/* In frames.c: gives the decoder its next frame, once it is known that the transactions in it commit. */
cf_step reader_load_frame(cf_reader *r, cf_error *error);

void reader_free_passed_inputs(cf_reader *r);

/* In skip.c: passes over the rest of a sealed file, whose start frame was just loaded, if its footer allows. */
bool reader_try_skip(cf_reader *r, cf_error *error);

#endif
