/* Tables, rows and files to test with. */
#ifndef TEST_SAMPLES_H
#define TEST_SAMPLES_H

#include "check.h"

#include "codec/encoder.h"

#include <changefile.h>

extern const cf_source sample_source;

/* Column i has storage types[i]. The first is the key, unless `identity` is 'f'. */
const cf_table *sample_table(uint32_t oid, const cf_type *types, int count, char identity);

/* An encoder whose frames go into `file`, with pg_recvlogical's newline unless it is packed. */
typedef struct recording {
    encoder encoder;
    buffer file;
    buffer ends; /* of size_t: where each frame ends */
    cf_transaction transaction;
} recording;

recording *recording_start(bool packed);
void record(recording *r, cf_change change);
void record_begin(recording *r, uint32_t xid); /* its LSNs follow from the xid */
void record_commit(recording *r);
void recording_free(recording *r);

/* Reads all inputs to their end, as JSON lines. False if the reader fails. */
bool read_as_json(const span *inputs, size_t count, bool by_callback, buffer *out);
bool append_to_buffer(void *b, const void *bytes, size_t size);

#endif
