/* Output that is held back: in memory, and beyond a few megabytes in a temporary file. */
#ifndef RENDER_SPILL_H
#define RENDER_SPILL_H

#include "base/buffer.h"

typedef struct spill_buffer {
    buffer text; /* write here */
    int fd;      /* of the file with what came before `text`, or -1 */
    uint64_t spilled;
    cf_error failure; /* of the file */
} spill_buffer;

/* `w` must not move afterwards. Zeros can be checked and freed too. */
bool spill_init(spill_buffer *w, cf_error *error);
bool spill_check(const spill_buffer *w, cf_error *error);

/* Moves all of it to `out`. */
bool spill_release(spill_buffer *w, buffer *out, cf_error *error);
void spill_free(spill_buffer *w);

#endif
