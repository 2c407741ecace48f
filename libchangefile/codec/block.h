/* What the encoder and the decoder agree on about a block, beyond the .proto. */
#ifndef CODEC_BLOCK_H
#define CODEC_BLOCK_H

#include "codec/change.h"

/* The sequences that describe a block's transactions, in order. */
enum transaction_field {
    FIELD_XID,
    FIELD_FLAGS,
    FIELD_COMMIT_LSN,
    FIELD_COMMIT_LENGTH,
    FIELD_TIME,
    FIELD_ORIGIN,  /* 0, or a place in the block's origins, from 1 */
    FIELD_CHANGES, /* how many of its changes this block holds */
    FIELD_COUNT,
};

enum section_field {
    SECTION_OID,
    SECTION_VERSION,
    SECTION_OLD_ROWS,
    SECTION_NEW_ROWS,
    SECTION_NUMBERS,
    SECTION_DATA,
    SECTION_FIELD_COUNT,
};

/* A run is a code and a length. The code is section * RUN_KINDS + kind, or 0 for the next events. */
enum run_kind {
    RUN_EVENT,
    RUN_INSERT,
    RUN_UPDATE,
    RUN_UPDATE_WITH_OLD,
    RUN_DELETE,
    RUN_DELETE_WITH_OLD,
    RUN_ROW,
    RUN_KINDS = 8,
};

enum {
    BLOCK_TRANSACTION_LIMIT = 1 << 18,
    BLOCK_RUN_LIMIT = 1 << 20,
    BLOCK_CELL_LIMIT = 1 << 22, /* a row with no columns counts as one cell */
    KNOWN_TRANSACTION_FLAGS =
        CF_SNAPSHOT | CF_UNORDERED | CF_GUARDED | CF_NONTRANSACTIONAL | CF_SAMPLE | CF_RESNAPSHOT | CF_INCOMPLETE,
    KNOWN_CHANGE_FLAGS =
        CF_CASCADE | CF_RESTART_IDENTITY | CF_ALTERED | CF_CREATED | CF_ENTERED | CF_LEFT | CF_REWRITTEN,
};

#endif
