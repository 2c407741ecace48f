/* Changes to frames. All its memory hangs from the struct, so a sink may leave by longjmp without a leak. */
#ifndef CODEC_ENCODER_H
#define CODEC_ENCODER_H

#include "base/map.h"
#include "codec/block.h"
#include "codec/columnar.h"
#include "codec/frame.h"
#include "codec/message.h"

/* Start with zeros, and set `packed` and the sink, level and sealing in `frames`. */
typedef struct encoder {
    frame_writer frames;
    bool packed;  /* hold transactions until a frame is full, and expand stored TOAST; otherwise write at each commit */
    bool gathers; /* only hold transactions, and for a smaller frame */

    map tables; /* OID to encoder_table */
    uint64_t start_count;
    bool in_transaction;
    cf_transaction transaction;
    buffer origin;
    buffer actor;    /* packed; empty once a block has it */
    bool starts_run; /* the next event does, which needs saying only in a run */
    bool in_run;

    /* The block that is being filled. */
    uint64_t block_count;
    bool continues;
    size_t weight; /* roughly the bytes that it takes in memory */
    size_t stored_bytes;
    int64_t changes; /* of the open transaction */
    arena memory;
    buffer heap;
    buffer fields[FIELD_COUNT]; /* of int64_t */
    buffer run_codes;           /* of int64_t */
    buffer run_lengths;         /* of int64_t */
    buffer sections;            /* of pointers */
    buffer events;              /* of pointers */
    buffer origins;             /* of pointers */
    buffer actors;              /* of ProtobufCBinaryData */
    buffer actor_places;        /* of uint32_t */
    map actors_by_hash;         /* to a place in `actors` */
    int64_t large_count;

    arena row_memory;
    streams streams;
    buffer section_fields;
    buffer payload;
} encoder;

/* Writes a start frame, after which tables are described anew. `place` may be NULL. */
bool encoder_start(encoder *e, const cf_source *source, const batch *place, cf_error *error);

/* New rows may hold CELL_PGLZ and CELL_LZ4, and so may old ones. */
bool encoder_write(encoder *e, const cf_change *change, cf_error *error);

/* Writes what is held. */
bool encoder_flush(encoder *e, cf_error *error);
bool encoder_holds_changes(const encoder *e);

/* Drops what is held, with any open transaction. Only encoder_start may follow. */
void encoder_discard(encoder *e);

/* The version that the encoder gave to the table's present definition. */
uint32_t encoder_table_version(const encoder *e, uint32_t oid);
/* The one that it would give to this definition. */
uint32_t encoder_next_version(const encoder *e, const cf_table *table);

/*
 * Drops what is held, and goes on in the midst of another encoder's transaction, with rows of a table that the other
 * describes. That one takes each frame with encoder_splice.
 */
bool encoder_join(encoder *e, const cf_transaction *t, const cf_table *table, uint32_t version, cf_error *error);
bool encoder_splice(encoder *e, span frame_bytes, cf_error *error);
/* Inside a transaction: as encoder_flush, but it writes no block that says nothing. */
bool encoder_cut(encoder *e, cf_error *error);
void encoder_free(encoder *e);

#endif
