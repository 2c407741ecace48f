/* A reader's other mode: all that is intact and selected, out of damaged input. */
#ifndef STREAM_SALVAGE_H
#define STREAM_SALVAGE_H

#include "codec/change.h"

#include <changefile/reader.h>

typedef struct salvage_sink {
    void *context;
    const cf_observer *observer; /* is told of each damage and loss */

    /* Comes before each commit or gap, and at the end. */
    bool (*source)(void *context, const cf_source *source, cf_error *error);

    /* A transaction counts only once its CF_COMMIT comes. Until then, a CF_BEGIN or the end calls it off. */
    change_sink change;

    /* The transactions between its two positions are lost. They came before any that is open. */
    bool (*gap)(void *context, const cf_transaction *gap, cf_error *error);
} salvage_sink;

/* Reads all the input. Only cf_reader_close may follow. */
bool reader_salvage(cf_reader *r, const salvage_sink *sink, cf_error *error);

#endif
