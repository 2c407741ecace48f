/* Sealed files: a start frame, packed blocks, a footer, and an end frame of fixed size that points to the footer. */
#ifndef STREAM_SEALED_H
#define STREAM_SEALED_H

#include "stream/input.h"
#include "stream/summary.h"

enum { SEALED_COMPRESSION_LEVEL = 2 };

/* Writes one file after another. */
typedef struct sealer {
    encoder encoder;
    cf_summary summary; /* of the present file */
    uint64_t samples;
    cf_lsn sampled_lsn; /* of the last of them */
    bool drops_sample;  /* the open one, for which format 1 has no room */
    cf_source source;
    uint64_t checksum; /* of the last file that was finished */
} sealer;

void sealer_init(sealer *s, frame_sink sink, void *context);
/* Sets up an encoder as a sealer's is. */
void sealer_init_encoder(encoder *e, frame_sink sink, void *context);

/* The source's selection must last until the file is finished. */
bool sealer_start(sealer *s, const cf_source *source, const batch *place, cf_error *error);
bool sealer_write(sealer *s, const cf_change *change, cf_error *error);
bool sealer_finish(sealer *s, cf_error *error);
void sealer_free(sealer *s);

/* Rows after a REPLACE that another encoder has made: a frame, or the tally of some, or both. */
typedef struct spliced_rows {
    const cf_table *table;
    span frame;
    row_tally tally;
} spliced_rows;

bool sealer_splice(sealer *s, const spliced_rows *rows, cf_error *error);

/* The two ends of a sealed file, read without what lies between. Zeros are ready for use. */
typedef struct sealed_ends {
    cf_source source;
    batch place;
    const Chg__Footer *footer;
    uint64_t checksum;

    arena memory;
    buffer bytes;
    frame_opener opener;
} sealed_ends;

bool sealed_parse_start(sealed_ends *ends, const frame *start, cf_error *error);

/* The input must be seekable. These add the file and offset to their errors. */
bool sealed_read_start(sealed_ends *ends, input *in, cf_error *error);
bool sealed_read_footer(sealed_ends *ends, input *in, cf_error *error);
void sealed_ends_free(sealed_ends *ends);

/* The checksum that an end frame states for the frames before it. */
bool end_frame_checksum(const frame *f, uint64_t *checksum, cf_error *error);

#endif
