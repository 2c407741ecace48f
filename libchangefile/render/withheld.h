/* Output that is held back: in memory, and beyond a few megabytes in a temporary file. */
#ifndef RENDER_WITHHELD_H
#define RENDER_WITHHELD_H

#include "base/buffer.h"

typedef struct withheld {
    buffer text; /* write here */
    int fd;      /* of the file with what came before `text`, or -1 */
    uint64_t spilled;
    cf_error failure; /* of the file */
} withheld;

/* `w` must not move afterwards. Zeros can be checked and freed too. */
bool withheld_init(withheld *w, cf_error *error);
bool withheld_check(const withheld *w, cf_error *error);

/* Moves all of it to `out`. */
bool withheld_release(withheld *w, buffer *out, cf_error *error);
void withheld_free(withheld *w);

#endif
