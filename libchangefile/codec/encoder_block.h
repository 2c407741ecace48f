/* The block that an encoder is filling. */
#ifndef CODEC_ENCODER_BLOCK_H
#define CODEC_ENCODER_BLOCK_H

#include "codec/encoder.h"

/* What each part adds to the block's weight. */
enum {
    CELL_WEIGHT = 8,
    RUN_WEIGHT = 16,
    TRANSACTION_WEIGHT = 64,
    EVENT_WEIGHT = 128,
    SECTION_WEIGHT = 256,
};

typedef struct section {
    const cf_table *table;
    uint32_t version;
    int64_t index;
    columnar_rows old_rows;
    columnar_rows new_rows;
} section;

static inline void push_number(buffer *b, int64_t number)
{
    BUFFER_PUSH(b, number);
}

static inline bool push_pointer(buffer *b, const void *pointer)
{
    BUFFER_PUSH(b, pointer);
    return !b->failed;
}

static inline void record_change(encoder *e, int64_t code)
{
    size_t count = BUFFER_COUNT(&e->run_lengths, int64_t);

    e->changes++;
    if (count > 0 && !e->run_codes.failed && BUFFER_ITEMS(&e->run_codes, int64_t)[count - 1] == code) {
        BUFFER_ITEMS(&e->run_lengths, int64_t)[count - 1]++;
        return;
    }
    push_number(&e->run_codes, code);
    push_number(&e->run_lengths, 1);
    e->weight += RUN_WEIGHT;
}

/* Notes the open transaction, with as much of it as this block holds. */
void record_transaction(encoder *e);

/* Its frame may be deferred. */
bool end_block(encoder *e, cf_error *error);

#endif
