/* The changes of a block that are not rows, and the tables that they define. */
#ifndef CODEC_DECODER_EVENTS_H
#define CODEC_DECODER_EVENTS_H

#include "codec/decoder.h"

typedef struct decoder_table {
    const cf_table *table;
    uint32_t version;
    uint64_t described_in; /* a start_count */
    bool wanted;
} decoder_table;

static inline cf_step hand_out(decoder *d, cf_op op, const cf_table *table)
{
    d->change = (cf_change){.op = op, .source = &d->source, .transaction = &d->transaction, .table = table};
    return CF_MORE;
}

cf_step block_malformed(const decoder *d, const char *part, cf_error *error);

/* Takes the block's next event. CF_DONE if it is not to be handed out. */
cf_step decoder_read_event(decoder *d, cf_error *error);

/* Leaves `*entry` NULL, with no error, for a definition that was lost. */
bool decoder_find_table(decoder *d, uint32_t oid, uint32_t version, decoder_table **entry, cf_error *error);
void decoder_forget_tables(decoder *d);

#endif
