/* Frames to changes. It trusts nothing in a payload, and its errors leave the file and offset to the caller. */
#ifndef CODEC_DECODER_H
#define CODEC_DECODER_H

#include "base/map.h"
#include "codec/actor.h"
#include "codec/block.h"
#include "codec/bloom.h"
#include "codec/columnar.h"
#include "codec/frame.h"
#include "codec/message.h"

/* Start with zeros, and set the first group as needed. */
typedef struct decoder {
    bool (*wants_table)(void *context, const cf_table *table);
    void *context;
    bloom_finder find_bloom;
    void *bloom_context;

    /* If set, lost frames are no error: this is asked for definitions that went with them, and may return NULL. */
    const cf_table *(*find_lost_table)(void *context, uint32_t oid, uint32_t version);
    void *lost_context;

    bool wants_objects;
    bool wants_left_out; /* objects of tables that are not wanted too, with CHANGE_LEFT_OUT */

    /* Of the last start frame. */
    bool started;
    cf_source source;
    batch place;

    bool in_transaction;
    bool skipping; /* set it after CF_BEGIN to get only CF_COMMIT */
    bool broken;   /* the open transaction lost its beginning, or a definition */
    bool in_run;   /* clear it on passing over a change with `starts_run` */
    cf_transaction transaction;
    cf_change change;

    map tables; /* OID to decoder_table */
    uint64_t start_count;
    arena start_memory;
    buffer origin;
    held_actor actor;
    buffer large;                /* of buffer */
    const cf_table *event_table; /* keeps alive what the last event pointed to */
    const cf_object *event_objects[2];
    frame_opener opener;

    /* The block that is being read. */
    arena memory;
    arena scratch;
    arena expanded;
    const Chg__Block *block;
    bool continues;
    bool open;
    bool inside; /* one of the block's transactions */
    int64_t *fields[FIELD_COUNT];
    int64_t *run_codes;
    int64_t *run_lengths;
    struct decoder_section *sections;
    size_t section_count;
    size_t next_transaction;
    size_t next_run;
    size_t next_event;
    uint64_t changes_left;
    uint64_t run_left;
    uint64_t cells_left;
    int64_t run_code;
    columnar_context context_of_rows;
    cf_value rows[2][CF_MAX_COLUMNS];
} decoder;

/* Takes the next frame, once the last one's changes are all out. Nothing of the frame's bytes is kept. */
bool decoder_load(decoder *d, const frame *f, cf_error *error);

/* Fills `change`, which lives until the next call. CF_DONE asks for another frame. */
cf_step decoder_next(decoder *d, cf_error *error);

/* Drops the present block and transaction, after damage. */
void decoder_abandon(decoder *d);

/* The OID of the first table that a block frame has rows of, or 0. */
uint32_t decoder_first_table(decoder *d, const frame *f);
void decoder_free(decoder *d);

#endif
